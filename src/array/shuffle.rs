//! The byte shuffle, which groups the bytes of numbers by significance before they are compressed.

/// Puts the first byte of every item first, then every second byte, and so on.
pub(super) fn shuffle(items: &[u8], planes: &mut [u8], width: usize) {
    /// With the width known, the compiler vectorises the loop.
    fn fixed<const WIDTH: usize>(items: &[u8], planes: &mut [u8]) {
        let items = items.as_chunks::<WIDTH>().0;
        for (byte, plane) in planes.chunks_exact_mut(items.len()).enumerate().take(WIDTH) {
            for (to, item) in plane.iter_mut().zip(items) {
                let mut word = [0; 8];
                word[..WIDTH].copy_from_slice(item);
                *to = (u64::from_le_bytes(word) >> (8 * byte)) as u8;
            }
        }
    }
    match width {
        2 => fixed::<2>(items, planes),
        4 => fixed::<4>(items, planes),
        8 => fixed::<8>(items, planes),
        _ => transpose(items, planes, width),
    }
}

/// Undoes [`shuffle`]. Both slices hold the same whole number of items, and at least one.
pub(crate) fn unshuffle(planes: &[u8], items: &mut [u8], width: usize) {
    fn fixed<const WIDTH: usize>(planes: &[u8], items: &mut [u8]) {
        let items = items.as_chunks_mut::<WIDTH>().0;
        let count = items.len();
        let planes: [&[u8]; WIDTH] = std::array::from_fn(|byte| &planes[byte * count..][..count]);
        for (index, item) in items.iter_mut().enumerate() {
            *item = std::array::from_fn(|byte| planes[byte][index]);
        }
    }
    match width {
        2 => fixed::<2>(planes, items),
        4 => fixed::<4>(planes, items),
        8 => fixed::<8>(planes, items),
        _ => transpose(planes, items, planes.len() / width),
    }
}

/// Transposes a matrix of bytes whose rows are `width` long.
fn transpose(from: &[u8], to: &mut [u8], width: usize) {
    for (column, line) in to.chunks_exact_mut(from.len() / width).enumerate() {
        for (to, row) in line.iter_mut().zip(from.chunks_exact(width)) {
            *to = row[column];
        }
    }
}
