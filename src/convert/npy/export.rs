//! Writes one array as an `.npy` file, in C order and little-endian.

use std::path::Path;

use super::{FIELDS_ATTRIBUTE, header};
use crate::convert::dense::SLAB_BYTES;
use crate::convert::dense::refuse_packed;
use crate::convert::destination::{ensure_room, folder_of, new_file};
use crate::convert::grid::slabs;
use crate::convert::job::{Meter, Summary};
use crate::convert::json::Object;
use crate::{Error, ErrorKind, Result, Snapshot};

pub(in crate::convert) fn export(
    snapshot: &Snapshot,
    name: Option<&str>,
    destination: &Path,
    meter: &mut Meter<'_>,
) -> Result<Summary> {
    let array = match name {
        Some(name) => snapshot.array(name)?,
        None => snapshot.array(&sole_array(snapshot)?)?,
    };
    refuse_packed(&array, "an .npy file")?;
    let fields = Object::parse(&array.attributes()?)?.value(FIELDS_ATTRIBUTE)?;
    let header = header::encode(array.dtype(), array.shape(), fields.as_str())?;
    let item = array.dtype().item_size().unwrap_or(0) as u64;
    let bytes = array.element_count().saturating_mul(item);
    ensure_room(folder_of(destination), bytes)?;
    meter.expect(bytes);
    new_file(destination, |out| {
        let failed = |error| Error::io("write the file", error);
        out.write_all(&header).map_err(failed)?;
        for region in slabs(array.shape(), item, SLAB_BYTES) {
            let data = array.read_raw(&region)?;
            out.write_all(&data).map_err(failed)?;
            meter.advance(data.len() as u64)?;
        }
        meter.finish()
    })?;
    Ok(Summary { arrays: 1, bytes, ..Summary::default() })
}

fn sole_array(snapshot: &Snapshot) -> Result<String> {
    let mut names = snapshot.array_names()?;
    let (kind, message) = match &names[..] {
        [_] => return Ok(names.remove(0)),
        [] => (ErrorKind::NotFound, "the store has no array".to_owned()),
        [first, ..] => (
            ErrorKind::InvalidInput,
            format!(
                "the store has {} arrays and an .npy file holds one; give a name, such as {first:?}",
                names.len()
            ),
        ),
    };
    Err(Error::new(kind, message).in_file(snapshot.path()))
}
