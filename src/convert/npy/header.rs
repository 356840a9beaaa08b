//! The header of an `.npy` file, in versions 1 to 3 of the format.

use std::io::Read;

use super::literal::{Literal, Parser};
use crate::array::{DType, MAX_RANK, TimeUnit};
use crate::convert::dense::{Layout, axis_order, read_exactly};
use crate::{Error, ErrorKind, Result};

pub(in crate::convert) const MAGIC: &[u8] = b"\x93NUMPY";
const MAX_HEADER_BYTES: u64 = 1 << 20;
/// The data starts at a multiple of this.
const ALIGNMENT: usize = 64;

pub(super) struct Header {
    pub(super) layout: Layout,
    /// For an array of records, the text of its list of fields.
    pub(super) fields: Option<String>,
    /// The bytes before the data.
    pub(super) len: u64,
}

impl Header {
    pub(super) fn read(source: &mut dyn Read) -> Result<Self> {
        let mut bytes = Vec::new();
        read_exactly(source, 8, &mut bytes)?;
        let version = match bytes.strip_prefix(MAGIC) {
            Some(&[version @ 1..=3, 0]) => version,
            Some(&[major, minor]) => {
                let message =
                    format!("version {major}.{minor} of the .npy format is not supported");
                return Err(Error::new(ErrorKind::Unsupported, message));
            }
            _ => return Err(Error::new(ErrorKind::Unsupported, "it is not an .npy file")),
        };
        read_exactly(source, if version == 1 { 2 } else { 4 }, &mut bytes)?;
        let text_len = bytes[8..].iter().rfold(0, |len, &byte| len << 8 | u64::from(byte));
        if text_len > MAX_HEADER_BYTES {
            let message =
                format!("the header has {text_len} bytes; the limit is {MAX_HEADER_BYTES}");
            return Err(Error::new(ErrorKind::TooLarge, message));
        }
        let len = bytes.len() as u64 + text_len;
        bytes.clear();
        read_exactly(source, text_len, &mut bytes)?;
        let text = match version {
            3 => String::from_utf8(bytes).map_err(|_| Error::corrupt("the header is not UTF-8"))?,
            _ => bytes.into_iter().map(char::from).collect(),
        };
        Self::parse(&text, len)
    }

    fn parse(text: &str, len: u64) -> Result<Self> {
        let members = Parser::dictionary(text)?;
        let invalid = |name: &str| Error::corrupt(format!("the header has no valid {name:?}"));
        let member = |name: &'static str| {
            let found = members.iter().rfind(|(key, _)| *key == Literal::Text(name));
            found.map(|(_, text)| *text).ok_or_else(|| invalid(name))
        };
        let Literal::Bool(fortran) = Parser::whole(member("fortran_order")?)? else {
            return Err(invalid("fortran_order"));
        };
        let shape = lengths(&Parser::whole(member("shape")?)?).ok_or_else(|| invalid("shape"))?;
        if shape.len() > MAX_RANK {
            let message = format!("it has {} axes, and the limit is {MAX_RANK}", shape.len());
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        let descr = member("descr")?;
        let ((dtype, big_endian), fields) = match Parser::whole(descr)? {
            Literal::Text(typestr) => (parse_typestr(typestr)?, None),
            fields => ((DType::Raw(record_bytes(&fields)?), false), Some(descr.to_owned())),
        };
        let order = axis_order(shape.len(), fortran);
        Ok(Self { layout: Layout { dtype, big_endian, shape, order }.validated()?, fields, len })
    }
}

fn lengths(literal: &Literal<'_>) -> Option<Vec<u64>> {
    let Literal::Sequence(items) = literal else { return None };
    items
        .iter()
        .map(|item| if let Literal::Integer(len) = item { Some(*len) } else { None })
        .collect()
}

/// Reads a type such as `>f4` or `<M8[ns]`: its dtype, and whether it is big-endian.
pub(in crate::convert) fn parse_typestr(typestr: &str) -> Result<(DType, bool)> {
    let code = typestr.strip_prefix(['<', '>', '|', '=']).unwrap_or(typestr);
    if code.starts_with('O') {
        let message = "the dtype \"object\" holds pickles, which are never loaded; \
                       save the array with a dtype of numbers or strings";
        return Err(Error::new(ErrorKind::Unsupported, message));
    }
    let has_size = code.as_bytes().get(1).is_some_and(u8::is_ascii_digit);
    match code.parse::<DType>() {
        Ok(dtype) if has_size && dtype.item_size().is_some_and(|size| size > 0) => {
            Ok((dtype, typestr.starts_with('>')))
        }
        _ => Err(Error::new(
            ErrorKind::Unsupported,
            format!("the dtype {typestr:?} is not supported"),
        )),
    }
}

