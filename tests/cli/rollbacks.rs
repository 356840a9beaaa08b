//! Every command tells of deferred commits that were rolled back.

use chunkwell::convert::{MergeOptions, PackOptions, merge, pack};
use chunkwell::{Durability, Store};

use crate::shell::{Shell, noise, text};

/// A folder with "s.cw" as a killed writer leaves it: a durable key and array, then five deferred
/// keys, of which the last is damaged.
fn after_a_rollback() -> Shell {
    let shell = Shell::new();
    shell.write("files/a", "contents");
    shell.build("live.cw", |txn| {
        txn.create_array("x", chunkwell::array::ArraySpec::new::<u8>(&[1]))?;
        txn.put("durable", "v")
    });
    shell.ok("export live.cw y.npy");
    let store = Store::open(shell.path("live.cw")).unwrap();
    for seed in 0..5 {
        let mut txn = store.write().unwrap();
        txn.put(format!("deferred-{seed}"), noise(5000, seed)).unwrap();
        txn.commit_with(Durability::Deferred).unwrap();
    }
    let (mut bytes, start) = (shell.read("live.cw"), noise(32, 4));
    let at = bytes.windows(32).position(|window| window == start).unwrap();
    bytes[at] ^= 1;
    shell.write("s.cw", bytes);
    shell
}

#[test]
fn every_command_warns_once() {
    for (line, status) in [
        ("ls s.cw", 0),
        ("get s.cw durable", 0),
        ("get s.cw deferred-0", 1),
        ("info s.cw --json", 0),
        ("check s.cw", 1),
        ("copy s.cw d.cw", 0),
        ("copy s.cw d.cw --salvage", 1),
        ("unpack s.cw out", 0),
        ("export s.cw out.zarr", 0),
        ("merge d.cw s.cw", 0),
        ("put s.cw k files/a", 0),
        ("rm s.cw durable", 0),
        ("rm s.cw deferred-0", 1),
        ("pack files s.cw", 0),
        ("import y.npy s.cw", 0),
        ("import y.npy s.cw --name x", 1),
    ] {
        let output = after_a_rollback().run(line);
        let said = text(&output.stderr);
        let warns = |it: &&str| it.starts_with("warning: s.cw") && it.contains("rolled back");
        let outcome = (output.status.code(), said.lines().filter(warns).count());
        assert_eq!(outcome, (Some(status), 1), "{line}: {said}");
    }
}

#[test]
fn check_is_not_ok_and_salvage_saves_the_intact_commits() {
    let shell = after_a_rollback();
    let report: serde_json::Value =
        serde_json::from_slice(&shell.run("check s.cw --json").stdout).unwrap();
    assert!(report["ok"] == false && report["rolled_back"] == true, "{report}");
    assert!(!text(&shell.run("check s.cw").stdout).contains("ok:"));

    let output = shell.run("copy s.cw d.cw --salvage");
    assert!(text(&output.stdout).contains("deferred-4"), "{output:?}");
    assert!(text(&output.stderr).contains("saved 5 values"), "{output:?}");
    assert_eq!(shell.ok("ls d.cw"), "deferred-0\ndeferred-1\ndeferred-2\ndeferred-3\ndurable\n");
    assert!(shell.run("check d.cw").stderr.is_empty());
}

#[test]
fn a_summary_names_the_stores_that_were_rolled_back() {
    let shell = after_a_rollback();
    let [sound, damaged, all] = ["live.cw", "s.cw", "all.cw"].map(|name| shell.path(name));
    let merged = merge(all, &[&sound, &damaged], &MergeOptions::default(), |_| Ok(())).unwrap();
    let packed = pack(shell.path("files"), &damaged, &PackOptions::default(), |_| Ok(())).unwrap();
    assert_eq!([merged.rolled_back, packed.rolled_back], [[damaged.clone()], [damaged]]);
}
