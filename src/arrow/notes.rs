//! The Arrow schema that records came with, kept as JSON in their metadata.
//!
//! It is only a hint: columns may have changed since, and a note that cannot be read is no note.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, RecordBatch};
use arrow_schema::{DataType, Field, FieldRef, Fields, Metadata, TimeUnit, UnionFields, UnionMode};
use serde_json::{Value, json};

use super::encode::Encoder;
use super::layout::{check_nesting, children};
use crate::array::Schema;

/// The key of the notes in the records' metadata.
pub(super) const KEY: &str = "arrow";
/// The key, in a noted field's metadata, of the JSON list of its dictionary's values.
pub(super) const SEEDS: &str = "chunkwell.dictionary";
/// The longest such list that is kept, and the longest of a dictionary whose order has a meaning.
const MAX_SEED_BYTES: [usize; 2] = [16 << 10, 1 << 20];

#[derive(Default)]
pub(super) struct Notes {
    pub(super) fields: Fields,
    pub(super) metadata: Metadata,
    /// How many of the first rows came with exactly these types.
    pub(super) rows: u64,
}

impl Notes {
    pub(super) fn of(schema: &Schema) -> Self {
        let read = || {
            let notes: Value = serde_json::from_str(schema.metadata.get(KEY)?).ok()?;
            let fields = fields_from(&notes)?;
            fields.iter().try_for_each(|field| check_nesting(field.data_type(), 1)).ok()?;
            let rows = notes["rows"].as_u64()?;
            Some(Self { fields: fields.into(), metadata: metadata_from(&notes)?, rows })
        };
        read().unwrap_or_default()
    }

    pub(super) fn to_json(&self) -> String {
        let fields: Vec<_> = self.fields.iter().map(|field| field_to(field, true)).collect();
        let metadata = BTreeMap::from(self.metadata.clone());
        json!({"fields": fields, "metadata": metadata, "rows": self.rows}).to_string()
    }

    /// Takes note of `batch`, which was written after `earlier` rows.
    pub(super) fn add(&mut self, batch: &RecordBatch, earlier: u64) {
        let (schema, mut is_same) = (batch.schema(), true);
        self.fields = united(&self.fields, schema.fields(), batch.columns(), &mut is_same);
        if self.metadata.is_empty() {
            self.metadata = schema.metadata().clone();
        }
        if is_same && self.rows == earlier {
            self.rows += batch.num_rows() as u64;
        }
    }
}

pub(super) fn by_name(fields: &Fields) -> HashMap<&str, &FieldRef> {
    fields.iter().map(|field| (field.name().as_str(), field)).collect()
}

/// A field keeps its first type, unless that was partly or wholly unknown.
fn united(old: &Fields, new: &Fields, arrays: &[ArrayRef], is_same: &mut bool) -> Fields {
    let places: HashMap<_, _> = old.iter().enumerate().map(|(at, it)| (it.name(), at)).collect();
    let given = by_name(new);
    let is_absent = |field: &Field| !given.contains_key(field.name().as_str());
    let mut fields: Vec<_> = old
        .iter()
        .map(|it| (**it).clone().with_nullable(it.is_nullable() || is_absent(it)))
        .collect();
    for (new, array) in new.iter().zip(arrays) {
        let at = places.get(new.name()).copied().unwrap_or_else(|| {
            fields.push(Field::new(new.name(), DataType::Null, !old.is_empty()));
            fields.len() - 1
        });
        let field = &mut fields[at];
        let nullable = field.is_nullable() || new.is_nullable();
        let inner = if let DataType::Struct(inner) = field.data_type() {
            Some(inner.clone())
        } else {
            None
        };
        match (field.data_type(), new.data_type()) {
            (DataType::Null, _) => *field = (**new).clone(),
            (_, DataType::Null) | (DataType::Struct(_), DataType::Struct(_)) => {}
            (own, other) if own == other => {}
            (own, _) => {
                *is_same = false;
                if is_vague(own) {
                    *field = (**new).clone();
                }
            }
        }
        field.set_nullable(nullable);
        if let (DataType::Struct(_), Some(array)) = (field.data_type(), array.as_struct_opt()) {
            let inner =
                united(&inner.unwrap_or_default(), array.fields(), array.columns(), is_same);
            field.set_data_type(DataType::Struct(inner));
        } else if field.data_type() == array.data_type() && !field.metadata().contains_key(SEEDS) {
            let seeds = seeds(field, array);
            field.metadata_mut().extend(seeds.map(|seeds| (SEEDS, seeds)));
        }
    }
    fields.into()
}

fn is_vague(data_type: &DataType) -> bool {
    data_type.is_null() || children(data_type).iter().any(|child| is_vague(child.data_type()))
}

/// A dictionary's values, so that categories keep their order, and stay when no row has them.
fn seeds(field: &Field, array: &ArrayRef) -> Option<String> {
    let values = array.as_any_dictionary_opt()?.values();
    let most = MAX_SEED_BYTES[usize::from(field.dict_is_ordered()?)];
    (!values.is_empty() && values.to_data().get_slice_memory_size().ok()? <= 4 * most)
        .then_some(())?;
    let mut text = Vec::new();
    Encoder::new(field, values).ok()?.write_list(0..values.len(), &mut text).ok()?;
    String::from_utf8(text).ok().filter(|text| text.len() <= most)
}

