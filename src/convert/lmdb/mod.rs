//! LMDB's own files.
