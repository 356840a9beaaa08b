//! The threads that make requests. They start on first use, and again in a forked child, which
//! never touches or drops those of its parent.

use std::sync::{LazyLock, OnceLock, mpsc};

use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinHandle;

use crate::os::PerProcess;
use crate::remote::wait::wait;
use crate::{Error, ErrorKind, Result};

/// Each can take in about a gigabyte a second.
const MOST_THREADS: usize = 4;

fn runtime() -> Result<&'static Runtime> {
    type Started = OnceLock<std::io::Result<Runtime>>;
    static RUNTIME: LazyLock<PerProcess<Started>> =
        LazyLock::new(|| PerProcess::new(OnceLock::new()));
    let started = RUNTIME.get(|_| OnceLock::new()).get_or_init(|| {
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

/// Runs a task and waits for it. It is stopped if the wait is.
pub(in crate::remote) fn run<T: Send + 'static>(
    task: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    struct Stopped(JoinHandle<()>);
    impl Drop for Stopped {
        fn drop(&mut self) {
            self.0.abort();
        }
    }
    let (sender, receiver) = mpsc::sync_channel(1);
    let _task = Stopped(runtime()?.spawn(async move { drop(sender.send(task.await)) }));
    wait(move |step| match receiver.recv_timeout(step) {
        Ok(outcome) => Some(outcome),
        Err(mpsc::RecvTimeoutError::Timeout) => None,
        Err(_) => Some(Err(Error::new(ErrorKind::Io, "a request ended without an answer"))),
    })?
}
