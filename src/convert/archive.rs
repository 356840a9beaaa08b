//! Opens zip archives, which hold NumPy's arrays or a Zarr folder.

use std::fs::File;
use std::io::{BufReader, Read, Seek};
use std::path::Path;

use zip::ZipArchive;
use zip::result::ZipError;

use super::dense::read_error;
use crate::{Error, ErrorKind, Result};

pub(super) type ZipFile = ZipArchive<BufReader<File>>;

pub(super) fn open_zip(path: &Path) -> Result<ZipFile> {
    let file = File::open(path).map_err(read_error)?;
    read_directory(BufReader::with_capacity(1 << 16, file))
}

/// Members that share their bytes would let a small archive expand without bound.
pub(super) fn read_directory<R: Read + Seek>(source: R) -> Result<ZipArchive<R>> {
    let archive = ZipArchive::new(source).map_err(zip_error)?;
    let mut room = archive.central_directory_start();
    for index in 0..archive.len() {
        let len = archive.by_index_data(index).map_err(zip_error)?.compressed_size();
        let overlap = || Error::corrupt("the archive is damaged: its members overlap");
        room = room.checked_sub(len).ok_or_else(overlap)?;
    }
    Ok(archive)
}

pub(super) fn zip_error(error: ZipError) -> Error {
    match error {
        ZipError::Io(error) => read_error(error),
        ZipError::UnsupportedArchive(_) | ZipError::CompressionMethodNotSupported(_) => {
            Error::new(ErrorKind::Unsupported, format!("the archive cannot be read: {error}"))
        }
        _ => Error::corrupt(format!("the archive is damaged or cut short: {error}")),
    }
}
