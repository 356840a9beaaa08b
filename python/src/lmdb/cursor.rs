//! py-lmdb's `Cursor`. The calls for duplicate keys do what LMDB's do in a database without any.

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyList, PyTuple};

use super::args::{self, Flag, Object, UNSET};
use super::database::Database;
use super::failure::{Failure, Result};
use super::iterator::Records;
use super::place::At;
use super::position::{Parts, Position, Step};
use super::session::Session;
use super::writer::PutRule;
use crate::buffer::{Input, new_list, new_pair};

/// A position among the keys of one database in one transaction.
///
/// A move says whether it found a record. After a failed one, `key()` and `value()` are empty.
#[pyclass(frozen, weakref, generic, module = "chunkwell.lmdb")]
pub(super) struct Cursor(pub(super) Position);

#[pymethods]
impl Cursor {
    #[new]
    fn new(db: &Database, txn: Bound<'_, Session>) -> Result<Self> {
        Position::new(Some(db), txn).map(Self)
    }

    /// The transaction that the cursor belongs to.
    #[getter]
    fn txn(&self) -> &Py<Session> {
        &self.0.txn
    }

    /// The database that the cursor moves in.
    #[getter]
    fn db(&self, py: Python<'_>) -> Database {
        Database { env: self.0.txn.get().env.clone_ref(py), name: self.0.name.clone() }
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
        self.0.close();
    }

