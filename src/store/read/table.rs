//! The read calls, written once for [`Table`] and forwarded by everything else that reads.

use std::fmt;
use std::ops::{Bound, Range};

use super::cursor::Cursor;
use super::iter::{Iter, Keys};
use super::range::{KeyRange, starting_with};
use super::value::{Pair, Value};
use crate::format::{NodePtr, Payload};
use crate::pager::{Access, Content, Pager};
use crate::tree::{self, Before, ByKey, ByOrdinal, Probe};
use crate::{Error, ErrorKind, Result};

/// One table as a snapshot or write transaction sees it: byte strings, sorted by key.
///
/// What it returns borrows from the snapshot or transaction, not from the table.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// # let store = chunkwell::Store::create(dir.path().join("data.cw"))?;
/// let mut txn = store.write()?;
/// let mut sounds = txn.create_table("sounds")?;
/// sounds.put("cat", "meow")?;
/// sounds.put("dog", "woof")?;
/// txn.commit()?;
///
/// let snap = store.read()?;
/// let sounds = snap.table("sounds")?;
/// assert_eq!(sounds.get("cat")?, Some(&b"meow"[..]));
/// assert_eq!(sounds.nth(1)?, Some((&b"dog"[..], &b"woof"[..])));
/// assert_eq!((sounds.len(), sounds.rank("dog")?), (2, 1));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy)]
pub struct Table<'a> {
    pub(crate) pager: &'a Pager,
    pub(crate) root: NodePtr,
}

impl<'a> Table<'a> {
    /// The number of entries.
    #[inline]
    pub fn len(&self) -> u64 {
        self.root.count
    }

    /// Whether there are no entries.
    pub fn is_empty(&self) -> bool {
        self.root.is_empty()
    }

