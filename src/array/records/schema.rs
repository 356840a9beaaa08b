//! The names and types of the fields of records.

use std::collections::{BTreeMap, HashSet};
use std::fmt;

use super::names::{Label, VALID, escape_name, join};
use crate::array::codec::Codec;
use crate::array::dtype::DType;
use crate::array::errors::{invalid, too_large};
use crate::array::path::{missing, normalise};
use crate::array::row::Shape;
use crate::array::spec::ArraySpec;
use crate::{Error, Result};

/// The most fields that records may have: columns and structs, at every depth together.
pub const MAX_COLUMNS: usize = 16_384;

/// How deep a field may lie in structs. A field of the records themselves has depth 1.
pub const MAX_FIELD_DEPTH: usize = 32;

/// The fields of records, in order.
///
/// ```
/// use chunkwell::array::{Codec, DType, Field, Schema};
///
/// let schema = Schema::new([
///     Field::column("tokens", DType::U16, &[None]),
///     Field::nested("source", [Field::column("url", DType::Text, &[])]).nullable(true),
/// ]);
/// # let dir = tempfile::tempdir().unwrap();
/// # let store = chunkwell::Store::create(dir.path().join("data.cw"))?;
/// let mut txn = store.write()?;
/// txn.create_records("train", &schema.codec(Codec::Lz4))?;
/// assert!(txn.read_array("train/source/url")?.is_nullable());
/// # Ok::<(), chunkwell::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Schema {
    /// The columns and structs.
    pub fields: Vec<Field>,
    /// Notes of the program that made the records, apart from their attributes.
    pub metadata: BTreeMap<String, String>,
    /// The codec of each column that is created.
    pub codec: Codec,
}

/// A column or a struct.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Field {
    /// Any text. No two fields of one struct have the same.
    pub name: String,
    /// What the field holds.
    pub kind: FieldKind,
    /// Whether a row may be null. Every field of a nullable struct is nullable.
    pub nullable: bool,
    /// Notes of the program that made the field, such as the type that it had in Arrow.
    pub metadata: BTreeMap<String, String>,
    pub(super) path: String,
    pub(super) index: Option<usize>,
    /// Whether it is known to hold nothing but nulls, so that its type does not matter.
    pub(super) is_blank: bool,
}

/// What a [`Field`] holds.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FieldKind {
    /// An array.
    Column {
        /// The type of the elements.
        dtype: DType,
        /// The shape of one row, with `None` where rows differ.
        row_shape: Vec<Option<u64>>,
    },
    /// More fields, in a group of their own.
    Struct(Vec<Field>),
}

impl Default for Schema {
    fn default() -> Self {
        Self::new([])
    }
}

impl Schema {
    /// Uncompressed records with these fields.
    pub fn new(fields: impl IntoIterator<Item = Field>) -> Self {
        Self { fields: fields.into_iter().collect(), metadata: BTreeMap::new(), codec: Codec::None }
    }

    /// How columns are compressed.
    #[must_use]
    pub fn codec(self, codec: Codec) -> Self {
        Self { codec, ..self }
    }

    /// The field called `name`. Failing that, `"a/b"` is the field `b` of the struct `a`.
    pub fn field(&self, name: &str) -> Result<&Field> {
        find(&self.fields, name).and_then(|mut chain| chain.pop()).ok_or_else(|| no_column(name))
    }

