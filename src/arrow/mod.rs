//! Records from and to [Arrow](https://arrow.apache.org) record batches, in bounded memory.
//!
//! Each Arrow type becomes the column that is quickest to read, and the records keep a note of it,
//! so that a [`Reader`] gives back the same types.
//!
//! ```
//! use std::sync::Arc;
//!
//! use chunkwell::array::Schema;
//! use chunkwell::arrow::arrow_array::{ArrayRef, RecordBatch, RecordBatchIterator, StringArray};
//! use chunkwell::arrow::{Reader, extend};
//!
//! let captions: ArrayRef = Arc::new(StringArray::from(vec![Some("a cat"), None]));
//! let batch = RecordBatch::try_from_iter([("caption", captions)])?;
//!
//! # let dir = tempfile::tempdir()?;
//! # let store = chunkwell::Store::create(dir.path().join("data.cw"))?;
//! let mut txn = store.write()?;
//! txn.create_records("train", &Schema::default())?;
//! extend(&mut txn, "train", RecordBatchIterator::new([Ok(batch.clone())], batch.schema()))?;
//! txn.commit()?;
//!
//! let batches = Reader::new(store.read()?.records("train")?)?;
//! assert_eq!(batches.collect::<Result<Vec<_>, _>>()?, [batch]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! The Arrow crates have a new major version every few months, and any minor release of Chunkwell
//! may move to it. Name their types through [`arrow_array`] and [`arrow_schema`] here, or pin
//! Chunkwell's minor version.

mod access;
mod assemble;
mod cells;
mod decode;
mod encode;
mod fit;
mod infer;
mod layout;
mod notes;
mod read;
mod unpack;
mod value;
mod write;

pub use read::Reader;
#[doc(hidden)]
pub use write::{Mode, write};
pub use write::{append, extend};
pub use {arrow_array, arrow_schema};