    /// Borrows the value of `key`.
    #[inline]
    pub fn get(&self, key: impl AsRef<[u8]>) -> Result<Option<&'a [u8]>> {
        self.get_bytes(key.as_ref())
    }

    fn get_bytes(&self, key: &[u8]) -> Result<Option<&'a [u8]>> {
        self.find_one(ByKey(key))?.map(|value| value.bytes()).transpose()
    }

    /// Borrows the values of `keys`, in the order asked. Their cache misses and disk reads overlap.
    pub fn get_many<K: AsRef<[u8]>>(&self, keys: &[K]) -> Result<Vec<Option<&'a [u8]>>> {
        self.get_all(&keys.iter().map(AsRef::as_ref).collect::<Vec<_>>())
    }

    fn get_all(&self, keys: &[&[u8]]) -> Result<Vec<Option<&'a [u8]>>> {
        self.gather(keys.iter().copied().map(ByKey), |(_, value)| value)
    }

    /// Borrows a range of the value of `key`, cut off at the value's end, and reads little else.
    pub fn get_part(&self, key: impl AsRef<[u8]>, range: Range<u64>) -> Result<Option<&'a [u8]>> {
        self.find(key)?.map(|value| value.part(range)).transpose()
    }

    /// Replaces the contents of `out` with the value of `key`. Returns false, and leaves `out`
    /// empty, if there is none.
    pub fn get_into(&self, key: impl AsRef<[u8]>, out: &mut Vec<u8>) -> Result<bool> {
        let copied =
            self.find(key).and_then(|found| found.map(|value| copy_out(&value, out)).transpose());
        if !matches!(copied, Ok(Some(()))) {
            out.clear();
        }
        Ok(self.pager.named(copied)?.is_some())
    }

    /// Replaces the contents of each of `outs` with the value of its key, as one batch, and says
    /// which keys have one. The others' buffers are left empty, as are all after an error.
    ///
    /// This is the fastest way to read a store that is larger than memory.
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?;
    /// # let store = chunkwell::Store::create(dir.path().join("data.cw"))?;
    /// # let mut txn = store.write()?;
    /// # txn.put("cat", "meow")?;
    /// # txn.commit()?;
    /// let mut values = vec![Vec::new(); 2]; // Reuse them for the next batch.
    /// assert_eq!(store.read()?.get_many_into(&["eel", "cat"], &mut values)?, [false, true]);
    /// assert_eq!(values[1], b"meow");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn get_many_into<K: AsRef<[u8]>>(
        &self,
        keys: &[K],
        outs: &mut [Vec<u8>],
    ) -> Result<Vec<bool>> {
        if keys.len() != outs.len() {
            let message = format!("there are {} keys but {} buffers", keys.len(), outs.len());
            return self.pager.named(Err(Error::new(ErrorKind::InvalidInput, message)));
        }
        let copied = self.find_many(keys).and_then(|found| copy_many(&found, outs));
        self.pager.named(copied.inspect_err(|_| outs.iter_mut().for_each(Vec::clear)))
    }

    /// Whether there is an entry for `key`.
    pub fn contains(&self, key: impl AsRef<[u8]>) -> Result<bool> {
        Ok(self.find(key)?.is_some())
    }

    /// The length of the value of `key`, which is not read.
    pub fn value_len(&self, key: impl AsRef<[u8]>) -> Result<Option<u64>> {
        Ok(self.find(key)?.map(|value| value.len()))
    }

    /// Borrows the key and value at position `index` in key order.
    pub fn nth(&self, index: u64) -> Result<Option<Pair<'a>>> {
        self.find_nth(index)?.map(|value| Ok((value.key(), value.bytes()?))).transpose()
    }

    /// Borrows the entries at these positions, in the order asked, as [`get_many`](Self::get_many) does.
    pub fn nth_many(&self, indices: &[u64]) -> Result<Vec<Option<Pair<'a>>>> {
        self.gather(indices.iter().copied().map(ByOrdinal), |pair| pair)
    }

    /// How many keys are below `key`: its position, if it is there.
    pub fn rank(&self, key: impl AsRef<[u8]>) -> Result<u64> {
        Ok(self.locate(key.as_ref())?.start)
    }

    /// Starts reading the values of `keys` from the disk. It waits for them only where they go on
    /// with a long read in file order.
    pub fn prefetch<K: AsRef<[u8]>>(&self, keys: &[K]) -> Result<()> {
        let mut prefetch = self.pager.prefetch(Content::Values);
        self.find_many(keys)?.iter().flatten().for_each(|value| prefetch.add(value.need_all()));
        Ok(())
    }

    /// The entry for `key`, with its value unread.
    #[inline]
    pub fn find(&self, key: impl AsRef<[u8]>) -> Result<Option<Value<'a>>> {
        self.find_key(key.as_ref())
    }

    fn find_key(&self, key: &[u8]) -> Result<Option<Value<'a>>> {
        self.find_one(ByKey(key))
    }

    /// The entries for `keys`, in the order asked, with their values unread.
    pub fn find_many<K: AsRef<[u8]>>(&self, keys: &[K]) -> Result<Vec<Option<Value<'a>>>> {
        self.find_keys(&keys.iter().map(AsRef::as_ref).collect::<Vec<_>>())
    }

    fn find_keys(&self, keys: &[&[u8]]) -> Result<Vec<Option<Value<'a>>>> {
        self.find_all(keys.iter().copied().map(ByKey))
    }

    /// The last entry below each of `keys`, with its value unread.
    pub(crate) fn find_before_many<const N: usize>(
        &self,
        keys: &[[u8; N]],
    ) -> Result<Vec<Option<Value<'a>>>> {
        let mut found = self.find_all(keys.iter().map(|key| Before(key)))?;
        for (key, found) in keys.iter().zip(&mut found).filter(|(_, found)| found.is_none()) {
            if let Some(index) = self.rank(key)?.checked_sub(1) {
                *found = self.find_nth(index)?;
            }
        }
        Ok(found)
    }

    /// The entry at position `index`, with its value unread.
    pub fn find_nth(&self, index: u64) -> Result<Option<Value<'a>>> {
        self.find_one(ByOrdinal(index))
    }

    /// The entries at these positions, in the order asked, with their values unread.
    pub fn find_nth_many(&self, indices: &[u64]) -> Result<Vec<Option<Value<'a>>>> {
        self.find_all(indices.iter().copied().map(ByOrdinal))
    }

    /// Every entry, in key order.
    pub fn iter(&self) -> Iter<'a> {
        self.range(..)
    }

    /// The entries whose keys are in `range`, in key order.
    #[expect(clippy::needless_pass_by_value, reason = "callers write the range in place")]
    pub fn range(&self, range: impl KeyRange) -> Iter<'a> {
        Iter::new(self.pager, self.root, self.ordinals(range.bounds()))
    }

    /// The entries whose keys start with `prefix`, in key order.
    pub fn prefix(&self, prefix: impl AsRef<[u8]>) -> Iter<'a> {
        self.range(starting_with(prefix.as_ref()))
    }

    /// Every key, in order.
    pub fn keys(&self) -> Keys<'a> {
        self.iter().keys()
    }

    /// A cursor that has no position yet.
    pub fn cursor(&self) -> Cursor<'a> {
        Cursor::new(self.pager, self.root)
    }

    /// The position of `key` as a range, which is empty if the key is absent.
    fn locate(&self, key: &[u8]) -> Result<Range<u64>> {
        let (rank, exists) = self.pager.named(tree::rank(self.pager, self.root, key))?;
        Ok(rank..rank + u64::from(exists))
    }

    /// The positions of the keys within the bounds.
    pub(crate) fn ordinals(
        &self,
        (start, end): (Bound<&[u8]>, Bound<&[u8]>),
    ) -> Result<Range<u64>> {
        let (start, end) = match (start, end) {
            (Bound::Included(start), Bound::Included(end)) if start == end => {
                return self.locate(start);
            }
            (Bound::Included(start), end) => (self.locate(start)?.start, end),
            (Bound::Excluded(start), end) => (self.locate(start)?.end, end),
            (Bound::Unbounded, end) => (0, end),
        };
        let end = match end {
            Bound::Included(end) => self.locate(end)?.end,
            Bound::Excluded(end) => self.locate(end)?.start,
            Bound::Unbounded => self.len(),
        };
        Ok(start..end.max(start))
    }

    #[inline]
    pub(super) fn find_one(&self, probe: impl Probe) -> Result<Option<Value<'a>>> {
        let cell = self.pager.named(tree::find(self.pager, self.root, probe))?;
        self.pager.named(cell.map(|cell| Value::new(self.pager, cell)).transpose())
    }

    fn find_all(
        &self,
        probes: impl ExactSizeIterator<Item = impl Probe>,
    ) -> Result<Vec<Option<Value<'a>>>> {
        let mut values = vec![None; probes.len()];
        self.pager.named(tree::find_many(self.pager, self.root, probes, |position, cell| {
            values[position] = Some(Value::new(self.pager, cell)?);
            Ok(())
        }))?;
        Ok(values)
    }

    fn gather<T: Copy>(
        &self,
        probes: impl ExactSizeIterator<Item = impl Probe>,
        keep: impl Fn(Pair<'a>) -> T,
    ) -> Result<Vec<Option<T>>> {
        let mut results = vec![None; probes.len()];
        let (mut blobs, mut needs) = (Vec::new(), Vec::new());
        self.pager.named(tree::find_many(self.pager, self.root, probes, |position, cell| {
            if let Payload::Inline(bytes) = cell.value()? {
                results[position] = Some(keep((cell.key, bytes)));
            } else {
                let value = Value::new(self.pager, cell)?;
                needs.push(value.need_all());
                blobs.push((position, value));
            }
            Ok(())
        }))?;
        self.pager.read_many(&needs, Access::Borrow, |at, fetched| {
            let (position, value) = blobs[at];
            results[position] = Some(keep(value.pair(fetched)?));
            Ok(())
        })?;
        Ok(results)
    }
}

