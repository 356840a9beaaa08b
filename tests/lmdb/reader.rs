//! Sound files of every kind read back exactly, and unsupported ones are refused by name.

use std::ops::Bound::{Excluded, Included, Unbounded};

use chunkwell::ErrorKind;
use chunkwell::convert::lmdb::{Database, Found, LmdbFile, database_name, is_lmdb, table_name};
use proptest::prelude::*;
use tempfile::tempdir;

use crate::builder::{Builder, Flavour};
use crate::{Records, read_all, records, sample};

fn assert_holds(database: Database<'_>, expected: &Records) {
    assert_eq!(&read_all(database).unwrap(), expected);
    assert_eq!(database.shape().entries, expected.len() as u64);

    let absent = expected.keys().map(|key| [key, &b"\0"[..]].concat());
    let keys: Vec<_> = expected.keys().cloned().chain(absent).chain([vec![], vec![255]]).collect();
    for (key, batched) in keys.iter().zip(database.find_many(&keys).unwrap()) {
        let value = expected.get(key).map(Vec::as_slice);
        assert_eq!(batched.map(|record| record.bytes().unwrap()), value);
        let copy = database.find(key).unwrap().map(|record| {
            let mut copy = vec![0; record.value_len() as usize];
            record.read_into(&mut copy).unwrap();
            copy
        });
        assert_eq!(copy.as_deref(), value);

        for start in [Included(&key[..]), Excluded(&key[..])] {
            let scan =
                |reverse| database.scan(start, reverse).unwrap().map(|r| r.unwrap().key()).take(3);
            assert!(
                scan(false).eq(expected.range::<[u8], _>((start, Unbounded)).map(|r| r.0).take(3))
            );
            assert!(
                scan(true).eq(expected
                    .range::<[u8], _>((Unbounded, start))
                    .rev()
                    .map(|r| r.0)
                    .take(3))
            );
        }
    }
    let backwards = database.scan(Unbounded, true).unwrap().map(|record| record.unwrap().key());
    assert!(backwards.eq(expected.keys().rev()));
}

#[test]
fn every_format_word_size_and_page_size_reads_back() {
    for (page_size, count, longest, depth) in
        [(256, 600, 900, 3), (4096, 300, 40_000, 2), (32768, 40, 70_000, 2)]
    {
        for flavour in Flavour::all(page_size) {
            let (dir, expected) = (tempdir().unwrap(), records(count, longest));
            let expected = if page_size == 32768 {
                records(3000, 90).into_iter().chain(expected).collect()
            } else {
                expected
            };
            let file = LmdbFile::open(&Builder::new(flavour).write(&expected, dir.path())).unwrap();
            assert!(file.main().shape().depth >= depth, "{flavour:?}");
            assert_eq!((u64::from(file.format()), file.transaction()), (flavour.format, 7));
            assert_holds(file.main(), &expected);
        }
    }
}

#[test]
fn values_are_copied_right_past_the_page_cache() {
    let mut expected = records(60, 70_000);
    expected.insert(b"long".to_vec(), (0..9_000_000).map(|at: u32| (at % 251) as u8).collect());
    for flavour in Flavour::all(4096).into_iter().take(2) {
        let dir = tempdir().unwrap();
        let path = Builder::new(flavour).write(&expected, dir.path());
        let file = LmdbFile::open_with(&path, chunkwell::Io::Direct).unwrap();
        assert_holds(file.main(), &expected);

        let records = file.main().scan(Unbounded, false).unwrap();
        let found: Vec<_> = records.map(|record| Found::Record(record.unwrap())).collect();
        let mut copies: Vec<_> = expected.values().map(|value| vec![0; value.len()]).collect();
        let mut outs: Vec<_> = copies.iter_mut().map(|copy| copy.as_mut_slice().into()).collect();
        Found::read_many(&found, &mut outs, || Ok(())).unwrap();
        assert!(copies.iter().eq(expected.values()));

        file.copy_to(&dir.path().join("copy"), || Ok(())).unwrap();
        assert!(
            read_all(LmdbFile::open(&dir.path().join("copy")).unwrap().main()).unwrap() == expected
        );
    }
}

#[test]
fn format_3_has_pages_of_64_kib() {
    let (dir, expected) = (tempdir().unwrap(), records(50, 100_000));
    let path =
        Builder::new(Flavour { format: 3, word: 8, page_size: 65536 }).write(&expected, dir.path());
    assert_holds(LmdbFile::open(&path).unwrap().main(), &expected);
}

