//! Finished stores in object storage or on a web server, read where they lie.
//!
//! [`Store::open`](crate::Store::open) takes an address that starts with `s3://`, `gs://`, `az://`,
//! `http://` or `https://`. What is fetched is kept in a bounded [`Cache`], which all of a user's
//! processes on the machine share. This module needs the cargo feature `remote`.
//!
//! Its parts import downwards: `object` fills one object's cache file, `claims` keeps two fetches of
//! one range apart, `cache` is the folder and its files, and `net` makes the requests.

#[cfg(not(feature = "remote"))]
mod absent;
mod address;
#[cfg(feature = "remote")]
mod cache;
#[cfg(feature = "remote")]
mod claims;
#[cfg(feature = "remote")]
mod net;
#[cfg(feature = "remote")]
mod object;
mod settings;
#[cfg(feature = "remote")]
mod wait;

#[cfg(not(feature = "remote"))]
pub(crate) use absent::Remote;
#[doc(hidden)]
pub use address::{is_address, without_secrets};
#[cfg(feature = "remote")]
pub use cache::{Cache, CachedObject};
#[cfg(feature = "remote")]
pub(crate) use object::Remote;
pub(crate) use settings::{Purpose, Settings};
#[cfg(feature = "remote")]
#[doc(hidden)]
pub use wait::set_waiter;

/// Why a remote store takes no writes.
pub(crate) const READ_ONLY: &str =
    "a remote store is read-only; write a local file, close it, and upload the finished file";
