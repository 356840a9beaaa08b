//! Waiting for the network in short steps, between which the wait may be stopped: by Ctrl-C on the
//! program's own thread, and by a [`Cancel`] on a thread that works for another.

use std::cell::RefCell;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use crate::{Error, ErrorKind, Result};

/// Runs a step of a wait. An error from it ends the wait.
type Waiter = fn(&mut (dyn FnMut() + Send)) -> Result<()>;

/// How long a step may take.
const STEP: Duration = Duration::from_millis(50);

static WAITER: OnceLock<Waiter> = OnceLock::new();

thread_local! {
    static CURRENT: RefCell<Option<Cancel>> = const { RefCell::new(None) };
}

/// Makes every wait for the network go through `waiter`, which can release a lock of the program's
/// meanwhile and look for Ctrl-C. Only the first call counts. For the binding.
pub fn set_waiter(waiter: Waiter) {
    WAITER.get_or_init(|| waiter);
}

/// Calls `step`, with how long it may wait, until it has a result.
pub(crate) fn wait<T: Send>(mut step: impl FnMut(Duration) -> Option<T> + Send) -> Result<T> {
    let current = CURRENT.with_borrow(Clone::clone);
    let chain = || std::iter::successors(current.as_ref(), |cancel| cancel.0.parent.as_ref());
    chain().for_each(|cancel| cancel.0.has_waited.store(true, Relaxed));
    loop {
        let is_cancelled = chain().any(|cancel| cancel.0.is_cancelled.load(Relaxed));
        #[cfg(feature = "cli")]
        let is_cancelled = is_cancelled || crate::os::was_interrupted();
        if is_cancelled {
            return Err(Error::new(ErrorKind::Interrupted, "interrupted"));
        }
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

/// A token by which a thread ends the waits of those that work for it.
#[derive(Clone, Default)]
pub(crate) struct Cancel(Arc<State>);

#[derive(Default)]
struct State {
    parent: Option<Cancel>,
    is_cancelled: AtomicBool,
    has_waited: AtomicBool,
}

/// Cancels when it is dropped.
pub(crate) struct CancelOnDrop(pub(crate) Cancel);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.0.is_cancelled.store(true, Relaxed);
    }
}

impl Cancel {
    /// A token that is also cancelled with the work of this thread.
    pub(crate) fn of_helpers() -> Self {
        Self(Arc::new(State { parent: CURRENT.with_borrow(Clone::clone), ..State::default() }))
    }

    /// Runs `work`, whose waits this token can end.
    pub(crate) fn watch<T>(&self, work: impl FnOnce() -> T) -> T {
        struct Restore(Option<Cancel>);
        impl Drop for Restore {
            fn drop(&mut self) {
                CURRENT.set(self.0.take());
            }
        }
        let _restore = Restore(CURRENT.replace(Some(self.clone())));
        work()
    }

    /// Whether any of the work has had to wait for the network.
    pub(crate) fn has_waited(&self) -> bool {
        self.0.has_waited.load(Relaxed)
    }

    /// Waits for the work until `is_done`. Once that waits for the network, so does this.
    pub(crate) fn join(&self, mut is_done: impl FnMut(Duration) -> bool + Send) -> Result<()> {
        while !is_done(STEP / 10) {
            if self.has_waited() {
                return wait(|step| is_done(step).then_some(()));
            }
        }
        Ok(())
    }
}
