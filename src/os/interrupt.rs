//! Ctrl-C as a flag, for a command that must clean up before it ends.

use std::sync::atomic::{AtomicBool, Ordering};

static INTERRUPTED: AtomicBool = AtomicBool::new(false);

/// From now on, Ctrl-C and a request to terminate set the returned flag instead of ending the process.
/// A write beyond the limit on file sizes fails, where it would end the process too.
pub(crate) fn on_interrupt() -> &'static AtomicBool {
    extern "C" fn raise_flag(_signal: libc::c_int) {
        INTERRUPTED.store(true, Ordering::Relaxed);
    }
    for signal in [libc::SIGINT, libc::SIGTERM] {
        // SAFETY: the handler only stores to an atomic, which is safe in a signal handler.
        unsafe {
            libc::signal(signal, raise_flag as extern "C" fn(libc::c_int) as libc::sighandler_t)
        };
    }
    // SAFETY: ignoring a signal runs no code.
    #[cfg(unix)]
    unsafe {
        libc::signal(libc::SIGXFSZ, libc::SIG_IGN)
    };
    &INTERRUPTED
}

/// Until [`on_interrupt`] is called, Ctrl-C ends the process at once with status 1, as it ends a
/// command that has something to clean up.
pub(crate) fn exit_on_interrupt() {
    extern "C" fn exit(_signal: libc::c_int) {
        const MESSAGE: &[u8] = b"error: interrupted\n";
        // SAFETY: the message is that long, and both calls are safe in a signal handler.
        unsafe {
            libc::write(2, MESSAGE.as_ptr().cast(), MESSAGE.len() as _);
            libc::_exit(1);
        }
    }
    // SAFETY: see the handler.
    unsafe { libc::signal(libc::SIGINT, exit as extern "C" fn(libc::c_int) as libc::sighandler_t) };
}

/// Whether the flag of [`on_interrupt`] has been set.
pub(crate) fn was_interrupted() -> bool {
    INTERRUPTED.load(Ordering::Relaxed)
}
