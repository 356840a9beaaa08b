//! A pool of memory for batches. Fresh memory costs a page fault for every 4 KiB, which takes
//! longer than filling it.
//!
//! A buffer has one owner, and returns to the pool only when that drops it.

use std::collections::VecDeque;
use std::fmt;
use std::ops::{Deref, DerefMut};
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use parking_lot::{Mutex, MutexGuard};

use crate::Result;
use crate::array::memory::zeroed;
use crate::os::{PerProcess, huge_pages};

/// Idle buffers are searched one by one.
const MOST_IDLE: usize = 256;
/// From this size on, a buffer is worth huge pages.
const HUGE_BYTES: usize = 4 << 20;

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

// A panic leaves no pool half-changed.
impl UnwindSafe for Buffers {}
impl RefUnwindSafe for Buffers {}

struct Pool {
    /// The one that came back last is at the front.
    idle: PerProcess<Mutex<VecDeque<Memory>>>,
    /// The bytes of the buffers that are in use.
    taken: AtomicU64,
    limit: u64,
    allocate: Allocate,
}

impl Buffers {
    /// A pool that frees idle buffers before all of its buffers together grow past `limit` bytes.
    /// It keeps one that is larger than the limit until another size is needed.
    pub fn new(limit: u64) -> Self {
        Self::of(limit, Box::new(fresh))
    }

    /// The same for a special kind of memory, such as what a GPU can copy from. `allocate` gives
    /// at least as many bytes as it is asked for.
    pub fn with_allocator<M: DerefMut<Target = [u8]> + Send + Sync + 'static>(
        limit: u64,
        allocate: impl Fn(usize) -> Result<M> + Send + Sync + 'static,
    ) -> Self {
        Self::of(limit, Box::new(move |len| Ok(Box::new(allocate(len)?))))
    }

    fn of(limit: u64, allocate: Allocate) -> Self {
        let (idle, taken) = (PerProcess::new(Mutex::default()), AtomicU64::new(0));
        Self(Some(Arc::new(Pool { idle, taken, limit, allocate })))
    }

    /// A buffer of `len` bytes, which may hold anything.
    pub fn take(&self, len: usize) -> Result<Buffer> {
        let Some(pool) = self.0.as_ref().filter(|_| len > 0) else {
            return zeroed(len).map(Buffer::from);
        };
        let fits = |memory: &Memory| (len..=len.saturating_add(len / 4)).contains(&memory.len());
        let mut idle = pool.idle();
        let found = idle.iter().position(fits).and_then(|at| idle.remove(at));
        drop(idle);
        let memory = if let Some(memory) = found {
            memory
        } else {
            let needed = pool.taken.load(Relaxed).saturating_add(len as u64);
            trim(pool.idle(), pool.limit.saturating_sub(needed));
            (pool.allocate)(len)?
        };
        pool.taken.fetch_add(memory.len() as u64, Relaxed);
        Ok(Buffer { memory: Some(memory), len, pool: Arc::downgrade(pool) })
    }
}

impl Pool {
    fn idle(&self) -> MutexGuard<'_, VecDeque<Memory>> {
        self.idle.get(|_| Mutex::default()).lock()
    }

    fn put(&self, memory: Memory) {
        self.taken.fetch_sub(memory.len() as u64, Relaxed);
        let mut idle = self.idle();
        idle.push_front(memory);
        // A batch that is larger than the limit needs its buffers all the more.
        let largest = idle.iter().map(|memory| memory.len() as u64).max().unwrap_or(0);
        trim(idle, self.limit.max(largest + largest / 2));
    }
}

/// Keeps the latest buffers that fit `limit`.
fn trim(mut idle: MutexGuard<'_, VecDeque<Memory>>, limit: u64) {
    let mut total = 0;
    let within = idle.iter().take(MOST_IDLE).take_while(|memory| {
        total += memory.len() as u64;
        total <= limit
    });
    let kept = within.count();
    // Freed after the lock, since foreign memory may run any code then.
    let surplus = idle.split_off(kept);
    drop(idle);
    drop(surplus);
}

fn fresh(len: usize) -> Result<Memory> {
    match (len >= HUGE_BYTES).then(|| huge_pages(len)) {
        Some(Ok(memory)) => Ok(Box::new(memory)),
        _ => Ok(Box::new(zeroed::<u8>(len)?)),
    }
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
        if let Some(pool) = self.pool.upgrade()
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