    /// The field that `names` lead to, from the outermost.
    pub(super) fn field_mut(&mut self, names: &[&str]) -> Result<&mut Field> {
        fn descend<'a>(fields: &'a mut [Field], names: &[&str]) -> Option<&'a mut Field> {
            let (first, rest) = names.split_first()?;
            let field = fields.iter_mut().find(|field| field.name == *first)?;
            if rest.is_empty() { Some(field) } else { descend(field.fields_mut(), rest) }
        }
        descend(&mut self.fields, names).ok_or_else(|| no_column(&names.join("/")))
    }

    /// Lets the field hold nulls that is named as for [`field`](Self::field).
    pub(super) fn allow_nulls(&mut self, name: &str) -> Result<()> {
        let chain = find(&self.fields, name).ok_or_else(|| no_column(name))?;
        let names: Vec<_> = chain.iter().map(|field| field.name.clone()).collect();
        let names: Vec<_> = names.iter().map(String::as_str).collect();
        self.field_mut(&names).map(Field::allow_nulls)
    }

    /// Only the fields that are named as for [`field`](Self::field), in that order.
    pub(super) fn select(&self, names: &[impl AsRef<str>]) -> Result<Self> {
        fn add(fields: &mut Vec<Field>, chain: &[&Field]) {
            let Some((&first, rest)) = chain.split_first() else { return };
            let at = fields.iter().position(|field| field.name == first.name);
            let at = at.unwrap_or_else(|| {
                fields.push(Field { kind: FieldKind::Struct(Vec::new()), ..first.clone() });
                fields.len() - 1
            });
            match &mut fields[at].kind {
                FieldKind::Struct(inner) if !rest.is_empty() => add(inner, rest),
                kind => kind.clone_from(&first.kind),
            }
        }
        let mut fields = Vec::new();
        for name in names.iter().map(AsRef::as_ref) {
            add(&mut fields, &find(&self.fields, name).ok_or_else(|| no_column(name))?);
        }
        Ok(Self { fields, metadata: self.metadata.clone(), codec: self.codec })
    }

    /// Checks the fields, gives new ones their paths below `group`, and lists their arrays.
    pub(super) fn place(&mut self, group: &str) -> Result<Vec<String>> {
        let mut placer = Placer { arrays: Vec::new(), count: 0, codec: self.codec };
        placer.place(&mut self.fields, group, false, None)?;
        Ok(placer.arrays)
    }
}

/// The structs that lead to the field `name`, and then that field.
fn find<'a>(fields: &'a [Field], name: &str) -> Option<Vec<&'a Field>> {
    let nested = |outer: &'a Field| {
        let rest = name.strip_prefix(outer.name.as_str())?.strip_prefix('/')?;
        Some([vec![outer], find(outer.fields(), rest)?].concat())
    };
    let exact = fields.iter().find(|field| field.name == name);
    exact.map(|field| vec![field]).or_else(|| fields.iter().find_map(nested))
}

#[cold]
fn no_column(name: &str) -> Error {
    missing("column", name)
}

pub(super) fn check_depth(label: &Label<'_>) -> Result<()> {
    if label.depth() <= MAX_FIELD_DEPTH {
        return Ok(());
    }
    Err(label.on(too_large(format!("structs may be nested at most {MAX_FIELD_DEPTH} deep"))))
}

struct Placer {
    arrays: Vec<String>,
    count: usize,
    codec: Codec,
}

impl Placer {
    fn place(
        &mut self,
        fields: &mut [Field],
        group: &str,
        nullable: bool,
        outer: Option<&Label<'_>>,
    ) -> Result<()> {
        self.count += fields.len();
        if self.count > MAX_COLUMNS {
            return Err(too_large(format!("records may have at most {MAX_COLUMNS} columns")));
        }
        let mut names = HashSet::new();
        for field in fields {
            let name = field.name.clone();
            let label = Label { outer, name: &name };
            check_depth(&label)?;
            if !names.insert(name.clone()) {
                return Err(label.on(invalid("two fields have this name")));
            }
            if field.path.is_empty() {
                field.path = join(group, &escape_name(&name));
                field.nullable |= nullable;
                field.check(self.codec).map_err(|error| label.on(error))?;
            }
            let array = field.array_path();
            field.index = array.is_some().then_some(self.arrays.len());
            self.arrays.extend(array);
            let (path, nullable) = (field.path.clone(), field.nullable);
            self.place(field.fields_mut(), &path, nullable, Some(&label))?;
        }
        Ok(())
    }
}

impl Field {
    /// A column whose rows have `row_shape`, with `None` for an axis along which they differ.
    pub fn column(name: impl Into<String>, dtype: DType, row_shape: &[Option<u64>]) -> Self {
        Self::new(name.into(), FieldKind::Column { dtype, row_shape: row_shape.to_vec() })
    }

    /// A struct.
    pub fn nested(name: impl Into<String>, fields: impl IntoIterator<Item = Self>) -> Self {
        Self::new(name.into(), FieldKind::Struct(fields.into_iter().collect()))
    }

