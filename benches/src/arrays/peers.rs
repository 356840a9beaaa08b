//! One two-dimensional array, made the same way in Chunkwell and in zarrs.

use std::path::Path;
use std::sync::Arc;

use chunkwell::Store;
use chunkwell::array::{ArraySpec, Codec, Element};
use rayon::prelude::*;
use zarrs::array::codec::ZstdCodec;
use zarrs::array::{ArrayBuilder, ArrayBytes, data_type};
use zarrs::filesystem::{FilesystemStore, FilesystemStoreOptions};

pub type Zarr = zarrs::array::Array<FilesystemStore>;

/// Below the usual limit of 1,024 open files.
const OPEN_FILES: usize = 400;

#[derive(Clone, Copy)]
pub struct Table {
    pub rows: usize,
    pub columns: usize,
    pub chunk_rows: usize,
    pub zstd: bool,
}

impl Table {
    pub fn shape(self) -> [u64; 2] {
        [self.rows as u64, self.columns as u64]
    }

    fn chunks(self) -> [u64; 2] {
        [self.chunk_rows as u64, self.columns as u64]
    }

    pub fn spec<T: Element>(self) -> ArraySpec {
        let codec = if self.zstd { Codec::Zstd(3) } else { Codec::None };
        ArraySpec::new::<T>(&self.shape()).chunks(&self.chunks()).codec(codec)
    }

    /// A new store whose array `x` holds `data`.
    pub fn chunkwell<T: Element>(self, dir: &Path, data: &[T]) -> Store {
        let store = Store::create(dir.join("arrays.cw")).unwrap();
        let mut txn = store.write().unwrap();
        txn.create_array("x", self.spec::<T>()).unwrap().write(.., data).unwrap();
        txn.commit().unwrap();
        store
    }

    /// A new, empty array of `f32`, or of `f64` if `item` is 8.
    pub fn empty_zarr(self, folder: Arc<FilesystemStore>, path: &str, item: usize) -> Zarr {
        let (shape, chunks) = (self.shape().to_vec(), self.chunks().to_vec());
        let mut builder = match item {
            8 => ArrayBuilder::new(shape, chunks, data_type::float64(), 0f64),
            _ => ArrayBuilder::new(shape, chunks, data_type::float32(), 0f32),
        };
        if self.zstd {
            builder.bytes_to_bytes_codecs(vec![Arc::new(ZstdCodec::new(3, false))]);
        }
        let array = builder.build(folder, path).unwrap();
        array.store_metadata().unwrap();
        array
    }

    pub fn zarr<T: bytemuck::Pod>(self, dir: &Path, data: &[T]) -> Zarr {
        let array = self.empty_zarr(zarr_folder(dir), "/x", size_of::<T>());
        let bytes = ArrayBytes::new_flen(bytemuck::cast_slice::<T, u8>(data));
        array.store_array_subset(&array.subset_all(), bytes).unwrap();
        array
    }

    /// zarrs has no gather, so this is the best one to hand: every core at work, one partial read
    /// for each row of raw data, and one decode for each compressed chunk.
    pub fn zarr_take(self, array: &Zarr, rows: &[u64], out: &mut [f32]) {
        let mut wanted: Vec<_> = rows.iter().copied().zip(out.chunks_mut(self.columns)).collect();
        wanted.sort_unstable_by_key(|entry| entry.0);
        let [chunk_rows, columns] = self.chunks();
        let span = if self.zstd { chunk_rows } else { 1 };
        wanted.par_chunk_by_mut(|a, b| a.0 / span == b.0 / span).for_each(|group| {
            let (first, last) = (group[0].0, group[group.len() - 1].0);
            let within = [first % chunk_rows..last % chunk_rows + 1, 0..columns];
            let part: Vec<f32> =
                array.retrieve_chunk_subset(&[first / chunk_rows, 0], &within).unwrap();
            for (row, out) in group {
                out.copy_from_slice(
                    &part[(*row - first) as usize * self.columns..][..self.columns],
                );
            }
        });
    }
}

pub fn zarr_folder(dir: &Path) -> Arc<FilesystemStore> {
    let mut options = FilesystemStoreOptions::default();
    options.file_handle_cache_size(OPEN_FILES);
    Arc::new(FilesystemStore::new_with_options(dir.join("zarr"), options).unwrap())
}

/// The bytes in a file, or in all the files below a folder.
pub fn bytes_in(path: &Path) -> u64 {
    match std::fs::read_dir(path) {
        Ok(entries) => entries.map(|entry| bytes_in(&entry.unwrap().path())).sum(),
        Err(_) => path.metadata().unwrap().len(),
    }
}
