//! `pack` and `unpack`.

use chunkwell::convert::{PackOptions, Progress, pack};
use chunkwell::{Error, ErrorKind};

use crate::shell::{Shell, noise, text};

#[test]
fn a_folder_comes_back_unchanged() {
    let shell = Shell::new();
    for name in ["a.txt", "a/b/c", "a-b", ".hidden", "-rf", "two words", "日本語/ü.txt"] {
        shell.write(format!("in/{name}"), name);
    }
    shell.write("in/empty", "");
    shell.write("in/large", noise(5 << 20, 0));
    (0..300).for_each(|seed| shell.write(format!("in/many/{seed}"), noise(seed * 50, seed as u64)));
    shell.says("pack in s.cw", 0, &["packed 309 files"]);
    assert!(shell.ok("check s.cw").starts_with("ok"));
    assert_eq!(shell.ok("unpack s.cw out"), "");
    assert!(shell.tree("in") == shell.tree("out"));
    assert_eq!(shell.names(), ["in", "out", "s.cw"]);
}

#[test]
fn packing_again_adds_but_replaces_only_when_asked() {
    let shell = Shell::new();
    let large = |seed| noise(5 << 20, seed);
    shell.write("in/a", "old");
    shell.write("in/large", large(0));
    shell.ok("pack in s.cw");
    shell.write("in/b", "added");
    shell.says("pack in s.cw", 0, &["packed 1 file "]);
    shell.write("in/large", large(1));
    shell.says("pack in s.cw", 1, &["\"large\" exists already"]);
    shell.write("in/a", "new");
    shell.write("in/0", "first");
    shell.says("pack in s.cw", 1, &["\"a\" exists already", "on-conflict"]);
    assert_eq!(shell.ok("ls s.cw"), "a\nb\nlarge\n");
    shell.ok("pack in s.cw --on-conflict keep");
    assert_eq!(shell.ok("get s.cw a") + &shell.ok("get s.cw 0"), "oldfirst");
    shell.ok("pack in s.cw --on-conflict replace");
    assert_eq!(shell.ok("get s.cw a"), "new");
    assert!(shell.run("get s.cw large").stdout == large(1));
}

#[test]
fn a_table_and_a_prefix_place_the_files() {
    let shell = Shell::new();
    shell.write("in/a", "1");
    shell.ok("pack in s.cw --table images --prefix train/");
    shell.ok("pack in s.cw --table images --prefix test/");
    assert_eq!(shell.ok("ls s.cw --table images"), "test/a\ntrain/a\n");
    shell.ok("unpack s.cw out --table images --prefix train/");
    assert_eq!(
        shell.tree("out").into_keys().collect::<Vec<_>>(),
        [std::path::Path::new("train/a")]
    );
}

#[test]
fn pack_leaves_another_kind_of_file_alone_and_never_packs_its_own_store() {
    let shell = Shell::new();
    shell.write("in/a", "1");
    shell.write("notes", "precious");
    shell.says("pack in notes", 1, &["notes"]);
    assert_eq!(shell.read("notes"), b"precious");
    shell.says("pack absent s.cw", 1, &["absent"]);
    shell.ok("pack in in/s.cw");
    shell.says("pack in in/s.cw", 0, &["the store being written"]);
    assert_eq!(shell.ok("ls in/s.cw"), "a\n");
    assert_eq!(shell.names(), ["in", "notes"]);
}

#[test]
fn stopping_at_any_call_of_progress_leaves_nothing() {
    let shell = Shell::new();
    shell.write("in/a", "1");
    shell.write("in/large", noise(5 << 20, 0));
    let run = |stop_at: usize| {
        let mut seen: Vec<Progress> = Vec::new();
        let outcome =
            pack(shell.path("in"), shell.path("s.cw"), &PackOptions::default(), |progress| {
                seen.push(progress);
                if seen.len() > stop_at {
                    Err(Error::new(ErrorKind::Interrupted, "stop"))
                } else {
                    Ok(())
                }
            });
        outcome.map(|_| seen)
    };
    for stop_at in 0.. {
        match run(stop_at) {
            Err(error) => assert_eq!(
                (error.kind(), shell.names()),
                (ErrorKind::Interrupted, vec!["in".into()])
            ),
            Ok(seen) => {
                assert!(seen.is_sorted_by_key(|progress| progress.done));
                return assert_eq!(seen.last().unwrap().done, (5 << 20) + 1);
            }
        }
    }
}

#[test]
fn unpack_writes_nothing_outside_its_folder() {
    let shell = Shell::new();
    let absolute = shell.path("absolute").into_os_string().into_string().unwrap();
    let long = "n".repeat(300);
    let refused = [
        "",
        ".",
        "..",
        "../up",
        "a/../../up",
        "a//b",
        "dir/",
        "nul\0",
        "file/below",
        &absolute,
        &long,
    ];
    shell.build("s.cw", |txn| {
        refused.iter().chain(&["file", "z/ok"]).try_for_each(|key| txn.put(key, "x"))
    });
    let output = shell.run("unpack s.cw out");
    assert_eq!(output.status.code(), Some(1));
    assert_eq!(text(&output.stderr).matches("skipped \"").count(), refused.len());
    assert_eq!(shell.tree("out").len(), 2);
    assert_eq!(shell.names(), ["out", "s.cw"]);
}

