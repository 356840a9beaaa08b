//! A pool of memory for batches. Fresh memory costs a page fault for every 4 KiB, which takes
//! longer than filling it.
//!
//! A buffer has one owner, and returns to the pool only when that drops it.

use std::collections::VecDeque;
use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Weak};
use std::{fmt, process};

use parking_lot::Mutex;

use crate::{Error, ErrorKind, Result};

/// Idle buffers are searched one by one.
const MOST_IDLE: usize = 256;

type Memory = Box<dyn DerefMut<Target = [u8]> + Send + Sync>;
type Allocate = Box<dyn Fn(usize) -> Result<Memory> + Send + Sync>;

/// A pool of [`Buffer`]s. Its clones share it, and the default one keeps nothing.
///
/// ```
/// use chunkwell::sample::Buffers;
///
/// let buffers = Buffers::new(1 << 20);
/// let first = buffers.take(1000)?;
/// let address = first.as_ptr();
/// drop(first);
/// assert_eq!(buffers.take(1000)?.as_ptr(), address);
/// # Ok::<(), chunkwell::Error>(())
/// ```
#[derive(Clone, Default)]
pub struct Buffers(Option<Arc<Pool>>);

struct Pool {
    /// The one that came back last is at the front.
    idle: Mutex<VecDeque<Memory>>,
    limit: u64,
    allocate: Allocate,
    process: u32,
}

impl Buffers {
    /// A pool whose idle buffers hold at most `limit` bytes, or one buffer of any size.
    pub fn new(limit: u64) -> Self {
        Self::with_allocator(limit, zeroed)
    }

    /// The same for a special kind of memory, such as what a GPU can copy from. `allocate` gives
    /// at least as many bytes as it is asked for.
    pub fn with_allocator<M: DerefMut<Target = [u8]> + Send + Sync + 'static>(
        limit: u64,
        allocate: impl Fn(usize) -> Result<M> + Send + Sync + 'static,
    ) -> Self {
        let allocate: Allocate = Box::new(move |len| Ok(Box::new(allocate(len)?)));
        Self(Some(Arc::new(Pool {
            idle: Mutex::default(),
            limit,
            allocate,
            process: process::id(),
        })))
    }

    /// A buffer of `len` bytes, which may hold anything.
    pub fn take(&self, len: usize) -> Result<Buffer> {
        let Some(pool) = self.0.as_ref().filter(|pool| len > 0 && pool.is_ours()) else {
            return zeroed(len).map(Buffer::from);
        };
        let fits = |memory: &Memory| (len..=len.saturating_mul(2)).contains(&memory.len());
        let mut idle = pool.idle.lock();
        let found = idle.iter().position(fits).and_then(|at| idle.remove(at));
        drop(idle);
        let memory = found.map_or_else(|| (pool.allocate)(len), Ok)?;
        Ok(Buffer { memory: Some(memory), len, pool: Arc::downgrade(pool) })
    }
}

impl Pool {
    /// In a forked child, a thread that is gone may hold the lock.
    fn is_ours(&self) -> bool {
        self.process == process::id()
    }

    fn put(&self, memory: Memory) {
        let mut idle = self.idle.lock();
        idle.push_front(memory);
        let mut total = 0;
        let within = idle.iter().take(MOST_IDLE).take_while(|memory| {
            total += memory.len() as u64;
            total <= self.limit
        });
        let kept = within.count().max(1);
        // Freed after the lock, since foreign memory may run any code then.
        let surplus = idle.split_off(kept);
        drop(idle);
        drop(surplus);
    }
}

fn zeroed(len: usize) -> Result<Vec<u8>> {
    bytemuck::try_zeroed_vec(len).map_err(|()| {
        Error::new(ErrorKind::OutOfMemory, format!("cannot allocate {len} bytes for a batch"))
    })
}

impl fmt::Debug for Buffers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let limit = self.0.as_ref().map_or(0, |pool| pool.limit);
        f.debug_struct("Buffers").field("limit", &limit).finish_non_exhaustive()
    }
}

/// Bytes of a batch, used as a slice. They go back to their [`Buffers`] when this is dropped.
pub struct Buffer {
    memory: Option<Memory>,
    len: usize,
    pool: Weak<Pool>,
}

impl From<Vec<u8>> for Buffer {
    fn from(bytes: Vec<u8>) -> Self {
        Self { len: bytes.len(), memory: Some(Box::new(bytes)), pool: Weak::new() }
    }
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        self.memory.as_ref().map_or(&[], |memory| &memory[..self.len])
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        self.memory.as_mut().map_or(&mut [], |memory| &mut memory[..self.len])
    }
}

impl Clone for Buffer {
    fn clone(&self) -> Self {
        self.to_vec().into()
    }
}

impl PartialEq for Buffer {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl Eq for Buffer {}

impl Drop for Buffer {
    fn drop(&mut self) {
        if let Some(pool) = self.pool.upgrade().filter(|pool| pool.is_ours())
            && let Some(memory) = self.memory.take()
        {
            pool.put(memory);
        }
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Buffer").field("len", &self.len).finish_non_exhaustive()
    }
}