    fn new(name: String, kind: FieldKind) -> Self {
        let (metadata, path) = (BTreeMap::new(), String::new());
        Self { name, kind, nullable: false, metadata, path, index: None, is_blank: false }
    }

    /// A column of nulls whose type is not known yet.
    pub(super) fn untyped(name: &str) -> Self {
        Self { is_blank: true, ..Self::column(name, DType::Json, &[]).nullable(true) }
    }

    /// Whether rows may be null.
    #[must_use]
    pub fn nullable(self, nullable: bool) -> Self {
        Self { nullable, ..self }
    }

    /// The fields of a struct. A column has none.
    pub fn fields(&self) -> &[Self] {
        if let FieldKind::Struct(fields) = &self.kind { fields } else { &[] }
    }

    pub(super) fn fields_mut(&mut self) -> &mut [Self] {
        if let FieldKind::Struct(fields) = &mut self.kind { fields } else { &mut [] }
    }

    /// In stored records, the path of the field's array or group.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// In stored records, the field's place among their [`arrays`](super::RecordSet::arrays).
    /// For a nullable struct it is that of an array of `bool` that is false where the struct is null.
    pub fn index(&self) -> Option<usize> {
        self.index
    }

    /// Whether it has the type that a column of nothing but nulls is given.
    pub(super) fn may_be_untyped(&self) -> bool {
        self.nullable && matches!(self.kind, FieldKind::Column { dtype: DType::Json, .. })
    }

    /// The path of a column's array, or of the one that says where a struct is null.
    pub(super) fn array_path(&self) -> Option<String> {
        match self.kind {
            FieldKind::Column { .. } => Some(self.path.clone()),
            FieldKind::Struct(_) => self.nullable.then(|| join(&self.path, VALID)),
        }
    }

    /// The same field, not yet in any store.
    pub(super) fn unplaced(&self) -> Self {
        let mut field = Self { path: String::new(), index: None, ..self.clone() };
        field.fields_mut().iter_mut().for_each(|inner| *inner = inner.unplaced());
        field
    }

    pub(super) fn allow_nulls(&mut self) {
        self.nullable = true;
        self.fields_mut().iter_mut().for_each(Self::allow_nulls);
    }

    /// The array of a column, without rows.
    pub(super) fn spec(&self, codec: Codec) -> Option<ArraySpec> {
        let FieldKind::Column { dtype, row_shape } = &self.kind else { return None };
        let shape: Option<Vec<u64>> = [Some(0)].iter().chain(row_shape).copied().collect();
        let spec = match &shape {
            Some(shape) if dtype.item_size().is_some() && !self.nullable => {
                ArraySpec::with_dtype(*dtype, shape)
            }
            _ => {
                // A ragged array's fixed axes cannot be empty.
                let axis = |len: &Option<u64>| len.filter(|&len| len > 0 || shape.is_some());
                let row_shape: Vec<_> = row_shape.iter().map(axis).collect();
                ArraySpec::ragged(*dtype, 0, &row_shape).nullable(self.nullable)
            }
        };
        Some(spec.codec(codec))
    }

    /// Refuses a new field whose array or group could not be created.
    fn check(&self, codec: Codec) -> Result<()> {
        match self.spec(codec) {
            Some(spec) => spec.into_layout(normalise(&self.path)?).map(drop),
            None => normalise(&join(&self.path, VALID)).map(drop),
        }
    }
}

/// Where two fields are stored makes no difference.
impl PartialEq for Field {
    fn eq(&self, other: &Self) -> bool {
        (&self.name, &self.kind, self.nullable, &self.metadata)
            == (&other.name, &other.kind, other.nullable, &other.metadata)
    }
}

impl Eq for Field {}

/// Such as `text`, `uint8[?, ?, 3]` or `a struct`.
impl fmt::Display for FieldKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Column { dtype, row_shape } if row_shape.is_empty() => dtype.fmt(f),
            Self::Column { dtype, row_shape } => write!(f, "{dtype}{}", Shape(row_shape)),
            Self::Struct(_) => f.write_str("a struct"),
        }
    }
}
