//! Opens zip archives, which hold NumPy's arrays or a Zarr folder.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::path::Path;

use zip::ZipArchive;
use zip::result::ZipError;

use super::dense::read_error;
use crate::{Error, ErrorKind, Result};

pub(super) type ZipFile = ZipArchive<BufReader<File>>;

pub(super) fn open_zip(path: &Path) -> Result<ZipFile> {
    let file = File::open(path).map_err(read_error)?;
    let archive = read_directory(BufReader::with_capacity(1 << 16, file))?;
    compare_names(&archive, &File::open(path).map_err(read_error)?)?;
    Ok(archive)
}

/// No checksum covers a name, and a chunk with a damaged one would read as the fill value. But each
/// name stands twice: in the directory, and before the member's bytes.
fn compare_names(archive: &ZipFile, mut file: &File) -> Result<()> {
    let mut name_in = |header: u64, (len_at, name_at): (usize, usize)| -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; name_at];
        file.seek(SeekFrom::Start(header))?;
        file.read_exact(&mut bytes)?;
        bytes.resize(u16::from_le_bytes([bytes[len_at], bytes[len_at + 1]]).into(), 0);
        file.read_exact(&mut bytes).map(|()| bytes)
    };
    for index in 0..archive.len() {
        let entry = archive.by_index_data(index).map_err(zip_error)?;
        let listed = name_in(entry.central_header_start(), (28, 46)).map_err(read_error)?;
        if name_in(entry.header_start(), (26, 30)).map_err(read_error)? != listed {
            let name = String::from_utf8_lossy(&listed);
            let message = format!("the archive is damaged: its member {name:?} has two names");
            return Err(Error::corrupt(message));
        }
    }
    Ok(())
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
