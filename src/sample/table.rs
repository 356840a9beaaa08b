//! A table's records as samples.

use std::fmt;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use super::dataset::Dataset;
use super::keys::{KeyChoice, KeySet, Keyed, check_indices, missing};
use crate::array::memory::{with_capacity, zeroed};
use crate::{Error, OutBuf, OwnedTable, Result, Table, Value};

/// A longer batch is looked up in runs, between which it can be stopped.
const RUN: usize = 16_384;

/// The records of a table in key order. A batch is a list of keys with their values.
///
/// Keys sort as bytes, so `10` comes before `2`: pad numbers with zeros to keep their order, or
/// give [`with_keys`](Self::with_keys) a pattern.
///
/// ```
/// use chunkwell::sample::{Dataset, Records};
///
/// # let dir = tempfile::tempdir()?;
/// # let store = chunkwell::Store::create(dir.path().join("data.cw"))?;
/// let mut txn = store.write()?;
/// txn.put("count", "2")?;
/// txn.put("img/cat", "meow")?;
/// txn.put("img/dog", "woof")?;
/// txn.commit()?;
///
/// let images = Records::with_prefix(store.read()?, "img/")?;
/// assert_eq!(images.len(), 2);
/// assert_eq!(images.read(&[1])?, [(b"img/dog".to_vec(), b"woof".to_vec())]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Records {
    table: OwnedTable,
    chosen: Chosen,
}

/// The samples of [`Records`], which a closed shard remembers. For the binding.
#[doc(hidden)]
#[derive(Clone)]
#[expect(missing_debug_implementations, reason = "no user holds one")]
pub struct Chosen {
    positions: Range<u64>,
    /// With these, the positions are among them and not among the table's.
    keys: Option<Arc<KeySet>>,
}

impl Records {
    /// Every record of a table, or of a snapshot's main table.
    pub fn new(table: impl Into<OwnedTable>) -> Self {
        let table = table.into();
        Self { chosen: Chosen { positions: 0..table.len(), keys: None }, table }
    }

    /// The records whose keys start with `prefix`. Finding them takes O(log n).
    pub fn with_prefix(table: impl Into<OwnedTable>, prefix: impl AsRef<[u8]>) -> Result<Self> {
        let (table, prefix) = (table.into(), prefix.as_ref());
        let start = table.rank(prefix)?;
        let end = match table.prefix(prefix).keys().next_back() {
            Some(last) => table.rank(last?)? + 1,
            None => start,
        };
        Ok(Self { table, chosen: Chosen { positions: start..end, keys: None } })
    }

    /// The records of some keys, which a pattern or a list also puts in order.
    ///
    /// ```
    /// use chunkwell::sample::{Dataset, KeyChoice, Records};
    ///
    /// # let dir = tempfile::tempdir()?;
    /// # let store = chunkwell::Store::create(dir.path().join("data.cw"))?;
    /// let mut txn = store.write()?;
    /// for key in ["2", "10", "num-samples"] {
    ///     txn.put(key, "")?;
    /// }
    /// txn.commit()?;
    ///
    /// let data = Records::with_keys(store.read()?, &KeyChoice::Pattern("%d".into()))?;
    /// assert_eq!(data.len(), 2);
    /// assert_eq!(data.read(&[1])?[0].0, b"10");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn with_keys(table: impl Into<OwnedTable>, keys: &KeyChoice) -> Result<Self> {
        Self::choose(table.into(), keys, &|| Ok(()))
    }

    /// As [`with_keys`](Self::with_keys). An error from `check` stops the search. For the binding.
    #[doc(hidden)]
    pub fn choose(
        table: OwnedTable,
        keys: &KeyChoice,
        check: &dyn Fn() -> Result<()>,
    ) -> Result<Self> {
        if let KeyChoice::Prefix(prefix) = keys {
            return Self::with_prefix(table, prefix);
        }
        let keys = KeySet::choose(&table, keys, check).map_err(|error| in_file(error, &table))?;
        Ok(Self { table, chosen: Chosen { positions: 0..keys.len(), keys: Some(keys.into()) } })
    }

    #[doc(hidden)]
    pub fn chosen(&self) -> &Chosen {
        &self.chosen
    }

    /// What was chosen in the same table and commit before.
    #[doc(hidden)]
    pub fn with_chosen(table: OwnedTable, chosen: Chosen) -> Self {
        Self { table, chosen }
    }

    pub(super) fn path(&self) -> &Path {
        self.table.snapshot().path()
    }

    pub(super) fn key_set(&self) -> Option<&KeySet> {
        self.chosen.keys.as_deref()
    }

    /// Looks the records up as one batch, without touching their values' bytes.
    #[doc(hidden)]
    pub fn find(&self, indices: &[u64]) -> Result<Vec<Value<'_>>> {
        let found = if let Some(keys) = self.key_set() {
            self.table.find_many(&keys.take(indices)?.keys())?
        } else {
            check_indices(indices, self.len())?;
            let start = self.chosen.positions.start;
            self.table.find_nth_many(&indices.iter().map(|i| start + i).collect::<Vec<_>>())?
        };
        let gone = || in_file(Error::corrupt("a record that was counted is missing"), &self.table);
        found.into_iter().map(|value| value.ok_or_else(gone)).collect()
    }

    /// As [`find`](Self::find), for each of `parts` in turn. An error from `check` stops it.
    pub(super) fn find_across<'a>(
        parts: &[(&'a Self, &[u64])],
        check: &dyn Fn() -> Result<()>,
    ) -> Result<Vec<Value<'a>>> {
        let count = parts.iter().map(|part| part.1.len()).sum();
        let mut found = with_capacity(count)?;
        if parts.len() > 1 && count <= RUN && parts.iter().all(|part| part.0.key_set().is_none()) {
            let lookups = parts.iter().flat_map(|(records, indices)| {
                let (table, start) = (records.table.as_table(), records.chosen.positions.start);
                indices.iter().map(move |index| (table, start + index))
            });
            found.extend(Table::find_nth_across(lookups)?.into_iter().flatten());
        }
        if found.len() < count {
            found.clear();
            for (records, indices) in parts {
                for run in indices.chunks(RUN) {
                    if count > RUN {
                        check()?;
                    }
                    found.extend(records.find(run)?);
                }
            }
        }
        Ok(found)
    }
}

