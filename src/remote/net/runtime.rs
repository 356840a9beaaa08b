//! The threads that make requests. They start on first use, and again in a forked child, which
//! never touches or drops those of its parent.

use std::ops::Range;
use std::sync::{OnceLock, mpsc};

use tokio::runtime::{Builder, Runtime};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::task::JoinHandle;

use super::failure::unreachable;
use crate::os::sync::ProcessLocal;
use crate::wait::wait;
use crate::{Error, ErrorKind, Result};

/// Each can take in about a gigabyte a second.
const MOST_THREADS: usize = 4;
/// A process has so many requests in flight. Short ones never queue behind long ones.
const SHORT_REQUESTS: usize = 64;
const LONG_REQUESTS: usize = 24;
const SHORT_BYTES: u64 = 512 << 10;

fn runtime() -> Result<&'static Runtime> {
    static RUNTIME: ProcessLocal<OnceLock<std::io::Result<Runtime>>> = ProcessLocal::new();
    let started = RUNTIME.get(OnceLock::new).get_or_init(|| {
        let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS);
        let mut builder = Builder::new_multi_thread();
        builder.worker_threads(threads).thread_name("chunkwell-net").enable_all().build()
    });
    started.as_ref().map_err(|error| {
        Error::new(ErrorKind::Io, format!("cannot start threads for the network: {error}"))
    })
}

/// Starts a task that goes on by itself.
pub(in crate::remote) fn spawn(task: impl Future<Output = ()> + Send + 'static) -> Result<()> {
    runtime().map(|runtime| drop(runtime.spawn(task)))
}

/// A task that somebody will wait for. It is stopped when this is dropped.
pub(crate) struct Task<T> {
    handle: JoinHandle<()>,
    outcome: mpsc::Receiver<Result<T>>,
}

impl<T: Send + 'static> Task<T> {
    pub(in crate::remote) fn start(
        task: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<Self> {
        let (sender, outcome) = mpsc::sync_channel(1);
        Ok(Self { handle: runtime()?.spawn(async move { drop(sender.send(task.await)) }), outcome })
    }

    pub(crate) fn wait(mut self) -> Result<T> {
        let outcome = &mut self.outcome;
        wait(move |step| match outcome.recv_timeout(step) {
            Ok(outcome) => Some(outcome),
            Err(mpsc::RecvTimeoutError::Timeout) => None,
            Err(_) => Some(Err(unreachable("a request ended without an answer"))),
        })?
    }
}

impl<T> Drop for Task<T> {
    fn drop(&mut self) {
        self.handle.abort();
    }
}

/// The right to request a range now.
pub(in crate::remote) struct Turn {
    pub(super) range: Range<u64>,
    _permit: Option<SemaphorePermit<'static>>,
}

impl Turn {
    pub(in crate::remote) async fn wait_for(range: Range<u64>) -> Self {
        static TURNS: ProcessLocal<[Semaphore; 2]> = ProcessLocal::new();
        let turns = TURNS.get(|| [SHORT_REQUESTS, LONG_REQUESTS].map(Semaphore::new));
        let turns = &turns[usize::from(range.end - range.start > SHORT_BYTES)];
        Self { range, _permit: turns.acquire().await.ok() }
    }
}