fn copy_many(found: &[Option<Value<'_>>], outs: &mut [Vec<u8>]) -> Result<Vec<bool>> {
    let (mut values, mut buffers) =
        (Vec::with_capacity(outs.len()), Vec::with_capacity(outs.len()));
    for (value, out) in found.iter().zip(outs) {
        resize(out, value.map_or(0, |value| value.len() as usize))?;
        values.extend(value);
        buffers.extend(value.map(|_| out.as_mut_slice().into()));
    }
    Value::read_many(&values, &mut buffers, || Ok(()))?;
    Ok(found.iter().map(Option::is_some).collect())
}

fn copy_out(value: &Value<'_>, out: &mut Vec<u8>) -> Result<()> {
    resize(out, value.len() as usize)?;
    value.read_into(0, out)
}

fn resize(out: &mut Vec<u8>, len: usize) -> Result<()> {
    out.try_reserve_exact(len.saturating_sub(out.len())).map_err(|_| {
        Error::new(
            ErrorKind::OutOfMemory,
            format!("a value of {len} bytes does not fit in memory; read it in parts"),
        )
    })?;
    out.resize(len, 0);
    Ok(())
}

impl<'a> IntoIterator for &Table<'a> {
    type Item = Result<Pair<'a>>;
    type IntoIter = Iter<'a>;

    fn into_iter(self) -> Iter<'a> {
        self.iter()
    }
}

impl fmt::Debug for Table<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Table").field("len", &self.len()).finish_non_exhaustive()
    }
}
