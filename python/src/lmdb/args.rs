//! Arguments as py-lmdb takes them: `None` means the default, and any object can be a flag.

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyString};

use super::failure::{Failure, Result};
use crate::batch;
use crate::buffer::{Input, copy_bytes};

pub(super) type Object<'py> = Bound<'py, PyAny>;

/// A truth value that may have been left out.
#[derive(Clone, Copy)]
pub(super) struct Flag(Option<bool>);

pub(super) const UNSET: Flag = Flag(None);

impl Flag {
    pub(super) fn or(self, default: bool) -> bool {
        self.0.unwrap_or(default)
    }
}

impl FromPyObject<'_, '_> for Flag {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        Ok(Self((!object.is_none()).then(|| object.is_truthy()).transpose()?))
    }
}

/// A key as `bytes`, which is a copy if it came as another buffer.
#[inline]
pub(super) fn key<'py>(key: &Object<'py>) -> Result<Bound<'py, PyBytes>> {
    if let Ok(bytes) = key.cast_exact::<PyBytes>() {
        return Ok(bytes.clone());
    }
    if key.is_instance_of::<PyString>() {
        return Err(PyTypeError::new_err("a key must be bytes, not str; use .encode()").into());
    }
    let input = Input::new(key).map_err(|cause| {
        let kind = key.get_type();
        let error = PyTypeError::new_err(format!("a key must be bytes or a buffer, not {kind}"));
        error.set_cause(key.py(), Some(cause));
        error
    })?;
    Ok(copy_bytes(key.py(), &input.to_fixed()?)?)
}

/// The same where a missing key counts as the empty one.
pub(super) fn key_or_empty<'py>(
    py: Python<'py>,
    given: Option<&Object<'py>>,
) -> Result<Bound<'py, PyBytes>> {
    given.map_or_else(|| Ok(PyBytes::new(py, b"")), key)
}

/// Refuses the empty key, as LMDB does. Only a cursor reaches one that a store has.
#[inline]
pub(super) fn not_empty(key: &[u8]) -> Result<&[u8]> {
    if key.is_empty() {
        return Err(Failure::new("BadValsizeError", "a key or name must not be empty"));
    }
    Ok(key)
}

/// A value's object, where a missing value counts as the empty one.
pub(super) fn value_or_empty<'py>(py: Python<'py>, given: Option<&Object<'py>>) -> Object<'py> {
    given.map_or_else(|| PyBytes::new(py, b"").into_any(), Clone::clone)
}

/// The keys of any iterable.
pub(super) fn keys<'py>(keys: &Object<'py>) -> Result<Vec<Bound<'py, PyBytes>>> {
    batch::collect(keys, |item| key(&item))
}