/// The size of a record, from its list of `(name, type)` or `(name, type, shape)`.
fn record_bytes(descr: &Literal<'_>) -> Result<u32> {
    let invalid = || Error::corrupt("the header has no valid \"descr\"");
    let fields = match descr {
        Literal::Sequence(fields) => fields,
        Literal::Text(typestr) => return field_bytes(typestr),
        _ => return Err(invalid()),
    };
    fields.iter().try_fold(0u32, |sum, field| {
        let Literal::Sequence(parts) = field else { return Err(invalid()) };
        let (kind, shape) = match &parts[..] {
            [_, kind] => (kind, Vec::new()),
            [_, kind, Literal::Integer(len)] => (kind, vec![*len]),
            [_, kind, shape] => (kind, lengths(shape).ok_or_else(invalid)?),
            _ => return Err(invalid()),
        };
        let bytes = shape.into_iter().try_fold(u64::from(record_bytes(kind)?), u64::checked_mul);
        bytes.and_then(|bytes| sum.checked_add(bytes.try_into().ok()?)).ok_or_else(invalid)
    })
}

fn field_bytes(typestr: &str) -> Result<u32> {
    let size = parse_typestr(typestr)?.0.item_size().and_then(|size| size.try_into().ok());
    size.ok_or_else(|| {
        Error::new(ErrorKind::TooLarge, format!("the field {typestr:?} is too large"))
    })
}

/// The header of a C-order array. `fields` is used if it describes records of the right size.
pub(super) fn encode(dtype: DType, shape: &[u64], fields: Option<&str>) -> Result<Vec<u8>> {
    let fits = |fields: &&str| {
        let literal = Parser::whole(fields);
        literal.and_then(|fields| record_bytes(&fields)).is_ok_and(|len| dtype == DType::Raw(len))
    };
    let descr = match fields.filter(fits) {
        Some(fields) => fields.to_owned(),
        None => format!("'{}'", typestr_of(dtype)?),
    };
    let comma = if shape.len() == 1 { "," } else { "" };
    let shape = shape.iter().map(u64::to_string).collect::<Vec<_>>().join(", ");
    let text = format!("{{'descr': {descr}, 'fortran_order': False, 'shape': ({shape}{comma}), }}");
    let is_old_enough = text.is_ascii() && text.len() < usize::from(u16::MAX) - ALIGNMENT;
    let (version, width) = if is_old_enough { (1, 2) } else { (3, 4) };
    let start = MAGIC.len() + 2 + width;
    let end = (start + text.len() + 1).next_multiple_of(ALIGNMENT);
    let mut header = [MAGIC, &[version, 0], &(end - start).to_le_bytes()[..width]].concat();
    header.extend(text.as_bytes());
    header.resize(end - 1, b' ');
    header.push(b'\n');
    Ok(header)
}

fn typestr_of(dtype: DType) -> Result<String> {
    let size = dtype.item_size().unwrap_or(0);
    let order = if size == 1 { '|' } else { '<' };
    let unit = |unit, multiple| match (unit, multiple) {
        (TimeUnit::Generic, _) => String::new(),
        (unit, 1) => format!("[{unit}]"),
        (unit, multiple) => format!("[{multiple}{unit}]"),
    };
    Ok(match dtype {
        DType::Bool => "|b1".into(),
        DType::I8 | DType::I16 | DType::I32 | DType::I64 => format!("{order}i{size}"),
        DType::U8 | DType::U16 | DType::U32 | DType::U64 => format!("{order}u{size}"),
        DType::F16 | DType::F32 | DType::F64 => format!("<f{size}"),
        DType::Complex64 | DType::Complex128 => format!("<c{size}"),
        DType::DateTime(base, multiple) => format!("<M8{}", unit(base, multiple)),
        DType::TimeDelta(base, multiple) => format!("<m8{}", unit(base, multiple)),
        DType::FixedBytes(len) => format!("|S{len}"),
        DType::FixedText(len) => format!("<U{len}"),
        DType::Raw(len) => format!("|V{len}"),
        DType::BF16 | DType::Text | DType::Bytes | DType::Json => {
            let message = format!("an .npy file cannot hold the dtype {dtype}; export it to Zarr");
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
    })
}
