//! Opening a store. Each way warns if its last commits were rolled back, or its tags are in doubt.

use std::path::Path;

use super::output::note;
use crate::{Options, Result, Store, WriteTxn};

pub(super) const WAITING: &str = "waiting for another writer to finish";

/// The option of every command that reads.
#[derive(clap::Args, Default)]
pub(super) struct AtTag {
    /// Read the store as it was at this tag
    #[arg(long, value_name = "NAME")]
    pub(super) tag: Option<String>,
}

impl AtTag {
    pub(super) fn open(&self, path: &Path) -> Result<Store> {
        self.options().open(path).inspect(|store| warn(store, path, SALVAGE))
    }

    /// Also opens a store that is cut short. `advice` follows a warning of a rollback.
    pub(super) fn open_to_examine(&self, path: &Path, advice: &str) -> Result<Store> {
        self.options().allow_truncated(true).open(path).inspect(|store| warn(store, path, advice))
    }

    fn options(&self) -> Options {
        self.tag.iter().fold(reading(), Options::tag)
    }
}

pub(super) fn open_to_read(path: &Path) -> Result<Store> {
    AtTag::default().open(path)
}

/// Warns before a conversion opens the store, since that may fail later. It reports any error itself.
pub(super) fn warn_before_writing(path: &Path) {
    drop(reading().open(path).inspect(|store| warn(store, path, "")));
}

/// Begins a write, and says so if that means waiting.
pub(super) fn open_to_write(path: &Path) -> Result<(Store, WriteTxn)> {
    let store = Store::open(path)?;
    let txn = store.try_write().transpose().unwrap_or_else(|| {
        note(WAITING);
        store.write()
    });
    warn(&store, path, "");
    Ok((store, txn?))
}

pub(super) const SALVAGE: &str =
    "; until the next write, `chunkwell copy --salvage` saves what is intact in them";

fn reading() -> Options {
    Store::options().read_only(true)
}

fn warn(store: &Store, path: &Path, advice: &str) {
    if let Some(warning) = store.warning_of_tags() {
        note(format_args!("warning: {}: {warning}", path.display()));
    }
    if store.rolled_back() {
        note(format_args!(
            "warning: {}: commits that were never synced are incomplete or damaged, and have been \
             rolled back{advice}",
            path.display()
        ));
    }
}
