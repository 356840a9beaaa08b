//! `chunkwell rm`. Everything named goes in one commit, or nothing does.

use std::ffi::OsString;
use std::path::PathBuf;

use super::keys::Keys;
use super::open::open_to_write;
use super::output::{Status, counted, note};
use crate::{Error, ErrorKind, Result, TableMut};

/// Delete keys, or an array
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("what").required(true).args(["key", "prefix", "array"]))]
#[command(override_usage = "chunkwell rm [OPTIONS] <STORE> <KEY...|--prefix PREFIX|--array NAME>")]
pub(super) struct Arguments {
    /// The store to change
    store: PathBuf,
    /// The keys to delete; if one is missing, none is deleted
    key: Vec<OsString>,
    /// Delete every key that starts with this
    #[arg(long, short)]
    prefix: Option<OsString>,
    /// Delete this array
    #[arg(long, value_name = "NAME", conflicts_with_all = ["table", "hex"])]
    array: Option<String>,
    #[command(flatten)]
    keys: Keys,
}

pub(super) fn run(arguments: &Arguments) -> Result<Status> {
    let (store, mut txn) = open_to_write(&arguments.store)?;
    let removed = match (&arguments.array, &arguments.keys.table) {
        (Some(name), _) if txn.drop_array(name)? => Ok(None),
        (Some(name), _) => {
            Err(Error::new(ErrorKind::NotFound, format!("there is no array {name:?}")))
        }
        (None, Some(name)) => delete(&mut txn.table(name)?, arguments),
        (None, None) => delete(&mut txn.main_table(), arguments),
    };
    let removed = removed.map_err(|error| error.in_file(&arguments.store))?;
    txn.commit()?;
    store.close()?;
    if let Some(count) = removed {
        note(format_args!("deleted {}", counted(count, "key")));
    }
    Ok(Status::Done)
}

/// Gives the number of keys that had the prefix, if there is one.
fn delete(table: &mut TableMut<'_>, arguments: &Arguments) -> Result<Option<u64>> {
    if let Some(prefix) = &arguments.prefix {
        let prefix = arguments.keys.parse(prefix)?;
        if prefix.is_empty() {
            // A shell variable that is not set should not empty a table.
            let message = "the prefix is empty, which would delete every key";
            return Err(Error::new(ErrorKind::InvalidInput, message));
        }
        let last = table.prefix(&prefix).keys().next_back().transpose()?.map(<[u8]>::to_vec);
        return last.map_or(Ok(0), |last| table.delete_range(prefix..=last)).map(Some);
    }
    let keys =
        arguments.key.iter().map(|key| arguments.keys.parse(key)).collect::<Result<Vec<_>>>()?;
    for key in &keys {
        if !table.contains(key)? {
            return Err(arguments.keys.not_found(key));
        }
    }
    keys.iter().try_for_each(|key| table.delete(key).map(drop)).map(|()| None)
}
