//! An Arrow type for JSON values that came without one.

use std::sync::Arc;

use arrow_schema::{DataType, Field, Fields, TimeUnit};

use super::layout::uuid;
use super::value::Value;

/// Objects with more keys than this, all together, are no struct.
const MAX_KEYS: usize = 1024;

/// Widens the type of `field`, which starts as the null type, so that it may hold `value` too.
/// Only building the arrays shows whether it holds every value exactly.
pub(super) fn widen(field: &mut Field, value: &Value) -> Option<()> {
    use DataType as T;
    let tick =
        |nanos: &i128| if nanos % 1000 == 0 { TimeUnit::Microsecond } else { TimeUnit::Nanosecond };
    let item = |name| Field::new(name, T::Null, true);
    let widened = match (field.data_type(), value) {
        (_, Value::Null) => return Some(()),
        (T::Null | T::Boolean, Value::Bool(_)) => T::Boolean,
        (T::Null | T::Int64, Value::Integer(number)) if i64::try_from(*number).is_ok() => T::Int64,
        (T::Null | T::Int64 | T::UInt64, Value::Integer(_)) => T::UInt64,
        (T::Float64, Value::Integer(_)) | (T::Null | T::Int64 | T::Float64, Value::Float(_)) => {
            T::Float64
        }
        (T::Null | T::Utf8, Value::Text(_)) => T::Utf8,
        (T::Null | T::Binary, Value::Bytes(_)) => T::Binary,
        (T::Null | T::FixedSizeBinary(16), Value::Uuid(_)) => {
            *field = uuid(field.name());
            return Some(());
        }
        (T::Null, Value::Decimal(_, scale)) => T::Decimal128(38, digits(0, *scale)?),
        (T::Decimal128(_, old), Value::Decimal(_, scale)) => {
            T::Decimal128(38, digits(*old, *scale)?)
        }
        (T::Null | T::Date32, Value::Date(_)) => T::Date32,
        (T::Null | T::Time64(_), Value::Time(_)) => T::Time64(TimeUnit::Microsecond),
        (T::Null, Value::Moment(nanos, zone)) => {
            T::Timestamp(tick(nanos), zone.as_deref().map(Into::into))
        }
        (T::Timestamp(old, own), Value::Moment(nanos, zone)) if own.is_some() == zone.is_some() => {
            let zone =
                if own.as_deref() == zone.as_deref() { own.clone() } else { Some("UTC".into()) };
            T::Timestamp(tick(nanos).max(*old), zone)
        }
        (T::Null, Value::Duration(nanos)) => T::Duration(tick(nanos)),
        (T::Duration(old), Value::Duration(nanos)) => T::Duration(tick(nanos).max(*old)),
        (T::Null, Value::List(items)) => T::List(widened(item("item"), items.iter())?),
        (T::List(old), Value::List(items)) => T::List(widened((**old).clone(), items.iter())?),
        (T::Null, Value::Object(members)) => T::Struct(with_members(&Fields::empty(), members)?),
        (T::Struct(old), Value::Object(members)) => T::Struct(with_members(old, members)?),
        (T::Null, Value::Map(pairs)) => {
            map([item("key").with_nullable(false), item("value")], pairs)?
        }
        (T::Struct(old), Value::Map(pairs)) if old.is_empty() => {
            map([item("key").with_nullable(false), item("value")], pairs)?
        }
        (T::Map(entries, _), Value::Map(pairs) | Value::Object(pairs)) => {
            let T::Struct(old) = entries.data_type() else { return None };
            map([0, 1].map(|at| (*old[at]).clone()), pairs)?
        }
        _ => return None,
    };
    field.set_data_type(widened);
    Some(())
}

fn digits(old: i8, scale: i32) -> Option<i8> {
    i8::try_from(scale.max(old.into())).ok().filter(|&scale| scale <= 38)
}

fn widened<'a>(
    mut field: Field,
    mut values: impl Iterator<Item = &'a Value>,
) -> Option<Arc<Field>> {
    values.try_for_each(|value| widen(&mut field, value))?;
    Some(field.into())
}

fn with_members(old: &Fields, members: &[(Value, Value)]) -> Option<Fields> {
    let mut fields = old.to_vec();
    for (key, value) in members {
        let Value::Text(name) = key else { return None };
        let at = fields.iter().position(|field| field.name() == name).unwrap_or(fields.len());
        if at == fields.len() {
            // Arrow's C interface cannot pass on such a name.
            (at < MAX_KEYS && !name.contains('\0')).then_some(())?;
            fields.push(Field::new(name, DataType::Null, true).into());
        }
        widen(Arc::make_mut(&mut fields[at]), value)?;
    }
    Some(fields.into())
}

fn map([key, value]: [Field; 2], pairs: &[(Value, Value)]) -> Option<DataType> {
    let key = widened(key, pairs.iter().map(|pair| &pair.0))?;
    let value = widened(value, pairs.iter().map(|pair| &pair.1))?;
    Some(DataType::Map(Field::new_struct("entries", vec![key, value], false).into(), false))
}
