//! `tag`, and `--tag` on the commands that read.

use chunkwell::array::ArraySpec;
use serde_json::{Value, json};

use crate::shell::{Shell, text};

/// `data.cw`, whose key and array have changed since the tag `v1`.
fn tagged() -> Shell {
    let shell = Shell::new();
    shell.build("data.cw", |txn| {
        txn.put("cat", "meow")?;
        txn.create_array("y", ArraySpec::new::<u8>(&[0]))?.append(&[1u8, 2])
    });
    shell.says("tag data.cw v1 -m first", 0, &["tagged commit 1-", "as \"v1\""]);
    shell.build("data.cw", |txn| {
        txn.clear_all()?;
        txn.put("dog", "woof")
    });
    shell
}

#[test]
fn tags_are_added_listed_and_deleted() {
    let shell = tagged();
    let id = shell.snapshot("data.cw").id();
    let added = shell.command(["tag", "data.cw", "a\x1b[2J", "-m", "two\nlines"]).output().unwrap();
    assert!(added.status.success() && !text(&added.stderr).contains('\x1b'));

    let listed = shell.ok("tag data.cw");
    let rows: Vec<Vec<_>> = listed.lines().map(|line| line.split_whitespace().collect()).collect();
    assert_eq!([rows[0][0], rows[0][4], rows[0][5]], ["v1", "UTC", "first"]);
    assert_eq!([rows[1][0], rows[1][1], rows[1][5]], [r"a\u{1b}[2J", &id, r"two\nlines"]);
    let tags: Value = serde_json::from_str(&shell.ok("tag data.cw --json")).unwrap();
    assert_eq!([&tags[1]["name"], &tags[1]["id"]], [&json!("a\x1b[2J"), &json!(id)]);
    assert!(tags[1]["time"].as_str().is_some_and(|time| time.len() == 20 && time.ends_with('Z')));

    shell.says("tag data.cw v1 --delete", 0, &["deleted tag \"v1\""]);
    assert_eq!(shell.ok("tag data.cw").lines().count(), 1);
}

#[test]
fn mistakes_are_named_and_create_nothing() {
    let shell = tagged();
    shell.says("tag data.cw v1", 1, &["exists already", "tags are \"v1\""]);
    for line in ["tag data.cw v2 --delete", "ls data.cw --tag v2", "copy data.cw new.cw --tag v2"] {
        shell.says(line, 1, &["no tag \"v2\"", "tags are \"v1\""]);
    }
    shell.says("tag data.cw --delete", 2, &["<NAME>"]);
    shell.says("tag absent.cw v1", 1, &["absent.cw"]);
    assert_eq!(shell.names(), ["data.cw"]);
}

#[test]
fn every_command_that_reads_takes_a_tag() {
    let shell = tagged();
    assert_eq!(shell.ok("ls data.cw --tag v1"), "cat\n");
    assert_eq!(shell.ok("get data.cw cat --tag v1"), "meow");
    assert!(shell.ok("info data.cw --tag v1").contains("uint8"));
    assert!(shell.ok("check data.cw --tag v1").starts_with("ok: commit 1, 2 values"));
    // A leaf each for the main table, the catalog and the array, and a block of 16 KiB.
    let checked = shell.ok("check data.cw");
    assert!(checked.ends_with("1 value, 4 B; 1 tag holding 28.67 kB more\n"), "{checked}");
    shell.says("unpack data.cw files --tag v1", 0, &["1 file"]);
    assert_eq!(shell.read("files/cat"), b"meow");
    shell.says("export data.cw y.npy --tag v1", 0, &["1 array"]);
    assert!(shell.read("y.npy").ends_with(&[1, 2]));
    shell.says("merge both.cw data.cw data.cw --tag v1", 0, &["1 array"]);
    assert_eq!(shell.array("both.cw", "y").read::<u8>(..).unwrap(), [1, 2, 1, 2]);
    shell.says("copy data.cw saved.cw --tag v1 --salvage", 0, &["0 problems"]);
    assert_eq!(shell.ok("ls saved.cw"), "cat\n");
}
