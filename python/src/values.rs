//! Moves values between a store and Python with one copy, keeping the GIL only for quick ones.

use chunkwell::Value;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::buffer::{new_bytes, new_bytes_many};
use crate::errors::OrRaise;
use crate::interrupt::interruptible;

/// Copying fewer bytes than this takes some tens of microseconds.
pub(crate) const QUICK_BYTES: usize = 256 << 10;

/// The value as `bytes`.
#[inline]
pub(crate) fn to_bytes<'py>(py: Python<'py>, value: Value<'_>) -> PyResult<Bound<'py, PyBytes>> {
    new_bytes(py, value.len() as usize, |out| {
        if is_quick(value) {
            return value.read_all(out, || Ok(())).or_raise();
        }
        interruptible(py, |interrupt| value.read_all(out, || interrupt.check()))
    })
}

/// Whether reading the value is too quick to be worth releasing the GIL.
#[inline]
pub(crate) fn is_quick(value: Value<'_>) -> bool {
    value.len() < QUICK_BYTES as u64 && value.is_warm()
}

/// Each value as `bytes`. The disk is asked for many of them at a time.
pub(crate) fn to_bytes_many<'py>(
    py: Python<'py>,
    values: &[Option<Value<'_>>],
) -> PyResult<Vec<Option<Bound<'py, PyBytes>>>> {
    let present: Vec<Value<'_>> = values.iter().flatten().copied().collect();
    let mut copies = copy_all(py, &present)?.into_iter();
    Ok(values.iter().map(|value| value.and_then(|_| copies.next())).collect())
}

/// The same, where every value is there.
pub(crate) fn copy_all<'py>(
    py: Python<'py>,
    values: &[Value<'_>],
) -> PyResult<Vec<Bound<'py, PyBytes>>> {
    let total = values.iter().map(Value::len).fold(0, u64::saturating_add);
    let slow = total >= QUICK_BYTES as u64 || !values.iter().all(Value::is_warm);
    new_bytes_many(py, values.iter().map(|value| value.len() as usize), |outs| {
        if !slow {
            return Value::read_many(values, outs, || Ok(())).or_raise();
        }
        interruptible(py, |interrupt| Value::read_many(values, outs, || interrupt.check()))
    })
}
