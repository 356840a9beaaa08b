//! Waiting for the network in short steps, between which the program may stop the wait.

use std::sync::OnceLock;
use std::time::Duration;

use crate::Result;

/// Runs a step of a wait. An error from it ends the wait.
type Waiter = fn(&mut (dyn FnMut() + Send)) -> Result<()>;

/// How long a step may take.
const STEP: Duration = Duration::from_millis(50);

static WAITER: OnceLock<Waiter> = OnceLock::new();

/// Makes every wait for the network go through `waiter`, which can release a lock of the program's
/// meanwhile and look for Ctrl-C. Only the first call counts. For the command and the binding.
pub fn set_waiter(waiter: Waiter) {
    WAITER.get_or_init(|| waiter);
}

/// Calls `step`, with how long it may wait, until it has a result.
pub(super) fn wait<T: Send>(mut step: impl FnMut(Duration) -> Option<T> + Send) -> Result<T> {
    loop {
        let mut outcome = None;
        let mut run = || outcome = step(STEP);
        match WAITER.get() {
            Some(waiter) => waiter(&mut run)?,
            None => run(),
        }
        if let Some(outcome) = outcome {
            return Ok(outcome);
        }
    }
}
