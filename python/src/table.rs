//! The mapping calls of stores, snapshots, transactions and tables.

use std::ops::Bound::{Excluded, Included, Unbounded};

use chunkwell::{OwnedTable, TableMut, Value};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyList, PyMemoryView, PyString, PyTuple};

use crate::array::index::{integers, positions, resolve};
use crate::batch::{self, QUICK_LOOKUPS, find_in_runs, in_runs};
use crate::buffer::{Input, Key, borrowed_view, copy_bytes, new_bytes, new_list, new_pair};
use crate::errors::{CorruptionError, NotFoundError, OrRaise, WrongTypeError};
use crate::interrupt::{detach_if, interruptible};
use crate::source::{Source, State};
use crate::values::{self, is_quick};
use crate::writes;

/// One step of a scan ends after about this many bytes of values.
const SCAN_BYTES: u64 = 16 << 20;

/// A key and its value.
type Entry<'py> = Bound<'py, PyTuple>;

/// The base of `chunkwell.Table`.
#[pyclass(frozen, subclass, mapping, module = "chunkwell._native")]
pub(crate) struct Table {
    #[pyo3(get, name = "_source")]
    pub(crate) source: Py<Source>,
    /// The table's name, or None for a store's main table.
    #[pyo3(get)]
    name: Option<String>,
}

impl Table {
    #[inline]
    fn read<T>(
        &self,
        py: Python<'_>,
        call: impl FnOnce(chunkwell::Table<'_>) -> PyResult<T>,
    ) -> PyResult<T> {
        self.source.get().read(py, |state| {
            call(match (state, &self.name) {
                (State::Committed(snapshot), None) => snapshot.as_table(),
                (State::Committed(snapshot), Some(name)) => snapshot.table(name).or_raise()?,
                (State::Uncommitted(txn), None) => txn.as_table(),
                (State::Uncommitted(txn), Some(name)) => txn.read_table(name).or_raise()?,
            })
        })
    }

    fn write<T>(
        &self,
        py: Python<'_>,
        change: impl FnOnce(&mut TableMut<'_>) -> PyResult<T>,
    ) -> PyResult<T> {
        self.source.get().write(py, |txn| match &self.name {
            None => change(&mut txn.main_table()),
            Some(name) => change(&mut txn.table(name).or_raise()?),
        })
    }

    /// The table as it is now, for good.
    pub(crate) fn to_owned_table(&self) -> PyResult<OwnedTable> {
        let snapshot = self.source.get().snapshot()?;
        match &self.name {
            None => Ok(snapshot.into()),
            Some(name) => snapshot.owned_table(name).or_raise(),
        }
    }

    #[inline]
    fn lookup<'py>(&self, key: &Bound<'py, PyAny>) -> PyResult<Option<Bound<'py, PyBytes>>> {
        let (py, key) = (key.py(), Key::new(key)?);
        self.read(py, |table| {
            table.find(&key).or_raise()?.map(|value| values::to_bytes(py, value)).transpose()
        })
    }
}

/// The items of an iterable of keys. One key would iterate too, over its characters.
fn list_keys<'py>(keys: &Bound<'py, PyAny>) -> PyResult<Vec<Bound<'py, PyAny>>> {
    if keys.is_instance_of::<PyString>() || keys.is_instance_of::<PyBytes>() {
        return Err(WrongTypeError::new_err("this call takes a list of keys, not one key"));
    }
    batch::collect(keys, Ok)
}

