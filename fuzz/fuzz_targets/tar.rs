//! Any bytes as a tar archive: members with clean names or an error, never a panic, a hang or a
//! huge allocation.
#![no_main]

use chunkwell::convert::fuzz;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    drop(fuzz::tar(bytes));
    // Again, with a right checksum in each block that looks like a header, and a proper end.
    let mut archive = bytes.to_vec();
    archive.resize(bytes.len().next_multiple_of(512) + 1024, 0);
    for block in archive.chunks_mut(512).filter(|block| block[148] != 0) {
        block[148..156].fill(b' ');
        let sum: u32 = block.iter().map(|&byte| u32::from(byte)).sum();
        block[148..155].copy_from_slice(format!("{sum:06o}\0").as_bytes());
    }
    drop(fuzz::tar(&archive));
});
