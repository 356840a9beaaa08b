//! Opening a store. Each way warns if its last commits were rolled back.

use std::path::Path;

use super::output::note;
use crate::{Options, Result, Store, WriteTxn};

pub(super) const WAITING: &str = "waiting for another writer to finish";

pub(super) fn open_to_read(path: &Path) -> Result<Store> {
    reading().open(path).inspect(|store| warn_of_rollback(store, path, SALVAGE))
}

/// Also opens a store that is cut short. `advice` follows a warning.
pub(super) fn open_to_examine(path: &Path, advice: &str) -> Result<Store> {
    let store = reading().allow_truncated(true).open(path);
    store.inspect(|store| warn_of_rollback(store, path, advice))
}

/// Warns before a conversion opens the store, since that may fail later. It reports any error itself.
pub(super) fn warn_before_writing(path: &Path) {
    drop(reading().open(path).inspect(|store| warn_of_rollback(store, path, "")));
}

/// Begins a write, and says so if that means waiting.
pub(super) fn open_to_write(path: &Path) -> Result<(Store, WriteTxn)> {
    let store = Store::open(path)?;
    let txn = store.try_write().transpose().unwrap_or_else(|| {
        note(WAITING);
        store.write()
    });
    warn_of_rollback(&store, path, "");
    Ok((store, txn?))
}

pub(super) const SALVAGE: &str =
    "; until the next write, `chunkwell copy --salvage` saves what is intact in them";

fn reading() -> Options {
    Store::options().read_only(true)
}

fn warn_of_rollback(store: &Store, path: &Path, advice: &str) {
    if store.rolled_back() {
        note(format_args!(
            "warning: {}: commits that were never synced are incomplete or damaged, and have been \
             rolled back{advice}",
            path.display()
        ));
    }
}