fn to_keys<'a>(keys: &'a [Bound<'_, PyAny>]) -> PyResult<Vec<Key<'a>>> {
    keys.iter().map(Key::new).collect()
}

#[pymethods]
impl Table {
    #[new]
    #[pyo3(signature = (source, name=None))]
    pub(crate) fn new(source: &Bound<'_, PyAny>, name: Option<String>) -> PyResult<Self> {
        let source = source.cast::<Source>().map_err(|_| {
            WrongTypeError::new_err(
                "get a store from chunkwell.open(path, mode), \
                 and tables, snapshots and transactions from the store",
            )
        })?;
        Ok(Self { source: source.clone().unbind(), name })
    }

    fn __len__(&self, py: Python<'_>) -> PyResult<usize> {
        self.read(py, |table| Ok(table.len() as usize))
    }

    fn __contains__(&self, key: &Bound<'_, PyAny>) -> PyResult<bool> {
        let (py, key) = (key.py(), Key::new(key)?);
        self.read(py, |table| table.contains(&key).or_raise())
    }

    fn __getitem__<'py>(&self, key: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyBytes>> {
        self.lookup(key)?.ok_or_else(|| missing(key))
    }

    fn __setitem__(&self, key: &Bound<'_, PyAny>, value: &Bound<'_, PyAny>) -> PyResult<()> {
        let (py, key, value) = (key.py(), Key::new(key)?, Input::new(value)?);
        self.write(py, |table| writes::put(py, table, key.as_ref(), &value))
    }

    fn __delitem__(&self, key: &Bound<'_, PyAny>) -> PyResult<()> {
        let bytes = Key::new(key)?;
        self.write(key.py(), |table| {
            table.delete(&bytes).or_raise()?.then_some(()).ok_or_else(|| missing(key))
        })
    }

    /// The value of `key`, or `default` if there is none.
    #[pyo3(signature = (key, default=None))]
    fn get<'py>(
        &self,
        key: &Bound<'py, PyAny>,
        default: Option<Bound<'py, PyAny>>,
    ) -> PyResult<Option<Bound<'py, PyAny>>> {
        Ok(self.lookup(key)?.map(Bound::into_any).or(default))
    }

    /// The value of each key, or None, read as one batch from one commit.
    fn get_many<'py>(&self, keys: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyList>> {
        let py = keys.py();
        let keys = list_keys(keys)?;
        let values = self.read(py, |table| {
            in_runs(py, &keys, |run| {
                let found = find_in_runs(py, &to_keys(run)?, |run| table.find_many(run))?;
                values::to_bytes_many(py, &found)
            })
        })?;
        new_list(py, values)
    }

    /// `self[key][start:stop]`, without reading the rest of the value.
    fn get_part<'py>(
        &self,
        key: &Bound<'py, PyAny>,
        start: i64,
        stop: i64,
    ) -> PyResult<Bound<'py, PyBytes>> {
        let (py, bytes) = (key.py(), Key::new(key)?);
        self.read(py, |table| {
            let value = table.find(&bytes).or_raise()?.ok_or_else(|| missing(key))?;
            let len = value.len();
            let clip =
                |at| u64::try_from(at).map_or(len.saturating_add_signed(at), |at| at.min(len));
            let (start, stop) = (clip(start).min(clip(stop)), clip(stop));
            new_bytes(py, (stop - start) as usize, |out| {
                if is_quick(value) {
                    return value.read_at(start, out).or_raise();
                }
                interruptible(py, |interrupt| value.read_at_with(start, out, || interrupt.check()))
            })
        })
    }

    /// The length of a value, found without reading it.
    fn value_len(&self, key: &Bound<'_, PyAny>) -> PyResult<u64> {
        let bytes = Key::new(key)?;
        self.read(key.py(), |table| table.value_len(&bytes).or_raise()?.ok_or_else(|| missing(key)))
    }

    /// A read-only memoryview of a value, which never changes and keeps its snapshot alive.
    ///
    /// Nothing is copied, except inside a write transaction.
    fn view<'py>(&self, key: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyMemoryView>> {
        if self.source.get().is_transaction() {
            return PyMemoryView::from(self.__getitem__(key)?.as_any());
        }
        let (py, bytes) = (key.py(), Key::new(key)?);
        let view = borrowed_view(py, self.to_owned_table()?, |table| {
            let found = table.find(&bytes).or_raise()?;
            found
                .map(|value| detach_if(py, !is_quick(value), || value.bytes()))
                .transpose()
                .or_raise()
        });
        view?.ok_or_else(|| missing(key))
    }

    /// Asks the disk for these keys' values. It waits only within a long read in file order.
    fn prefetch(&self, keys: &Bound<'_, PyAny>) -> PyResult<()> {
        let py = keys.py();
        let keys = list_keys(keys)?;
        self.read(py, |table| {
            let prefetch = |run: &[Key<'_>]| py.detach(|| table.prefetch(run)).or_raise();
            in_runs(py, &keys, |run| prefetch(&to_keys(run)?).map(|()| Vec::<()>::new())).map(drop)
        })
    }

    /// The key and value at `index` in key order, in O(log n). Negative counts from the end.
    fn nth<'py>(&self, py: Python<'py>, index: &Bound<'py, PyAny>) -> PyResult<Entry<'py>> {
        self.read(py, |table| {
            let found = table.find_nth(resolve(index, table.len())?).or_raise()?;
            let value = found.ok_or_else(miscounted)?;
            new_pair(copy_bytes(py, value.key())?.as_any(), values::to_bytes(py, value)?.as_any())
        })
    }

    /// The key and value at each index, read as one batch from one commit.
    fn nth_many<'py>(&self, indices: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyList>> {
        let py = indices.py();
        let indices = integers(indices)?;
        let entries = self.read(py, |table| {
            in_runs(py, &indices, |run| {
                let positions = positions(run, table.len())?;
                let found = find_in_runs(py, &positions, |run| table.find_nth_many(run))?;
                entries(py, &found.into_iter().collect::<Option<Vec<_>>>().ok_or_else(miscounted)?)
            })
        })?;
        new_list(py, entries)
    }

    /// The number of keys below `key`, which is its index if it is there.
    fn rank(&self, key: &Bound<'_, PyAny>) -> PyResult<u64> {
        let (py, key) = (key.py(), Key::new(key)?);
        self.read(py, |table| table.rank(&key).or_raise())
    }

    fn _count(&self, py: Python<'_>, start: &[u8], stop: Option<&[u8]>) -> PyResult<u64> {
        self.read(py, |table| {
            let end = stop.map_or(Ok(table.len()), |stop| table.rank(stop)).or_raise()?;
            Ok(end.saturating_sub(table.rank(start).or_raise()?))
        })
    }

    fn _delete_range(&self, py: Python<'_>, start: &[u8], stop: Option<&[u8]>) -> PyResult<u64> {
        let abort = || self.source.get().fail(py);
        self.write(py, |table| {
            writes::all_or_nothing(py, abort, |deletion| deletion.range(table, start, stop))
        })
    }

    /// The first few keys of a range, at most `limit`, and their values if those are wanted.
    fn _scan<'py>(
        &self,
        py: Python<'py>,
        range: (Bound<'py, PyBytes>, Option<Bound<'py, PyBytes>>),
        reverse: bool,
        limit: usize,
        with_values: bool,
    ) -> PyResult<Bound<'py, PyTuple>> {
        let stop = range.1.as_ref().map_or(Unbounded, |stop| Excluded(stop.as_bytes()));
        let range = (Included(range.0.as_bytes()), stop);
        let (keys, values) = self.read(py, |table| {
            let slow = limit > QUICK_LOOKUPS;
            if !with_values {
                let keys = detach_if(py, slow, || {
                    in_order(table.range(range).keys(), reverse)
                        .take(limit)
                        .collect::<Result<Vec<_>, _>>()
                });
                return Ok((copy_keys(py, keys.or_raise()?.into_iter())?, Vec::new()));
            }
            let found = detach_if(py, slow, || {
                first_values(in_order(table.range(range).found_to_copy(), reverse).take(limit))
            });
            let found = found.or_raise()?;
            Ok((copy_keys(py, found.iter().map(Value::key))?, values::copy_all(py, &found)?))
        })?;
        new_pair(new_list(py, keys)?.as_any(), new_list(py, values)?.as_any())
    }
}

