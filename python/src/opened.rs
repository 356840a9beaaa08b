//! An array that is open in one snapshot, with its NumPy type.

use std::collections::HashMap;
use std::sync::{LazyLock, Mutex};

use chunkwell::array::DType;
use numpy::PyArrayDescr;
use pyo3::prelude::*;

use crate::interrupt::lock;

pub(crate) type Descr<'py> = Bound<'py, PyArrayDescr>;

/// NumPy's type for `dtype`.
pub(crate) fn numpy_dtype(py: Python<'_>, dtype: DType) -> PyResult<Descr<'_>> {
    static KNOWN: LazyLock<Mutex<HashMap<DType, Py<PyArrayDescr>>>> = LazyLock::new(Mutex::default);
    if let Some(descr) = lock(&KNOWN).get(&dtype) {
        return Ok(descr.bind(py).clone());
    }
    let descr = py.import("chunkwell._dtypes")?.call_method1("to_numpy", (dtype.to_string(),))?;
    let descr = descr.cast_into::<PyArrayDescr>()?;
    lock(&KNOWN).insert(dtype, descr.clone().unbind());
    Ok(descr)
}

/// An array in one snapshot. Views hold it as their base.
#[pyclass(frozen, module = "chunkwell._native")]
pub(crate) struct Opened {
    pub(crate) array: chunkwell::array::Array,
    pub(crate) dtype: Py<PyArrayDescr>,
}

impl Opened {
    pub(crate) fn new(py: Python<'_>, array: chunkwell::array::Array) -> PyResult<Self> {
        Ok(Self { dtype: numpy_dtype(py, array.dtype())?.unbind(), array })
    }

    #[inline]
    pub(crate) fn array(&self) -> &chunkwell::array::Array {
        &self.array
    }
}
