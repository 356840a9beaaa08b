//! Structured types. Their elements are decoded whole, and then dealt to an array for each field.

use std::collections::HashSet;
use std::ops::Range;

use serde_json::Value;

use super::dtype::{parse_data_type, parse_fill};
use super::errors::{invalid, unsupported};
use super::members::{lengths, named};
use crate::array::memory::with_capacity;
use crate::array::{DType, Field, MAX_COLUMNS, MAX_FIELD_DEPTH, MAX_RANK, escape_name};
use crate::convert::dense::{SLAB_BYTES, swap_bytes};
use crate::convert::npy::parse_typestr;
use crate::convert::paths::join_names;
use crate::{Error, ErrorKind, Result};

/// A field that has no fields of its own.
pub(super) struct Column {
    /// The names that lead to it.
    names: Vec<String>,
    pub(super) dtype: DType,
    /// Its own axes, which follow the array's.
    pub(super) shape: Vec<u64>,
    big_endian: bool,
    /// Where it lies in an element.
    bytes: Range<usize>,
}

/// The columns of a structured type, in order.
#[derive(Default)]
pub(super) struct Structure {
    pub(super) columns: Vec<Column>,
    size: usize,
}

impl Structure {
    /// Reads version 2's `dtype` or version 3's `data_type`, if it is structured.
    pub(super) fn parse(data_type: &Value) -> Result<Option<Self>> {
        let Some(fields) = fields_of(data_type) else { return Ok(None) };
        let mut structure = Self::default();
        structure.add(fields, &[], data_type.is_array())?;
        Ok(Some(structure))
    }

    fn add(&mut self, fields: &Value, outer: &[String], is_v2: bool) -> Result<()> {
        let (before, mut seen) = (self.columns.len(), HashSet::new());
        for field in fields.as_array().ok_or_else(|| invalid("fields", fields))? {
            let (name, kind) = match field {
                Value::Array(_) => (&field[0], &field[1]),
                _ => (&field["name"], &field["data_type"]),
            };
            // NumPy gives a field with a title as a pair of that and the name.
            let name =
                name.as_str().or(name[1].as_str()).ok_or_else(|| invalid("fields", field))?;
            let names = [outer, &[name.to_owned()]].concat();
            let shape = field.get(2).map_or(Ok(Vec::new()), |shape| lengths("fields", shape))?;
            if names.len() > MAX_FIELD_DEPTH || self.columns.len() >= MAX_COLUMNS {
                return Err(unsupported(format_args!(
                    "a dtype of more than {MAX_COLUMNS} fields or {MAX_FIELD_DEPTH} levels"
                )));
            }
            match fields_of(kind) {
                Some(inner) if shape.is_empty() => self.add(inner, &names, is_v2)?,
                Some(_) => {
                    return Err(unsupported(format_args!(
                        "the field {name:?}, an array of structures,"
                    )));
                }
                None => {
                    let (dtype, big_endian) = match kind.as_str() {
                        Some(typestr) if is_v2 => parse_typestr(typestr)?,
                        _ => (parse_data_type(kind)?, false),
                    };
                    let bytes = self.grow(dtype, &shape, name)?;
                    // The gaps between aligned fields are listed like this.
                    if is_v2 && name.is_empty() && matches!(dtype, DType::Raw(_)) {
                        continue;
                    }
                    self.columns.push(Column { names, dtype, shape, big_endian, bytes });
                }
            }
            if !seen.insert(name) {
                return Err(Error::corrupt(format!("the dtype has two fields named {name:?}")));
            }
        }
        if self.columns.len() == before { Err(invalid("fields", fields)) } else { Ok(()) }
    }