/// Pairs each value with its key.
pub(crate) fn entries<'py>(py: Python<'py>, found: &[Value<'_>]) -> PyResult<Vec<Entry<'py>>> {
    let mut entries = Vec::with_capacity(found.len());
    for (found, value) in found.iter().zip(values::copy_all(py, found)?) {
        entries.push(new_pair(copy_bytes(py, found.key())?.as_any(), &value)?);
    }
    Ok(entries)
}

fn copy_keys<'a, 'py>(
    py: Python<'py>,
    keys: impl ExactSizeIterator<Item = &'a [u8]>,
) -> PyResult<Vec<Bound<'py, PyBytes>>> {
    let mut copies = Vec::with_capacity(keys.len());
    for key in keys {
        copies.push(copy_bytes(py, key)?);
    }
    Ok(copies)
}

fn in_order<I: DoubleEndedIterator>(mut items: I, reverse: bool) -> impl Iterator<Item = I::Item> {
    std::iter::from_fn(move || if reverse { items.next_back() } else { items.next() })
}

/// The values that one step of a scan takes.
fn first_values<'a>(
    values: impl Iterator<Item = chunkwell::Result<Value<'a>>>,
) -> chunkwell::Result<Vec<Value<'a>>> {
    let (mut first, mut bytes) = (Vec::new(), 0u64);
    for value in values {
        let value = value?;
        first.push(value);
        bytes = bytes.saturating_add(value.len());
        if bytes >= SCAN_BYTES {
            break;
        }
    }
    Ok(first)
}

#[cold]
fn missing(key: &Bound<'_, PyAny>) -> PyErr {
    NotFoundError::new_err((key.clone().unbind(),))
}

#[cold]
fn miscounted() -> PyErr {
    CorruptionError::new_err("the table holds fewer records than it counts; run `chunkwell check`")
}
