//! Chunked N-dimensional arrays, changed in the same transactions as keys and values.
//!
//! An array is stored as a regular grid of small *blocks*, whatever its chunks are, so the cost of
//! a read, write or append follows the bytes it touches. An array whose rows differ in length, or
//! may be null, is *packed* instead: neighbouring rows share a block. See [`Ragged`].
//! Equally long arrays in one group are the columns of a [`RecordSet`].
//!
//! ```
//! use chunkwell::Store;
//! use chunkwell::array::{ArraySpec, Codec};
//!
//! # let dir = tempfile::tempdir().unwrap();
//! let store = Store::open_or_create(dir.path().join("data.cw"))?;
//! let mut txn = store.write()?;
//! let spec = ArraySpec::new::<f32>(&[0, 2]).codec(Codec::Lz4);
//! txn.create_array("train/x", spec)?.append(&[0.0f32, 0.5, 1.0, 1.5, 2.0, 2.5])?;
//! txn.commit()?;
//!
//! let x = store.read()?.array("train/x")?;
//! assert_eq!(x.read::<f32>(&[1..3, 0..1])?, [1.0, 2.0]);
//! assert_eq!(x.take::<f32>(&[2, 0])?, [2.0, 2.5, 0.0, 0.5]);
//! # Ok::<(), chunkwell::Error>(())
//! ```

mod attributes;
mod batch;
mod cache;
mod codec;
mod coder;
mod compare;
mod concat;
mod delete;
mod descriptor;
mod directory;
mod dtype;
mod element;
mod errors;
mod gather;
mod grid;
mod handle;
mod handle_mut;
mod hierarchy;
mod input;
mod interrupt;
pub(crate) mod json;
mod layout;
pub(crate) mod memory;
#[cfg(any(feature = "arrow", feature = "cli"))]
mod nanos;
mod origin;
mod output;
mod packed;
mod packing;
mod path;
#[cfg(feature = "cli")]
mod peek;
mod pending;
mod plan;
mod prefetch;
mod ragged;
mod read;
mod read_calls;
pub(crate) mod readable;
mod records;
pub(crate) mod region;
mod resize;
pub(crate) mod row;
mod row_block;
mod row_calls;
mod row_key;
mod row_set;
mod scan;
mod selection;
pub(crate) mod shuffle;
pub(crate) mod spans;
mod spec;
#[cfg(test)]
mod tests;
mod variable;
mod write;

pub use attributes::MAX_ATTRIBUTE_DEPTH;
pub use codec::Codec;
pub(crate) use compare::{ChangedRows, changed_properties};
pub use dtype::{DType, TimeUnit};
pub use element::Element;
pub use half::{bf16, f16};
pub use handle::{Array, ArrayRef};
pub use handle_mut::ArrayMut;
#[doc(hidden)]
pub use input::SharedBytes;
#[doc(hidden)]
pub use json::Object as ParsedAttributes;
pub use layout::{MAX_BLOCK_BYTES, MAX_RANK};
#[cfg(any(feature = "arrow", feature = "cli"))]
pub(crate) use nanos::{DAY_NANOS, SECOND_NANOS, nanos_in};
pub use num_complex::Complex;
pub(crate) use packed::RowsAcross;
pub use path::NodeKind;
#[cfg(feature = "cli")]
pub(crate) use peek::{Excerpt, RowExcerpt};
pub use ragged::Ragged;
#[doc(hidden)]
pub use records::escape_name;
pub use records::{
    Field, FieldKind, FieldValues, MAX_COLUMNS, MAX_FIELD_DEPTH, RecordBatch, RecordColumns,
    RecordSet, RecordSetMut, RecordSetRef, Schema,
};
#[doc(hidden)]
pub use region::slabs_of_cells;
pub use row::Row;
pub use scan::{Block, Scan, Storage};
pub use selection::{Select, Selection};
pub use spec::ArraySpec;
