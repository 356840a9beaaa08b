//! Which files a thread is writing, so that it does not wait for its own transaction.

use std::any::Any;
use std::cell::RefCell;
use std::sync::{Arc, Weak};

use crate::os::Process;
use crate::os::sync::Mutex;
use crate::pager::StoreFile;
use crate::{Error, ErrorKind, Result};

thread_local! {
    /// The transactions that this thread began. Any thread may end them.
    static BEGUN: RefCell<Vec<Weak<Begun>>> = const { RefCell::new(Vec::new()) };
}

/// Counts a write transaction as its first thread's, until it is dropped.
pub(super) struct Begun {
    file: Arc<StoreFile>,
    process: Process,
    dropped_with_it: Mutex<Vec<Box<dyn Any + Send>>>,
}

impl Begun {
    pub(super) fn register(file: &Arc<StoreFile>) -> Arc<Self> {
        let (file, process) = (file.clone(), Process::current());
        let begun = Arc::new(Self { file, process, dropped_with_it: Mutex::default() });
        // A thread that is ending has no list, and will wait for nothing more.
        let _ = BEGUN.try_with(|all| {
            let mut all = all.borrow_mut();
            all.retain(|other| other.strong_count() > 0);
            all.push(Arc::downgrade(&begun));
        });
        begun
    }

    /// This thread's transaction on the same file, through any handle.
    pub(super) fn on(file: &StoreFile) -> Option<Arc<Self>> {
        let is_on_file = |begun: &Arc<Self>| {
            begun.process.is_current()
                && begun.file.store_id == file.store_id
                // A copy of a store has the same id.
                && begun.file.data.id().ok() == file.data.id().ok()
        };
        let find = |all: &RefCell<Vec<Weak<Self>>>| {
            all.borrow().iter().filter_map(Weak::upgrade).find(is_on_file)
        };
        BEGUN.try_with(find).ok().flatten()
    }

    /// Drops `value` once the transaction has ended.
    pub(super) fn drop_later(&self, value: impl Any + Send) {
        self.dropped_with_it.lock().push(Box::new(value));
    }
}

pub(super) fn refuse_self_wait(file: &StoreFile) -> Result<()> {
    let message = "this thread already has a write transaction on the store and would wait for \
                   itself; write through that transaction or end it first";
    Begun::on(file).map_or(Ok(()), |_| Err(Error::new(ErrorKind::Deadlock, message)))
}
