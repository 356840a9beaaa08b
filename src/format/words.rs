//! Reading and writing little-endian words.

/// The first `N` words of `bytes`, if it has that many.
#[inline]
pub(super) fn read_words<const N: usize>(bytes: &[u8]) -> Option<[u64; N]> {
    Some(bytes.as_chunks::<8>().0.first_chunk::<N>()?.map(u64::from_le_bytes))
}

/// Both kinds of pointer are four words.
pub(super) const POINTER_LEN: usize = 32;

#[inline]
pub(super) fn pointer_bytes(words: [u64; 4]) -> [u8; POINTER_LEN] {
    bytemuck::cast(words.map(u64::to_le))
}
