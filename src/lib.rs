//! An embedded key-value store for chunk blobs and arrays: one memory-mapped file that grows by itself.
//!
//! A [`Store`] hands out any number of [`Snapshot`]s and one [`WriteTxn`] at a time, across threads
//! and processes. [`array`](mod@array) keeps N-dimensional arrays and records in the same file, and
//! [`sample`] shuffles and loads batches for training. [`Store::tag`] names a version, and [`remote`]
//! reads a store from object storage.
//!
//! ```
//! # let dir = tempfile::tempdir()?;
//! let store = chunkwell::Store::open_or_create(dir.path().join("data.cw"))?;
//!
//! let mut txn = store.write()?;
//! txn.put("img/cat", b"meow")?;
//! txn.put("img/dog", b"woof")?;
//! txn.commit()?;
//!
//! let snap = store.read()?;
//! assert_eq!(snap.get_many(&["img/dog", "img/eel"])?, [Some(&b"woof"[..]), None]);
//! assert_eq!(snap.nth(0)?, Some((&b"img/cat"[..], &b"meow"[..])));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! | Cargo feature | Default | Adds |
//! |---|---|---|
//! | `cli` | yes | the `chunkwell` command, with `convert` |
//! | `convert` | with `cli` | the module `convert`: import, export and merge, with `zstd` |
//! | `zstd` | yes | the zstd codec, which is the only C code |
//! | `arrow` | no | the module `arrow`: records from and to Arrow record batches |
//! | `remote` | no | reading stores from S3, GCS, Azure and HTTP |
//! | `ndarray` | no | reading and writing `ndarray` arrays |
//!
//! What these pages show is stable. Items hidden from them, and the feature `testing`, serve this
//! project's own command, Python package and tests, and may change in any release.

#[cfg(not(all(target_pointer_width = "64", target_endian = "little")))]
compile_error!(
    "Chunkwell maps whole files and reads their numbers in place: it needs a 64-bit, little-endian target"
);

mod address;
pub mod array;
#[cfg(feature = "arrow")]
pub mod arrow;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
#[cfg(feature = "convert")]
pub mod convert;
mod diff;
mod error;
mod format;
pub mod limits;
#[cfg(feature = "convert")]
mod natural;
mod os;
mod pager;
pub mod remote;
pub mod sample;
mod space;
mod store;
mod tree;
mod wait;
mod workers;

pub use array::readable::Readable;
pub use diff::{Change, ChangeKind, Diff, Subject};
pub use error::{Error, ErrorKind, Result};
#[doc(hidden)]
pub use os::OutBuf;
pub use pager::{Io, Verify};
#[doc(hidden)]
pub use store::Copying;
pub use store::{
    Compaction, Cursor, Damage, Durability, Found, Iter, KeyRange, Keys, Options, OwnedTable,
    Report, Snapshot, Stats, Store, Table, TableMut, Tag, Value, WriteTxn,
};

/// Seams for this project's own tests and fuzzers. They may change in any release.
#[cfg(feature = "testing")]
#[doc(hidden)]
pub mod testing {
    pub use crate::os::{Call, Disk, RealDisk};
    pub use crate::pager::Budget;
    pub use crate::store::{Safeguard, Tuning};
}

/// Runs the Rust examples of the manual as tests.
#[cfg(doctest)]
#[doc = include_str!("../README.md")]
#[doc = include_str!("../docs/rust.md")]
#[doc = include_str!("../docs/rust-arrays.md")]
struct Manual;
