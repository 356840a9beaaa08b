//! The importers' parsers over bytes in memory, for the fuzzers. Not part of the stable API.

use crate::Result;

/// Reads `bytes` as an `.npy` or `.npz` file, and gives the bytes of array data found.
pub fn npy(bytes: &[u8]) -> Result<u64> {
    super::npy::read_in_memory(bytes)
}

/// The paths that arrays with these keys in an `.npz` get.
pub fn npz_paths(keys: &[&str]) -> Vec<String> {
    super::npy::array_paths(keys, "")
}

/// Reads `bytes` as a tar archive, and gives the bytes found at the starts of its members.
pub fn tar(bytes: &[u8]) -> Result<u64> {
    super::tar::read_in_memory(bytes)
}

/// Reads `metadata` as a `zarr.json` or `.zarray`, and decodes `chunk` as that array's first.
pub fn zarr(metadata: &[u8], chunk: &[u8]) -> Result<u64> {
    super::zarr::read_in_memory(metadata, chunk)
}