#[test]
fn unpack_replaces_files_only_when_asked_and_never_its_store() {
    let shell = Shell::new();
    shell.write("out/a", "mine");
    shell.build("out/s.cw", |txn| txn.put("a", "stored").and_then(|()| txn.put("s.cw", "x")));
    shell.says("unpack out/s.cw out", 1, &["not empty", "overwrite"]);
    assert_eq!(shell.read("out/a"), b"mine");
    shell.says("unpack out/s.cw out --overwrite", 1, &["the store being read"]);
    assert_eq!(shell.read("out/a"), b"stored");
    assert_eq!(shell.snapshot("out/s.cw").len(), 2);
}

#[cfg(unix)]
mod unix {
    use std::fs::{self, Permissions};
    use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
    use std::os::unix::process::CommandExt;
    use std::process::Command;

    use crate::shell::{PROGRAM, Shell, text};

    #[test]
    #[cfg(target_os = "linux")]
    fn odd_names_survive_and_reach_a_terminal_escaped() {
        use std::os::unix::ffi::OsStrExt;
        let shell = Shell::new();
        for name in [&b"in/\x1b[2J"[..], b"in/back\\slash", b"in/line\nbreak", b"in/\xff\xfe"] {
            shell.write(std::ffi::OsStr::from_bytes(name), name);
        }
        shell.ok("pack in s.cw");
        assert_eq!(shell.ok("ls s.cw"), "\\u{1b}[2J\nback\\slash\nline\\nbreak\n\\xff\\xfe\n");
        shell.ok("unpack s.cw out");
        assert_eq!(shell.tree("in"), shell.tree("out"));
    }

    #[test]
    fn links_pipes_and_empty_folders_are_named_as_skipped() {
        let shell = Shell::new();
        shell.write("in/a", "1");
        fs::create_dir(shell.path("in/hollow")).unwrap();
        for (target, link) in [("a", "in/link"), ("gone", "in/dangling"), (".", "in/loop")] {
            symlink(target, shell.path(link)).unwrap();
        }
        assert!(Command::new("mkfifo").arg(shell.path("in/pipe")).status().unwrap().success());
        shell.says("pack in strict.cw --strict", 1, &["nothing was packed"]);
        shell.says("pack in s.cw", 0, &["\"link\"", "\"pipe\"", "\"hollow\"", "skipped 5"]);
        assert_eq!(shell.ok("ls s.cw"), "a\n");
        shell.says(
            "pack in followed.cw --follow-links",
            0,
            &["\"dangling\"", "\"loop\"", "skipped 4"],
        );
        assert_eq!(shell.ok("ls followed.cw"), "a\nlink\n");
        assert_eq!(shell.names(), ["followed.cw", "in", "s.cw"]);
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn a_path_longer_than_a_key_is_skipped() {
        let shell = Shell::new();
        shell.write(format!("in/{}file", format!("{}/", "d".repeat(210)).repeat(5)), "1");
        shell.says("pack in s.cw", 0, &["1059 bytes", "limit is 1024"]);
    }

    #[test]
    fn unreadable_files_and_folders_are_skipped() {
        let shell = Shell::new();
        for name in ["in/a", "in/secret", "in/shut/b"] {
            shell.write(name, "1");
        }
        assert!(
            Command::new("cp").arg(PROGRAM).arg(shell.path("program")).status().unwrap().success()
        );
        let set = |name, mode| {
            fs::set_permissions(shell.path(name), Permissions::from_mode(mode)).unwrap();
        };
        for (name, mode) in [("", 0o777), ("in", 0o755), ("in/a", 0o644), ("program", 0o755)] {
            set(name, mode);
        }
        set("in/secret", 0);
        set("in/shut", 0);
        let mut command = Command::new(shell.path("program"));
        if shell.path("in").metadata().unwrap().uid() == 0 {
            command.uid(65534);
        }
        let output =
            command.args(["pack", "in", "s.cw"]).current_dir(shell.path("")).output().unwrap();
        set("in/shut", 0o755);
        let said = text(&output.stderr);
        assert!(
            said.contains("\"secret\": it cannot be read") && said.contains("\"shut\""),
            "{said}"
        );
        assert_eq!(shell.ok("ls s.cw"), "a\n");
    }

    #[test]
    fn unpack_follows_no_link_in_its_folder() {
        let shell = Shell::new();
        shell.write("outside/file", "precious");
        shell.write("out/keep", "");
        symlink("../outside", shell.path("out/folder")).unwrap();
        symlink("../outside/file", shell.path("out/link")).unwrap();
        shell.build("s.cw", |txn| {
            ["folder/file", "folder/new/x", "link"].iter().try_for_each(|key| txn.put(key, "x"))
        });
        let before = shell.tree("outside");
        shell.says("unpack s.cw out --overwrite", 1, &["skipped 2"]);
        assert_eq!(shell.tree("outside"), before);
        assert!(!shell.path("outside/new").exists());
        assert_eq!(shell.read("out/link"), b"x");
    }
}
