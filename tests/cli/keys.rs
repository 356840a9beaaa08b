//! `ls`, `get`, `put` and `rm`, and what all commands share.

use chunkwell::array::ArraySpec;

use crate::shell::{Shell, noise, text};

#[test]
fn get_gives_exactly_what_put_took() {
    let shell = Shell::new();
    for len in [0, 1, 70_000, 16 << 20, (16 << 20) + 3] {
        let value = noise(len, 0);
        assert!(shell.feed("put s.cw piped", &value).status.success());
        shell.write("value", &value);
        shell.ok("put s.cw filed value --table t");
        for line in ["get s.cw piped", "get s.cw filed --table t"] {
            let output = shell.run(line);
            assert!(output.stdout == value && output.stderr.is_empty(), "{line}, {len} bytes");
        }
    }
    shell.says("get s.cw filed", 1, &["no key \"filed\""]);
    shell.says("get s.cw filed --table absent", 1, &["absent"]);
}

#[test]
fn ls_lists_by_prefix_with_lengths_and_in_exact_forms() {
    let shell = Shell::new();
    shell.build("s.cw", |txn| {
        [&b"a/1"[..], b"a/22", b"b", b"\xff\n"].iter().try_for_each(|key| txn.put(key, key))
    });
    assert_eq!(shell.ok("ls s.cw --prefix a/"), "a/1\na/22\n");
    assert_eq!(shell.ok("ls s.cw a/ --long"), "3\ta/1\n4\ta/22\n");
    assert_eq!(shell.ok("ls s.cw --hex --prefix FF"), "ff0a\n");
    assert_eq!(shell.run("ls s.cw --null").stdout, b"a/1\0a/22\0b\0\xff\n\0");
    assert_eq!(shell.run("get s.cw --hex ff0a").stdout, b"\xff\n");
    shell.says("get s.cw --hex f", 1, &["hexadecimal"]);
}

#[test]
fn rm_deletes_all_that_is_named_or_nothing() {
    let shell = Shell::new();
    shell.build("s.cw", |txn| {
        txn.create_array("x", ArraySpec::new::<u8>(&[1]))?;
        [&b"a"[..], b"b", b"c/", b"c/\xff\xff", b"c0"].iter().try_for_each(|key| txn.put(key, ""))
    });
    shell.says("rm s.cw a absent", 1, &["no key \"absent\""]);
    shell.says("rm s.cw --prefix=", 1, &["every key"]);
    shell.says("rm s.cw --prefix c/", 0, &["deleted 2 keys"]);
    assert_eq!(shell.ok("ls s.cw"), "a\nb\nc0\n");
    shell.ok("rm s.cw a b a");
    shell.ok("rm s.cw --array x");
    shell.says("rm s.cw --array x", 1, &["no array"]);
    assert_eq!(shell.ok("ls s.cw"), "c0\n");
}

#[test]
fn only_commands_that_write_something_create_a_store() {
    let shell = Shell::new();
    let lines = [
        "ls s.cw",
        "get s.cw k",
        "rm s.cw k",
        "info s.cw",
        "check s.cw",
        "copy s.cw d.cw",
        "copy s.cw d.cw --salvage",
        "unpack s.cw d",
        "export s.cw d",
        "merge d.cw s.cw",
        "import s.cw d.cw",
        "put d.cw k s.cw",
    ];
    for line in lines {
        shell.says(line, 1, &["s.cw"]);
    }
    shell.says(&format!("put s.cw {}", "k".repeat(1025)), 1, &["1025", "1024"]);
    assert!(shell.names().is_empty());
}

#[test]
fn bad_usage_has_status_2_and_help_status_0() {
    let shell = Shell::new();
    for line in
        ["", "frobnicate", "get s.cw", "rm s.cw", "merge d.cw", "export s.cw d --format tar"]
    {
        shell.says(line, 2, &[]);
    }
    assert!(shell.ok("--help").contains("Exit status"));
    assert!(shell.ok("--version").contains(env!("CARGO_PKG_VERSION")));
}

#[test]
fn a_closed_pipe_ends_a_command_quietly() {
    let shell = Shell::new();
    shell.build("s.cw", |txn| {
        txn.put("large", noise(1 << 20, 0))?;
        (0..20_000).try_for_each(|number| txn.put(format!("key-{number:09}"), ""))
    });
    for line in ["ls s.cw", "get s.cw large", "info s.cw", "export s.cw - --format mdb-dump"] {
        let writer = std::io::pipe().unwrap().1;
        let output = shell.command(line.split(' ')).stdout(writer).output().unwrap();
        assert_eq!(
            (output.status.code(), text(&output.stderr)),
            (Some(0), String::new()),
            "{line}"
        );
    }
}
