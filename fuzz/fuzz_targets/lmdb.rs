//! Any bytes, read as an LMDB file, give records or an error: no panic, signal or hang.
#![no_main]

use std::ops::Bound;

use chunkwell::Result;
use chunkwell::convert::lmdb::{Database, LmdbFile};
use libfuzzer_sys::fuzz_target;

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

/// The first two pages of a 64-bit file of format 1 with 256-byte pages, whose root is page 2.
/// Random bytes would seldom get past a header, which is two copies that must agree.
fn meta_pages(pages: u64, depth: u8) -> Vec<u8> {
    let mut words = [0; 32];
    words[1] = 8 << 16;
    words[2] = 0x1_BEEF_C0DE;
    (words[5], words[10]) = (256, u64::MAX);
    (words[11], words[16]) = (u64::from(depth) << 48, 2);
    words[17] = pages + 1;
    [words; 2].as_flattened().iter().flat_map(|word| word.to_le_bytes()).collect()
}

fuzz_target!(|input: &[u8]| {
    // A real file starts with a zero. Any other first byte asks for a sound header before the rest.
    let bytes = match input {
        [choice @ 1..=255, body @ ..] => {
            let pages = body.len().div_ceil(256);
            let mut bytes = [&meta_pages(pages as u64, 1 + choice % 3), body].concat();
            bytes.resize((pages + 2) * 256, 0);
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
