//! Moving data between stores and other formats: folders, tar, LMDB, Zarr and NumPy's files.
//!
//! Every call streams in bounded memory and takes a `progress` callback, which runs on the calling
//! thread and stops the work by returning an error.
//!
//! ```
//! use chunkwell::Store;
//! use chunkwell::convert::{PackOptions, pack};
//!
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("sources.cw");
//! let summary = pack("src", &path, &PackOptions::default(), |_| Ok(()))?;
//! let snapshot = Store::open(&path)?.read()?;
//! assert_eq!(snapshot.len(), summary.entries);
//! assert!(snapshot.contains("convert/mod.rs")?);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod archive;
mod attributes;
#[doc(hidden)]
pub mod delegate;
mod dense;
pub(crate) mod destination;
mod export;
mod folder;
#[cfg(feature = "testing")]
#[doc(hidden)]
pub mod fuzz;
mod grid;
mod import;
mod import_options;
mod job;
mod joiner;
mod json;
mod litter;
pub mod lmdb;
mod merge;
mod npy;
mod paths;
mod pattern;
mod pipeline;
#[cfg(feature = "cli")]
pub(crate) mod put;
mod sources;
mod tar;
pub(crate) mod values;
mod zarr;

#[cfg(feature = "cli")]
pub(crate) use export::left_out_of_dump;
pub use export::{ExportOptions, Format, export};
pub use folder::{PackOptions, UnpackOptions, pack, unpack};
pub use import::{import, import_many};
pub use import_options::ImportOptions;
pub use job::{OnConflict, Progress, Skipped, Summary};
#[doc(inline)]
pub use lmdb::lmdb_column;
pub use merge::{MergeOptions, merge};
#[doc(hidden)]
pub use pattern::expand_pattern;
pub use zarr::ZarrView;
