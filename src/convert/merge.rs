//! Joins stores that were built apart into a new one.
//!
//! Sources are open one at a time, so there may be thousands. All are examined before anything
//! is copied, so arrays that do not fit together are refused at once.

use std::collections::HashMap;
use std::path::Path;

use super::attributes::unite_attributes;
use super::destination::{ensure_absent, new_store};
use super::job::{Meter, OnConflict, Progress, Summary};
use super::json::Object;
use super::values::{table_for, table_of};
use crate::array::{Array, ArrayRef, DType};
use crate::error::Printable;
use crate::{Error, ErrorKind, Result, Snapshot, Store, Table, TableMut, WriteTxn};

/// How [`merge`] works.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct MergeOptions {
    /// What to do when sources disagree about a key, an attribute or an array without axes.
    pub on_conflict: OnConflict,
}

/// Creates the store `destination` from `sources`.
///
/// Tables of one name unite, and so do attributes. Arrays of one name are concatenated along
/// their first axis, in the order of `sources`, and take their chunks and codec from the first.
/// If the call fails, or `progress` returns an error, there is no destination.
pub fn merge(
    destination: impl AsRef<Path>,
    sources: &[impl AsRef<Path>],
    options: &MergeOptions,
    mut progress: impl FnMut(Progress) -> Result<()>,
) -> Result<Summary> {
    let sources: Vec<&Path> = sources.iter().map(AsRef::as_ref).collect();
    merge_stores(destination.as_ref(), &sources, options, &mut Meter::new(&mut progress))
}

fn merge_stores(
    destination: &Path,
    sources: &[&Path],
    options: &MergeOptions,
    meter: &mut Meter<'_>,
) -> Result<Summary> {
    ensure_absent(destination)?;
    if sources.is_empty() {
        return Err(Error::new(ErrorKind::InvalidInput, "there is no store to merge"));
    }
    let open = |source: &Path| Store::options().read_only(true).open(source);
    let (mut total, mut forms) = (0u64, HashMap::new());
    for &source in sources {
        meter.poll()?;
        let store = open(source)?;
        total = total.saturating_add(store.stats()?.used_bytes);
        let snapshot = store.read()?;
        for name in snapshot.array_names()? {
            let form = form_of(&snapshot.array(&name)?);
            let first = forms.entry(name.clone()).or_insert_with(|| form.clone());
            if *first != form {
                let message = format!("the array {name:?} has {form} here, but {first} before");
                return Err(Error::new(ErrorKind::TypeMismatch, message).in_file(source));
            }
        }
    }
    meter.expect(total);
    new_store(destination, total, meter, |txn, meter| {
        for &source in sources {
            absorb(txn, &open(source)?.read()?, options.on_conflict, meter).map_err(|error| {
                if error.path() != Some(txn.path()) {
                    return error.in_file(source);
                }
                error.context(format_args!(
                    "adding {}",
                    Printable(source.as_os_str().as_encoded_bytes())
                ))
            })?;
        }
        let (entries, arrays) = (entry_count(txn)?, forms.len() as u64);
        Ok(Summary { entries, arrays, bytes: meter.done(), skipped: Vec::new() })
    })
}

/// The keys in all tables together.
pub(super) fn entry_count(txn: &WriteTxn) -> Result<u64> {
    txn.table_names()?.iter().try_fold(txn.len(), |sum, name| Ok(sum + txn.read_table(name)?.len()))
}

/// All that must be equal for two arrays to be joined, in words.
fn form_of(array: &Array) -> String {
    let rows = array.shape().get(1..).map_or("no axes".into(), |row| format!("rows of {row:?}"));
    let names: Vec<_> = array.dimension_names().iter().map(Option::as_deref).collect();
    if names.iter().all(Option::is_none) {
        return format!("{} and {rows}", array.dtype());
    }
    let names: Vec<_> = names.into_iter().map(Option::unwrap_or_default).collect();
    format!("{}, {rows} and axes named {names:?}", array.dtype())
}

fn absorb(
    txn: &mut WriteTxn,
    source: &Snapshot,
    on_conflict: OnConflict,
    meter: &mut Meter<'_>,
) -> Result<()> {
    unite_tables(table_of(source, None)?, &mut table_for(txn, None)?, on_conflict, meter)?;
    for name in source.table_names()? {
        unite_tables(source.table(&name)?, &mut txn.create_table(&name)?, on_conflict, meter)
            .map_err(|error| error.context(format_args!("table {name:?}")))?;
    }
    let (groups, arrays) = (source.group_names()?, source.array_names()?);
    for name in &groups {
        txn.create_group(name)?;
    }
    for name in &arrays {
        join_array(txn, &source.array(name)?, on_conflict, meter)?;
    }
    for name in [String::new()].iter().chain(&groups).chain(&arrays) {
        unite_attributes(txn, name, &Object::parse(&source.attributes(name)?)?, on_conflict)?;
    }
    Ok(())
}

fn unite_tables(
    from: Table<'_>,
    to: &mut TableMut<'_>,
    on_conflict: OnConflict,
    meter: &mut Meter<'_>,
) -> Result<()> {
    let may_clash = !to.is_empty();
    for value in from.iter().found() {
        let value = value?;
        let is_same = |present: &[u8]| Ok(present == value.bytes()?);
        if !may_clash || on_conflict.admits(to, value.key(), is_same)? {
            to.put_copy(value.key(), &value)?;
        }
        meter.advance(value.len())?;
    }
    Ok(())
}

fn join_array(
    txn: &mut WriteTxn,
    array: &Array,
    on_conflict: OnConflict,
    meter: &mut Meter<'_>,
) -> Result<()> {
    let name = array.name();
    let is_new = txn.node_kind(name)? != Some(crate::array::NodeKind::Array);
    if is_new {
        let mut shape = array.shape().to_vec();
        shape.iter_mut().take(1).for_each(|rows| *rows = 0);
        txn.create_array(name, array.spec().shape(&shape))?;
    }
    let mut joined = txn.array(name)?;
    if array.rank() > 0 {
        return joined.append_array_with(array, &mut |bytes| meter.advance(bytes));
    }
    let element = sole_element(&array.as_array_ref())?;
    if is_new
        || element != sole_element(&joined.as_array_ref())?
            && on_conflict.replaces(format_args!("the array {name:?}, which has no axes,"))?
    {
        joined.fill_raw(.., &element)?;
    }
    Ok(())
}

fn sole_element(array: &ArrayRef<'_>) -> Result<Vec<u8>> {
    match array.dtype() {
        DType::Text | DType::Bytes => Ok(array.read_bytes(..)?.concat()),
        _ => array.read_raw(..),
    }
}
