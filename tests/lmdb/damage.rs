//! A cut or damaged LMDB file gives an error, never a panic, a signal or a hang.

use std::io::{Seek, SeekFrom, Write};
use std::ops::Bound;
use std::path::Path;

use chunkwell::convert::lmdb::LmdbFile;
use chunkwell::{ErrorKind, Result};
use tempfile::tempdir;

use crate::builder::{Builder, Flavour};
use crate::{read_all, records};

fn read_everything(path: &Path) -> Result<()> {
    let file = LmdbFile::open(path)?;
    let mut databases = vec![file.main()];
    for name in file.database_names()? {
        databases.extend(file.database(name)?);
    }
    for database in databases {
        let keys: Vec<_> = read_all(database)?.into_keys().collect();
        database.find_many(&keys)?;
        database.scan(Bound::Excluded(b"00020"), true)?.try_for_each(|record| record.map(drop))?;
    }
    Ok(())
}

#[test]
fn a_cut_file_is_refused_when_it_is_opened() {
    let dir = tempdir().unwrap();
    let path = dir.path().join("cut.lmdb");
    for flavour in Flavour::all(256) {
        let bytes = Builder::new(flavour).finish(&records(20, 300));
        for len in (32..bytes.len()).step_by(37).chain([bytes.len() - 1]) {
            std::fs::write(&path, &bytes[..len]).unwrap();
            let error = LmdbFile::open(&path).err().unwrap();
            assert_eq!((error.kind(), error.path()), (ErrorKind::Corruption, Some(&*path)));
            assert!(error.to_string().contains("cut short"), "{error}");
        }
    }
}

#[test]
fn any_changed_byte_gives_an_answer_or_an_error_that_names_the_file() {
    let dir = tempdir().unwrap();
    let path = dir.path().join("data.mdb");
    for flavour in Flavour::all(256) {
        let bytes =
            Builder::new(flavour).database(b"d", 0, &records(4, 9)).finish(&records(14, 300));
        std::fs::write(&path, &bytes).unwrap();
        let mut file = std::fs::OpenOptions::new().write(true).open(&path).unwrap();
        let mut errors = 0;
        for (at, &byte) in bytes.iter().enumerate() {
            for changed in [byte ^ 1, !byte, byte] {
                file.seek(SeekFrom::Start(at as u64)).unwrap();
                file.write_all(&[changed]).unwrap();
                if changed != byte
                    && let Err(error) = read_everything(&path)
                {
                    assert_eq!(error.path(), Some(&*path), "{error}");
                    errors += 1;
                }
            }
        }
        assert!(errors > 300, "only {errors} changes were noticed in {flavour:?}");
        read_everything(&path).unwrap();
    }
}

#[test]
fn a_branch_that_points_to_itself_or_twice_to_a_leaf_ends_the_scan() {
    let (dir, flavour) = (tempdir().unwrap(), Flavour::USUAL);
    let bytes = Builder::new(flavour).finish(&records(400, 60));
    let root = bytes.len() - flavour.page_size;
    let second_node = root + usize::from(u16::from_le_bytes([bytes[root + 18], bytes[root + 19]]));
    for (child, problem) in [(root / flavour.page_size, "wrong kind"), (2, "out of order")] {
        let mut bytes = bytes.clone();
        bytes[second_node] = child as u8;
        std::fs::write(dir.path().join("data.mdb"), bytes).unwrap();
        let file = LmdbFile::open(dir.path()).unwrap();
        let mut scan = file.main().scan(Bound::Unbounded, false).unwrap();
        let error = scan.find_map(Result::err).unwrap();
        assert!(error.to_string().contains(problem), "{error}");
        assert!(scan.next().is_none());
    }
}
