//! `x.view`, which indexes an array without copying.

use chunkwell::array::DType;
use pyo3::prelude::*;
use pyo3::types::PyType;

use super::index::{Axes, is_integer, resolve};
use super::read;
use crate::once::intern;
use crate::source::Source;

/// Indexes an array without copying.
#[pyclass(frozen, mapping, module = "chunkwell._native")]
pub(crate) struct View {
    /// The array keeps its view, so the view keeps the array's parts and not the array.
    class: Py<PyType>,
    source: Py<Source>,
    name: String,
}

impl View {
    pub(super) fn new(class: Bound<'_, PyType>, source: &Py<Source>, name: &str) -> Self {
        Self { source: source.clone_ref(class.py()), class: class.unbind(), name: name.to_owned() }
    }
}

#[pymethods]
impl View {
    fn __getitem__<'py>(&self, key: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let (py, source) = (key.py(), self.source.get());
        let opened = (!source.is_transaction()).then(|| source.open_array(py, &self.name));
        let opened = opened.transpose()?;
        if let Some(opened) = opened.as_ref().filter(|opened| opened.get().array.is_packed()) {
            let array = &opened.get().array;
            if is_integer(key) && !matches!(array.dtype(), DType::Text | DType::Json) {
                return read::view_packed_row(opened, resolve(key, array.len())?);
            }
        } else if let Some(opened) = opened {
            let shape = opened.get().array.shape();
            if let Some(&len) = shape.first()
                && is_integer(key)
            {
                return read::scalar_if_0d(read::view_row(&opened, resolve(key, len)?)?);
            }
            if let Some(axes) = Axes::plain(key, shape)? {
                return read::scalar_if_0d(read::view(&opened, &axes)?);
            }
        }
        let array = self.class.bind(py).call1((&self.source, &self.name))?;
        array.call_method1(intern!(py, "_view"), (key,))
    }
}
