//! Copies an `.npy` file, or each member of an `.npz` archive, into an array.

use std::collections::HashSet;
use std::fs::File;
use std::io::{BufReader, Read, Seek};
use std::path::Path;

use zip::read::ZipFile;
use zip::result::ZipError;
use zip::{CompressionMethod, ZipArchive};

use super::FIELDS_ATTRIBUTE;
use super::header::Header;
use crate::array::{ArrayMut, ArraySpec, Codec};
use crate::convert::dense::{cut_short, ensure_ended, read_error};
use crate::convert::destination::{Target, folder_of};
use crate::convert::import_options::ImportOptions;
use crate::convert::job::{Meter, Summary};
use crate::convert::paths::join_names;
use crate::{Error, ErrorKind, Result, WriteTxn};

pub(in crate::convert) fn import_npy(
    source: &Path,
    target: &mut Target<'_>,
    options: &ImportOptions,
    meter: &mut Meter<'_>,
) -> Result<Summary> {
    let mut file = File::open(source).map_err(read_error)?;
    let header = Header::read(&mut file)?;
    let (bytes, codec) = (header.layout.bytes(), options.codec_for(false));
    let mut summary = Summary { arrays: 1, bytes, ..Summary::default() };
    let present = file.metadata().map_err(read_error)?.len().saturating_sub(header.len);
    if present < bytes {
        return Err(cut_short());
    }
    let name = options.array_name(source);
    if present > bytes {
        // Several calls of `numpy.save` on one open file leave this, and `numpy.load` ignores it.
        let reason = format!("{} more bytes follow the array in the file", present - bytes);
        summary.skip(&*name, reason);
    }
    meter.expect(bytes);
    target.add(if codec == Codec::None { bytes } else { 0 }, meter, |txn, meter| {
        let mut array = create(txn, &name, &header, codec)?;
        let target = (&mut array, &vec![0; header.layout.shape.len()][..]);
        header.layout.copy_file(&file, header.len, target, &mut |len| meter.advance(len))?;
        Ok(summary)
    })
}

pub(in crate::convert) fn import_npz(
    source: &Path,
    target: &mut Target<'_>,
    options: &ImportOptions,
    meter: &mut Meter<'_>,
) -> Result<Summary> {
    let file = BufReader::with_capacity(1 << 16, File::open(source).map_err(read_error)?);
    let mut archive = ZipArchive::new(file).map_err(zip_error)?;
    let mut summary = Summary::default();
    let (mut members, mut needed) = (Vec::new(), 0u64);
    for (index, name) in npy_members(&archive, &mut summary)? {
        meter.poll()?;
        let opened = open_member(&mut archive, index).map(|(header, member)| {
            (header.layout.bytes(), member.compression() != CompressionMethod::Stored)
        });
        let opened = opened.map_err(|error| error.context(format_args!("member {name:?}")));
        if let Some((bytes, is_compressed)) = options.screen(&name, opened, &mut summary)? {
            let codec = options.codec_for(is_compressed);
            summary.bytes = summary.bytes.saturating_add(bytes);
            needed = needed.saturating_add(if codec == Codec::None { bytes } else { 0 });
            members.push((index, name, codec));
        }
    }
    summary.arrays = members.len() as u64;
    meter.expect(summary.bytes);
    let store = target.path();
    target.add(needed, meter, |txn, meter| {
        let group = options.name.as_deref().unwrap_or("");
        txn.create_group(group)?;
        members.iter().try_for_each(|(index, name, codec)| {
            meter.poll()?;
            let mut copy = || {
                let (header, mut member) = open_member(&mut archive, *index)?;
                let mut array = create(txn, &join_names(group, name), &header, *codec)?;
                let target = (&mut array, &vec![0; header.layout.shape.len()][..]);
                let advance = &mut |len| meter.advance(len);
                header.layout.copy_stream(&mut member, folder_of(store), target, advance)?;
                ensure_ended(&mut member)
            };
            copy().map_err(|error| error.context(format_args!("member {name:?}")))
        })?;
        Ok(summary)
    })
}

