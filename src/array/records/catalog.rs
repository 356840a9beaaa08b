//! What a group's catalog entry says of its fields: their order, names and metadata.
//!
//! Types and lengths come from the arrays alone, so that arrays may be added, renamed and dropped
//! as in any group. A member that the entry does not list comes last, under its own name.

use std::collections::{BTreeMap, HashSet};

use serde_json::{Value, json};

use super::names::{Label, VALID, join, last_part};
use super::schema::{Field, Schema, check_depth};
use crate::array::dtype::DType;
use crate::array::errors::invalid;
use crate::array::handle::ArrayRef;
use crate::array::origin::Origin;
use crate::array::path::{NodeKind, missing, normalise};
use crate::error::Printable;
use crate::store::Kind;
use crate::{Error, ErrorKind, Result, WriteTxn};

const VERSION: u64 = 1;
/// So many are listed in an error.
const RECORDS_NAMED: usize = 10;

/// Records as one state of the store has them.
#[derive(Clone)]
pub(super) struct Stored {
    pub(super) name: String,
    pub(super) schema: Schema,
    pub(super) len: u64,
    /// The path of each array, in the order of the fields' indices.
    pub(super) arrays: Vec<String>,
}

impl Stored {
    pub(super) fn load(origin: Origin<'_>, path: &str) -> Result<Self> {
        let name = normalise(path)?;
        match origin.node_kind(name)? {
            Some(NodeKind::Group) => {}
            Some(_) => return Err(invalid("it is an array, and records are a group of arrays")),
            None => return Err(no_such_records(origin, name)),
        }
        let mut loader = Loader { origin, first: None };
        let (mut schema, has_valid) = loader.group(name, None)?;
        let mut arrays = schema.place(name)?;
        arrays.extend(has_valid.then(|| join(name, VALID)));
        let len = loader.first.map_or(0, |(_, len)| len);
        Ok(Self { name: name.to_owned(), schema, len, arrays })
    }

    /// The array that counts the rows apart from the columns. A struct that is opened by itself may
    /// have one, and so do records that had rows before they had a column.
    pub(super) fn own_array(&self) -> Option<&String> {
        self.arrays.last().filter(|&last| {
            *last == join(&self.name, VALID) && self.schema.fields.iter().all(|it| it.path != *last)
        })
    }
}

/// The calls of every handle that has a field `stored`.
macro_rules! schema_calls {
    () => {
        /// The path of the records' group.
        pub fn name(&self) -> &str {
            &self.stored.name
        }

        /// The number of rows.
        pub fn len(&self) -> u64 {
            self.stored.len
        }

        /// Whether there are no rows.
        pub fn is_empty(&self) -> bool {
            self.len() == 0
        }

        /// The fields.
        pub fn schema(&self) -> &Schema {
            &self.stored.schema
        }
    };
}
pub(super) use schema_calls;

/// Opens an array with the changes that a transaction has made to it.
pub(super) fn open_array<'a>(origin: Origin<'a>, path: &str) -> Result<ArrayRef<'a>> {
    match origin {
        Origin::Snapshot(_) => origin.stored_array(path),
        Origin::Txn(txn) => txn.read_array(path),
    }
}

/// The outermost groups that were made as records, sorted.
pub(super) fn record_names(origin: Origin<'_>) -> Result<Vec<String>> {
    let (mut names, mut found) = (Vec::new(), HashSet::new());
    for group in origin.catalog().names(Kind::GROUP, "")? {
        let is_inner = group.match_indices('/').any(|(end, _)| found.contains(&group[..end]));
        if !is_inner && !entry_of(origin, &group)?.is_empty() {
            found.insert(group.clone());
            names.push(group);
        }
    }
    Ok(names)
}

#[cold]
fn no_such_records(origin: Origin<'_>, path: &str) -> Error {
    let (error, names) = (missing("group", path), record_names(origin).unwrap_or_default());
    let quoted = |name: &String| format!("\"{}\"", Printable(name.as_bytes()));
    let first = names.iter().take(RECORDS_NAMED).map(quoted).collect::<Vec<_>>().join(", ");
    let listing = match names.len().saturating_sub(RECORDS_NAMED) {
        _ if names.is_empty() => "the store has no records".to_owned(),
        0 => format!("the store's records are {first}"),
        more => format!("the store's records are {first}, and {more} more"),
    };
    error.leading_to(ErrorKind::NotFound, &listing)
}

fn entry_of<'a>(origin: Origin<'a>, group: &str) -> Result<&'a [u8]> {
    Ok(origin.catalog().get(Kind::GROUP, group)?.map_or(&[], |entry| entry.metadata))
}

struct Loader<'a> {
    origin: Origin<'a>,
    /// The path and length of the first array.
    first: Option<(String, u64)>,
}

