//! The results of system calls.

use std::io;

pub(super) fn check(result: libc::c_int) -> io::Result<()> {
    if result == -1 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

pub(super) fn has_code(error: &io::Error, codes: &[libc::c_int]) -> bool {
    error.raw_os_error().is_some_and(|code| codes.contains(&code))
}
