//! Joins the arrays, groups and attributes of the stores that are merged.
//!
//! An array is concatenated unless the sources *share* it, and then it appears once. They share an
//! array without axes. They also share one whose first axis is named like a later axis of another
//! array: that axis keeps its length there, so it must keep it here. Records are joined by
//! field, so that a column that one source lacks is null in its rows.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::attributes::unite_attributes;
use super::grid::slabs;
use super::job::{Meter, OnConflict};
use super::json::Object;
use crate::array::row::Shape;
use crate::array::{Array, ArrayRef, Field, NodeKind};
use crate::{Error, ErrorKind, Result, Snapshot, WriteTxn};

/// How much of two shared arrays is compared at a time.
const SLAB_BYTES: u64 = 8 << 20;
/// A guess at the length of a string, which only sizes those pieces.
const STRING_BYTES: usize = 4 << 10;

/// Examines every source, and then adds each, in the same order.
pub(super) struct Joiner {
    on_conflict: OnConflict,
    forms: HashMap<String, String>,
    /// The fields of each set of records so far, and the paths of all their columns.
    records: BTreeMap<String, Vec<Field>>,
    columns: HashSet<String>,
    /// For each name of an axis, the arrays that have it but do not begin with it.
    later_axes: HashMap<String, Vec<String>>,
}

impl Joiner {
    pub(super) fn new(on_conflict: OnConflict) -> Self {
        let (forms, records, columns, later_axes) = Default::default();
        Self { on_conflict, forms, records, columns, later_axes }
    }

    pub(super) fn array_count(&self) -> u64 {
        (self.columns.len() + self.forms.keys().filter(|it| !self.columns.contains(*it)).count())
            as u64
    }

    /// Refuses a source whose arrays do not fit those of the earlier ones.
    pub(super) fn examine(&mut self, source: &Snapshot) -> Result<()> {
        for name in source.record_names()? {
            source.records(&name)?.check_follows(self.records.entry(name).or_default())?;
        }
        for name in source.array_names()? {
            if self.is_in_records(&name) {
                self.columns.insert(name);
                continue;
            }
            let array = source.array(&name)?;
            let form = form_of(&array);
            match self.forms.get(&name) {
                Some(first) if *first == form => continue,
                Some(first) => {
                    let message = format!("the array {name:?} has {form} here, but {first} before");
                    return Err(Error::new(ErrorKind::TypeMismatch, message));
                }
                None => {}
            }
            let axes = array.dimension_names();
            for axis in axes.iter().filter(|&axis| *axis != axes[0]).flatten() {
                self.later_axes.entry(axis.clone()).or_default().push(name.clone());
            }
            self.forms.insert(name, form);
        }
        Ok(())
    }

    pub(super) fn add(
        &self,
        txn: &mut WriteTxn,
        source: &Snapshot,
        meter: &mut Meter<'_>,
    ) -> Result<()> {
        let (groups, arrays) = (source.group_names()?, source.array_names()?);
        for name in groups.iter().filter(|name| !self.is_in_records(name)) {
            meter.poll()?;
            if !self.records.contains_key(name) {
                txn.create_group(name)?;
                continue;
            }
            let records = source.records(name)?;
            let mut joined = match txn.node_kind(name)? {
                Some(_) => txn.records(name)?,
                None => txn.create_records(name, records.schema())?,
            };
            joined.extend_from_with(&records, &mut |bytes| meter.advance(bytes))?;
        }
        for name in arrays.iter().filter(|name| !self.is_in_records(name)) {
            meter.poll()?;
            self.add_array(txn, &source.array(name)?, meter)?;
        }
        for name in [String::new()].iter().chain(&groups).chain(&arrays) {
            meter.poll()?;
            let attributes = Object::parse(&source.attributes(name)?)?;
            unite_attributes(txn, name, &attributes, self.on_conflict)?;
        }
        Ok(())
    }

