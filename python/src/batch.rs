//! Batches of any length. Ctrl-C stops them, and one that does not fit in memory is an exception.

use pyo3::prelude::*;

use crate::errors::{OrRaise, OutOfMemoryError};
use crate::interrupt::detach_if;

/// Batches up to this long are looked up without releasing the GIL.
pub(crate) const QUICK_LOOKUPS: usize = 32;

/// A long batch is worked in runs of this many items.
pub(crate) const RUN_ITEMS: usize = 16_384;

/// Converts each item of an iterable.
pub(crate) fn collect<'py, T, E: From<PyErr>>(
    iterable: &Bound<'py, PyAny>,
    mut convert: impl FnMut(Bound<'py, PyAny>) -> Result<T, E>,
) -> Result<Vec<T>, E> {
    let (items, mut all) = (iterable.try_iter()?, Vec::new());
    reserve(&mut all, items.size_hint().0.min(RUN_ITEMS))?;
    for item in items {
        if all.len() % RUN_ITEMS == RUN_ITEMS - 1 {
            iterable.py().check_signals()?;
        }
        reserve(&mut all, 1)?;
        all.push(convert(item?)?);
    }
    Ok(all)
}

/// Joins the answers to runs of `queries`, so that what `answer` allocates is bounded.
pub(crate) fn in_runs<Q, T, E: From<PyErr>>(
    py: Python<'_>,
    queries: &[Q],
    mut answer: impl FnMut(&[Q]) -> Result<Vec<T>, E>,
) -> Result<Vec<T>, E> {
    if queries.len() <= RUN_ITEMS {
        return answer(queries);
    }
    let mut all = Vec::new();
    reserve(&mut all, queries.len())?;
    for run in queries.chunks(RUN_ITEMS) {
        py.check_signals()?;
        all.extend(answer(run)?);
    }
    Ok(all)
}

/// Looks `queries` up in runs, without the GIL unless they are few.
pub(crate) fn find_in_runs<Q: Sync, T: Send>(
    py: Python<'_>,
    queries: &[Q],
    find: impl Fn(&[Q]) -> chunkwell::Result<Vec<T>> + Sync,
) -> PyResult<Vec<T>> {
    in_runs(py, queries, |run| detach_if(py, run.len() > QUICK_LOOKUPS, || find(run)).or_raise())
}

#[inline]
pub(crate) fn reserve<T>(items: &mut Vec<T>, more: usize) -> PyResult<()> {
    items.try_reserve(more).map_err(|_| {
        let count = items.len() + more;
        OutOfMemoryError::new_err(format!("cannot allocate a batch of {count}; use shorter ones"))
    })
}
