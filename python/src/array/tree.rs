//! The hierarchy of arrays and groups: creating, listing, renaming and dropping, and attributes.

use std::sync::Arc;

use chunkwell::array::{ArraySpec, Codec, DType, NodeKind, ParsedAttributes};
use pyo3::prelude::*;

use crate::errors::OrRaise;
use crate::source::{Source, on_either};

/// The arrays and groups of a source.
#[pyclass(frozen, module = "chunkwell._native")]
pub(crate) struct Tree {
    source: Py<Source>,
}

/// How a new array is to be stored.
#[derive(FromPyObject)]
#[pyo3(from_item_all, crate = "crate::derives")]
struct Layout {
    dtype: String,
    shape: Vec<u64>,
    /// Present for a packed array, with `None` for each ragged axis.
    row_shape: Option<Vec<Option<u64>>>,
    nullable: bool,
    single_chunk: bool,
    chunks: Option<Vec<u64>>,
    blocks: Option<Vec<u64>>,
    codec: Option<String>,
    shuffle: Option<bool>,
    fill: Option<Vec<u8>>,
    dimension_names: Option<Vec<Option<String>>>,
}

impl Layout {
    fn into_spec(self) -> chunkwell::Result<ArraySpec> {
        let dtype = self.dtype.parse::<DType>()?;
        let mut spec = match (&self.row_shape, self.shape.first()) {
            (Some(row_shape), Some(&rows)) => ArraySpec::ragged(dtype, rows, row_shape),
            _ => ArraySpec::with_dtype(dtype, &self.shape),
        };
        spec = spec.nullable(self.nullable);
        if self.single_chunk {
            spec = spec.single_chunk();
        }
        if let Some(chunks) = self.chunks {
            spec = spec.chunks(&chunks);
        }
        if let Some(blocks) = self.blocks {
            spec = spec.blocks(&blocks);
        }
        if let Some(codec) = self.codec {
            spec = spec.codec(codec.parse::<Codec>()?);
        }
        if let Some(shuffle) = self.shuffle {
            spec = spec.shuffle(shuffle);
        }
        if let Some(fill) = self.fill {
            spec = spec.fill_bytes(&fill);
        }
        if let Some(names) = self.dimension_names {
            spec = spec.dimension_names(names);
        }
        Ok(spec)
    }
}

impl Tree {
    fn parsed_attributes(&self, py: Python<'_>, path: &str) -> PyResult<Arc<ParsedAttributes>> {
        let source = self.source.get();
        if source.is_transaction() {
            return source.write(py, |txn| txn.parsed_attributes(path).or_raise());
        }
        source.snapshot()?.parsed_attributes(path).or_raise()
    }
}

#[pymethods]
impl Tree {
    #[new]
    fn new(source: Py<Source>) -> Self {
        Self { source }
    }

    fn create_array(&self, py: Python<'_>, path: &str, layout: Layout) -> PyResult<()> {
        let spec = layout.into_spec().or_raise()?;
        self.source.get().write(py, |txn| txn.create_array(path, spec).map(drop).or_raise())
    }

    fn create_group(&self, py: Python<'_>, path: &str) -> PyResult<()> {
        self.source.get().write(py, |txn| txn.create_group(path).or_raise())
    }

    fn drop_array(&self, py: Python<'_>, path: &str) -> PyResult<bool> {
        self.source.get().write(py, |txn| py.detach(|| txn.drop_array(path)).or_raise())
    }

    fn drop_group(&self, py: Python<'_>, path: &str) -> PyResult<bool> {
        self.source.get().write(py, |txn| py.detach(|| txn.drop_group(path)).or_raise())
    }

    fn rename(&self, py: Python<'_>, old: &str, new: &str) -> PyResult<()> {
        self.source.get().write(py, |txn| txn.rename(old, new).or_raise())
    }

    fn array_names(&self, py: Python<'_>) -> PyResult<Vec<String>> {
        self.source.get().read(py, |state| on_either!(state, it => it.array_names()).or_raise())
    }

    fn group_names(&self, py: Python<'_>) -> PyResult<Vec<String>> {
        self.source.get().read(py, |state| on_either!(state, it => it.group_names()).or_raise())
    }

    /// `"array"`, `"group"` or None.
    fn kind(&self, py: Python<'_>, path: &str) -> PyResult<Option<&'static str>> {
        let source = self.source.get();
        let kind =
            source.read(py, |state| on_either!(state, it => it.node_kind(path)).or_raise())?;
        Ok(kind.map(|kind| if kind == NodeKind::Array { "array" } else { "group" }))
    }

    fn attributes(&self, py: Python<'_>, path: &str) -> PyResult<String> {
        self.source.get().read(py, |state| on_either!(state, it => it.attributes(path)).or_raise())
    }

    /// The JSON text of the attribute whose name is the JSON string `name`.
    fn attribute(&self, py: Python<'_>, path: &str, name: &str) -> PyResult<Option<String>> {
        Ok(self.parsed_attributes(py, path)?.get(name).map(str::to_owned))
    }

    fn attribute_count(&self, py: Python<'_>, path: &str) -> PyResult<usize> {
        Ok(self.parsed_attributes(py, path)?.count())
    }

    fn update_attributes(&self, py: Python<'_>, path: &str, json: &str) -> PyResult<()> {
        self.source.get().write(py, |txn| txn.update_attributes(path, json).or_raise())
    }

    fn remove_attribute(&self, py: Python<'_>, path: &str, name: &str) -> PyResult<bool> {
        self.source.get().write(py, |txn| txn.remove_attribute(path, name).or_raise())
    }

    fn set_attributes(&self, py: Python<'_>, path: &str, json: &str) -> PyResult<()> {
        self.source.get().write(py, |txn| txn.set_attributes(path, json).or_raise())
    }
}