/// The position and array name of each `.npy` member.
fn npy_members<R: Read + Seek>(
    archive: &ZipArchive<R>,
    summary: &mut Summary,
) -> Result<Vec<(usize, String)>> {
    if archive.has_duplicate_names() {
        return Err(Error::corrupt("two members of the archive have the same name"));
    }
    let mut members = Vec::new();
    for (index, name) in archive.file_names().enumerate() {
        let name = name.map_err(zip_error)?;
        match name.strip_suffix(".npy") {
            // The Finder adds a member of its own for each file that it zips.
            _ if name.ends_with('/') || name.starts_with("__MACOSX/") => {}
            Some(stem) => members.push((index, stem.to_owned())),
            None => summary.skip(&*name, "it is not an .npy file"),
        }
    }
    if members.is_empty() && !summary.skipped.is_empty() {
        let message = "the zip archive has no .npy file; if it holds a Zarr folder, unzip it first";
        return Err(Error::new(ErrorKind::Unsupported, message));
    }
    let keys: HashSet<_> = members.iter().map(|(_, key)| key.as_str()).collect();
    Ok(members.iter().map(|(index, key)| (*index, array_path(key, &keys))).collect())
}

/// The path for a member's key. One that is no path, or that clashes with another of `keys`, becomes
/// a single name, with percent escapes. One that climbs with ".." is left to be refused.
fn array_path(key: &str, keys: &HashSet<&str>) -> String {
    let path = key.trim_matches('/');
    let is_in_an_array = path.match_indices('/').any(|(end, _)| keys.contains(&path[..end]));
    let is_taken = path != key && keys.contains(path);
    if !is_in_an_array && !is_taken && !path.split('/').any(|part| matches!(part, "" | ".")) {
        return path.to_owned();
    }
    match key {
        "" => "%".to_owned(),
        "." => "%2E".to_owned(),
        _ => key.replace('%', "%25").replace('/', "%2F"),
    }
}

/// A member's header, and the member read up to its data.
fn open_member<R: Read + Seek>(
    archive: &mut ZipArchive<R>,
    index: usize,
) -> Result<(Header, ZipFile<'_, R>)> {
    let mut member = archive.by_index(index).map_err(zip_error)?;
    let header = Header::read(&mut member)?;
    if member.size().saturating_sub(header.len) < header.layout.bytes() {
        return Err(cut_short());
    }
    Ok((header, member))
}

fn create<'t>(
    txn: &'t mut WriteTxn,
    name: &str,
    header: &Header,
    codec: Codec,
) -> Result<ArrayMut<'t>> {
    let spec = ArraySpec::with_dtype(header.layout.dtype, &header.layout.shape);
    txn.create_array(name, spec.codec(codec))?;
    if let Some(fields) = &header.fields {
        txn.set_attributes(name, &serde_json::json!({ FIELDS_ATTRIBUTE: fields }).to_string())?;
    }
    txn.array(name)
}

fn zip_error(error: ZipError) -> Error {
    match error {
        ZipError::Io(error) => read_error(error),
        ZipError::UnsupportedArchive(_) | ZipError::CompressionMethodNotSupported(_) => {
            Error::new(ErrorKind::Unsupported, format!("the archive cannot be read: {error}"))
        }
        _ => Error::corrupt(format!("the archive is damaged or cut short: {error}")),
    }
}

/// Decodes the start of each array in an `.npy` or `.npz`, and counts the bytes.
#[cfg(feature = "testing")]
pub(in crate::convert) fn read_in_memory(mut bytes: &[u8]) -> Result<u64> {
    use crate::convert::{dense, grid};
    let decode = |header: Header, source: &mut dyn Read| {
        let Header { layout, fields, .. } = header;
        super::header::encode(layout.dtype, &layout.shape, fields.as_deref())?;
        let mut data = Vec::new();
        if let Some(slab) =
            grid::slabs(&layout.shape, layout.item_bytes(), dense::SLAB_BYTES).next()
        {
            let extent = grid::lengths(&slab);
            let len = extent.iter().product::<u64>() * layout.item_bytes();
            dense::read_exactly(source, len, &mut data)?;
            data = layout.normalize(data, &extent, &extent)?;
        }
        Ok::<_, Error>(data.len() as u64)
    };
    if !bytes.starts_with(b"PK") {
        return decode(Header::read(&mut bytes)?, &mut bytes);
    }
    let mut archive = ZipArchive::new(std::io::Cursor::new(bytes)).map_err(zip_error)?;
    npy_members(&archive, &mut Summary::default())?.into_iter().try_fold(0, |sum, (index, _)| {
        let (header, mut member) = open_member(&mut archive, index)?;
        Ok(sum + decode(header, &mut member)?)
    })
}
