//! Any bytes as an `.npy` or `.npz` file: data or an error, never a panic or a huge allocation.
#![no_main]

use std::collections::BTreeSet;

use chunkwell::convert::fuzz;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if bytes.starts_with(b"PK") {
        drop(fuzz::npy(bytes));
    } else if let Ok(found) = fuzz::npy(bytes) {
        assert!(found <= bytes.len() as u64);
    }
    // The lines as an archive's keys, each of which must get a path of its own.
    let text = String::from_utf8_lossy(bytes);
    let keys: Vec<_> = text.lines().collect::<BTreeSet<_>>().into_iter().collect();
    let paths: BTreeSet<_> = fuzz::npz_paths(&keys).into_iter().collect();
    assert_eq!(paths.len(), keys.len());
    for path in &paths {
        assert!(path.len() <= chunkwell::limits::MAX_NAME_LEN);
        assert!(path.split('/').all(|part| !matches!(part, "" | "." | "..")));
        assert!(path.match_indices('/').all(|(end, _)| !paths.contains(&path[..end])));
    }
    // The same bytes as the end of a header, which reaches the parser without a lucky length.
    let text = [b"{'fortran_order': True, 'shape': (2, 3), 'descr': ", bytes].concat();
    let len = (text.len() as u32).to_le_bytes();
    drop(fuzz::npy(&[b"\x93NUMPY\x03\x00", &len[..], &text, &[7; 256]].concat()));
});
