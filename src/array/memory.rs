//! Buffers whose size a caller or a file chooses. Where `Vec` would abort the process for lack of
//! memory, these return an error.

use bytemuck::Zeroable;

use super::errors::out_of_memory;
use crate::Result;
use crate::os::OutBuf;

pub(crate) fn zeroed<T: Zeroable>(count: usize) -> Result<Vec<T>> {
    bytemuck::try_zeroed_vec(count)
        .map_err(|()| out_of_memory(count as u128 * size_of::<T>() as u128))
}

/// An empty vector with room for `count` items.
pub(crate) fn with_capacity<T>(count: usize) -> Result<Vec<T>> {
    let mut items = Vec::new();
    items
        .try_reserve_exact(count)
        .map_err(|_| out_of_memory(count as u128 * size_of::<T>() as u128))?;
    Ok(items)
}

/// Makes room for `more` further bytes.
#[cfg(feature = "convert")]
pub(crate) fn reserve(bytes: &mut Vec<u8>, more: usize) -> Result<()> {
    bytes.try_reserve(more).map_err(|_| out_of_memory(bytes.len() as u128 + more as u128))
}

/// Collects at most `count` items.
pub(crate) fn collected<T>(count: usize, items: impl Iterator<Item = T>) -> Result<Vec<T>> {
    let mut all = with_capacity(count)?;
    all.extend(items);
    Ok(all)
}

pub(crate) fn copied(bytes: &[u8]) -> Result<Vec<u8>> {
    joined(&[bytes])
}

pub(super) fn joined(parts: &[&[u8]]) -> Result<Vec<u8>> {
    let mut all = with_capacity(parts.iter().map(|part| part.len()).sum())?;
    for part in parts {
        all.extend_from_slice(part);
    }
    Ok(all)
}

/// The first `len` bytes of a reused buffer, which grows to hold them. They may hold anything.
pub(super) fn scratch(buffer: &mut Vec<u8>, len: usize) -> Result<&mut [u8]> {
    if buffer.len() < len {
        *buffer = zeroed(len)?;
    }
    Ok(&mut buffer[..len])
}

/// Fills `bytes`, which holds a whole number of items, with copies of `item`.
pub(crate) fn repeat_into(bytes: &mut [u8], item: &[u8]) {
    let Some(first) = bytes.get_mut(..item.len()) else { return };
    first.copy_from_slice(item);
    let mut done = item.len();
    while done < bytes.len() {
        let more = done.min(bytes.len() - done);
        bytes.copy_within(..more, done);
        done += more;
    }
}

/// Copies a run. Strided selections copy single elements, for which a call to `memcpy` is slow.
#[inline]
pub(super) fn copy_run(mut to: OutBuf<'_>, from: &[u8]) {
    match from.len() {
        1 => to.copy_from(&from[..1]),
        2 => to.copy_from(&from[..2]),
        4 => to.copy_from(&from[..4]),
        8 => to.copy_from(&from[..8]),
        _ => to.copy_from(from),
    }
}
