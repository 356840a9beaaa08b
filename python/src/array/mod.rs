//! Arrays, read and written as NumPy's.

pub(crate) mod delete;
mod handle;
pub(crate) mod index;
pub(crate) mod packed;
pub(crate) mod read;
mod slabs;
mod tree;
mod view;
mod write;

pub(crate) use self::handle::Array;
pub(crate) use self::slabs::Slabs;
pub(crate) use self::tree::Tree;
pub(crate) use self::view::View;
pub(crate) use self::write::SLAB_BYTES;
