//! Values that are made once, in a way that survives `fork`.
//!
//! A thread that fills one of PyO3's cells locks it and then waits for the GIL. The thread that
//! has the GIL may fork just then, and the child would wait for that cell for ever. So the binding
//! has cells of its own, and [`fill_foreign_cells`] fills those of its dependencies on import.

use std::path::Path;
use std::sync::OnceLock;
use std::time::UNIX_EPOCH;

use pyo3::PyTypeCheck;
use pyo3::prelude::*;
use pyo3::types::{PyList, PyString};

/// A cell that is locked only by a thread that holds the GIL. Several may make its value.
pub(crate) struct Once<T>(OnceLock<T>);

impl<T> Once<T> {
    pub(crate) const fn new() -> Self {
        Self(OnceLock::new())
    }

    #[inline]
    pub(crate) fn get_or_try_init(&self, make: impl FnOnce() -> PyResult<T>) -> PyResult<&T> {
        self.0.get().map_or_else(|| make().map(|value| self.0.get_or_init(|| value)), Ok)
    }
}

impl<T: PyTypeCheck> Once<Py<T>> {
    /// `from module import name`.
    #[inline]
    pub(crate) fn import<'py>(
        &self,
        py: Python<'py>,
        module: &str,
        name: &str,
    ) -> PyResult<&Bound<'py, T>> {
        let import = || Ok(py.import(module)?.getattr(name)?.cast_into()?.unbind());
        self.get_or_try_init(import).map(|object| object.bind(py))
    }
}

impl Once<Py<PyString>> {
    #[inline]
    pub(crate) fn intern<'py>(&self, py: Python<'py>, text: &str) -> &Bound<'py, PyString> {
        self.0.get_or_init(|| PyString::intern(py, text).unbind()).bind(py)
    }
}

/// As PyO3's macro of this name.
macro_rules! intern {
    ($py:expr, $text:expr) => {{
        static TEXT: $crate::once::Once<pyo3::Py<pyo3::types::PyString>> =
            $crate::once::Once::new();
        TEXT.intern($py, $text)
    }};
}
pub(crate) use intern;

#[pyclass(dict, frozen)]
struct WithDict;

#[pyfunction]
fn takes_a_sequence(_items: Vec<bool>) {}

/// Does once each thing for which PyO3 or the `numpy` crate fills a cell.
pub(crate) fn fill_foreign_cells(py: Python<'_>) -> PyResult<()> {
    numpy::npyffi::is_numpy_2(py);
    py.import("numpy")?.getattr("True_")?.extract::<bool>()?;
    (Path::new(""), UNIX_EPOCH, WithDict).into_pyobject(py)?;
    PyList::empty(py).try_iter()?.size_hint();
    drop(wrap_pyfunction!(takes_a_sequence, py)?.call1((0,)));
    Ok(())
}
