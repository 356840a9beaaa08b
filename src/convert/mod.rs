//! Moving data between stores and other formats.

pub mod lmdb;
