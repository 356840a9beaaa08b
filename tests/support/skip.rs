//! Leaving out a test that this machine cannot run.

use std::io::Write;

/// Says why the test does nothing, or fails it if `CHUNKWELL_NO_SKIPS` is set, as in CI.
#[track_caller]
pub(crate) fn skip(reason: &str) {
    // Not `eprintln!`, whose text the harness would capture.
    let _ = writeln!(std::io::stderr(), "skipped: {reason}");
    assert!(std::env::var_os("CHUNKWELL_NO_SKIPS").is_none(), "skipped: {reason}");
}
