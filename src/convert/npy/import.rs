//! Copies an `.npy` file, or each member of an `.npz` archive, into an array.

use std::fs::File;
use std::io::{Read, Seek};
use std::path::Path;

use zip::read::ZipFile;
use zip::{CompressionMethod, ZipArchive};

use super::header::Header;
use super::keys::array_paths;
use super::{FIELDS_ATTRIBUTE, KEY_ATTRIBUTE};
use crate::array::{ArrayMut, ArraySpec, Codec};
use crate::convert::archive::{self, zip_error};
use crate::convert::attributes::unite_attributes;
use crate::convert::dense::{cut_short, ensure_ended, read_error};
use crate::convert::destination::{Target, folder_of};
use crate::convert::import_options::ImportOptions;
use crate::convert::job::{Meter, OnConflict, Summary};
use crate::convert::json::Object;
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
        let mut array = create(txn, (&name, None), &header, codec)?;
        let target = (&mut array, &vec![0; header.layout.shape.len()][..]);
        header.layout.copy_file(&file, header.len, target, &mut |len| meter.advance(len))?;
        Ok(summary)
    })
}

pub(in crate::convert) fn import_npz(
    mut archive: archive::ZipFile,
    target: &mut Target<'_>,
    options: &ImportOptions,
    meter: &mut Meter<'_>,
) -> Result<Summary> {
    let group = options.name.as_deref().unwrap_or("").trim_matches('/');
    let mut summary = Summary::default();
    let (mut members, mut needed) = (Vec::new(), 0u64);
    for found in npy_members(&archive, group, &mut summary)? {
        meter.poll()?;
        let name = &found.key;
        let opened = open_member(&mut archive, found.index).map(|(header, member)| {
            (header.layout.bytes(), member.compression() != CompressionMethod::Stored)
        });
        let opened = opened.map_err(|error| error.context(format_args!("member {name:?}")));
        if let Some((bytes, is_compressed)) = options.screen(name, opened, &mut summary)? {
            let codec = options.codec_for(is_compressed);
            summary.bytes = summary.bytes.saturating_add(bytes);
            needed = needed.saturating_add(if codec == Codec::None { bytes } else { 0 });
            members.push((found, codec));
        }
    }
    summary.arrays = members.len() as u64;
    meter.expect(summary.bytes);
    let store = target.path();
    target.add(needed, meter, |txn, meter| {
        txn.create_group(group)?;
        members.iter().try_for_each(|(Member { index, key, path }, codec)| {
            meter.poll()?;
            let mut copy = || {
                let (header, mut member) = open_member(&mut archive, *index)?;
                let mut array = create(
                    txn,
                    (&join_names(group, path), (key != path).then_some(key)),
                    &header,
                    *codec,
                )?;
                let target = (&mut array, &vec![0; header.layout.shape.len()][..]);
                let advance = &mut |len| meter.advance(len);
                header.layout.copy_stream(&mut member, folder_of(store), target, advance)?;
                ensure_ended(&mut member)
            };
            copy().map_err(|error| error.context(format_args!("member {key:?}")))
        })?;
        Ok(summary)
    })
}

/// An `.npy` file in an archive.
struct Member {
    index: usize,
    key: String,
    /// Its array's, within the group that takes them all.
    path: String,
}

fn npy_members<R: Read + Seek>(
    archive: &ZipArchive<R>,
    group: &str,
    summary: &mut Summary,
) -> Result<Vec<Member>> {
    if archive.has_duplicate_names() {
        return Err(Error::corrupt("two members of the archive have the same name"));
    }
    let mut members = Vec::new();
    for (index, name) in archive.file_names().enumerate() {
        let name = name.map_err(zip_error)?;
        match name.strip_suffix(".npy") {
            // The Finder adds a member of its own for each file that it zips.
            _ if name.ends_with('/') || name.starts_with("__MACOSX/") && name.contains("/._") => {}
            Some(stem) => members.push((index, stem.to_owned())),
            None => summary.skip(&*name, "it is not an .npy file"),
        }
    }
    if members.is_empty() && !summary.skipped.is_empty() {
        let message =
            "the zip archive has no .npy file and no Zarr metadata; unzip it, and `pack` its files";
        return Err(Error::new(ErrorKind::Unsupported, message));
    }
    let paths = array_paths(&members.iter().map(|(_, key)| &**key).collect::<Vec<_>>(), group);
    Ok(members
        .into_iter()
        .zip(paths)
        .map(|((index, key), path)| Member { index, key, path })
        .collect())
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
    (name, key): (&str, Option<&String>),
    header: &Header,
    codec: Codec,
) -> Result<ArrayMut<'t>> {
    let spec = ArraySpec::with_dtype(header.layout.dtype, &header.layout.shape);
    txn.create_array(name, spec.codec(codec))?;
    let mut attributes = Object::default();
    for (attribute, text) in [(FIELDS_ATTRIBUTE, header.fields.as_ref()), (KEY_ATTRIBUTE, key)] {
        if let Some(text) = text {
            attributes.set(attribute, serde_json::Value::from(&**text));
        }
    }
    unite_attributes(txn, name, &attributes, OnConflict::Fail)?;
    txn.array(name)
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
    let mut archive = archive::read_directory(std::io::Cursor::new(bytes))?;
    let members = npy_members(&archive, "", &mut Summary::default())?;
    members.into_iter().try_fold(0, |sum, Member { index, .. }| {
        let (header, mut member) = open_member(&mut archive, index)?;
        Ok(sum + decode(header, &mut member)?)
    })
}