fn in_file(error: Error, table: &OwnedTable) -> Error {
    error.in_file(table.snapshot().path())
}

impl Keyed for OwnedTable {
    fn scan_keys(&self, prefix: &[u8], visit: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
        self.prefix(prefix).keys().try_for_each(|key| visit(key?))
    }

    fn first_missing(&self, keys: &[Vec<u8>]) -> Result<Option<usize>> {
        Ok(self.find_many(keys)?.iter().position(Option::is_none))
    }
}

impl Dataset for Records {
    type Batch = Vec<(Vec<u8>, Vec<u8>)>;

    fn len(&self) -> u64 {
        self.chosen.positions.end.saturating_sub(self.chosen.positions.start)
    }

    fn batch_bytes(&self, indices: &[u64]) -> Result<u64> {
        let sizes =
            self.find(indices)?.into_iter().map(|v| v.len().saturating_add(v.key().len() as u64));
        Ok(sizes.fold(0, u64::saturating_add))
    }

    fn prefetch(&self, indices: &[u64]) -> Result<()> {
        self.find(indices).map(|values| Value::prefetch_remote(&values))
    }

    fn read(&self, indices: &[u64]) -> Result<Self::Batch> {
        copy_records(&self.find(indices)?)
    }
}

pub(super) fn copy_records(values: &[Value<'_>]) -> Result<Vec<(Vec<u8>, Vec<u8>)>> {
    let entries = values.iter().map(|value| (value.key().to_vec(), value.len()));
    copies(entries, |outs| Value::read_many(values, outs, || Ok(())))
}

/// Takes keys with their values' lengths, and gives them with the values that `read` fills in.
pub(super) fn copies(
    entries: impl Iterator<Item = (Vec<u8>, u64)>,
    read: impl FnOnce(&mut [OutBuf<'_>]) -> Result<()>,
) -> Result<Vec<(Vec<u8>, Vec<u8>)>> {
    let records = entries.map(|(key, len)| Ok((key, zeroed(len as usize)?)));
    let mut records = records.collect::<Result<Vec<(_, Vec<u8>)>>>()?;
    read(
        &mut records.iter_mut().map(|(_, value)| value.as_mut_slice().into()).collect::<Vec<_>>(),
    )?;
    Ok(records)
}

impl fmt::Debug for Records {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Records")
            .field("path", &self.path())
            .field("len", &self.len())
            .finish_non_exhaustive()
    }
}

/// The records of a table in another format. For the binding.
#[doc(hidden)]
#[derive(Clone)]
pub struct ForeignRecords {
    pub(crate) table: Arc<dyn ForeignTable>,
    pub(crate) keys: Arc<KeySet>,
}

pub(crate) trait ForeignTable: Send + Sync {
    fn path(&self) -> &Path;

    fn value_lens(&self, keys: &[&[u8]]) -> Result<Vec<Option<u64>>>;

    fn read_values(
        &self,
        keys: &[&[u8]],
        outs: &mut [OutBuf<'_>],
        check: &dyn Fn() -> Result<()>,
    ) -> Result<()>;
}

impl ForeignRecords {
    /// The keys at `indices`, with their values' lengths.
    pub fn entries(&self, indices: &[u64]) -> Result<Vec<(Vec<u8>, u64)>> {
        let keys = self.keys.take(indices)?;
        let keys = keys.keys();
        let entries = keys.iter().zip(self.table.value_lens(&keys)?);
        entries.map(|(key, len)| Ok((key.to_vec(), len.ok_or_else(|| missing(key))?))).collect()
    }

    /// Fills buffers of those lengths. An error from `check` stops it.
    pub fn read_values(
        &self,
        indices: &[u64],
        outs: &mut [OutBuf<'_>],
        check: &dyn Fn() -> Result<()>,
    ) -> Result<()> {
        self.table.read_values(&self.keys.take(indices)?.keys(), outs, check)
    }
}

impl fmt::Debug for ForeignRecords {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ForeignRecords").field("len", &self.keys.len()).finish_non_exhaustive()
    }
}
