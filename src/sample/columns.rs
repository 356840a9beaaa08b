//! A dataset of any number of tables and arrays, whose kinds and types are known only at run time.

use std::sync::OnceLock;

use super::dataset::{Dataset, Records, common_len};
use crate::array::{Array, Select, Selection};
use crate::error::Printable;
use crate::{Error, ErrorKind, Result, Value};

/// How many positions' keys are compared at once. Comparing them all would read whole tables.
const PROBES: u64 = 32;

/// One part of [`Columns`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Column {
    /// The records of a table.
    Records(Records),
    /// The rows of an array of any dtype.
    Rows(Array),
}

/// What one [`Column`] gives for a batch.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ColumnBatch {
    /// Keys with their values.
    Records(Vec<(Vec<u8>, Vec<u8>)>),
    /// The little-endian bytes of elements of a fixed width, one row after another.
    Fixed(Vec<u8>),
    /// Elements of text or bytes, one row after another.
    Variable(Vec<Vec<u8>>),
}

/// A batch of [`Columns`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ColumnsBatch {
    /// The samples' numbers.
    pub indices: Vec<u64>,
    /// What each column holds for them.
    pub columns: Vec<ColumnBatch>,
}

impl Dataset for Column {
    type Batch = ColumnBatch;

    fn len(&self) -> u64 {
        match self {
            Self::Records(records) => records.len(),
            Self::Rows(array) => array.len(),
        }
    }

    fn batch_bytes(&self, indices: &[u64]) -> Result<u64> {
        match self {
            Self::Records(records) => records.batch_bytes(indices),
            Self::Rows(array) => Ok(match array.row_bytes() {
                Some(bytes) => bytes.saturating_mul(indices.len()) as u64,
                // Only reading tells how long texts are.
                None => elements(array, indices)?.iter().map(|item| item.len() as u64).sum(),
            }),
        }
    }

    fn read(&self, indices: &[u64]) -> Result<ColumnBatch> {
        match self {
            Self::Records(records) => records.read(indices).map(ColumnBatch::Records),
            Self::Rows(array) if array.row_bytes().is_some() => {
                array.read_raw(Selection::axes(&[Select::List(indices)])).map(ColumnBatch::Fixed)
            }
            Self::Rows(array) => elements(array, indices).map(ColumnBatch::Variable),
        }
    }
}

fn elements(array: &Array, rows: &[u64]) -> Result<Vec<Vec<u8>>> {
    array.read_bytes(Selection::axes(&[Select::List(rows)]))
}

/// Equally long tables and arrays, side by side.
///
/// ```
/// use chunkwell::array::ArraySpec;
/// use chunkwell::sample::{Column, ColumnBatch, Columns, Dataset, Records};
///
/// # let dir = tempfile::tempdir()?;
/// # let store = chunkwell::Store::create(dir.path().join("data.cw"))?;
/// let mut txn = store.write()?;
/// txn.put("cat", "meow")?;
/// txn.put("dog", "woof")?;
/// txn.create_array("labels", ArraySpec::new::<u8>(&[0]))?.append(&[3u8, 5])?;
/// txn.commit()?;
///
/// let snap = store.read()?;
/// let labels = Column::Rows(snap.array("labels")?);
/// let data = Columns::new([Column::Records(Records::new(snap)), labels])?;
/// assert_eq!(data.read(&[1, 0])?.columns[1], ColumnBatch::Fixed(vec![5, 3]));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct Columns {
    parts: Vec<Column>,
    len: u64,
    by_position: bool,
    mismatch: OnceLock<String>,
}

impl Columns {
    /// Fails unless the columns are equally long, and their tables have the same keys.
    ///
    /// A few keys, spread over the tables, are compared now. The rest are compared as they are read,
    /// so a batch that would pair different keys is an error.
    pub fn new(columns: impl IntoIterator<Item = Column>) -> Result<Self> {
        Self::of(columns.into_iter().collect(), false)
    }

