//! Bytes to values and back, with no I/O. `docs/format.md` describes the same layouts in tables.
//!
//! Numbers are little-endian. Bytes from a file may be anything, so decoding fails and never panics.

pub(crate) mod blob;
pub(crate) mod catalog;
mod checksum;
pub(crate) mod features;
pub(crate) mod header;
mod node;
mod node_buf;
pub(crate) mod root;
pub(crate) mod space_log;
pub(crate) mod tag;
mod units;
mod words;

pub(crate) use blob::BlobPtr;
pub(crate) use checksum::checksum;
pub(crate) use node::{Cell, MAX_LEVEL, Node, NodePtr, Payload, fits_inline};
pub(crate) use node_buf::{NodeBuf, common_prefix_len};
pub(crate) use units::{Commit, DATA_START, Extent, MAX_FILE_LEN, PAGE, page_ceil, page_floor};
use words::{POINTER_LEN, pointer_bytes, read_words};
