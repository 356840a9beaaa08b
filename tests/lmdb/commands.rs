//! `chunkwell import` and `chunkwell export --format mdb-dump`, beside LMDB's own `mdb_load`.

use std::path::Path;
use std::process::{Command, Output};

use chunkwell::convert::lmdb::LmdbFile;
use chunkwell::{Store, Table};
use tempfile::tempdir;

use crate::builder::{Builder, Flavour};
use crate::{Records, read_all, records, sample};

fn chunkwell(dir: &Path, arguments: &[&str]) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_chunkwell"));
    command.current_dir(dir).args(arguments).output().expect("the command was built")
}

fn succeed(dir: &Path, arguments: &[&str]) {
    let output = chunkwell(dir, arguments);
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

/// Checks that the command fails, says all of `words` and leaves no new file.
fn assert_refused(dir: &Path, arguments: &[&str], words: &[&str]) {
    let files = || dir.read_dir().expect("the folder exists").count();
    let (before, output) = (files(), chunkwell(dir, arguments));
    let message = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(1), "{message}");
    assert!(words.iter().all(|word| message.contains(word)), "{message}");
    assert_eq!(files(), before);
}

fn contents(table: Table<'_>) -> Records {
    let copy = |(key, value): (&[u8], &[u8])| (key.to_vec(), value.to_vec());
    table.iter().map(|entry| entry.map(copy).expect("the store is sound")).collect()
}

fn make_store(path: &Path, tables: &[(Option<&str>, &Records)]) -> chunkwell::Result<()> {
    let store = Store::create(path)?;
    let mut txn = store.write()?;
    for (name, records) in tables {
        let mut table = match name {
            Some(name) => txn.create_table(name)?,
            None => txn.main_table(),
        };
        records.iter().try_for_each(|(key, value)| table.put(key, value))?;
    }
    txn.commit()
}

#[test]
fn import_keeps_every_record_and_named_database() {
    for flavour in Flavour::all(4096) {
        let (dir, mut main, labels) = (tempdir().unwrap(), records(500, 20_000), records(40, 50));
        main.insert(b"long".to_vec(), (0..5_000_000_u32).map(|i| (i % 251) as u8).collect());
        let builder = Builder::new(flavour).database(b"labels", 0, &labels).database(
            b"none",
            0,
            &Records::new(),
        );
        builder.write(&main, dir.path());
        succeed(dir.path(), &["import", ".", "new.cw"]);

        let store = Store::open(dir.path().join("new.cw")).unwrap();
        store.check().unwrap();
        let snapshot = store.read().unwrap();
        assert_eq!(snapshot.table_names().unwrap(), ["labels", "none"]);
        assert!(contents(snapshot.as_table()) == main);
        assert_eq!(contents(snapshot.table("labels").unwrap()), labels);
    }
}

#[test]
fn every_kind_of_file_can_be_looked_into() {
    for flavour in Flavour::all(4096) {
        let (dir, main) = (tempdir().unwrap(), [(b"a".to_vec(), vec![b'x'; 9000])].into());
        let labels = [(b"b".to_vec(), b"cat".to_vec())].into();
        Builder::new(flavour).database(b"labels", 0, &labels).write(&main, dir.path());
        let shown = |arguments| String::from_utf8(chunkwell(dir.path(), arguments).stdout).unwrap();
        assert_eq!(shown(&["ls", ".", "--long"]), "9000\ta\n");
        assert_eq!(shown(&["get", ".", "a"]), "x".repeat(9000));
        assert!(shown(&["info", "."]).ends_with("1 key\n\ntable   keys\nlabels     1\n"));
        assert!(shown(&["head", "."]).ends_with("kB)\n\ntable labels: 1 key\n  b  \"cat\"\n"));
    }
}

#[test]
fn import_resumes_where_it_maps_the_file_anew() {
    let dir = tempdir().unwrap();
    let many: Records =
        (0..18_000_u32).map(|i| (i.to_be_bytes().to_vec(), vec![i as u8; 1000])).collect();
    Builder::new(Flavour::USUAL).database(b"many", 0, &many).write(&many, dir.path());
    succeed(dir.path(), &["import", "data.mdb", "new.cw"]);
    let snapshot = Store::open(dir.path().join("new.cw")).unwrap().read().unwrap();
    assert!(
        contents(snapshot.as_table()) == many && contents(snapshot.table("many").unwrap()) == many
    );
}