    /// As [`new`](Self::new), for tables whose keys differ but sort in the same order, such as
    /// `1.jpg` and `1.txt`.
    pub fn by_position(columns: impl IntoIterator<Item = Column>) -> Result<Self> {
        Self::of(columns.into_iter().collect(), true)
    }

    fn of(parts: Vec<Column>, by_position: bool) -> Result<Self> {
        if parts.iter().any(|part| matches!(part, Column::Rows(array) if array.shape().is_empty()))
        {
            return Err(Error::new(ErrorKind::InvalidInput, "a 0-dimensional array has no rows"));
        }
        let len = common_len(&parts.iter().map(Column::len).collect::<Vec<_>>())?;
        let columns = Self { parts, len, by_position, mismatch: OnceLock::new() };
        if len > 0 && columns.tables().count() > 1 {
            let spread = (0..len).step_by(len.div_ceil(PROBES) as usize).chain([len - 1]);
            let probes: Vec<_> = spread.collect();
            let found = columns.tables().map(|table| table.find(&probes));
            columns.check_keys(&probes, &found.collect::<Result<Vec<_>>>()?)?;
        }
        Ok(columns)
    }

    /// The columns, in the order given.
    pub fn columns(&self) -> &[Column] {
        &self.parts
    }

    /// Says where tables that are paired by position were first seen to have different keys.
    #[doc(hidden)]
    pub fn mismatch(&self) -> Option<&str> {
        self.mismatch.get().map(String::as_str)
    }

    /// Compares keys as a read does, for a caller that has found each table's records itself.
    #[doc(hidden)]
    pub fn check_keys(&self, indices: &[u64], found: &[Vec<Value<'_>>]) -> Result<()> {
        self.compare(indices, found.iter().map(|values| values.iter().map(Value::key)))
    }

    fn tables(&self) -> impl Iterator<Item = &Records> {
        self.parts.iter().filter_map(|part| match part {
            Column::Records(records) => Some(records),
            Column::Rows(_) => None,
        })
    }

    /// Compares each table's keys at `indices` with the first table's.
    fn compare<'k, K>(&self, indices: &[u64], mut tables: impl Iterator<Item = K>) -> Result<()>
    where
        K: Iterator<Item = &'k [u8]> + Clone,
    {
        let Some(first) = tables.next().filter(|_| self.mismatch().is_none()) else {
            return Ok(());
        };
        let mut pairs = tables.flat_map(|keys| indices.iter().zip(first.clone().zip(keys)));
        let Some((index, (a, b))) = pairs.find(|(_, (a, b))| a != b) else { return Ok(()) };
        let (a, b) = (Printable(a), Printable(b));
        let message = format!("sample {index} pairs the key \"{a}\" with the key \"{b}\"");
        if self.by_position {
            self.mismatch.get_or_init(|| message);
            return Ok(());
        }
        let remedy = "give the tables the same keys, or use `Columns::by_position`";
        Err(Error::new(ErrorKind::InvalidInput, format!("{message}; {remedy}")))
    }
}

impl Dataset for Columns {
    type Batch = ColumnsBatch;

    fn len(&self) -> u64 {
        self.len
    }

    fn batch_bytes(&self, indices: &[u64]) -> Result<u64> {
        let mut parts = self.parts.iter();
        parts.try_fold(0u64, |total, part| Ok(total.saturating_add(part.batch_bytes(indices)?)))
    }

    fn read(&self, indices: &[u64]) -> Result<ColumnsBatch> {
        let batch = self.parts.iter().map(|part| part.read(indices)).collect::<Result<Vec<_>>>()?;
        let keys = batch.iter().filter_map(|column| match column {
            ColumnBatch::Records(records) => Some(records.iter().map(|(key, _)| key.as_slice())),
            _ => None,
        });
        self.compare(indices, keys)?;
        Ok(ColumnsBatch { indices: indices.to_vec(), columns: batch })
    }
}
