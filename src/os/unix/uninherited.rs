//! The `fork` handlers, and descriptors that they close in the child.
//!
//! A child shares its parent's open file descriptions and so their locks. Were the writer's left
//! open, an idle child would keep the store locked after its parent had died.

use std::cell::UnsafeCell;
use std::fs::File;
use std::io;
use std::mem::ManuallyDrop;
use std::os::fd::{AsRawFd, RawFd};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

/// How many forks lie between this process and the first one that called [`watch_forks`].
static FORK_DEPTH: AtomicU64 = AtomicU64::new(0);

#[inline]
pub(in crate::os) fn fork_depth() -> u64 {
    FORK_DEPTH.load(Ordering::Relaxed)
}

/// The descriptors to close, under a spin lock that is held across the fork. A real mutex could
/// not be released safely in the child.
struct Registry {
    locked: AtomicBool,
    descriptors: UnsafeCell<Vec<RawFd>>,
}

// SAFETY: `descriptors` is only reached by whoever set `locked`.
unsafe impl Sync for Registry {}

static REGISTRY: Registry =
    Registry { locked: AtomicBool::new(false), descriptors: UnsafeCell::new(Vec::new()) };

/// Set in a child, whose handlers have just shown that they are installed.
static INSTALLED: AtomicBool = AtomicBool::new(false);

extern "C" fn lock_registry() {
    while REGISTRY.locked.swap(true, Ordering::Acquire) {
        std::thread::yield_now();
    }
}

extern "C" fn unlock_registry() {
    REGISTRY.locked.store(false, Ordering::Release);
}

extern "C" fn start_child() {
    INSTALLED.store(true, Ordering::Relaxed);
    FORK_DEPTH.fetch_add(1, Ordering::Relaxed);
    // SAFETY: the forking thread took the lock, and it is the child's only thread.
    for descriptor in unsafe { &mut *REGISTRY.descriptors.get() }.drain(..) {
        // SAFETY: its owner sees that the process has changed and never uses or closes it again.
        unsafe { libc::close(descriptor) };
    }
    unlock_registry();
}

fn with_registry<T>(change: impl FnOnce(&mut Vec<RawFd>) -> T) -> T {
    struct Unlock;
    impl Drop for Unlock {
        fn drop(&mut self) {
            unlock_registry();
        }
    }
    lock_registry();
    let _unlock = Unlock;
    // SAFETY: this thread holds the lock until `_unlock` is dropped.
    change(unsafe { &mut *REGISTRY.descriptors.get() })
}

/// Installs the handlers, once.
pub(in crate::os) fn watch_forks() {
    unsafe extern "C" {
        fn pthread_once(once: *mut libc::pthread_once_t, run: extern "C" fn()) -> libc::c_int;
    }
    extern "C" fn install() {
        // A child forked during the installation runs this again, and two sets would deadlock.
        if !INSTALLED.load(Ordering::Relaxed) {
            // SAFETY: the child's handler only closes descriptors and stores to atomics.
            unsafe {
                libc::pthread_atfork(Some(lock_registry), Some(unlock_registry), Some(start_child))
            };
        }
    }
    // Unlike `std::sync::Once`, this does not hang a child that was forked while it ran.
    static mut ONCE: libc::pthread_once_t = libc::PTHREAD_ONCE_INIT;
    // SAFETY: only `pthread_once` touches `ONCE`.
    unsafe { pthread_once(&raw mut ONCE, install) };
}

/// A file that is closed in every forked child.
pub(in crate::os) struct Uninherited {
    file: ManuallyDrop<File>,
    depth: u64,
}

impl Uninherited {
    pub(in crate::os) fn open(open: impl FnOnce() -> io::Result<File>) -> io::Result<Self> {
        watch_forks();
        // Opened under the lock, so that no fork falls between opening and registering.
        with_registry(|descriptors| {
            let file = open()?;
            descriptors.push(file.as_raw_fd());
            Ok(Self { file: ManuallyDrop::new(file), depth: fork_depth() })
        })
    }

    pub(in crate::os) fn get(&self) -> io::Result<&File> {
        if self.depth == fork_depth() {
            Ok(&self.file)
        } else {
            Err(io::Error::from_raw_os_error(libc::EBADF))
        }
    }
}

impl Drop for Uninherited {
    fn drop(&mut self) {
        if self.depth == fork_depth() {
            with_registry(|descriptors| {
                descriptors.retain(|&descriptor| descriptor != self.file.as_raw_fd());
                // SAFETY: the file is not used again.
                unsafe { ManuallyDrop::drop(&mut self.file) };
            });
        }
    }
}
