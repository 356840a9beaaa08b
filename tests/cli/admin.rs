//! `info`, `check` and `copy`.

use chunkwell::array::{ArraySpec, Codec};
use serde_json::{Value, json};

use crate::shell::{Shell, noise, text};

fn parsed(output: &[u8]) -> Value {
    serde_json::from_slice(output).unwrap()
}

#[test]
fn info_shows_tables_and_a_tree_of_arrays() {
    let shell = Shell::new();
    shell.build("s.cw", |txn| {
        txn.put("k", "v")?;
        txn.create_table("labels\x1b")?.put("k", "7")?;
        let spec = ArraySpec::new::<f32>(&[0, 8]).chunks(&[64, 8]).codec(Codec::Zstd(3));
        txn.create_array("train/x", spec)?.append(&[1f32; 8 * 64])?;
        txn.create_array("train/y", ArraySpec::new::<u8>(&[5])).map(drop)
    });
    let shown = shell.ok("info s.cw");
    let words: Vec<_> =
        shown.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    for start in [
        "main table 1 key",
        "labels\\u{1b} 1",
        "train/",
        "├─ x [64, 8] float32 [64, 8] zstd",
        "└─ y [5] uint8",
    ] {
        assert!(words.iter().any(|line| line.starts_with(start)), "{start} in {shown}");
    }
    let info = parsed(&shell.run("info s.cw --json").stdout);
    assert_eq!(info["tables"], json!([{"name": "labels\x1b", "entries": 1}]));
    assert_eq!(info["arrays"][0]["shape"], json!([64, 8]));
    assert!(info["arrays"][0]["ratio"].as_f64().unwrap() > 10.0);
}

#[test]
fn copy_makes_an_equal_store_and_replaces_nothing() {
    let shell = Shell::new();
    shell.build("s.cw", |txn| txn.put("k", "v"));
    shell.says("copy s.cw d.cw", 0, &["copied 1 value"]);
    shell.says("copy s.cw no/d.cw", 1, &["no/d.cw", "create its folder"]);
    assert_eq!(shell.ok("get d.cw k"), "v");
    shell.write("notes", "precious");
    shell.says("copy s.cw notes", 1, &["notes"]);
    shell.says("copy s.cw notes --salvage", 1, &["notes"]);
    assert_eq!(shell.read("notes"), b"precious");
}

#[test]
fn check_names_a_damaged_key_and_salvage_saves_the_others() {
    let shell = Shell::new();
    shell.build("s.cw", |txn| {
        (0..3).try_for_each(|seed| txn.put(format!("key-{seed}"), noise(50_000, seed)))
    });
    assert_eq!(parsed(&shell.run("check s.cw --json").stdout)["ok"], true);
    let (mut bytes, start) = (shell.read("s.cw"), noise(32, 1));
    let at = bytes.windows(32).position(|window| window == start).unwrap();
    bytes[at] ^= 1;
    shell.write("s.cw", bytes);

    let output = shell.run("check s.cw");
    assert!(output.status.code() == Some(1) && text(&output.stdout).contains("key-1"));
    assert_eq!(parsed(&shell.run("check s.cw --json").stdout)["damage"][0]["key"], "key-1");
    let output = shell.run("get s.cw key-1");
    assert!(output.status.code() == Some(1) && output.stdout.is_empty());
    shell.says("copy s.cw d.cw", 1, &["salvage"]);
    shell.says("merge d.cw s.cw", 1, &["s.cw"]);
    assert_eq!(shell.names(), ["s.cw"]);

    let output = shell.run("copy s.cw d.cw --salvage");
    assert!(output.status.code() == Some(1) && text(&output.stdout).contains("key-1"));
    assert_eq!(shell.ok("ls d.cw"), "key-0\nkey-2\n");
    shell.says("unpack s.cw out", 1, &["s.cw"]);
    assert_eq!(shell.tree("out").into_values().collect::<Vec<_>>(), [noise(50_000, 0)]);
}

#[test]
fn check_fails_on_a_store_that_is_cut_short_and_on_another_format() {
    let shell = Shell::new();
    shell.build("s.cw", |txn| txn.put("k", noise(500_000, 0)));
    shell.write("cut.cw", &shell.read("s.cw")[..300_000]);
    shell.write("other.cw", noise(100_000, 0));
    for line in ["check cut.cw --json", "check other.cw --json"] {
        let output = shell.run(line);
        assert_eq!((output.status.code(), &parsed(&output.stdout)["ok"]), (Some(1), &json!(false)));
    }
}

#[test]
#[cfg(unix)]
fn copy_cleans_up_after_ctrl_c() {
    let shell = Shell::new();
    shell.build("s.cw", |txn| txn.put("k", vec![1; 100_000_000]));
    let output = shell.interrupt("copy s.cw d.cw");
    // On a busy machine the copy may be over before the signal comes.
    if output.status.success() {
        assert_eq!(shell.names(), ["d.cw", "s.cw"]);
    } else {
        assert_eq!(text(&output.stderr), "error: d.cw: interrupted\n");
        assert_eq!(shell.names(), ["s.cw"]);
    }
}

#[test]
fn json_and_usage_errors_hold_nothing_that_a_terminal_acts_on() {
    let (shell, name) = (Shell::new(), "csi\u{9b}del\u{7f}rlo\u{202e}é\u{1b}");
    shell.build("s.cw", |txn| txn.create_table(name).map(drop));
    let json = shell.run("info s.cw --json").stdout;
    assert_eq!(parsed(&json)["tables"][0]["name"], name);
    for shown in [text(&json), text(&shell.run(name).stderr)] {
        assert!(shown.contains("rlo"), "{shown}");
        assert!(!shown.contains(['\u{9b}', '\u{7f}', '\u{1b}', '\u{202e}']), "{shown:?}");
    }
}
