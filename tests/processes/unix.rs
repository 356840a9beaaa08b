//! The system calls that the standard library lacks.
#![allow(unsafe_code)]

use std::io::{PipeReader, PipeWriter, Read, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};

/// A forked child, which is killed if it is still there when this is dropped.
pub(crate) struct Fork(Option<libc::pid_t>);

/// Runs `body` in a child, which then ends. A child that hangs is ended after a minute.
pub(crate) fn fork(body: impl FnOnce()) -> Fork {
    // SAFETY: the child never returns into the test harness, and the allocator survives a fork.
    let id = unsafe { libc::fork() };
    assert!(id >= 0, "cannot fork: {}", std::io::Error::last_os_error());
    if id > 0 {
        // What the body owns now belongs to the child too, and the parent's share ends here.
        return Fork(Some(id));
    }
    // SAFETY: the call takes a number.
    unsafe { libc::alarm(60) };
    let outcome = catch_unwind(AssertUnwindSafe(body)).inspect_err(|panic| {
        // The harness has captured the panic's own message, in memory that goes with this process.
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or_default();
        let _ = writeln!(std::io::stderr(), "a forked child panicked: {text}");
    });
    // SAFETY: the call takes a number.
    unsafe { libc::_exit(i32::from(outcome.is_err())) }
}

impl Fork {
    fn wait(&mut self) -> Option<libc::c_int> {
        let mut status = 0;
        // SAFETY: the call writes one number.
        unsafe { libc::waitpid(self.0.take()?, &raw mut status, 0) };
        Some(status)
    }

    /// Suspends the child, as Ctrl-Z does, and returns once it stands still.
    pub(crate) fn stop(&self) {
        // SAFETY: the child has not ended, so the id is still its own.
        unsafe {
            libc::kill(self.0.unwrap(), libc::SIGSTOP);
            libc::waitpid(self.0.unwrap(), &mut 0, libc::WUNTRACED);
        }
    }

    #[track_caller]
    pub(crate) fn finish(mut self) {
        assert_eq!(self.wait(), Some(0), "the forked child failed");
    }
}

impl Drop for Fork {
    fn drop(&mut self) {
        if let Some(id) = self.0 {
            // SAFETY: the child has not been waited for, so the id is still its own.
            unsafe { libc::kill(id, libc::SIGKILL) };
            self.wait();
        }
    }
}

/// A counting signal that crosses `fork`.
pub(crate) struct Signal(PipeReader, PipeWriter);

impl Signal {
    pub(crate) fn new() -> Self {
        let (reader, writer) = std::io::pipe().unwrap();
        Self(reader, writer)
    }

    pub(crate) fn send(&self) {
        (&self.1).write_all(&[0]).unwrap();
    }

    pub(crate) fn wait(&self) {
        use std::os::fd::AsRawFd;
        let mut poll = libc::pollfd { fd: self.0.as_raw_fd(), events: libc::POLLIN, revents: 0 };
        // SAFETY: the call reads and writes one `pollfd`.
        assert_eq!(unsafe { libc::poll(&raw mut poll, 1, 120_000) }, 1, "the signal never came");
        (&self.0).read_exact(&mut [0]).unwrap();
    }
}

/// Becomes a user who owns nothing, if this process has the right to.
pub(crate) fn become_nobody() {
    // SAFETY: the calls take numbers.
    unsafe {
        libc::setgid(65534);
        libc::setuid(65534);
    }
}

/// Gives this process mounts of its own, which end with it. Returns false without the right to.
#[cfg(target_os = "linux")]
pub(crate) fn keep_mounts_private() -> bool {
    let (none, flags) = (std::ptr::null(), libc::MS_REC | libc::MS_PRIVATE);
    // SAFETY: the path ends in a zero, and a change of propagation reads no other pointer.
    unsafe {
        libc::unshare(libc::CLONE_NEWNS) == 0
            && libc::mount(none, c"/".as_ptr(), none, flags, none.cast()) == 0
    }
}

/// Locks `len` bytes, or with zero all from `start` on, until the result is dropped.
pub(crate) fn try_lock(path: &std::path::Path, start: i64, len: i64) -> Option<std::fs::File> {
    let file = std::fs::File::options().write(true).open(path).unwrap();
    // SAFETY: `flock` is plain numbers.
    let mut lock: libc::flock = unsafe { std::mem::zeroed() };
    (lock.l_type, lock.l_start, lock.l_len) = (libc::F_WRLCK as libc::c_short, start, len);
    let descriptor = std::os::fd::AsRawFd::as_raw_fd(&file);
    // SAFETY: the call reads one `flock`.
    (unsafe { libc::fcntl(descriptor, libc::F_OFD_SETLK, &raw const lock) } == 0).then_some(file)
}

#[cfg(target_os = "linux")]
pub(crate) fn limit_descriptors(count: u64) {
    let limit = libc::rlimit { rlim_cur: count, rlim_max: count };
    // SAFETY: the call reads one `rlimit`.
    assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_NOFILE, &raw const limit) }, 0);
}
