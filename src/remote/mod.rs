//! Finished stores in object storage or on a web server, read where they lie.
//!
//! [`Store::open`](crate::Store::open) takes an address that starts with `s3://`, `gs://`, `az://`,
//! `http://` or `https://`. What is fetched is kept in a bounded [`Cache`], which all of a user's
//! processes on the machine share. This module needs the cargo feature `remote`.
//!
//! ```no_run
//! let options = chunkwell::Store::options().storage_option("region", "eu-west-1");
//! let snap = options.cache_size(20 << 30).open("s3://bucket/train.cw")?.read()?;
//! let batch = snap.records("train")?.take(&[7, 3])?;
//! # Ok::<(), chunkwell::Error>(())
//! ```

// The parts import downwards: `object` is one open object, `fill` brings its bytes into its cache
// file, `claims` keeps two fetches of one range apart, `shard` is what stays of an object that has
// been closed, `cache` is the folder and its files, and `net` makes the requests.

#[cfg(not(feature = "remote"))]
mod absent;
#[cfg(feature = "remote")]
mod cache;
#[cfg(feature = "remote")]
mod claims;
#[cfg(feature = "remote")]
mod fill;
#[cfg(feature = "remote")]
mod net;
#[cfg(feature = "remote")]
mod object;
mod settings;
mod shard;

use std::path::Path;

#[cfg(all(not(feature = "remote"), feature = "convert"))]
pub(crate) use absent::list;
#[cfg(not(feature = "remote"))]
pub(crate) use absent::{Download, Remote};
#[cfg(feature = "remote")]
pub use cache::{Cache, CachedObject};
#[cfg(all(feature = "remote", feature = "convert"))]
pub(crate) use net::list;
#[cfg(feature = "remote")]
pub(crate) use object::{Download, Remote};
pub(crate) use settings::{Purpose, Settings};
pub(crate) use shard::{Shard, bytes_to_prefetch, shards_exceed_the_cache};

#[doc(hidden)]
pub use crate::address::{is_address, without_secrets};
#[doc(hidden)]
pub use crate::wait::set_waiter;
use crate::{Error, ErrorKind, Result};

/// Why a remote store takes no writes.
pub(crate) const READ_ONLY: &str =
    "a remote store is read-only; write a local file, close it, and upload the finished file";

/// Fails if `destination` is an address, to which nothing can be written.
#[doc(hidden)]
pub fn ensure_local(destination: &Path) -> Result<()> {
    if is_address(destination) {
        return Err(Error::new(ErrorKind::ReadOnly, READ_ONLY).in_file(destination));
    }
    Ok(())
}
