//! `diff` and `restore`, and what the other commands do with tags.

use chunkwell::Store;
use chunkwell::array::ArraySpec;
use serde_json::{Value, json};

use crate::shell::{Shell, noise};

/// `data.cw`, with the tags `v1` and `v2`, and one key more since.
fn versions() -> Shell {
    let shell = Shell::new();
    let tag = |name, message| Store::open(shell.path("data.cw"))?.tag(name, message);
    shell.build("data.cw", |txn| {
        txn.put("blurred", noise(300_000, 1))?;
        txn.put("cat", "meow")?;
        txn.create_array("y", ArraySpec::new::<u8>(&[0]))?.append(&[1u8; 10])
    });
    tag("v1", "as \x1b[2J collected").unwrap();
    shell.build("data.cw", |txn| {
        txn.delete("blurred")?;
        txn.put("cat", "purr")?;
        txn.create_table("\x1b[31m")?.put(b"\xff\n", "")?;
        txn.array("y")?.write(.., &[1u8, 1, 0, 0, 0, 1, 1, 0, 1, 1])?;
        txn.array("y")?.append(&[2u8; 1000])?;
        txn.set_attributes("y", r#"{"by": "\u009b"}"#)
    });
    tag("v2", "").unwrap();
    shell.build("data.cw", |txn| txn.put("dog", "woof"));
    shell
}

fn tags(shell: &Shell, store: &str) -> Vec<String> {
    Store::open(shell.path(store)).unwrap().tags().unwrap().into_iter().map(|it| it.name).collect()
}

#[test]
fn diff_prints_a_summary_or_the_details() {
    let shell = versions();
    let summary = [
        "main table          keys: 1 removed, 1 changed",
        r#"table "\u{1b}[31m"  added"#,
        r#"table "\u{1b}[31m"  keys: 1 added"#,
        r#"array "y"           rows: 1,000 added, 4 changed"#,
        r#"array "y"           attributes: 1 added"#,
    ];
    assert_eq!(shell.ok("diff data.cw v1 v2").lines().collect::<Vec<_>>(), summary);
    let details = [
        r#"removed  main table, key "blurred""#,
        r#"changed  main table, key "cat""#,
        r#"added    table "\u{1b}[31m""#,
        r#"added    table "\u{1b}[31m", key "\xff\n""#,
        r#"changed  array "y", rows 2 to 4"#,
        r#"changed  array "y", row 7"#,
        r#"added    array "y", rows 10 to 1009"#,
        r#"added    array "y", attribute "by""#,
    ];
    assert_eq!(shell.ok("diff data.cw v1 v2 --details").lines().collect::<Vec<_>>(), details);
    assert_eq!(shell.ok("diff data.cw v2 --details --hex"), "added    main table, key 646f67\n");
    shell.says("diff data.cw v2 v2", 0, &["no differences"]);
    shell.says("diff data.cw v1 v3", 1, &["no tag \"v3\"", "\"v1\", \"v2\""]);
}

#[test]
fn diff_writes_json() {
    let shell = versions();
    let summary: Value = serde_json::from_str(&shell.ok("diff data.cw v2 --json")).unwrap();
    let keys = json!({"kind": "key", "table": null, "added": 1, "removed": 0, "changed": 0});
    assert_eq!(summary, json!({"changes": [keys]}));
    let lines = shell.ok("diff data.cw v1 v2 --json --details");
    let changes: Vec<Value> = lines.lines().map(|it| serde_json::from_str(it).unwrap()).collect();
    let expected = [
        (1, json!({"change": "changed", "kind": "key", "table": null, "key": "cat"})),
        (3, json!({"change": "added", "kind": "key", "table": "\x1b[31m", "key_hex": "ff0a"})),
        (
            4,
            json!({"change": "changed", "kind": "rows", "array": "y", "rows": {"start": 2, "stop": 5}}),
        ),
        (7, json!({"change": "added", "kind": "attribute", "array": "y", "attribute": "by"})),
    ];
    assert_eq!(changes.len(), 8);
    for (at, change) in expected {
        assert_eq!(changes[at], change);
    }
}

#[test]
fn restore_goes_back_and_keeps_every_tag() {
    let shell = versions();
    shell.says("restore data.cw v3", 1, &["no tag \"v3\""]);
    shell.says("restore data.cw v1", 0, &["restored \"v1\""]);
    assert_eq!(shell.ok("ls data.cw"), "blurred\ncat\n");
    assert_eq!(shell.array("data.cw", "y").read::<u8>(..).unwrap(), [1; 10]);
    assert_eq!(shell.ok("diff data.cw v1"), "");
    assert_eq!(tags(&shell, "data.cw"), ["v1", "v2"]);
}

#[test]
fn copy_keeps_tags_or_says_that_it_does_not() {
    let shell = versions();
    shell.says("copy data.cw all.cw", 0, &["2 tags"]);
    assert_eq!(shell.ok("diff all.cw v1 --details"), shell.ok("diff data.cw v1 --details"));
    shell.says("copy data.cw saved.cw --salvage", 0, &["2 tags"]);
    assert_eq!(tags(&shell, "saved.cw"), ["v1", "v2"]);
    shell.says("copy data.cw newest.cw --no-tags", 0, &["left out 2 tags"]);
    shell.says("copy data.cw first.cw --tag v1", 0, &["left out 2 tags"]);
    shell.says("merge merged.cw data.cw", 0, &["skipped", "v1", "v2"]);
    for (store, keys) in
        [("newest", "cat\ndog\n"), ("first", "blurred\ncat\n"), ("merged", "cat\ndog\n")]
    {
        assert_eq!(shell.ok(&format!("ls {store}.cw")), keys);
        assert!(tags(&shell, &format!("{store}.cw")).is_empty());
    }
}

#[test]
fn info_shows_tags_and_the_space_that_only_they_hold() {
    let shell = versions();
    let info: Value = serde_json::from_str(&shell.ok("info data.cw --json")).unwrap();
    assert!((300_000..400_000).contains(&info["tag_bytes"].as_u64().unwrap()), "{info}");
    assert_eq!(info["tags"][0]["message"], "as \x1b[2J collected");
    let text = shell.ok("info data.cw");
    assert!(text.contains("only by tags") && text.contains(r"as \u{1b}[2J collected"), "{text}");
}