impl<'a> Loader<'a> {
    /// The fields of a group, and whether it has an array that says where it is null.
    fn group(&mut self, group: &str, outer: Option<&Label<'_>>) -> Result<(Schema, bool)> {
        let entry = Entry::parse(entry_of(self.origin, group)?)?;
        let mut members: BTreeMap<_, _> = self.origin.children(group)?.into_iter().collect();
        let has_valid = entry.is_some() && members.remove(VALID).is_some();
        if has_valid {
            let valid = self.array(&join(group, VALID))?;
            if (valid.dtype(), valid.rank(), valid.is_packed()) != (DType::Bool, 1, false) {
                return Err(invalid(format!("the array {VALID} of a struct must hold bool")));
            }
        }
        let Entry { mut schema, listed } = entry.unwrap_or_default();
        let mut ordered: Vec<_> =
            listed.into_iter().filter_map(|it| Some((members.remove(&it.part)?, it))).collect();
        ordered.extend(members.into_iter().map(|(part, kind)| {
            (kind, Listed { name: part.clone(), part, metadata: BTreeMap::new() })
        }));
        for (kind, Listed { name, part, metadata }) in ordered {
            let (path, label) = (join(group, &part), Label { outer, name: &name });
            check_depth(&label)?;
            let field = if kind == NodeKind::Array {
                let array = self.array(&path)?;
                Field::column(name, array.dtype(), &array.row_shape()).nullable(array.is_nullable())
            } else {
                let (inner, has_valid) = self.group(&path, Some(&label))?;
                Field::nested(name, inner.fields).nullable(has_valid)
            };
            schema.fields.push(Field { metadata, path, ..field });
        }
        Ok((schema, has_valid))
    }

    /// Opens an array, which must be as long as the others.
    fn array(&mut self, path: &str) -> Result<ArrayRef<'a>> {
        let array = open_array(self.origin, path)?;
        let quoted = |path: &str| format!("\"{}\"", Printable(path.as_bytes()));
        let Some(&len) = array.shape().first() else {
            return Err(invalid(format!("the array {} has no axes, so no rows", quoted(path))));
        };
        match self.first.get_or_insert_with(|| (path.to_owned(), len)) {
            (_, first_len) if *first_len == len => Ok(array),
            (first, first_len) => Err(invalid(format!(
                "the arrays must be equally long, but {} has {first_len} rows and {} has {len}",
                quoted(first),
                quoted(path)
            ))),
        }
    }
}

#[derive(Default)]
struct Entry {
    /// Without its fields.
    schema: Schema,
    listed: Vec<Listed>,
}

struct Listed {
    name: String,
    part: String,
    metadata: BTreeMap<String, String>,
}

impl Entry {
    /// An ordinary group's entry is empty.
    fn parse(bytes: &[u8]) -> Result<Option<Self>> {
        if bytes.is_empty() {
            return Ok(None);
        }
        let damaged = || Error::corrupt("the list of columns is damaged");
        let entry: Value = serde_json::from_slice(bytes).map_err(|_| damaged())?;
        let version = entry["records"].as_u64().ok_or_else(damaged)?;
        if version != VERSION {
            let message = format!(
                "the list of columns has version {version}; it may need a newer version of Chunkwell"
            );
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        let metadata = |of: &Value| match &of["metadata"] {
            Value::Null => Some(BTreeMap::new()),
            other => serde_json::from_value(other.clone()).ok(),
        };
        let listed = |field: &Value| {
            let name = field["name"].as_str()?;
            let part = field["path"].as_str().unwrap_or(name).to_owned();
            Some(Listed { name: name.to_owned(), part, metadata: metadata(field)? })
        };
        let listed = entry["fields"].as_array().and_then(|all| all.iter().map(listed).collect());
        let mut schema =
            Schema::default().codec(entry["codec"].as_str().unwrap_or("none").parse()?);
        schema.metadata = metadata(&entry).ok_or_else(damaged)?;
        Ok(Some(Self { schema, listed: listed.ok_or_else(damaged)? }))
    }
}

/// Writes the entry of one group. That of a struct has the records' codec, and no metadata.
pub(super) fn save(
    txn: &mut WriteTxn,
    group: &str,
    fields: &[Field],
    schema: &Schema,
    is_struct: bool,
) -> Result<()> {
    let listed = fields.iter().map(|field| {
        let mut listed = json!({"name": field.name});
        if last_part(&field.path) != field.name {
            listed["path"] = last_part(&field.path).into();
        }
        if !field.metadata.is_empty() {
            listed["metadata"] = json!(field.metadata);
        }
        listed
    });
    let (listed, codec) = (listed.collect::<Vec<_>>(), schema.codec.to_string());
    let mut entry = json!({"records": VERSION, "fields": listed, "codec": codec});
    if !is_struct && !schema.metadata.is_empty() {
        entry["metadata"] = json!(schema.metadata);
    }
    let tree = txn.open_entry(Kind::GROUP, group)?.ok_or_else(|| missing("group", group))?;
    txn.set_metadata(tree, entry.to_string().as_bytes());
    Ok(())
}
