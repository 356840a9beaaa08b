//! py-lmdb's `Cursor`. The calls for duplicate keys do what LMDB's do in a database without any.

use std::sync::{Arc, Mutex, MutexGuard};

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyTuple};

use super::args::{self, Flag, Object, UNSET};
use super::database::{Database, Name};
use super::failure::{Failure, Result};
use super::iterator::{Parts, Records};
use super::place::{At, Place};
use super::session::{Session, lock};
use super::transaction::Transaction;
use super::tree::Tree;
use super::writer::PutRule;
use crate::buffer::Input;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Step {
    Next,
    /// The same, except that it fails once after the cursor's record was deleted.
    NextDuplicate,
    Previous,
}

/// A position among the keys of one database in one transaction.
///
/// A move says whether it found a record. After a failed one, `key()` and `value()` are empty.
#[pyclass(frozen, weakref, generic, module = "chunkwell.lmdb")]
pub(super) struct Cursor {
    /// The transaction that the cursor belongs to.
    #[pyo3(get)]
    txn: Py<Transaction>,
    name: Option<Name>,
    place: Arc<Mutex<Place>>,
}

impl Cursor {
    pub(super) fn open(db: Option<&Database>, txn: Bound<'_, Transaction>) -> Result<Self> {
        let (py, this) = (txn.py(), txn.get());
        let name = this.name(db)?.cloned();
        this.read(py, |source| source.tree(name.as_ref()).map(drop))?;
        let place = Arc::new(Mutex::new(Place::new(name.clone(), this.changes())));
        if let Session::Write(slot) = &this.session {
            slot.lock(py)?.as_mut().ok_or_else(Failure::closed)?.track(&place);
        }
        Ok(Self { txn: txn.unbind(), name, place })
    }

    /// Fails if the cursor is closed.
    #[inline]
    pub(super) fn place(&self) -> Result<MutexGuard<'_, Place>> {
        self.txn.get().ensure_open()?;
        Some(lock(&self.place)).filter(|place| !place.is_closed).ok_or_else(Failure::closed)
    }

    fn ensure_open(&self) -> Result<()> {
        self.place().map(drop)
    }

    /// Makes a move, which leaves the cursor showing nothing if it fails.
    fn travel(
        &self,
        py: Python<'_>,
        go: impl FnOnce(&mut Place, Tree<'_>) -> Result<bool>,
    ) -> Result<bool> {
        let txn = self.txn.get();
        txn.read(py, |source| {
            let mut place = self.place()?;
            let found = go(&mut place, source.tree(self.name.as_ref())?);
            place.settle(matches!(found, Ok(true)), txn.changes());
            found
        })
    }

    #[inline]
    pub(super) fn step(&self, py: Python<'_>, step: Step) -> Result<bool> {
        let reverse = step == Step::Previous;
        if self.place()?.step_ahead(reverse, self.txn.get().changes()) {
            return Ok(true);
        }
        self.travel(py, |place, tree| {
            Ok(!(step == Step::NextDuplicate && place.has_slid) && place.step(py, tree, reverse)?)
        })
    }

    fn seek(&self, key: &Bound<'_, PyBytes>, exact: bool) -> Result<bool> {
        self.travel(key.py(), |place, tree| place.seek(tree, key, exact))
    }

    #[inline]
    pub(super) fn show<'py>(&self, py: Python<'py>, parts: Parts) -> Result<Object<'py>> {
        let txn = self.txn.get();
        let row = (self.place()?.current(txn.changes(), parts != Parts::Key)).map(|row| {
            (row.key.bind(py).clone(), row.value.as_ref().map(|value| value.bind(py).clone()))
        });
        let (key, value) =
            row.unwrap_or_else(|| (PyBytes::new(py, b""), Some(PyBytes::new(py, b""))));
        let value = match (parts, value) {
            (Parts::Key, _) => return txn.output(key),
            (_, Some(value)) => txn.output(value)?,
            (_, None) => {
                txn.value_of(py, self.name.as_ref(), key.as_bytes())?.ok_or_else(|| {
                    Failure::new(
                        "CorruptedError",
                        "a search cannot find the key that the cursor is on",
                    )
                })?
            }
        };
        Ok(match parts {
            Parts::Both => PyTuple::new(py, [txn.output(key)?, value])?.into_any(),
            _ => value,
        })
    }

    /// Iterates from the current record, or from the edge if there is none.
    fn iterate(slf: Bound<'_, Self>, step: Step, parts: Parts) -> Result<Records> {
        let (py, this) = (slf.py(), slf.get());
        if !this.place()?.is_positioned {
            this.travel(py, |place, tree| place.go_to_edge(py, tree, step == Step::Previous))?;
        }
        Ok(Records::new(slf, step, parts))
    }

    fn store(&self, key: &Bound<'_, PyBytes>, value: &Object<'_>, rule: PutRule) -> Result<bool> {
        let (py, name, value) = (key.py(), self.name.as_ref(), Input::new(value)?);
        self.ensure_open()?;
        self.txn.get().write(py, |writer| {
            let stored = writer.put(py, name, key.as_bytes(), &value, rule)?;
            let mut place = self.place()?;
            if rule.append && !stored {
                place.go_to_edge(py, writer.tree(name)?, true)?;
            } else {
                place.jump_to_key(key);
            }
            place.has_slid &= !stored;
            Ok(stored)
        })
    }

    fn refuse_duplicates(&self, py: Python<'_>, needs_position: bool) -> Result<bool> {
        self.travel(py, |place, _| match place.at {
            At::Start if needs_position => Err(Failure::unpositioned()),
            _ => Err(Failure::no_duplicates()),
        })
    }
}