#[test]
fn named_databases_are_listed_and_opened() {
    for flavour in Flavour::all(512) {
        let (dir, labels) = (tempdir().unwrap(), records(200, 700));
        let builder = Builder::new(flavour).database(b"labels", 0, &labels).database(
            b"\xffnone",
            0,
            &Records::new(),
        );
        builder.write(&[(b"plain".to_vec(), vec![0; 48])].into(), dir.path());
        let file = LmdbFile::open(dir.path()).unwrap();
        assert_eq!(file.database_names().unwrap(), [&b"labels"[..], b"\xffnone"]);
        assert_holds(file.database(b"labels").unwrap().unwrap(), &labels);
        assert_holds(file.database(b"\xffnone").unwrap().unwrap(), &Records::new());
        assert!(
            file.database(b"plain").unwrap().is_none() && file.database(b"x").unwrap().is_none()
        );
    }
}

#[test]
fn unsupported_features_are_refused_by_name() {
    let dir = tempdir().unwrap();
    let refusal = |bytes: Vec<u8>| {
        std::fs::write(dir.path().join("data.mdb"), bytes).unwrap();
        assert!(is_lmdb(dir.path()));
        let error =
            LmdbFile::open(dir.path()).and_then(|file| file.database(b"d").map(drop)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unsupported, "{error}");
        error.to_string()
    };
    let (some, usual) = (records(3, 9), || Builder::new(Flavour::USUAL));
    for (flags, feature) in [(4, "dupsort"), (8, "integerkey"), (2, "reverse_key")] {
        let named = refusal(usual().database(b"d", flags, &some).finish(&some));
        assert!(named.contains(feature) && named.contains("database \"d\""), "{named}");
        let mut main = usual();
        main.main_flags = flags;
        assert!(refusal(main.finish(&some)).contains(feature));
    }
    let mut encrypted = Builder::new(Flavour { format: 3, ..Flavour::USUAL });
    encrypted.environment_flags = 0x2000;
    assert!(refusal(encrypted.finish(&some)).contains("encrypted"));

    let mut bytes = usual().finish(&some);
    bytes[20] = 2;
    assert!(refusal(bytes.clone()).contains("format 2"));
    bytes[16..20].reverse();
    assert!(refusal(bytes).contains("big-endian"));
}

#[test]
fn other_files_are_not_taken_for_lmdb() {
    let dir = tempdir().unwrap();
    let path = dir.path().join("data.mdb");
    assert!(!is_lmdb(dir.path()) && !is_lmdb(&path));
    chunkwell::Store::create(&path).unwrap().close().unwrap();
    assert!(!is_lmdb(dir.path()));
    assert_eq!(LmdbFile::open(&path).err().unwrap().kind(), ErrorKind::NotAStore);
}

#[test]
fn a_file_may_end_in_padding_or_before_its_last_free_pages() {
    for flavour in Flavour::all(512) {
        let (dir, expected) = (tempdir().unwrap(), records(30, 900));
        let mut builder = Builder::new(flavour);
        builder.unwritten_pages = 3;
        let mut bytes = builder.finish(&expected);
        for padding in [0, 100, 5000] {
            bytes.resize(bytes.len() + padding, 0);
            std::fs::write(dir.path().join("data.mdb"), &bytes).unwrap();
            assert_holds(LmdbFile::open(dir.path()).unwrap().main(), &expected);
        }
    }
}

#[test]
fn a_real_32_bit_file_matches_its_64_bit_twin() {
    let (Some(narrow), Some(wide)) = (sample("rkv-32"), sample("rkv-64")) else { return };
    let (narrow, wide) = (LmdbFile::open(&narrow).unwrap(), LmdbFile::open(&wide).unwrap());
    assert_eq!(narrow.database_names().unwrap(), [b"subdb"]);
    let expected = read_all(wide.database(b"subdb").unwrap().unwrap()).unwrap();
    assert_eq!(expected.len(), 50);
    assert_holds(narrow.database(b"subdb").unwrap().unwrap(), &expected);
}

proptest! {
    #[test]
    fn any_name_survives_being_a_table_name(bytes: Vec<u8>, text in "[a-zé\u{10ff7e}-\u{10ff82}\u{10ffff}]*") {
        let name = [text.as_bytes(), &bytes].concat();
        prop_assert_eq!(database_name(&table_name(&name)), name);
        let ordinary = text.replace(|c| c >= '\u{10ff80}', "");
        prop_assert_eq!(table_name(ordinary.as_bytes()), ordinary);
    }
}
