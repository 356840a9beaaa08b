//! An embedded key-value store for chunk blobs and arrays.

#[cfg(not(all(target_pointer_width = "64", target_endian = "little")))]
compile_error!(
    "Chunkwell maps whole files and lends their numbers: it needs a 64-bit, little-endian target"
);

pub mod array;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
#[cfg(feature = "convert")]
pub mod convert;
mod error;
mod format;
pub mod limits;
mod os;
pub mod sample;
mod space;
mod store;
mod tree;

pub use error::{Error, ErrorKind, Result};
pub use store::{
    Cursor, Damage, Durability, Found, Iter, KeyRange, Keys, Options, OwnedTable, Report, Snapshot,
    Stats, Store, Table, TableMut, Value, Verify, WriteTxn,
};

/// Seams for this project's own tests and fuzzers. They may change in any release.
#[cfg(feature = "testing")]
#[doc(hidden)]
pub mod testing {
    pub use crate::os::{Call, Disk, RealDisk};
    pub use crate::store::Tuning;
}