#[test]
fn a_name_places_the_main_database_and_no_key_is_replaced() {
    let (dir, main) = (tempdir().unwrap(), records(20, 50));
    Builder::new(Flavour::USUAL).database(b"labels", 0, &main).write(&main, dir.path());
    assert_refused(
        dir.path(),
        &["import", "data.mdb", "new.cw", "--name", "labels"],
        &["\"labels\""],
    );
    succeed(dir.path(), &["import", "data.mdb", "new.cw", "--name", "train"]);
    let again = ["import", "data.mdb", "new.cw", "--name", "other"];
    assert_refused(dir.path(), &again, &["table \"labels\" already has the key \"00000\""]);
    let snapshot = Store::open(dir.path().join("new.cw")).unwrap().read().unwrap();
    assert_eq!(snapshot.table_names().unwrap(), ["labels", "train"]);
    assert!(snapshot.is_empty());
    assert_eq!(contents(snapshot.table("train").unwrap()), main);
}

#[test]
fn a_refused_import_names_the_cause_and_leaves_no_store() {
    let (dir, some) = (tempdir().unwrap(), records(50, 9000));
    let refused = |bytes: &[u8], words: &[&str]| {
        std::fs::write(dir.path().join("old.lmdb"), bytes).unwrap();
        assert_refused(dir.path(), &["import", "old.lmdb", "new.cw"], words);
    };
    let usual = || Builder::new(Flavour::USUAL);
    refused(&usual().database(b"tags", 4, &some).finish(&some), &["\"tags\"", "dupsort"]);

    let long_key = [([&b"long-"[..], &[b'k'; 1020]].concat(), vec![])].into();
    let bytes = Builder::new(Flavour { format: 3, ..Flavour::USUAL }).finish(&long_key);
    refused(&bytes, &["long-kkk", "1025", "1024"]);

    let mut bytes = usual().finish(&some);
    refused(&bytes[..bytes.len() / 2], &["cut short"]);
    // The header of the first large value, which is read only once the copying has begun.
    bytes[2 * 4096] = 9;
    refused(&bytes, &["page 2", "damaged"]);

    let mut bytes = usual().finish(&some);
    // The main database's count of entries, in the newer meta page.
    bytes[4096 + 120] += 1;
    refused(&bytes, &["should have 51 entries but has 50"]);
}

#[test]
fn real_files_import_whole() {
    for name in ["mmocr-imgs", "mmengine-demo", "matsciml-materials-project/data.lmdb"] {
        let (Some(source), dir) = (sample(name), tempdir().unwrap()) else { continue };
        succeed(dir.path(), &["import", source.to_str().unwrap(), "new.cw"]);
        let snapshot = Store::open(dir.path().join("new.cw")).unwrap().read().unwrap();
        assert!(
            contents(snapshot.as_table())
                == read_all(LmdbFile::open(&source).unwrap().main()).unwrap()
        );
    }
}

#[test]
fn mdb_load_reads_an_export_and_the_result_imports_again() {
    if Command::new("mdb_load").arg("-V").output().is_err() {
        crate::skip::skip("mdb_load is not installed (Debian has it in lmdb-utils)");
        return;
    }
    let dir = tempdir().unwrap();
    // More than LMDB's default map, and values of the size that it packs worst.
    let (mut main, labels) = (records(3000, 2100), records(300, 70_000));
    main.insert(vec![255; 511], (0..=255).collect());
    let tables = [(None, &main), (Some("labels/é x"), &labels), (Some("none"), &Records::new())];
    make_store(&dir.path().join("a.cw"), &tables).unwrap();
    succeed(dir.path(), &["export", "a.cw", "dump.txt", "--format", "mdb-dump"]);

    let load = Command::new("mdb_load")
        .current_dir(&dir)
        .args(["-n", "-f", "dump.txt", "b.lmdb"])
        .output()
        .unwrap();
    assert!(load.status.success() && load.stderr.is_empty(), "{load:?}");
    succeed(dir.path(), &["import", "b.lmdb", "c.cw"]);
    let snapshot = Store::open(dir.path().join("c.cw")).unwrap().read().unwrap();
    assert_eq!(snapshot.table_names().unwrap(), ["labels/é x", "none"]);
    assert!(
        contents(snapshot.as_table()) == main
            && contents(snapshot.table("labels/é x").unwrap()) == labels
    );
}

#[test]
fn export_refuses_what_lmdb_cannot_hold() {
    let one = |key: &[u8]| Records::from([(key.to_vec(), vec![1])]);
    let (empty_key, key) = (one(b""), one(b"t"));
    for (tables, words) in [
        (&[(Some("t"), &empty_key)][..], ["table \"t\"", "empty key"]),
        (&[(Some("a\nmapsize=1"), &key)], ["a\\nmapsize=1", "line break"]),
        (&[(None, &key), (Some("t"), &key)], ["table \"t\"", "a key of that name"]),
    ] {
        let dir = tempdir().unwrap();
        make_store(&dir.path().join("a.cw"), tables).unwrap();
        assert_refused(dir.path(), &["export", "a.cw", "dump.txt", "--format", "mdb-dump"], &words);
    }
}
