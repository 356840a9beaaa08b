//! Buffers for large chunks, which are used again once zarr has dropped them.
//!
//! The allocator gives memory of this size back to the system, and faulting it in again costs more
//! than reading the chunk. Borrowing from the map would avoid that too, but would add every chunk to
//! the resident size, by which Dask pauses and kills its workers.
//!
//! The mutex is held only together with the GIL.

use std::collections::VecDeque;
use std::sync::Mutex;

use crate::interrupt::lock;

/// The longest buffer that is worth keeping.
pub(super) const MAX_BUFFER_BYTES: usize = 16 << 20;
const MAX_SPARE_BYTES: usize = 64 << 20;

/// The one dropped last comes last.
static SPARE: Mutex<VecDeque<Box<[u8]>>> = Mutex::new(VecDeque::new());

/// Memory that goes back among the spares when it is dropped.
pub(super) struct Buffer(pub(super) Box<[u8]>);

impl Buffer {
    /// At least `len` bytes, which may be those of an earlier chunk.
    pub(super) fn take(len: usize) -> Self {
        let len = len.next_power_of_two();
        let mut spare = lock(&SPARE);
        let fitting = spare.iter().rposition(|bytes| bytes.len() == len);
        Self(fitting.and_then(|index| spare.remove(index)).unwrap_or_else(|| vec![0; len].into()))
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        let mut spare = lock(&SPARE);
        spare.push_back(std::mem::take(&mut self.0));
        while spare.iter().map(|bytes| bytes.len()).sum::<usize>() > MAX_SPARE_BYTES {
            spare.pop_front();
        }
    }
}
