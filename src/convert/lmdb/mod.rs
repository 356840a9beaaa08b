//! LMDB's own files: a checked reader, import into a store, and the text that `mdb_load` reads.
//!
//! `tree` also shows a store as LMDB would. The reader takes no lock and writes nothing, so no
//! LMDB writer may run meanwhile. What is public here serves the Python package and the fuzzer, and
//! is not part of the stable API.
#![doc(hidden)]
#![expect(missing_debug_implementations, reason = "no user holds these types")]

mod database;
mod dataset;
mod dump;
mod file;
mod found;
mod header;
mod import;
mod limits;
mod names;
mod page;
mod pages;
mod record;
mod scan;
mod shape;
mod tables;
mod tree;

pub use database::Database;
pub use dataset::{LmdbShard, lmdb_column};
pub(crate) use dump::write_dump;
pub use file::{LmdbFile, is_lmdb};
pub use found::Found;
pub(crate) use import::{import_into, payload_bytes};
pub(crate) use limits::exportable_bytes;
pub use names::{database_name, table_name};
pub use record::Record;
pub use scan::Scan;
pub use shape::Shape;
pub use tables::{NameCache, Tables};
pub use tree::{Databases, Name, Tree};