/// Only a column has seeds, and a dictionary without them has lost its order.
fn field_to(field: &Field, is_column: bool) -> Value {
    use DataType as T;
    let (kind, detail) = match field.data_type() {
        T::List(_) => ("list".into(), Value::Null),
        T::LargeList(_) => ("large_list".into(), Value::Null),
        T::ListView(_) => ("list_view".into(), Value::Null),
        T::LargeListView(_) => ("large_list_view".into(), Value::Null),
        T::FixedSizeList(_, len) => ("fixed_size_list".into(), json!(len)),
        T::Struct(_) => ("struct".into(), Value::Null),
        T::Map(_, is_sorted) => ("map".into(), json!(is_sorted)),
        T::Dictionary(key, _) => ("dictionary".into(), json!(key.to_string())),
        T::RunEndEncoded(..) => ("run_end_encoded".into(), Value::Null),
        T::Union(fields, mode) => {
            let kind = if *mode == UnionMode::Dense { "dense_union" } else { "sparse_union" };
            (kind.into(), json!(fields.iter().map(|(id, _)| id).collect::<Vec<_>>()))
        }
        other => (other.to_string(), Value::Null),
    };
    let holds_columns = is_column && matches!(field.data_type(), T::Struct(_));
    let inner: Vec<_> =
        children(field.data_type()).iter().map(|it| field_to(it, holds_columns)).collect();
    let mut note = json!({"name": field.name(), "type": kind});
    let optional = [
        ("detail", !detail.is_null(), detail),
        ("fields", !inner.is_empty(), json!(inner)),
        ("required", !field.is_nullable(), json!(true)),
        ("ordered", is_column && field.dict_is_ordered() == Some(true), json!(true)),
        ("metadata", !field.metadata().is_empty(), json!(BTreeMap::from(field.metadata().clone()))),
    ];
    for (key, _, value) in optional.into_iter().filter(|it| it.1) {
        note[key] = value;
    }
    note
}

fn fields_from(note: &Value) -> Option<Vec<FieldRef>> {
    note["fields"].as_array().into_iter().flatten().map(|it| field_from(it).map(Arc::new)).collect()
}

fn metadata_from(note: &Value) -> Option<Metadata> {
    let metadata: Option<BTreeMap<String, String>> =
        serde_json::from_value(note["metadata"].clone()).ok()?;
    Some(metadata.unwrap_or_default().into())
}

fn field_from(note: &Value) -> Option<Field> {
    use DataType as T;
    let (inner, detail) = (fields_from(note)?, &note["detail"]);
    let union = |mode| {
        let ids: Vec<i8> = serde_json::from_value(detail.clone()).ok()?;
        Some(T::Union(UnionFields::try_new(ids, inner.clone()).ok()?, mode))
    };
    let data_type = match (note["type"].as_str()?, &inner[..]) {
        ("list", [item]) => T::List(item.clone()),
        ("large_list", [item]) => T::LargeList(item.clone()),
        ("list_view", [item]) => T::ListView(item.clone()),
        ("large_list_view", [item]) => T::LargeListView(item.clone()),
        ("fixed_size_list", [item]) => {
            T::FixedSizeList(item.clone(), detail.as_u64()?.try_into().ok()?)
        }
        ("struct", _) => T::Struct(inner.into()),
        ("map", [entries]) => T::Map(entries.clone(), detail.as_bool()?),
        ("dictionary", [values]) => T::Dictionary(
            Box::new(detail.as_str()?.parse().ok()?),
            Box::new(values.data_type().clone()),
        ),
        ("run_end_encoded", [ends, values]) => T::RunEndEncoded(ends.clone(), values.clone()),
        ("dense_union", _) => union(UnionMode::Dense)?,
        ("sparse_union", _) => union(UnionMode::Sparse)?,
        (other, _) => other.parse().ok().filter(|leaf| children(leaf).is_empty())?,
    };
    is_sound(&data_type).then_some(())?;
    let field = Field::new(note["name"].as_str()?, data_type, note["required"] != true);
    Some(field.with_dict_is_ordered(note["ordered"] == true).with_metadata(metadata_from(note)?))
}

/// Whether Arrow has arrays of this type, given that it has them of the types inside it.
fn is_sound(data_type: &DataType) -> bool {
    use DataType as T;
    match data_type {
        T::Map(entries, _) => matches!(entries.data_type(), T::Struct(pair) if pair.len() == 2),
        T::Dictionary(key, _) => key.is_dictionary_key_type(),
        T::RunEndEncoded(ends, _) => ends.data_type().is_run_ends_type(),
        T::FixedSizeBinary(len) => *len >= 0,
        T::Time32(unit) => *unit <= TimeUnit::Millisecond,
        T::Time64(unit) => *unit >= TimeUnit::Microsecond,
        _ => true,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_note_of_an_impossible_type_is_no_note() {
        let fields_with = |field: &str| {
            let mut schema = Schema::default();
            let notes = format!(r#"{{"rows": 0, "fields": [{{"name": "x", {field}}}]}}"#);
            schema.metadata.insert(KEY.into(), notes);
            Notes::of(&schema).fields.len()
        };
        let inner = r#""fields": [{"name": "", "type": "Int8"}]"#;
        assert_eq!(fields_with(&format!(r#""type": "list", {inner}"#)), 1);
        for field in [
            &format!(r#""type": "map", "detail": false, {inner}"#),
            &format!(r#""type": "dictionary", "detail": "Utf8", {inner}"#),
            r#""type": "Time32(ns)""#,
            r#""type": "Dictionary(Utf8, Utf8)""#,
            r#""type": "list""#,
        ] {
            assert_eq!(fields_with(field), 0, "{field}");
        }
    }
}
