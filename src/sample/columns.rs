//! A dataset of any number of tables and arrays, whose kinds and types are known only at run time.

use std::fmt;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use super::dataset::{Dataset, common_len};
use super::keys::KeySet;
use super::kind::ColumnKind;
use super::table::{ForeignRecords, Records, copies};
use super::windows::Windows;
use crate::array::{Array, Ragged, RecordSet, Select, Selection};
use crate::error::Printable;
use crate::{Error, ErrorKind, OutBuf, Result};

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
    #[doc(hidden)]
    Windows(Box<Windows<Columns>>),
    #[doc(hidden)]
    Foreign(ForeignRecords),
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
    /// The rows of a packed array, which may be ragged or null.
    Packed(Ragged),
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

impl Column {
    fn kind(&self) -> ColumnKind {
        match self {
            Self::Records(_) | Self::Foreign(_) => ColumnKind::Records,
            Self::Rows(array) => ColumnKind::of(array),
            Self::Windows(windows) => windows.kind.clone(),
        }
    }

    /// The file that the column is in, if it is in one.
    #[doc(hidden)]
    pub fn path(&self) -> Option<&Path> {
        match self {
            Self::Records(records) => Some(records.path()),
            Self::Rows(array) => Some(array.snapshot().path()),
            Self::Windows(windows) => windows.source.as_part()?.parts[0].path(),
            Self::Foreign(records) => Some(records.table.path()),
        }
    }

    fn key_set(&self) -> Option<&KeySet> {
        match self {
            Self::Records(records) => records.key_set(),
            Self::Foreign(records) => Some(&records.keys),
            Self::Rows(_) | Self::Windows(_) => None,
        }
    }
}

impl Dataset for Column {
    type Batch = ColumnBatch;

    fn len(&self) -> u64 {
        match self {
            Self::Records(records) => records.len(),
            Self::Rows(array) => array.len(),
            Self::Windows(windows) => windows.len,
            Self::Foreign(records) => records.keys.len(),
        }
    }

    fn batch_bytes(&self, indices: &[u64]) -> Result<u64> {
        match self {
            Self::Records(records) => records.batch_bytes(indices),
            Self::Rows(array) if array.is_packed() => array.rows_bytes(indices),
            Self::Rows(array) => Ok(match array.row_bytes() {
                Some(bytes) => bytes.saturating_mul(indices.len()) as u64,
                // Only reading tells how long texts are.
                None => elements(array, indices)?.iter().map(|item| item.len() as u64).sum(),
            }),
            Self::Windows(windows) => match windows.kind.sample_bytes() {
                Some(bytes) => Ok(bytes.saturating_mul(indices.len()) as u64),
                None => windows.source.batch_bytes(&windows.rows(indices)?),
            },
            Self::Foreign(records) => {
                Ok(records.entries(indices)?.iter().map(|(key, len)| key.len() as u64 + len).sum())
            }
        }
    }

    fn prefetch(&self, indices: &[u64]) -> Result<()> {
        match self {
            Self::Records(records) => records.prefetch(indices),
            Self::Rows(array) => array.prefetch_rows(indices),
            Self::Windows(windows) => windows.source.prefetch(&windows.ends(indices)?),
            Self::Foreign(_) => Ok(()),
        }
    }

