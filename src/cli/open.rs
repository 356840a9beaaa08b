//! Opening a store. Each way warns if its last commits were rolled back, or its tags are in doubt.

use std::path::Path;

use super::output::note;
use crate::convert::lmdb::{LmdbFile, is_lmdb};
use crate::remote::{ensure_local, is_address, without_secrets};
use crate::{Error, ErrorKind, Options, Result, Store, WriteTxn};

pub(super) const WAITING: &str = "waiting for another writer to finish";

/// The option of every command that reads, which takes the address of a remote store too.
#[derive(clap::Args, Default)]
pub(super) struct Reading {
    /// A setting for a store at a URL, such as region=eu-west-1; may be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    storage_option: Vec<String>,
}

impl Reading {
    pub(super) fn open(&self, path: &Path) -> Result<Store> {
        open(&self.options()?, path, SALVAGE)
    }

    pub(super) fn options(&self) -> Result<Options> {
        // A parser of clap's would quote the argument, which may be a secret.
        let invalid = || Error::new(ErrorKind::InvalidInput, "--storage-option takes KEY=VALUE");
        self.storage_option.iter().try_fold(Store::options().read_only(true), |options, pair| {
            let (key, value) = pair.split_once('=').ok_or_else(invalid)?;
            Ok(options.storage_option(key, value))
        })
    }
}

/// The options of every command that reads one commit.
#[derive(clap::Args, Default)]
pub(super) struct AtTag {
    /// Read the store as it was at this tag
    #[arg(long, value_name = "NAME")]
    pub(super) tag: Option<String>,
    #[command(flatten)]
    pub(super) reading: Reading,
}

impl AtTag {
    pub(super) fn open(&self, path: &Path) -> Result<Store> {
        open(&self.options()?, path, SALVAGE)
    }

    /// Also opens a store that is cut short. `advice` follows a warning of a rollback.
    pub(super) fn open_to_examine(&self, path: &Path, advice: &str) -> Result<Store> {
        open(&self.options()?.allow_truncated(true), path, advice)
    }

    /// Opens `path` if it is an LMDB file or folder.
    pub(super) fn open_lmdb(&self, path: &Path) -> Result<Option<LmdbFile>> {
        match (&self.tag, &self.reading.storage_option[..]) {
            _ if !is_lmdb(path) => Ok(None),
            (Some(_), _) => Err(not_for_lmdb("--tag", path)),
            (_, [_, ..]) => Err(not_for_lmdb("--storage-option", path)),
            (None, []) => LmdbFile::open(path).map(Some),
        }
    }

    fn options(&self) -> Result<Options> {
        Ok(self.tag.iter().fold(self.reading.options()?, Options::tag))
    }
}

pub(super) fn not_for_lmdb(option: &str, path: &Path) -> Error {
    let message = format!("it is an LMDB file, and {option} is only for a Chunkwell store");
    Error::new(ErrorKind::InvalidInput, message).in_file(path)
}

fn open(options: &Options, path: &Path, advice: &str) -> Result<Store> {
    if is_address(path) {
        crate::os::exit_on_interrupt();
    }
    options.open(path).inspect(|store| warn(store, path, advice))
}

/// Warns before a conversion opens the store, since that may fail later. It reports any error itself.
pub(super) fn warn_before_writing(path: &Path) {
    if !is_address(path) {
        drop(Store::options().read_only(true).open(path).inspect(|store| warn(store, path, "")));
    }
}

/// Begins a write, and says so if that means waiting.
pub(super) fn open_to_write(path: &Path) -> Result<(Store, WriteTxn)> {
    ensure_local(path)?;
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

fn warn(store: &Store, path: &Path, advice: &str) {
    let path = without_secrets(path);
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