#[pymethods]
impl Cursor {
    #[new]
    fn new(db: &Database, txn: Bound<'_, Transaction>) -> Result<Self> {
        Self::open(Some(db), txn)
    }

    /// The database that the cursor moves in.
    #[getter]
    fn db(&self, py: Python<'_>) -> Database {
        Database { env: self.txn.get().env.clone_ref(py), name: self.name.clone() }
    }

    fn __enter__(slf: Bound<'_, Self>) -> Bound<'_, Self> {
        slf
    }

    #[pyo3(signature = (*_args))]
    fn __exit__(&self, _args: &Bound<'_, PyTuple>) {
        self.close();
    }

    /// Ends the cursor's use.
    fn close(&self) {
        let mut place = lock(&self.place);
        place.jump(At::Start);
        place.is_closed = true;
    }

    /// The current key.
    fn key<'py>(&self, py: Python<'py>) -> Result<Object<'py>> {
        self.show(py, Parts::Key)
    }

    /// The current value.
    fn value<'py>(&self, py: Python<'py>) -> Result<Object<'py>> {
        self.show(py, Parts::Value)
    }

    /// The current key and value.
    fn item<'py>(&self, py: Python<'py>) -> Result<Object<'py>> {
        self.show(py, Parts::Both)
    }

    /// Moves to the first key.
    fn first(&self, py: Python<'_>) -> Result<bool> {
        self.travel(py, |place, tree| place.go_to_edge(py, tree, false))
    }

    /// Moves to the last key.
    fn last(&self, py: Python<'_>) -> Result<bool> {
        self.travel(py, |place, tree| place.go_to_edge(py, tree, true))
    }

    /// Moves to the next key, or to the first if the cursor has never had a position.
    fn next(&self, py: Python<'_>) -> Result<bool> {
        self.step(py, Step::Next)
    }

    /// Moves to the previous key, or to the last if the cursor has never had a position.
    fn prev(&self, py: Python<'_>) -> Result<bool> {
        self.step(py, Step::Previous)
    }

    /// Moves to `key`.
    #[pyo3(signature = (key, /))]
    fn set_key(&self, key: &Object<'_>) -> Result<bool> {
        self.ensure_open()?;
        self.seek(&args::key(key)?, true)
    }

    /// Moves to the first key that is not below `key`.
    #[pyo3(signature = (key, /))]
    fn set_range(&self, key: &Object<'_>) -> Result<bool> {
        self.ensure_open()?;
        let key = args::key(key)?;
        if key.as_bytes().is_empty() { self.first(key.py()) } else { self.seek(&key, false) }
    }

    /// Moves to `key` and returns its value, or `default` if it is absent.
    #[pyo3(signature = (key, default = None))]
    fn get<'py>(
        &self,
        key: &Object<'py>,
        default: Option<Object<'py>>,
    ) -> Result<Option<Object<'py>>> {
        if self.set_key(key)? { self.value(key.py()).map(Some) } else { Ok(default) }
    }

    /// The key and value of each of `keys` that exists, or only the key if `values=False`.
    ///
    /// The disk is asked for all the values at once.
    #[pyo3(signature = (keys, dupdata = UNSET, dupfixed_bytes = None, keyfixed = UNSET, values = UNSET))]
    fn getmulti<'py>(
        &self,
        keys: &Object<'py>,
        dupdata: Flag,
        dupfixed_bytes: Option<usize>,
        keyfixed: Flag,
        values: Flag,
    ) -> Result<Vec<Object<'py>>> {
        self.ensure_open()?;
        let (py, txn, values) = (keys.py(), self.txn.get(), values.or(true));
        let is_fixed = dupfixed_bytes.is_some_and(|bytes| bytes > 0);
        let misuse = match (dupdata.or(false), is_fixed, keyfixed.or(false)) {
            (false, false, false) => None,
            (false, ..) => Some("dupfixed_bytes and keyfixed need dupdata=True"),
            (true, false, true) => Some("keyfixed needs dupfixed_bytes"),
            (true, ..) if !values => Some("values=False cannot go with dupdata=True"),
            (true, true, _) => return Err(Failure::no_duplicates()),
            (true, false, false) => None,
        };
        if let Some(misuse) = misuse {
            return Err(PyTypeError::new_err(misuse).into());
        }
        let keys = args::keys(keys)?;
        // The cursor ends where seeking each key in turn would leave it, or fail.
        let valid = keys.iter().take_while(|key| !key.as_bytes().is_empty()).count();
        for key in keys.iter().take(valid + 1).skip(valid.saturating_sub(1)) {
            self.seek(key, true)?;
        }
        let found = txn.values_of(py, self.name.as_ref(), &keys, values)?;
        let records = keys.into_iter().zip(found).filter_map(|(key, found)| Some((key, found?)));
        let record = |(key, found)| {
            Ok(if values { PyTuple::new(py, [txn.output(key)?, found])?.into_any() } else { found })
        };
        records.map(record).collect()
    }

    /// Stores a record as `Transaction.put` does, and moves to it.
    #[pyo3(signature = (key = None, value = None, dupdata = UNSET, overwrite = UNSET, append = UNSET))]
    fn put<'py>(
        &self,
        py: Python<'py>,
        key: Option<&Object<'py>>,
        value: Option<&Object<'py>>,
        dupdata: Flag,
        overwrite: Flag,
        append: Flag,
    ) -> Result<bool> {
        self.ensure_open()?;
        let (key, value) = (args::key_or_empty(py, key)?, args::value_or_empty(py, value));
        self.store(&key, &value, PutRule::new(dupdata, overwrite, append))
    }

    /// Puts each `(key, value)` tuple. Returns how many there were, and how many were stored.
    #[pyo3(signature = (items, dupdata = UNSET, overwrite = UNSET, append = UNSET))]
    fn putmulti(
        &self,
        items: &Object<'_>,
        dupdata: Flag,
        overwrite: Flag,
        append: Flag,
    ) -> Result<(u64, u64)> {
        self.ensure_open()?;
        let rule = PutRule::new(dupdata, overwrite, append);
        let (mut consumed, mut added) = (0, 0);
        for item in items.try_iter()? {
            let (key, value): (Object<'_>, Object<'_>) = (item?.extract())
                .map_err(|_| PyTypeError::new_err("each item must be a (key, value) tuple"))?;
            added += u64::from(self.store(&args::key(&key)?, &value, rule)?);
            consumed += 1;
            items.py().check_signals()?;
        }
        Ok((consumed, added))
    }

    /// Stores a record and moves to it. Returns the value that it replaces, or `None`.
    #[pyo3(signature = (key = None, value = None))]
    fn replace<'py>(
        &self,
        py: Python<'py>,
        key: Option<&Object<'py>>,
        value: Option<&Object<'py>>,
    ) -> Result<Option<Bound<'py, PyBytes>>> {
        self.ensure_open()?;
        let (key, value) = (args::key_or_empty(py, key)?, args::value_or_empty(py, value));
        let old = self.txn.get().replace_in(self.name.as_ref(), &key, &Input::new(&value)?)?;
        let mut place = self.place()?;
        place.jump_to_key(&key);
        place.has_slid = false;
        Ok(old)
    }

    /// Deletes `key` and moves to the key after it. Returns the value, or `None`.
    #[pyo3(signature = (key = None))]
    fn pop<'py>(
        &self,
        py: Python<'py>,
        key: Option<&Object<'py>>,
    ) -> Result<Option<Bound<'py, PyBytes>>> {
        self.ensure_open()?;
        let key = args::key_or_empty(py, key)?;
        if self.seek(&key, true)? {
            self.txn.get().pop_from(self.name.as_ref(), &key)
        } else {
            Ok(None)
        }
    }

    /// Deletes the current record and moves to the next. Says whether there was one to delete.
    #[pyo3(signature = (dupdata = UNSET))]
    fn delete(&self, py: Python<'_>, dupdata: Flag) -> Result<bool> {
        // A key has one value, so deleting all its values is the same.
        let _ = dupdata;
        if !self.place()?.is_positioned {
            return Ok(false);
        }
        let txn = self.txn.get();
        txn.write(py, |writer| {
            let key = match &self.place()?.at {
                At::Row(row) => row.key.bind(py).clone(),
                At::Start => return Err(Failure::unpositioned()),
                At::End => {
                    return Err(Failure::new("NotFoundError", "the cursor is past the last key"));
                }
            };
            writer.delete(py, self.name.as_ref(), key.as_bytes())?;
            self.place()?.stay(txn.changes());
            Ok(true)
        })
    }

    fn __iter__(slf: Bound<'_, Self>) -> Result<Records> {
        Self::iterate(slf, Step::Next, Parts::Both)
    }

    /// Iterates from the current record, or the first, to the last.
    #[pyo3(signature = (keys = UNSET, values = UNSET))]
    fn iternext(slf: Bound<'_, Self>, keys: Flag, values: Flag) -> Result<Records> {
        Self::iterate(slf, Step::Next, Parts::Both.unless(keys, values))
    }

    /// Iterates from the current record, or the last, to the first.
    #[pyo3(signature = (keys = UNSET, values = UNSET))]
    fn iterprev(slf: Bound<'_, Self>, keys: Flag, values: Flag) -> Result<Records> {
        Self::iterate(slf, Step::Previous, Parts::Both.unless(keys, values))
    }

    /// As `iternext`, but gives only keys by default.
    #[pyo3(signature = (keys = UNSET, values = UNSET))]
    fn iternext_nodup(slf: Bound<'_, Self>, keys: Flag, values: Flag) -> Result<Records> {
        Self::iterate(slf, Step::Next, Parts::Key.unless(keys, values))
    }

    /// As `iterprev`, but gives only keys by default.
    #[pyo3(signature = (keys = UNSET, values = UNSET))]
    fn iterprev_nodup(slf: Bound<'_, Self>, keys: Flag, values: Flag) -> Result<Records> {
        Self::iterate(slf, Step::Previous, Parts::Key.unless(keys, values))
    }

    /// As `iternext`, but gives only values by default, and nothing without a position.
    #[pyo3(signature = (keys = UNSET, values = UNSET))]
    fn iternext_dup(slf: Bound<'_, Self>, keys: Flag, values: Flag) -> Result<Records> {
        slf.get().ensure_open()?;
        Ok(Records::new(slf, Step::NextDuplicate, Parts::Value.unless(keys, values)))
    }

    /// As `iterprev`, but gives only values by default, and nothing without a position.
    #[pyo3(signature = (keys = UNSET, values = UNSET))]
    fn iterprev_dup(slf: Bound<'_, Self>, keys: Flag, values: Flag) -> Result<Records> {
        slf.get().ensure_open()?;
        Ok(Records::new(slf, Step::Previous, Parts::Value.unless(keys, values)))
    }

    /// Iterates from the first key that is not below `k`; in reverse, from the last if there is none.
    #[pyo3(name = "_iter_from", signature = (k, reverse = UNSET))]
    fn iter_from(slf: Bound<'_, Self>, k: &Object<'_>, reverse: Flag) -> Result<Records> {
        if reverse.or(false) {
            slf.get().seek(&args::key(k)?, false)?;
            return Self::iterate(slf, Step::Previous, Parts::Both);
        }
        slf.get().set_range(k)?;
        Ok(Records::new(slf, Step::Next, Parts::Both))
    }

    /// As `next`.
    fn next_dup(&self, py: Python<'_>) -> Result<bool> {
        self.step(py, Step::NextDuplicate)
    }

    /// As `next`.
    fn next_nodup(&self, py: Python<'_>) -> Result<bool> {
        self.next(py)
    }

    /// As `prev`.
    fn prev_dup(&self, py: Python<'_>) -> Result<bool> {
        self.prev(py)
    }

    /// As `prev`.
    fn prev_nodup(&self, py: Python<'_>) -> Result<bool> {
        self.prev(py)
    }

    /// Raises, as it needs duplicate keys.
    fn first_dup(&self, py: Python<'_>) -> Result<bool> {
        self.refuse_duplicates(py, true)
    }

    /// Raises, as it needs duplicate keys.
    fn last_dup(&self, py: Python<'_>) -> Result<bool> {
        self.refuse_duplicates(py, true)
    }

    /// Raises, as it needs duplicate keys.
    fn set_key_dup(&self, key: &Object<'_>, value: &Object<'_>) -> Result<bool> {
        self.ensure_open()?;
        args::key(key).and(args::key(value))?;
        self.refuse_duplicates(key.py(), false)
    }

    /// Raises, as it needs duplicate keys.
    fn set_range_dup(&self, key: &Object<'_>, value: &Object<'_>) -> Result<bool> {
        self.set_key_dup(key, value)
    }

    /// Raises, as it needs duplicate keys.
    fn count(&self) -> Result<u64> {
        self.ensure_open()?;
        Err(Failure::no_duplicates())
    }
}
