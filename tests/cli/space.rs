//! `rm` of rows and of whole trees, and `compact`.

use chunkwell::array::{ArraySpec, RecordColumns, Schema};

use crate::shell::{Shell, noise};

fn shell() -> Shell {
    let (shell, numbers) = (Shell::new(), (0..20_u8).collect::<Vec<_>>());
    shell.build("s.cw", |txn| {
        txn.create_table("t")?.put("key", "value")?;
        txn.create_array("x", ArraySpec::new::<u8>(&[0]))?.append(&numbers)?;
        let images: Vec<_> = (0..20).map(|at| noise(100_000, at)).collect();
        let columns = RecordColumns::new(20).values("label", &numbers).bytes("image", &images);
        txn.create_records("train", &Schema::default())?.extend(&columns)
    });
    shell
}

#[test]
fn rm_deletes_rows_from_a_list_a_file_or_standard_input() {
    let shell = shell();
    shell.says("rm s.cw --array x --rows 0,18:,3:5,4", 0, &["deleted 5 rows"]);
    shell.write("bad.txt", "\u{feff}0\r\n1\r\n");
    shell.says("rm s.cw --array x --rows-from bad.txt", 0, &["deleted 2 rows"]);
    assert!(shell.feed("rm s.cw --array x --rows-from -", b":8\n").status.success());
    assert_eq!(shell.array("s.cw", "x").read::<u8>(..).unwrap(), [13, 14, 15, 16, 17]);

    shell.says("rm s.cw --records train --rows 1:19", 0, &["deleted 18 rows"]);
    assert_eq!(shell.array("s.cw", "train/label").read::<u8>(..).unwrap(), [0, 19]);
    assert!(
        shell.array("s.cw", "train/image").read_bytes(..).unwrap()
            == [noise(100_000, 0), noise(100_000, 19)]
    );
}

#[test]
fn rm_refuses_bad_rows_and_deletes_none() {
    let shell = shell();
    for (rows, words) in [
        ("1,20", "index 20"),
        ("1,5:99999999999999", "outside"),
        ("1,25:", "outside"),
        ("1,-2", "\"-2\""),
        ("3-5", "10:20"),
        ("5:3", "\"5:3\""),
        (":", "\":\""),
    ] {
        shell.says(&format!("rm s.cw --array x --rows={rows}"), 1, &[words]);
    }
    shell.says("rm s.cw --array x --rows=", 0, &["deleted 0 rows"]);
    shell.says("rm s.cw --array x --rows-from absent", 1, &["absent"]);
    for line in
        ["--rows 1", "key --rows 1", "--drop-table t --rows 1", "--table t", "--array x -t t"]
    {
        shell.says(&format!("rm s.cw {line}"), 2, &["--drop-table"]);
    }
    assert_eq!(shell.array("s.cw", "x").len(), 20);
}

#[test]
fn rm_drops_a_table_or_a_group() {
    let shell = shell();
    shell.says("rm s.cw --group x", 1, &["no group \"x\""]);
    shell.says("rm s.cw --drop-table train", 1, &["no table \"train\""]);
    shell.ok("rm s.cw --group train");
    shell.ok("rm s.cw --drop-table t");
    let snapshot = shell.snapshot("s.cw");
    assert!(snapshot.table_names().unwrap().is_empty());
    assert_eq!(snapshot.array_names().unwrap(), ["x"]);
}

#[test]
#[cfg_attr(windows, ignore = "Windows does not shorten a mapped file")]
fn compact_says_what_it_gave_back_and_who_keeps_the_rest() {
    let shell = shell();
    let reader = shell.snapshot("s.cw");
    shell.ok("tag s.cw v1");
    shell.ok("rm s.cw --records train --rows 0:15");
    shell.says("compact s.cw", 0, &["1.5", "MB of old data stays for tag \"v1\""]);
    shell.ok("tag s.cw v1 --delete");
    shell.says("compact s.cw", 0, &["MB of old data stays for readers of commit"]);
    drop(reader);
    let done: serde_json::Value = serde_json::from_str(&shell.ok("compact s.cw --json")).unwrap();
    assert!(done["freed_bytes"].as_u64() > Some(1_400_000), "{done}");
    assert_eq!(done["file_bytes"], shell.read("s.cw").len());
    assert!(shell.read("s.cw").len() < 700_000);
    assert_eq!(shell.array("s.cw", "train/image").len(), 5);
    shell.says("compact absent.cw", 1, &["absent.cw"]);
}