    fn is_in_records(&self, path: &str) -> bool {
        path.match_indices('/').any(|(end, _)| self.records.contains_key(&path[..end]))
    }

    fn add_array(&self, txn: &mut WriteTxn, array: &Array, meter: &mut Meter<'_>) -> Result<()> {
        let name = array.name();
        let is_new = txn.node_kind(name)? != Some(NodeKind::Array);
        let mut no_rows = array.shape().to_vec();
        no_rows.iter_mut().take(1).for_each(|rows| *rows = 0);
        if is_new {
            txn.create_array(name, array.spec().shape(&no_rows))?;
        }
        let mut joined = txn.array(name)?;
        if !is_new && let Some(reason) = self.why_shared(array) {
            if are_equal(&array.as_array_ref(), &joined.as_array_ref(), meter)?
                || !self.on_conflict.replaces(format_args!("the array {name:?}, {reason},"))?
            {
                return Ok(());
            }
            joined.resize(&no_rows)?;
        }
        if array.is_nullable() && !joined.is_nullable() {
            joined.allow_nulls()?;
        }
        match array.rank() {
            0 if array.dtype().item_size().is_some() => joined.fill_raw(.., &array.read_raw(..)?),
            0 => joined.fill_raw(.., &array.read_bytes(..)?.concat()),
            _ => joined.append_array_with(array, &mut |bytes| meter.advance(bytes)),
        }
    }

    fn why_shared(&self, array: &Array) -> Option<String> {
        if array.rank() == 0 {
            return Some("which has no axes".into());
        }
        let axis = array.dimension_names().first()?.as_ref()?;
        // The name of an axis holds in the array's group and in the groups below.
        let name = array.name();
        let group = &name[..name.rfind('/').map_or(0, |slash| slash + 1)];
        let other = self.later_axes.get(axis)?.iter().find(|other| other.starts_with(group))?;
        Some(format!("which is not concatenated because {axis:?} is a later axis of {other:?}"))
    }
}

/// All that must be equal for two arrays to be joined, in words.
fn form_of(array: &Array) -> String {
    let rows = match array.rank() {
        0 => "no axes".into(),
        _ => format!("rows of {}", Shape(&array.row_shape())),
    };
    let names: Vec<_> = array.dimension_names().iter().map(Option::as_deref).collect();
    if names.iter().all(Option::is_none) {
        return format!("{} and {rows}", array.dtype());
    }
    let names: Vec<_> = names.into_iter().map(Option::unwrap_or_default).collect();
    format!("{}, {rows} and axes named {names:?}", array.dtype())
}

/// Whether two arrays of one form have the same elements.
fn are_equal(a: &ArrayRef<'_>, b: &ArrayRef<'_>, meter: &mut Meter<'_>) -> Result<bool> {
    if a.shape() != b.shape() {
        return Ok(false);
    }
    if a.is_packed() || b.is_packed() {
        return have_equal_rows(a, b, meter);
    }
    let item = a.dtype().item_size();
    for slab in slabs(a.shape(), item.unwrap_or(STRING_BYTES) as u64, SLAB_BYTES) {
        meter.poll()?;
        let is_equal = match item {
            Some(_) => a.read_raw(&slab)? == b.read_raw(&slab)?,
            None => a.read_bytes(&slab)? == b.read_bytes(&slab)?,
        };
        if !is_equal {
            return Ok(false);
        }
    }
    Ok(true)
}

fn have_equal_rows(a: &ArrayRef<'_>, b: &ArrayRef<'_>, meter: &mut Meter<'_>) -> Result<bool> {
    let mut start = 0;
    while start < a.len() {
        meter.poll()?;
        let end = a.end_within(start, SLAB_BYTES)?.min(b.end_within(start, SLAB_BYTES)?);
        if a.read_rows(start..end)? != b.read_rows(start..end)? {
            return Ok(false);
        }
        start = end;
    }
    Ok(true)
}
