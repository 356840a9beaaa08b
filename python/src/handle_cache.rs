//! The handles that unpickled stores share, which outlive the objects that use them.
//!
//! A worker may unpickle a store for every task. A handle of the task's own would verify all
//! deferred commits when it opens, and sync when it goes. So the process keeps a handle until a
//! store on that path is closed, the path names another file, or newer handles push it out.
//!
//! The mutex is held only together with the GIL. Dropping a handle may sync, so that comes after.

use std::path::{Path, PathBuf};
use std::sync::Mutex;

use chunkwell::Store;
use pyo3::prelude::*;

use crate::interrupt::lock;
use crate::origin::Origin;
use crate::writer;

const CAPACITY: usize = 16;

/// The one used last comes last.
static CACHE: Mutex<Vec<Entry>> = Mutex::new(Vec::new());

struct Entry {
    origin: Origin,
    store: Store,
}

/// The cached handle for `origin`, or the one that `open` gives, which is cached if that saves work.
pub(crate) fn find_or(
    py: Python<'_>,
    origin: &Origin,
    read_only: bool,
    open: impl FnOnce() -> PyResult<Store>,
) -> PyResult<Store> {
    // Without locks, a handle that lingers could write while somebody else has the file.
    if !origin.locks {
        return open();
    }
    if let Some(store) = find(py, origin, read_only) {
        return Ok(store);
    }
    let store = open()?;
    let saves_work = !read_only || store.stats().is_ok_and(|stats| stats.unsynced_bytes > 0);
    store.release();
    // Another thread may have opened the file meanwhile.
    if let Some(store) = find(py, origin, read_only) {
        return Ok(store);
    }
    if saves_work {
        let mut gone = take(|entry| entry.store.is_stale());
        {
            let mut all = lock(&CACHE);
            gone.extend((all.len() == CAPACITY).then(|| all.remove(0).store));
            all.push(Entry { origin: origin.clone(), store: store.clone() });
        }
        discard(py, gone);
    }
    Ok(store)
}

fn find(py: Python<'_>, origin: &Origin, read_only: bool) -> Option<Store> {
    let is_wanted =
        |entry: &Entry| entry.origin == *origin && entry.store.is_read_only() == read_only;
    let stale = take(|entry| is_wanted(entry) && entry.store.is_stale());
    discard(py, stale);
    let mut all = lock(&CACHE);
    let index = all.iter().position(is_wanted)?;
    all[index..].rotate_left(1);
    all.last().map(|entry| entry.store.clone())
}

/// Removes the handles on `path`. Each closes when the caller and its users have dropped it.
pub(crate) fn forget(path: &Path) -> Vec<Store> {
    take(|entry| entry.origin.path == path)
}

/// Drops the handles that are cached on `path`. Closing them could wait for a transaction that in
/// turn waits for this worker.
#[pyfunction]
pub(crate) fn drop_cached(py: Python<'_>, path: PathBuf) {
    discard(py, forget(&path));
}

#[pyfunction]
fn drop_all(py: Python<'_>) {
    discard(py, take(|_| true));
}

/// Adds this module's function, and has the handles dropped when the interpreter ends.
pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    let at_exit = wrap_pyfunction!(drop_all, module)?;
    module.py().import("atexit")?.call_method1("register", (at_exit,))?;
    module.add_function(wrap_pyfunction!(drop_cached, module)?)
}

fn take(mut chosen: impl FnMut(&Entry) -> bool) -> Vec<Store> {
    lock(&CACHE).extract_if(.., |entry| chosen(entry)).map(|entry| entry.store).collect()
}

fn discard(py: Python<'_>, stores: Vec<Store>) {
    for store in stores {
        writer::let_go(py, store);
    }
}
