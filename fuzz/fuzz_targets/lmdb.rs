//! Any bytes, read as an LMDB file, give records or an error: no panic, signal or hang.
#![no_main]

#[path = "../../tests/lmdb/builder.rs"]
#[allow(dead_code, reason = "the tests use more of it")]
mod builder;

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::LazyLock;

use builder::{Builder, Flavour};
use chunkwell::Result;
use chunkwell::convert::lmdb::{Database, LmdbFile};
use libfuzzer_sys::fuzz_target;

type Records = BTreeMap<Vec<u8>, Vec<u8>>;

fn read(database: Database<'_>, file_len: usize) -> Result<()> {
    let mut keys = Vec::new();
    for record in database.scan(Bound::Unbounded, false)? {
        let record = record?;
        assert!(keys.last().is_none_or(|&last| last < record.key()));
        assert!(record.value_len() <= file_len as u64);
        let mut copy = vec![0; record.value_len() as usize];
        record.read_into(&mut copy)?;
        assert_eq!(copy, record.bytes()?);
        keys.push(record.key());
    }
    for (key, batched) in keys.iter().zip(database.find_many(&keys)?) {
        assert_eq!(database.find(key)?.is_some(), batched.is_some());
        if let Some(before) = database.scan(Bound::Excluded(key), true)?.next() {
            assert!(before?.key() < *key);
        }
    }
    Ok(())
}

/// A small file of each flavour, with branches, overflow pages, a named database and a free list.
static SAMPLES: LazyLock<[Vec<u8>; 4]> = LazyLock::new(|| {
    let records = |count: u8, longest: usize| -> Records {
        (0..count).map(|i| (vec![b'k', i], vec![i; usize::from(i) * 37 % longest])).collect()
    };
    Flavour::all(256).map(|flavour| {
        let mut builder = Builder::new(flavour).database(b"d", 0, &records(4, 9));
        builder.unwritten_pages = 2;
        builder.finish(&records(20, 300))
    })
});

fuzz_target!(|input: &[u8]| {
    // A real file starts with a zero. Any other first byte chooses a sample, and the rest changes it.
    let bytes = match input {
        [choice @ 1..=255, changes @ ..] => {
            let mut bytes = SAMPLES[usize::from(choice % 4)].clone();
            for &[low, high, byte] in changes.as_chunks().0 {
                let at = usize::from(u16::from_le_bytes([low, high])) % bytes.len();
                bytes[at] = byte;
            }
            bytes
        }
        _ => input.to_vec(),
    };
    let scratch = tempfile::NamedTempFile::new().expect("a temporary file can be made");
    std::fs::write(&scratch, &bytes).expect("a temporary file can be written");
    let Ok(file) = LmdbFile::open(scratch.path()) else { return };
    let names = file.database_names().unwrap_or_default();
    let named = names.iter().filter_map(|name| file.database(name).ok()?);
    for database in named.chain([file.main()]) {
        if let Err(error) = read(database, bytes.len()) {
            assert_eq!(error.path(), Some(file.path()));
        }
    }
});
