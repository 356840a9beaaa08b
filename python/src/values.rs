//! Moves values between a store and Python with one copy, keeping the GIL only for quick ones.

use chunkwell::Value;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::buffer::{new_bytes, new_bytes_many};
use crate::errors::OrRaise;
use crate::interrupt::Interrupt;

/// Copying fewer bytes than this takes some tens of microseconds.
pub(crate) const QUICK_BYTES: usize = 256 << 10;

/// A long read looks for Ctrl-C between pieces of this size.
const PIECE_BYTES: usize = 64 << 20;

/// How far a batch asks for values ahead of the one that it is copying.
const AHEAD_BYTES: u64 = 64 << 20;

/// The value as `bytes`.
#[inline]
pub(crate) fn to_bytes<'py>(py: Python<'py>, value: Value<'_>) -> PyResult<Bound<'py, PyBytes>> {
    new_bytes(py, value.len() as usize, |out| {
        if is_quick(value) {
            return value.read_into(0, out).or_raise();
        }
        let interrupt = Interrupt::new();
        let read = py.detach(|| read_in_pieces(value, out, &interrupt));
        interrupt.finish(read)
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
            return values.iter().zip(outs).try_for_each(|(v, out)| v.read_into(0, out)).or_raise();
        }
        let interrupt = Interrupt::new();
        let read = py.detach(|| read_all(values, outs, &interrupt));
        interrupt.finish(read)
    })
}

fn read_all(
    values: &[Value<'_>],
    outs: &mut [&mut [u8]],
    interrupt: &Interrupt,
) -> chunkwell::Result<()> {
    let (mut coming, mut ahead) = (values.iter(), 0);
    for (i, (&value, out)) in values.iter().zip(outs).enumerate() {
        while ahead < AHEAD_BYTES
            && let Some(next) = coming.next()
        {
            next.prefetch_part(0..next.len().min(AHEAD_BYTES));
            ahead += next.len().min(AHEAD_BYTES);
        }
        if i % 16 == 15 {
            interrupt.check()?;
        }
        read_in_pieces(value, out, interrupt)?;
        ahead -= value.len().min(AHEAD_BYTES);
    }
    Ok(())
}

fn read_in_pieces(
    value: Value<'_>,
    out: &mut [u8],
    interrupt: &Interrupt,
) -> chunkwell::Result<()> {
    for (i, piece) in out.chunks_mut(PIECE_BYTES).enumerate() {
        if piece.len() == PIECE_BYTES {
            interrupt.check()?;
        }
        value.read_into((i * PIECE_BYTES) as u64, piece)?;
    }
    Ok(())
}
