//! The checksum of everything in a file: XXH3 of 64 bits, with no seed.

/// XXH3 uses vector instructions only for longer inputs than this.
#[cfg(target_arch = "x86_64")]
const MAX_SCALAR_BYTES: usize = 240;

#[inline]
pub(crate) fn checksum(bytes: &[u8]) -> u64 {
    // `xxhash-rust` chooses its vector code at compile time, which on x86-64 means SSE2.
    // `twox-hash` finds AVX2 at run time, and is then about twice as fast.
    #[cfg(target_arch = "x86_64")]
    if bytes.len() > MAX_SCALAR_BYTES {
        return twox_hash::XxHash3_64::oneshot(bytes);
    }
    xxhash_rust::xxh3::xxh3_64(bytes)
}

#[cfg(all(test, target_arch = "x86_64"))]
mod tests {
    use super::checksum;

    #[test]
    fn both_implementations_agree_at_every_length_and_alignment() {
        let bytes: Vec<u8> =
            (0..9000_u64).flat_map(|word| checksum(&word.to_le_bytes()).to_le_bytes()).collect();
        for len in (0..=2200).chain([4095, 4096, 4097, 32 << 10, 70_001]) {
            let input = &bytes[len % 64..][..len];
            assert_eq!(checksum(input), xxhash_rust::xxh3::xxh3_64(input), "{len} bytes");
            assert_eq!(checksum(input), twox_hash::XxHash3_64::oneshot(input), "{len} bytes");
        }
    }
}