    /// Adds room for a field at the end of an element.
    fn grow(&mut self, dtype: DType, shape: &[u64], name: &str) -> Result<Range<usize>> {
        let item = dtype.item_size().filter(|_| shape.len() <= MAX_RANK && !shape.contains(&0));
        let item = item.ok_or_else(|| {
            unsupported(format_args!("the field {name:?}, of {dtype} in the shape {shape:?},"))
        })?;
        let len = shape.iter().fold(item, |len, &axis| len.saturating_mul(axis as usize));
        let bytes = self.size..self.size.saturating_add(len);
        if bytes.end as u64 > SLAB_BYTES {
            let message = format!("an element has more than the limit of {SLAB_BYTES} bytes");
            return Err(Error::new(ErrorKind::TooLarge, message));
        }
        self.size = bytes.end;
        Ok(bytes)
    }

    /// The type of a whole element.
    pub(super) fn dtype(&self) -> DType {
        DType::Raw(self.size as u32)
    }

    /// The fill value, as an element of the chunks. Version 3 states `big_endian` for all fields at
    /// once, and its fill value is little-endian all the same.
    pub(super) fn settle(&mut self, fill: &Value, big_endian: bool) -> Result<Vec<u8>> {
        let mut element =
            if fill.is_object() { Vec::new() } else { parse_fill(self.dtype(), fill)? };
        element.resize(self.size, 0);
        for column in &mut self.columns {
            let bytes = &mut element[column.bytes.clone()];
            if let Some(own) = column.names.iter().try_fold(fill, |fill, name| fill.get(name)) {
                let own = parse_fill(column.dtype, own)?;
                bytes[..own.len()].copy_from_slice(&own);
            }
            if big_endian {
                swap_bytes(bytes, column.dtype);
                column.big_endian = true;
            }
        }
        Ok(element)
    }

    /// Refuses a fill value that differs along a field's own axes, which no array's can.
    pub(super) fn ensure_uniform(&self, element: &[u8]) -> Result<()> {
        for column in &self.columns {
            let mut items = element[column.bytes.clone()].chunks(column.item_bytes());
            let first = items.next();
            if items.any(|item| Some(item) != first) {
                let name = column.names.join("/");
                return Err(unsupported(format_args!("a fill value that varies within {name:?}")));
            }
        }
        Ok(())
    }

    /// The little-endian bytes of `column` in each of `elements`.
    pub(super) fn extract(&self, column: &Column, elements: &[u8]) -> Result<Vec<u8>> {
        let mut bytes = with_capacity(elements.len() / self.size * column.bytes.len())?;
        for element in elements.chunks_exact(self.size) {
            bytes.extend_from_slice(&element[column.bytes.clone()]);
        }
        if column.big_endian {
            swap_bytes(&mut bytes, column.dtype);
        }
        Ok(bytes)
    }

    /// The fields of records whose rows are the array's, which have `row_shape`.
    pub(super) fn fields(&self, row_shape: &[u64]) -> Vec<Field> {
        fn level(columns: &[Column], depth: usize, row_shape: &[u64]) -> Vec<Field> {
            let field = |run: &[Column]| {
                let Column { names, dtype, shape, .. } = &run[0];
                if names.len() > depth + 1 {
                    return Field::nested(&names[depth], level(run, depth + 1, row_shape));
                }
                let shape: Vec<_> = row_shape.iter().chain(shape).copied().map(Some).collect();
                Field::column(&names[depth], *dtype, &shape)
            };
            columns.chunk_by(|a, b| a.names[depth] == b.names[depth]).map(field).collect()
        }
        level(&self.columns, 0, row_shape)
    }
}

impl Column {
    /// The path of its array in the records at `group`.
    pub(super) fn path(&self, group: &str) -> String {
        self.names.iter().fold(group.to_owned(), |path, name| join_names(&path, &escape_name(name)))
    }

    pub(super) fn item_bytes(&self) -> usize {
        self.dtype.item_size().unwrap_or(1)
    }
}

fn fields_of(data_type: &Value) -> Option<&Value> {
    match named("data_type", data_type) {
        Ok(("struct" | "structured", configuration)) => Some(&configuration["fields"]),
        _ => data_type.is_array().then_some(data_type),
    }
}
