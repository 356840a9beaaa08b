//! The order in which people number files: `shard-2` comes before `shard-10`.

use std::cmp::Ordering;

/// Compares names byte by byte, but runs of digits as numbers. Only equal names compare equal.
pub(crate) fn natural_cmp(a: &[u8], b: &[u8]) -> Ordering {
    pieces(a).cmp(pieces(b)).then_with(|| a.cmp(b))
}

/// Each run of digits and each other byte, in a form that sorts. No number is too long.
fn pieces(name: &[u8]) -> impl Iterator<Item = (u8, usize, &[u8])> {
    name.chunk_by(|a, b| a.is_ascii_digit() && b.is_ascii_digit()).map(|piece| {
        let digits = &piece[piece.iter().take_while(|&&byte| byte == b'0').count()..];
        (if piece[0].is_ascii_digit() { b'0' } else { piece[0] }, digits.len(), digits)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_sort_as_numbers() {
        let huge = "a99999999999999999999999";
        let names = ["", "1", "a", "a-1", "a0", "a02", "a2", "a2/9", "a2/10", "a10", huge, "b1"];
        for (i, a) in names.iter().enumerate() {
            for (j, b) in names.iter().enumerate() {
                assert_eq!(natural_cmp(a.as_bytes(), b.as_bytes()), i.cmp(&j), "{a} {b}");
            }
        }
    }
}
