//! An array's catalog metadata: a `Layout` as bytes. `docs/format.md` has the table of fields.

use super::codec::Codec;
use super::dtype::DType;
use super::layout::Layout;
use crate::{Error, ErrorKind, Result};

const VERSION: u8 = 1;
/// The version of a packed array's descriptor, which ends with its ragged axes and its flags.
const PACKED_VERSION: u8 = 2;
const SHUFFLE: &str = "shuffle";

pub(super) fn encode(layout: &Layout) -> Vec<u8> {
    let mut out = Vec::with_capacity(128);
    let version = if layout.packing.is_some() { PACKED_VERSION } else { VERSION };
    out.extend([version, layout.shape.len() as u8]);
    for lengths in [&layout.shape, &layout.chunks, &layout.blocks] {
        out.extend_from_slice(bytemuck::cast_slice(lengths));
    }
    put_field(&mut out, layout.dtype.to_string().as_bytes());
    put_field(&mut out, &layout.fill);

    let compresses = layout.codec != Codec::None;
    out.push(u8::from(layout.shuffle) + u8::from(compresses));
    if layout.shuffle {
        put_field(&mut out, SHUFFLE.as_bytes());
    }
    if compresses {
        put_field(&mut out, layout.codec.to_string().as_bytes());
    }

    out.push(layout.dimension_names.len() as u8);
    for name in &layout.dimension_names {
        out.push(u8::from(name.is_some()));
        if let Some(name) = name {
            put_field(&mut out, name.as_bytes());
        }
    }
    if let Some(packing) = &layout.packing {
        out.extend(packing.ragged.to_le_bytes());
        out.push(u8::from(packing.nullable));
    }
    out
}

fn put_field(out: &mut Vec<u8>, bytes: &[u8]) {
    out.extend((bytes.len() as u32).to_le_bytes());
    out.extend_from_slice(bytes);
}

/// A version, dtype or codec that is not known is `Unsupported`; any other fault is damage.
pub(super) fn decode(name: &str, bytes: &[u8]) -> Result<Layout> {
    parse(name, &mut Fields(bytes)).map_err(|error| match error.kind() {
        ErrorKind::Unsupported => error.context("it may need a newer version of Chunkwell"),
        _ => Error::corrupt(format!("its descriptor is damaged: {}", error.message())),
    })
}

fn parse(name: &str, fields: &mut Fields<'_>) -> Result<Layout> {
    let unsupported = |message: String| Error::new(ErrorKind::Unsupported, message);
    let version = fields.byte()?;
    if !matches!(version, VERSION | PACKED_VERSION) {
        return Err(unsupported(format!("its descriptor has version {version}")));
    }
    let rank = usize::from(fields.byte()?);
    let grids = [fields.lengths(rank)?, fields.lengths(rank)?, fields.lengths(rank)?];
    let dtype: DType = fields.text()?.parse()?;
    let mut layout = Layout::new(name, dtype, grids, fields.field()?.to_vec())?;

    match fields.byte()? {
        0 => {}
        1 => layout.set_codec(fields.text()?.parse()?, false),
        2 if fields.text()? == SHUFFLE => layout.set_codec(fields.text()?.parse()?, true),
        _ => return Err(unsupported("its list of codecs is not supported".into())),
    }

    let names = (0..fields.byte()?)
        .map(|_| Ok(if fields.byte()? == 0 { None } else { Some(fields.text()?.to_owned()) }));
    layout.set_dimension_names(names.collect::<Result<_>>()?)?;
    if version == PACKED_VERSION {
        let ragged = bytemuck::pod_read_unaligned(fields.take(size_of::<u32>())?);
        match fields.byte()? {
            flags @ (0 | 1) => layout.set_packing(ragged, flags == 1)?,
            _ => return Err(unsupported("its descriptor has unknown flags".into())),
        }
    } else if dtype == DType::Json {
        return Err(unsupported("its json is not packed".into()));
    }
    if fields.0.is_empty() { Ok(layout) } else { Err(Error::corrupt("it is too long")) }
}

/// The bytes that have not been parsed yet.
struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    fn take(&mut self, len: usize) -> Result<&'a [u8]> {
        self.0.split_off(..len).ok_or_else(|| Error::corrupt("it is cut short"))
    }

    fn byte(&mut self) -> Result<u8> {
        Ok(self.take(1)?[0])
    }

    fn lengths(&mut self, rank: usize) -> Result<Vec<u64>> {
        let (words, _) = self.take(rank * size_of::<u64>())?.as_chunks();
        Ok(words.iter().map(|word| u64::from_le_bytes(*word)).collect())
    }

    fn field(&mut self) -> Result<&'a [u8]> {
        let len: u32 = bytemuck::pod_read_unaligned(self.take(size_of::<u32>())?);
        self.take(len as usize)
    }

    fn text(&mut self) -> Result<&'a str> {
        str::from_utf8(self.field()?).map_err(|_| Error::corrupt("a name is not UTF-8"))
    }
}