    fn read(&self, indices: &[u64]) -> Result<ColumnBatch> {
        match self {
            Self::Records(records) => records.read(indices).map(ColumnBatch::Records),
            Self::Rows(array) if array.is_packed() => {
                array.take_rows(indices).map(ColumnBatch::Packed)
            }
            Self::Rows(array) if array.row_bytes().is_some() => {
                array.read_raw(Selection::axes(&[Select::List(indices)])).map(ColumnBatch::Fixed)
            }
            Self::Rows(array) => elements(array, indices).map(ColumnBatch::Variable),
            Self::Windows(windows) if windows.kind.sample_bytes().is_some() => {
                windows.read(indices).map(ColumnBatch::Fixed)
            }
            Self::Windows(windows) => {
                Ok(windows.source.read(&windows.rows(indices)?)?.columns.remove(0))
            }
            Self::Foreign(records) => {
                let read = |outs: &mut [OutBuf<'_>]| records.read_values(indices, outs, &|| Ok(()));
                copies(records.entries(indices)?.into_iter(), read).map(ColumnBatch::Records)
            }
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
pub struct Columns {
    parts: Vec<Column>,
    pub(super) kinds: Arc<[ColumnKind]>,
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
        let key_sets: Vec<_> = parts.iter().filter_map(Column::key_set).collect();
        key_sets.windows(2).try_for_each(|pair| pair[0].check_pairing(pair[1]))?;
        let kinds = parts.iter().map(Column::kind).collect();
        let columns = Self { parts, kinds, len, by_position, mismatch: OnceLock::new() };
        if len > 0 {
            let spread = (0..len).step_by(len.div_ceil(PROBES) as usize).chain([len - 1]);
            columns.check_keys(&spread.collect::<Vec<_>>())?;
        }
        Ok(columns)
    }

    /// Samples that have nothing but their numbers. For the binding.
    #[doc(hidden)]
    pub fn without_columns(len: u64) -> Self {
        Self {
            parts: Vec::new(),
            kinds: [].into(),
            len,
            by_position: true,
            mismatch: OnceLock::new(),
        }
    }

    /// The columns, in the order given.
    pub fn columns(&self) -> &[Column] {
        &self.parts
    }

    /// What each column gives.
    #[doc(hidden)]
    pub fn kinds(&self) -> &[ColumnKind] {
        &self.kinds
    }

    /// Says where tables that are paired by position were first seen to have different keys.
    #[doc(hidden)]
    pub fn mismatch(&self) -> Option<&str> {
        self.mismatch.get().map(String::as_str)
    }

    /// Compares the keys at `indices` of the tables whose samples are a run in key order. Their
    /// leaves are in the CPU's cache for the read that follows.
    #[doc(hidden)]
    pub fn check_keys(&self, indices: &[u64]) -> Result<()> {
        let mut tables = self.parts.iter().filter_map(|part| match part {
            Column::Records(records) if records.key_set().is_none() => Some(records),
            _ => None,
        });
        let (Some(first), Some(second), None) = (tables.next(), tables.next(), self.mismatch())
        else {
            return Ok(());
        };
        let first = first.find(indices)?;
        for table in [second].into_iter().chain(tables) {
            let found = table.find(indices)?;
            let mut pairs = indices.iter().zip(first.iter().zip(&found));
            let Some((index, (a, b))) = pairs.find(|(_, (a, b))| a.key() != b.key()) else {
                continue;
            };
            let (a, b) = (Printable(a.key()), Printable(b.key()));
            let message = format!("sample {index} pairs the key \"{a}\" with the key \"{b}\"");
            if !self.by_position {
                let remedy = "give the tables the same keys, or use `Columns::by_position`";
                return Err(Error::new(ErrorKind::InvalidInput, format!("{message}; {remedy}")));
            }
            self.mismatch.get_or_init(|| message);
        }
        Ok(())
    }
}

/// The [`arrays`](RecordSet::arrays) of records, in their order.
impl From<&RecordSet> for Columns {
    fn from(records: &RecordSet) -> Self {
        let parts: Vec<_> = records.arrays().iter().cloned().map(Column::Rows).collect();
        let kinds = parts.iter().map(Column::kind).collect();
        Self { parts, kinds, ..Self::without_columns(records.len()) }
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

    fn prefetch(&self, indices: &[u64]) -> Result<()> {
        self.parts.iter().try_for_each(|part| part.prefetch(indices))
    }

    fn read(&self, indices: &[u64]) -> Result<ColumnsBatch> {
        self.check_keys(indices)?;
        let columns = self.parts.iter().map(|part| part.read(indices)).collect::<Result<_>>()?;
        Ok(ColumnsBatch { indices: indices.to_vec(), columns })
    }
}

impl fmt::Debug for Columns {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Columns")
            .field("len", &self.len)
            .field("columns", &self.parts)
            .finish_non_exhaustive()
    }
}
