//! How long a call waits for a lock, and how a long wait can be stopped.

use std::time::{Duration, Instant};

use crate::{Error, ErrorKind, Result};

/// How long a lock of another program may keep a call waiting that has no time limit. On Windows a
/// search for pins looks the same to a reader, so it gets longer.
pub(super) const FOREIGN_LOCK_LIMIT: Duration =
    Duration::from_secs(if cfg!(windows) { 10 } else { 2 });

/// The time between two calls of the function that may stop a wait.
const CHECK_INTERVAL: Duration = Duration::from_millis(25);

#[derive(Clone, Copy)]
pub(super) enum Wait {
    Never,
    Until(Instant),
    Forever,
    /// One step of a wait that began at `since`, and has its place among the waiters from then.
    Step {
        since: Instant,
        until: Instant,
        has_limit: bool,
    },
}

impl Wait {
    pub(super) fn within(timeout: Duration) -> Self {
        Instant::now().checked_add(timeout).map_or(Self::Forever, Self::Until)
    }

    /// The time left, if it is limited.
    pub(super) fn left(self) -> Option<Duration> {
        match self {
            Self::Never => Some(Duration::ZERO),
            Self::Until(until) | Self::Step { until, .. } => {
                Some(until.saturating_duration_since(Instant::now()))
            }
            Self::Forever => None,
        }
    }

    /// When the wait began, if that was in an earlier step.
    pub(super) fn since(self) -> Option<Instant> {
        if let Self::Step { since, .. } = self { Some(since) } else { None }
    }

    pub(super) fn has_limit(self) -> bool {
        !matches!(self, Self::Forever | Self::Step { has_limit: false, .. })
    }
}

/// Repeats `attempt` until it gives a value or `timeout` has passed. `check` runs in between, when
/// no lock is held, so it may use the store itself.
pub(super) fn in_steps<T>(
    timeout: Option<Duration>,
    mut check: impl FnMut() -> Result<()>,
    mut attempt: impl FnMut(Wait) -> Result<Option<T>>,
) -> Result<Option<T>> {
    let since = Instant::now();
    let deadline = timeout.and_then(|timeout| since.checked_add(timeout));
    let mut until = since + CHECK_INTERVAL;
    loop {
        let last = deadline.filter(|&deadline| deadline <= until);
        let step =
            Wait::Step { since, until: last.unwrap_or(until), has_limit: deadline.is_some() };
        match attempt(step)? {
            None if last.is_none() => check()?,
            outcome => return Ok(outcome),
        }
        until = Instant::now() + CHECK_INTERVAL;
    }
}

/// No system has a lock call with a time limit, so waiters poll. This adds a sixteenth to a wait.
pub(super) fn poll_interval(waited: Duration) -> Duration {
    (waited / 16).clamp(Duration::from_micros(50), Duration::from_millis(1))
}

pub(super) fn busy() -> Error {
    Error::new(
        ErrorKind::Busy,
        "another write transaction is still in progress; wait for it to end",
    )
}

pub(super) fn foreign_lock() -> Error {
    Error::new(
        ErrorKind::Busy,
        "another program has locked the whole file; try again when it has finished",
    )
}
