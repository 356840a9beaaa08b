//! The rows that a deletion names, as `chunkwell._indexing.rows_key` gives them.

use chunkwell::array::Select;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyTuple};

use super::index::{Axes, with_capacity};
use crate::errors::OrRaise;

/// Calls `delete` without the GIL, with what `key` selects among `len` rows.
pub(crate) fn with_rows(
    key: &Bound<'_, PyAny>,
    len: u64,
    delete: impl FnOnce(&Select<'_>) -> chunkwell::Result<u64> + Send,
) -> PyResult<u64> {
    let py = key.py();
    if let Ok(mask) = key.cast::<PyBytes>() {
        let mut rows = with_capacity(mask.as_bytes().len())?;
        rows.extend(mask.as_bytes().iter().map(|&byte| byte != 0));
        return py.detach(|| delete(&Select::Mask(&rows))).or_raise();
    }
    let axes = Axes::reduced(&PyTuple::new(py, [key])?, &[len])?;
    py.detach(|| delete(&axes.selects()[0])).or_raise()
}
