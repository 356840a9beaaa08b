//! Opens zip archives, which hold NumPy's arrays or a Zarr folder.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufReader, Read, Seek, SeekFrom};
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
///
/// `ZipArchive` shows only the last member of each name, and a damaged name may be that of a later
/// member. So this walks the directory itself.
fn compare_names(archive: &ZipFile, mut file: &File) -> Result<()> {
    let mut read = |at: u64, len: usize| {
        let mut bytes = vec![0; len];
        let read = file.seek(SeekFrom::Start(at)).and_then(|_| file.read_exact(&mut bytes));
        read.map(|()| bytes).map_err(read_error)
    };
    let mut shown = BTreeMap::new();
    for index in 0..archive.len() {
        let entry = archive.by_index_data(index).map_err(zip_error)?;
        shown.insert(entry.central_header_start(), entry.header_start());
    }
    let mut at = archive.central_directory_start();
    while shown.range(at..).next().is_some() {
        let entry = read(at, 46)?;
        let [name_len, extra_len, comment_len] = [28, 30, 32].map(|field| short(&entry, field));
        let rest = read(at + 46, name_len + extra_len)?;
        let (listed, extra) = rest.split_at(name_len);
        let damaged = |fault| {
            let name = String::from_utf8_lossy(listed);
            Error::corrupt(format!("the archive is damaged: its member {name:?} {fault}"))
        };
        let hidden = || header_offset(&entry, extra)?.checked_add(archive.offset());
        let header = shown.get(&at).copied().or_else(hidden);
        let header = header.filter(|&header| header < at).ok_or_else(|| damaged("is missing"))?;
        let len = short(&read(header, 30)?, 26);
        if read(header + 30, len)? != listed {
            return Err(damaged("has two names"));
        }
        at += (46 + rest.len() + comment_len) as u64;
    }
    Ok(())
}

fn short(bytes: &[u8], at: usize) -> usize {
    u16::from_le_bytes([bytes[at], bytes[at + 1]]).into()
}

/// Where a directory entry's member starts. Past 4 GiB the ZIP64 extra field has that offset, after
/// those of the two sizes that need 64 bits too.
fn header_offset(entry: &[u8], mut extra: &[u8]) -> Option<u64> {
    let is_wide = |&at: &usize| entry[at..at + 4] == [0xff; 4];
    if !is_wide(&42) {
        return Some(u32::from_le_bytes(*entry[42..].first_chunk()?).into());
    }
    loop {
        let (head, rest) = extra.split_at_checked(4)?;
        let field;
        (field, extra) = rest.split_at_checked(short(head, 2))?;
        if short(head, 0) == 1 {
            let sizes = 8 * [20, 24].into_iter().filter(is_wide).count();
            return Some(u64::from_le_bytes(*field.get(sizes..)?.first_chunk()?));
        }
    }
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
