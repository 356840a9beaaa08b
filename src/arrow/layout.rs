//! Which column holds an Arrow type, and which Arrow type holds a column.

use std::fmt;
use std::sync::Arc;

use arrow_schema::{ArrowError, DataType, Field, FieldRef, Fields, TimeUnit as Tick};

use crate::array::{DType, FieldKind, MAX_FIELD_DEPTH, TimeUnit, nanos_in};
use crate::error::Printable;
use crate::{Error, ErrorKind, Result};

const EXTENSION: &str = "ARROW:extension:name";
/// Marks text that an export made from a JSON column, and that an import turns back into one.
const OWN_JSON: &str = "chunkwell.json";

/// The types whose elements are stored as they are.
const NUMBERS: [(DataType, DType); 12] = [
    (DataType::Boolean, DType::Bool),
    (DataType::Int8, DType::I8),
    (DataType::Int16, DType::I16),
    (DataType::Int32, DType::I32),
    (DataType::Int64, DType::I64),
    (DataType::UInt8, DType::U8),
    (DataType::UInt16, DType::U16),
    (DataType::UInt32, DType::U32),
    (DataType::UInt64, DType::U64),
    (DataType::Float16, DType::F16),
    (DataType::Float32, DType::F32),
    (DataType::Float64, DType::F64),
];

/// How the values of a field are stored.
#[derive(PartialEq)]
pub(super) enum Layout {
    Nulls,
    Struct(Fields),
    Json,
    Strings(DType),
    /// Lists that turn out to be irregular, or to hold nulls, go to JSON after all.
    Numbers(DType, Vec<Option<u64>>),
}

impl Layout {
    pub(super) fn of(field: &Field) -> Self {
        use DataType as T;
        match (field.data_type(), plain(field.data_type())) {
            (T::Struct(fields), _) => Self::Struct(fields.clone()),
            (_, T::Null) => Self::Nulls,
            _ if is_uuid(field) || is_own_json(field) => Self::Json,
            (_, T::Utf8 | T::LargeUtf8 | T::Utf8View) => Self::Strings(DType::Text),
            (_, T::Binary | T::LargeBinary | T::BinaryView | T::FixedSizeBinary(_)) => {
                Self::Strings(DType::Bytes)
            }
            (_, mut leaf) => {
                let mut row_shape = Vec::new();
                while let Some((item, len)) = list_item(leaf) {
                    row_shape.push(len.filter(|&len| len > 0).map(|len| len as u64));
                    leaf = item.data_type();
                }
                let row_shape = tensor_shape(field, &row_shape).unwrap_or(row_shape);
                dtype_of(leaf).map_or(Self::Json, |dtype| Self::Numbers(dtype, row_shape))
            }
        }
    }

    /// Whether every row of `kind` can be given this layout's type without a look at it.
    pub(super) fn covers(&self, kind: &FieldKind) -> bool {
        match (self, kind) {
            (Self::Strings(own), FieldKind::Column { dtype, row_shape }) => {
                own == dtype && row_shape.is_empty()
            }
            (Self::Numbers(own, axes), FieldKind::Column { dtype, row_shape }) => {
                own == dtype
                    && axes.len() == row_shape.len()
                    && axes.iter().zip(row_shape).all(|(own, len)| own.is_none() || own == len)
            }
            _ => false,
        }
    }
}

/// The type of the values behind any dictionaries and runs.
pub(super) fn plain(data_type: &DataType) -> &DataType {
    match data_type {
        DataType::Dictionary(_, values) => plain(values),
        DataType::RunEndEncoded(_, values) => plain(values.data_type()),
        other => other,
    }
}

/// The item of any kind of list, and the length of a fixed one.
pub(super) fn list_item(data_type: &DataType) -> Option<(&FieldRef, Option<usize>)> {
    use DataType as T;
    match data_type {
        T::List(item) | T::LargeList(item) | T::ListView(item) | T::LargeListView(item) => {
            Some((item, None))
        }
        T::FixedSizeList(item, len) => Some((item, usize::try_from(*len).ok())),
        _ => None,
    }
}

/// The fields directly inside a type.
pub(super) fn children(data_type: &DataType) -> Vec<FieldRef> {
    match data_type {
        DataType::Struct(fields) => fields.to_vec(),
        DataType::Union(fields, _) => fields.iter().map(|(_, field)| field.clone()).collect(),
        DataType::Map(entries, _) => vec![entries.clone()],
        DataType::RunEndEncoded(ends, values) => vec![ends.clone(), values.clone()],
        DataType::Dictionary(_, values) => vec![Field::new("", (**values).clone(), true).into()],
        other => list_item(other).map(|(item, _)| item.clone()).into_iter().collect(),
    }
}

/// Refuses a type that has more levels than a field may have, before anything recurses into it.
pub(super) fn check_nesting(data_type: &DataType, depth: usize) -> Result<()> {
    if depth > MAX_FIELD_DEPTH {
        let message = format!("lists and structs may be nested at most {MAX_FIELD_DEPTH} deep");
        return Err(Error::new(ErrorKind::TooLarge, message));
    }
    children(data_type).iter().try_for_each(|child| check_nesting(child.data_type(), depth + 1))
}

fn dtype_of(leaf: &DataType) -> Option<DType> {
    match leaf {
        DataType::Timestamp(tick, _) => Some(DType::DateTime(unit_of(*tick), 1)),
        DataType::Duration(tick) => Some(DType::TimeDelta(unit_of(*tick), 1)),
        DataType::Date32 => Some(DType::DateTime(TimeUnit::Day, 1)),
        DataType::Date64 => Some(DType::DateTime(TimeUnit::Millisecond, 1)),
        _ => NUMBERS.iter().find(|pair| pair.0 == *leaf).map(|pair| pair.1),
    }
}