    /// The current key.
    fn key<'py>(&self, py: Python<'py>) -> Result<Object<'py>> {
        self.0.show(py, Parts::Key)
    }

    /// The current value.
    fn value<'py>(&self, py: Python<'py>) -> Result<Object<'py>> {
        self.0.show(py, Parts::Value)
    }

    /// The current key and value.
    fn item<'py>(&self, py: Python<'py>) -> Result<Object<'py>> {
        self.0.show(py, Parts::Both)
    }

    /// Moves to the first key.
    fn first(&self, py: Python<'_>) -> Result<bool> {
        self.0.go_to_edge(py, false)
    }

    /// Moves to the last key.
    fn last(&self, py: Python<'_>) -> Result<bool> {
        self.0.go_to_edge(py, true)
    }

    /// Moves to the next key, or to the first if the cursor has never had a position.
    fn next(&self, py: Python<'_>) -> Result<bool> {
        self.0.step(py, Step::Next)
    }

    /// Moves to the previous key, or to the last if the cursor has never had a position.
    fn prev(&self, py: Python<'_>) -> Result<bool> {
        self.0.step(py, Step::Previous)
    }

    /// Moves to `key`.
    #[pyo3(signature = (key, /))]
    fn set_key(&self, key: &Object<'_>) -> Result<bool> {
        self.0.ensure_open()?;
        self.0.seek(&args::key(key)?, true)
    }

    /// Moves to the first key that is not below `key`.
    #[pyo3(signature = (key, /))]
    fn set_range(&self, key: &Object<'_>) -> Result<bool> {
        self.0.ensure_open()?;
        let key = args::key(key)?;
        if key.as_bytes().is_empty() { self.first(key.py()) } else { self.0.seek(&key, false) }
    }

    /// Moves to `key` and returns its value, or `default` if it is absent.
    #[pyo3(signature = (key, default = None))]
    fn get<'py>(
        &self,
        key: &Object<'py>,
        default: Option<Object<'py>>,
    ) -> Result<Option<Object<'py>>> {
        let _turn = self.0.turn(key.py())?;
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
    ) -> Result<Bound<'py, PyList>> {
        self.0.ensure_open()?;
        let (py, txn, values) = (keys.py(), self.0.txn.get(), values.or(true));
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
        let _turn = self.0.turn(py)?;
        // The cursor ends where seeking each key in turn would leave it, or fail.
        let valid = keys.iter().take_while(|key| !key.as_bytes().is_empty()).count();
        for key in keys.iter().take(valid + 1).skip(valid.saturating_sub(1)) {
            self.0.seek(key, true)?;
        }
        let found = txn.values_of(py, self.0.name.as_ref(), &keys, values)?;
        let records = new_list(py, Vec::<Object<'py>>::new())?;
        for (key, found) in keys.into_iter().zip(found) {
            match found {
                Some(value) if values => records.append(new_pair(&txn.output(key)?, &value)?)?,
                Some(key) => records.append(key)?,
                None => {}
            }
        }
        Ok(records)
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
        self.0.ensure_open()?;
        let (key, value) = (args::key_or_empty(py, key)?, args::value_or_empty(py, value));
        self.0.store(&key, &value, PutRule::new(dupdata, overwrite, append))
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
        self.0.ensure_open()?;
        let rule = PutRule::new(dupdata, overwrite, append);
        let (mut consumed, mut added) = (0, 0);
        let _turn = self.0.txn.get().hold(items.py(), true)?;
        for item in items.try_iter()? {
            let (key, value): (Object<'_>, Object<'_>) = (item?.extract())
                .map_err(|_| PyTypeError::new_err("each item must be a (key, value) tuple"))?;
            added += u64::from(self.0.store(&args::key(&key)?, &value, rule)?);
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
        self.0.ensure_open()?;
        let (key, value) = (args::key_or_empty(py, key)?, args::value_or_empty(py, value));
        let (value, _turn) = (Input::new(&value)?, self.0.turn(py)?);
        let old = self.0.txn.get().replace(self.0.name.as_ref(), &key, &value)?;
        let mut place = self.0.place()?;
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
        self.0.ensure_open()?;
        let key = args::key_or_empty(py, key)?;
        let _turn = self.0.turn(py)?;
        if self.0.seek(&key, true)? {
            self.0.txn.get().pop(self.0.name.as_ref(), &key)
        } else {
            Ok(None)
        }
    }

    /// Deletes the current record and moves to the next. Says whether there was one to delete.
    #[pyo3(signature = (dupdata = UNSET))]
    fn delete(&self, py: Python<'_>, dupdata: Flag) -> Result<bool> {
        // A key has one value, so deleting all its values is the same.
        let _ = dupdata;
        let _turn = self.0.turn(py)?;
        if !self.0.place()?.is_positioned {
            return Ok(false);
        }
        let txn = self.0.txn.get();
        txn.write(py, |writer| {
            let key = match &self.0.place()?.at {
                At::Row(row) => row.key.bind(py).clone(),
                At::Start => return Err(Failure::unpositioned()),
                At::End => {
                    return Err(Failure::new("NotFoundError", "the cursor is past the last key"));
                }
            };
            writer.delete(py, self.0.name.as_ref(), key.as_bytes())?;
            self.0.place()?.stay(txn.changes());
            Ok(true)
        })
    }

    fn __iter__(&self, py: Python<'_>) -> Result<Records> {
        Records::or_from_edge(py, &self.0, Step::Next, Parts::Both)
    }

    /// Iterates from the current record, or the first, to the last.
    #[pyo3(signature = (keys = UNSET, values = UNSET))]
    fn iternext(&self, py: Python<'_>, keys: Flag, values: Flag) -> Result<Records> {
        Records::or_from_edge(py, &self.0, Step::Next, Parts::Both.unless(keys, values))
    }

    /// Iterates from the current record, or the last, to the first.
    #[pyo3(signature = (keys = UNSET, values = UNSET))]
    fn iterprev(&self, py: Python<'_>, keys: Flag, values: Flag) -> Result<Records> {
        Records::or_from_edge(py, &self.0, Step::Previous, Parts::Both.unless(keys, values))
    }

    /// As `iternext`, but gives only keys by default.
    #[pyo3(signature = (keys = UNSET, values = UNSET))]
    fn iternext_nodup(&self, py: Python<'_>, keys: Flag, values: Flag) -> Result<Records> {
        Records::or_from_edge(py, &self.0, Step::Next, Parts::Key.unless(keys, values))
    }

    /// As `iterprev`, but gives only keys by default.
    #[pyo3(signature = (keys = UNSET, values = UNSET))]
    fn iterprev_nodup(&self, py: Python<'_>, keys: Flag, values: Flag) -> Result<Records> {
        Records::or_from_edge(py, &self.0, Step::Previous, Parts::Key.unless(keys, values))
    }

    /// As `iternext`, but gives only values by default, and nothing without a position.
    #[pyo3(signature = (keys = UNSET, values = UNSET))]
    fn iternext_dup(&self, py: Python<'_>, keys: Flag, values: Flag) -> Result<Records> {
        Records::new(py, &self.0, Step::NextDuplicate, Parts::Value.unless(keys, values))
    }

    /// As `iterprev`, but gives only values by default, and nothing without a position.
    #[pyo3(signature = (keys = UNSET, values = UNSET))]
    fn iterprev_dup(&self, py: Python<'_>, keys: Flag, values: Flag) -> Result<Records> {
        Records::new(py, &self.0, Step::Previous, Parts::Value.unless(keys, values))
    }

    /// Iterates from the first key that is not below `k`; in reverse, from the last if there is none.
    #[pyo3(name = "_iter_from", signature = (k, reverse = UNSET))]
    fn iter_from(&self, py: Python<'_>, k: &Object<'_>, reverse: Flag) -> Result<Records> {
        let _turn = self.0.turn(py)?;
        if reverse.or(false) {
            self.0.seek(&args::key(k)?, false)?;
            return Records::or_from_edge(py, &self.0, Step::Previous, Parts::Both);
        }
        self.set_range(k)?;
        Records::new(py, &self.0, Step::Next, Parts::Both)
    }

    /// As `next`.
    fn next_dup(&self, py: Python<'_>) -> Result<bool> {
        self.0.step(py, Step::NextDuplicate)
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
        self.0.refuse_duplicates(py, true)
    }

    /// Raises, as it needs duplicate keys.
    fn last_dup(&self, py: Python<'_>) -> Result<bool> {
        self.0.refuse_duplicates(py, true)
    }

    /// Raises, as it needs duplicate keys.
    fn set_key_dup(&self, key: &Object<'_>, value: &Object<'_>) -> Result<bool> {
        self.0.ensure_open()?;
        args::key(key).and(args::key(value))?;
        self.0.refuse_duplicates(key.py(), false)
    }

    /// Raises, as it needs duplicate keys.
    fn set_range_dup(&self, key: &Object<'_>, value: &Object<'_>) -> Result<bool> {
        self.set_key_dup(key, value)
    }

    /// Raises, as it needs duplicate keys.
    fn count(&self) -> Result<u64> {
        self.0.ensure_open()?;
        Err(Failure::no_duplicates())
    }
}
