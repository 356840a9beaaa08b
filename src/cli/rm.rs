//! `chunkwell rm`. Everything named goes in one commit, or nothing does.

use std::ffi::OsString;
use std::path::PathBuf;

use super::keys::Keys;
use super::open::open_to_write;
use super::output::{Status, counted, note};
use super::progress::{ensure_running, spinner};
use super::rows::{RowList, Rows};
use crate::{Error, ErrorKind, Result, TableMut, WriteTxn};

const NODE: [&str; 2] = ["array", "group"];

/// Delete keys or rows, or a whole table, array or group
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("what").required(true).args(["key", "prefix", "drop_table"]).args(NODE))]
#[command(group = clap::ArgGroup::new("node").args(NODE).conflicts_with_all(["table", "hex"]))]
#[command(group = clap::ArgGroup::new("some_rows").args(["rows", "rows_from"]).requires("node"))]
#[command(override_usage = "chunkwell rm [--table NAME] <STORE> <KEY...|--prefix PREFIX>
       chunkwell rm <STORE> <--array NAME|--group NAME> [--rows LIST|--rows-from FILE]
       chunkwell rm <STORE> --drop-table NAME")]
pub(super) struct Arguments {
    /// The store to change
    store: PathBuf,
    /// The keys to delete; if one is missing, none is deleted
    key: Vec<OsString>,
    /// Delete every key that starts with this
    #[arg(long, short)]
    prefix: Option<OsString>,
    #[command(flatten)]
    keys: Keys,
    /// Delete this table, with all its keys
    #[arg(long, value_name = "NAME", conflicts_with_all = ["table", "hex"])]
    drop_table: Option<String>,
    /// Delete this array, or rows of it
    #[arg(long, value_name = "NAME")]
    array: Option<String>,
    /// Delete this group with all that is in it, or rows of these records
    #[arg(long, value_name = "NAME", visible_alias = "records")]
    group: Option<String>,
    #[command(flatten)]
    rows: Rows,
}

pub(super) fn run(arguments: &Arguments) -> Result<Status> {
    let rows = arguments.rows.read()?;
    let (store, mut txn) = open_to_write(&arguments.store)?;
    let removed = match &rows {
        Some(rows) => {
            delete_rows(&mut txn, arguments, rows).map(|count| Some(counted(count, "row")))
        }
        None => delete_named(&mut txn, arguments).map(|count| count.map(|it| counted(it, "key"))),
    };
    let removed = removed.map_err(|error| error.in_file(&arguments.store))?;
    txn.commit()?;
    store.close()?;
    if let Some(removed) = removed {
        note(format_args!("deleted {removed}"));
    }
    Ok(Status::Done)
}

fn delete_rows(txn: &mut WriteTxn, arguments: &Arguments, rows: &RowList) -> Result<u64> {
    let (interrupted, _spinner) = (crate::os::on_interrupt(), spinner("deleting"));
    let check = || ensure_running(interrupted);
    if let Some(name) = &arguments.array {
        let mut array = txn.array(name)?.with_interrupt(&check);
        return rows.select(array.len(), |rows| array.delete_rows(rows));
    }
    let name = arguments.group.as_deref().unwrap_or_default();
    let mut records = txn.records(name)?.with_interrupt(&check);
    rows.select(records.len(), |rows| records.delete_rows(rows))
}

fn delete_named(txn: &mut WriteTxn, arguments: &Arguments) -> Result<Option<u64>> {
    let (noun, name, was_there) = match arguments {
        Arguments { array: Some(name), .. } => ("array", name, txn.drop_array(name)?),
        Arguments { group: Some(name), .. } => ("group", name, txn.drop_group(name)?),
        Arguments { drop_table: Some(name), .. } => ("table", name, txn.drop_table(name)?),
        Arguments { keys: Keys { table: Some(name), .. }, .. } => {
            return delete(&mut txn.table(name)?, arguments);
        }
        _ => return delete(&mut txn.main_table(), arguments),
    };
    let missing = || Error::new(ErrorKind::NotFound, format!("there is no {noun} {name:?}"));
    was_there.then_some(None).ok_or_else(missing)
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
