//! Chunked N-dimensional arrays.
