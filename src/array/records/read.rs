//! The handles for reading records.

use std::collections::HashMap;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use super::batch::RecordBatch;
use super::catalog::{Stored, record_names, schema_calls};
use super::migrate::is_blank;
use super::names::in_records;
use super::schema::{Field, FieldKind, Schema};
use crate::array::errors::invalid;
use crate::array::handle::{Array, ArrayRef};
use crate::array::origin::Origin;
use crate::{Error, ErrorKind, Result, Snapshot, WriteTxn};

/// Records as one snapshot sees them. They keep the snapshot alive, and are cheap to clone.
///
/// ```
/// use chunkwell::array::{RecordColumns, Schema};
///
/// # let dir = tempfile::tempdir().unwrap();
/// # let store = chunkwell::Store::create(dir.path().join("data.cw"))?;
/// let mut txn = store.write()?;
/// let columns = RecordColumns::new(2)
///     .text("caption", &["a cat", "a dog"])
///     .values("label", &[3u8, 5]);
/// txn.create_records("train", &Schema::default())?.extend(&columns)?;
/// txn.commit()?;
///
/// let train = store.read()?.records("train")?;
/// let batch = train.take(&[1, 0])?;
/// assert_eq!(batch.column("caption").unwrap().row(0).bytes(), b"a dog");
/// assert_eq!(train.column("label")?.read::<u8>(..)?, [3, 5]);
/// assert_eq!(train.select(&["label"])?.read(0..2)?.fields().len(), 1);
/// # Ok::<(), chunkwell::Error>(())
/// ```
#[derive(Clone)]
pub struct RecordSet {
    snapshot: Snapshot,
    stored: Arc<Stored>,
    arrays: Arc<[Array]>,
}

/// Records borrowed from a write transaction for reading, with its changes.
#[derive(Clone)]
pub struct RecordSetRef<'a> {
    txn: &'a WriteTxn,
    stored: Arc<Stored>,
    arrays: Arc<[ArrayRef<'a>]>,
}

pub(super) fn load(origin: Origin<'_>, path: &str) -> Result<Stored> {
    Stored::load(origin, path).map_err(|error| in_records(error, path, origin.file()))
}

impl Snapshot {
    /// Opens the group at `path` as records. Any group will do whose arrays are equally long.
    pub fn records(&self, path: &str) -> Result<RecordSet> {
        let stored = Arc::new(load(Origin::Snapshot(self), path)?);
        let arrays = stored.arrays.iter().map(|path| self.array(path)).collect::<Result<_>>()?;
        Ok(RecordSet { snapshot: self.clone(), stored, arrays })
    }

    /// The paths of the groups that were created as records, sorted, without their structs.
    pub fn record_names(&self) -> Result<Vec<String>> {
        record_names(Origin::Snapshot(self))
    }
}

impl WriteTxn {
    /// Opens the group at `path` for reading as records, with this transaction's changes.
    pub fn read_records(&self, path: &str) -> Result<RecordSetRef<'_>> {
        self.ensure_usable()?;
        let stored = Arc::new(load(Origin::Txn(self), path)?);
        let arrays = stored.arrays.iter().map(|path| self.read_array(path));
        Ok(RecordSetRef { txn: self, arrays: arrays.collect::<Result<_>>()?, stored })
    }

    /// The paths of the groups that were created as records, sorted, without their structs.
    pub fn record_names(&self) -> Result<Vec<String>> {
        record_names(Origin::Txn(self))
    }
}

impl RecordSet {
    /// The snapshot that the records belong to.
    pub fn snapshot(&self) -> &Snapshot {
        &self.snapshot
    }

    /// The fields, with the columns marked that never got a type.
    pub(super) fn described(&self) -> Result<Vec<Field>> {
        fn mark(fields: &mut [Field], arrays: &[Array]) -> Result<()> {
            fields.iter_mut().try_for_each(|field| {
                if let Some(index) = field.index.filter(|_| field.may_be_untyped()) {
                    field.is_blank = is_blank(&arrays[index].as_array_ref())?;
                }
                mark(field.fields_mut(), arrays)
            })
        }
        let mut fields = self.schema().fields.clone();
        mark(&mut fields, &self.arrays).map(|()| fields)
    }

    /// Adds these records' fields to those of `earlier` ones, or says why they cannot follow them.
    #[cfg(feature = "convert")]
    pub(crate) fn check_follows(&self, earlier: &mut Vec<Field>) -> Result<()> {
        let is_blank = &|field: &Field| Ok(field.is_blank);
        let union = super::fit::Union { has_stored_rows: true, has_new_rows: true, is_blank };
        self.call(|| union.unite(earlier, &self.described()?, None))
    }
}