/// The axes of a tensor that lies in C order in a list of `flat`.
fn tensor_shape(field: &Field, flat: &[Option<u64>]) -> Option<Vec<Option<u64>>> {
    field.extension_type_name().filter(|name| *name == "arrow.fixed_shape_tensor")?;
    let notes: serde_json::Value = serde_json::from_str(field.extension_type_metadata()?).ok()?;
    let numbers = |key| serde_json::from_value::<Vec<u64>>(notes[key].clone()).ok();
    let shape = numbers("shape").filter(|shape| !shape.is_empty())?;
    let len = shape.iter().copied().try_fold(1, u64::checked_mul);
    let is_in_order = numbers("permutation").is_none_or(|axes| axes.is_sorted());
    (is_in_order && len.is_some() && flat == [len]).then(|| shape.into_iter().map(Some).collect())
}

pub(super) fn is_uuid(field: &Field) -> bool {
    field.extension_type_name() == Some("arrow.uuid")
        && *plain(field.data_type()) == DataType::FixedSizeBinary(16)
}

pub(super) fn is_own_json(field: &Field) -> bool {
    field.metadata().contains_key(OWN_JSON)
        && matches!(field.data_type(), DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View)
}

/// The field for JSON values that have no Arrow type in common.
pub(super) fn json_text(name: &str) -> Field {
    Field::new(name, DataType::Utf8, true)
        .with_metadata([(EXTENSION, "arrow.json"), (OWN_JSON, "1")])
}

pub(super) fn uuid(name: &str) -> Field {
    Field::new(name, DataType::FixedSizeBinary(16), true).with_metadata([(EXTENSION, "arrow.uuid")])
}

/// The Arrow type for a column that is not JSON and has no note of one.
pub(super) fn natural(dtype: DType, row_shape: &[Option<u64>]) -> Result<DataType> {
    let lacking =
        || unsupported(format!("Arrow has no type for {dtype}; select the other columns"));
    let tick = |unit| {
        let ticks = [Tick::Second, Tick::Millisecond, Tick::Microsecond, Tick::Nanosecond];
        let nanos = nanos_in(unit).ok_or_else(lacking)?;
        ticks.into_iter().find(|&tick| nanos >= tick_nanos(tick)).ok_or_else(lacking)
    };
    let leaf = match dtype {
        DType::Text | DType::Bytes if !row_shape.is_empty() => {
            return Err(unsupported(format!("an array of {dtype} must have one axis for Arrow")));
        }
        DType::Text | DType::FixedText(_) => DataType::Utf8,
        DType::Bytes | DType::FixedBytes(_) => DataType::Binary,
        DType::Raw(len) => DataType::FixedSizeBinary(len.try_into().map_err(|_| lacking())?),
        DType::BF16 => DataType::Float32,
        DType::DateTime(TimeUnit::Day | TimeUnit::Week, _) => DataType::Date32,
        DType::DateTime(unit, _) => DataType::Timestamp(tick(unit)?, None),
        DType::TimeDelta(unit, _) => DataType::Duration(tick(unit)?),
        _ => NUMBERS.iter().find(|pair| pair.1 == dtype).ok_or_else(lacking)?.0.clone(),
    };
    Ok(row_shape.iter().rev().fold(leaf, |inner, len| {
        let item = Arc::new(Field::new_list_field(inner, true));
        match len.and_then(|len| i32::try_from(len).ok()).filter(|&len| len > 0) {
            Some(len) => DataType::FixedSizeList(item, len),
            None => DataType::List(item),
        }
    }))
}

pub(super) fn unit_of(tick: Tick) -> TimeUnit {
    match tick {
        Tick::Second => TimeUnit::Second,
        Tick::Millisecond => TimeUnit::Millisecond,
        Tick::Microsecond => TimeUnit::Microsecond,
        Tick::Nanosecond => TimeUnit::Nanosecond,
    }
}

fn tick_nanos(tick: Tick) -> i128 {
    nanos_in(unit_of(tick)).unwrap_or(1)
}

/// The unit that a type of date, time or duration counts, and the nanoseconds in it.
pub(super) fn clock_of(data_type: &DataType) -> Option<(TimeUnit, i128)> {
    use DataType as T;
    let unit = match data_type {
        T::Timestamp(tick, _) | T::Duration(tick) | T::Time32(tick) | T::Time64(tick) => {
            unit_of(*tick)
        }
        T::Date32 => TimeUnit::Day,
        T::Date64 => TimeUnit::Millisecond,
        _ => return None,
    };
    Some((unit, nanos_in(unit)?))
}

/// A field's name after those of the structs around it, as messages show it.
#[derive(Clone, Default)]
pub(super) struct Label(Vec<String>);

impl Label {
    pub(super) fn child(&self, name: &str) -> Self {
        Self([&self.0[..], &[name.to_owned()]].concat())
    }

    pub(super) fn names(&self) -> Vec<&str> {
        self.0.iter().map(String::as_str).collect()
    }

    pub(super) fn on(&self, error: Error) -> Error {
        error.context(self)
    }

    pub(super) fn on_row(&self, row: u64, error: Error) -> Error {
        error.context(format_args!("row {row}, {self}"))
    }
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "column \"{}\"", Printable(self.0.join("/").as_bytes()))
    }
}

#[cold]
pub(super) fn unsupported(message: impl fmt::Display) -> Error {
    Error::new(ErrorKind::Unsupported, message.to_string())
}

#[cold]
#[expect(clippy::needless_pass_by_value, reason = "it is passed to `map_err`")]
pub(super) fn invalid(error: ArrowError) -> Error {
    Error::new(ErrorKind::InvalidInput, error.to_string())
}