macro_rules! read_calls {
    ([$($life:lifetime)?] $handle:ty, $array:ty, $state:ident) => {
        impl<$($life)?> $handle {
            schema_calls!();

            /// Every array that the records consist of. [`Field::index`] says which is whose.
            pub fn arrays(&self) -> &[$array] {
                &self.arrays
            }

            /// For a nullable struct that was opened by itself, what [`Field::index`] would be.
            #[doc(hidden)]
            pub fn own_index(&self) -> Option<usize> {
                self.stored.own_array().map(|_| self.arrays.len() - 1)
            }

            /// The array of the column called `name`, or of `b` in the struct `a` for `"a/b"`.
            pub fn column(&self, name: &str) -> Result<&$array> {
                self.call(|| match self.schema().field(name)? {
                    Field { kind: FieldKind::Column { .. }, index: Some(index), .. } => {
                        Ok(&self.arrays[*index])
                    }
                    _ => Err(invalid(format!("{name:?} is a struct; name one of its columns"))),
                })
            }

            /// The same rows with only these fields, in this order. They are named as for
            /// [`column`](Self::column), and may be structs.
            pub fn select(&self, names: &[impl AsRef<str>]) -> Result<Self> {
                let mut schema = self.call(|| self.schema().select(names))?;
                let mut paths = schema.place(self.name())?;
                paths.extend(self.stored.own_array().cloned());
                let known: HashMap<_, _> = self.stored.arrays.iter().zip(self.arrays()).collect();
                let arrays = paths.iter().map(|path| known[path].clone()).collect();
                let (name, len) = (self.name().to_owned(), self.len());
                let stored = Arc::new(Stored { name, schema, len, arrays: paths });
                Ok(Self { stored, arrays, ..self.clone() })
            }

            /// Reads rows in the order given. A row may be asked for more than once.
            pub fn take(&self, rows: &[u64]) -> Result<RecordBatch> {
                if let Some(row) = rows.iter().find(|&&row| row >= self.len()) {
                    return self.call(|| Err(out_of_bounds(format_args!("row {row}"), self.len())));
                }
                let read = |index: usize| self.arrays[index].take_rows(rows);
                RecordBatch::read(&self.schema().fields, self.own_index(), rows.len(), &read)
            }

            /// Reads a run of rows.
            pub fn read(&self, rows: Range<u64>) -> Result<RecordBatch> {
                if rows.end > self.len() {
                    let what = format_args!("the range {rows:?}");
                    return self.call(|| Err(out_of_bounds(what, self.len())));
                }
                let rows = rows.start.min(rows.end)..rows.end;
                let read = |index: usize| self.arrays[index].read_rows(rows.clone());
                let len = (rows.end - rows.start) as usize;
                RecordBatch::read(&self.schema().fields, self.own_index(), len, &read)
            }

            /// Where the rows from `start` on must end to hold at most about `bytes`, but at least
            /// one row. It is for reading them all in bounded memory.
            #[doc(hidden)]
            pub fn end_within(&self, start: u64, bytes: u64) -> Result<u64> {
                let share = bytes / self.arrays.len().max(1) as u64;
                // Even a null has an offset.
                let most = start.saturating_add((share / 8).max(1)).min(self.len());
                (self.arrays.iter())
                    .try_fold(most, |end, array| Ok(end.min(array.end_within(start, share)?)))
            }

            fn call<T>(&self, call: impl FnOnce() -> Result<T>) -> Result<T> {
                call().map_err(|error| in_records(error, self.name(), self.$state.path()))
            }
        }

        impl<$($life)?> fmt::Debug for $handle {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.stored.fmt(f)
            }
        }
    };
}

read_calls!([] RecordSet, Array, snapshot);
read_calls!(['a] RecordSetRef<'a>, ArrayRef<'a>, txn);

#[cold]
fn out_of_bounds(what: impl fmt::Display, len: u64) -> Error {
    Error::new(ErrorKind::OutOfBounds, format!("{what} is out of bounds for {len} rows"))
}

impl fmt::Debug for Stored {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RecordSet")
            .field("name", &self.name)
            .field("len", &self.len)
            .field("columns", &Types(&self.schema.fields))
            .finish_non_exhaustive()
    }
}

/// Shows fields as in `{"label": uint8, "source": {"url": text}}`.
struct Types<'a>(&'a [Field]);

impl fmt::Debug for Types<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut map = f.debug_map();
        for Field { name, kind, .. } in self.0 {
            match kind {
                FieldKind::Struct(inner) => map.entry(name, &Types(inner)),
                FieldKind::Column { .. } => map.entry(name, &format_args!("{kind}")),
            };
        }
        map.finish()
    }
}
