//! The cache of one object. Its bytes lie where they do in the object, so that the pager maps it as
//! it would the store. After them come the *record*, a byte for each unit that says whether it is
//! there, and a last page that says whose cache it is.
//!
//! Nothing is synced, so after a power cut the record may claim too much. Checksums find that out.

use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::format::{DATA_START, PAGE};
use crate::os::{DataFile, Map, Mode, RealDisk, SharedLocks, UninheritedLocks};

/// Bytes are fetched and recorded in units of this size. The first holds the store's header.
pub(in crate::remote) const UNIT: u64 = 32 << 10;
const _: () = assert!(DATA_START <= UNIT);

const MAGIC: &[u8; 16] = b"chunkwell cache1";
/// A map can start at a multiple of this on every system.
const MAP_STEP: u64 = 64 << 10;
/// Whoever has the file open holds a shared lock on this byte, which keeps it from being evicted.
const IN_USE_LOCK: u64 = 1 << 60;

pub(in crate::remote) struct CacheFile {
    pub(in crate::remote) data: Arc<DataFile>,
    len: u64,
    record: Map,
    _in_use: SharedLocks,
}

/// Where the record of an object of `len` bytes lies. The last page follows it.
fn record_of(len: u64) -> Range<u64> {
    let start = len.next_multiple_of(MAP_STEP);
    start..start + len.div_ceil(UNIT).next_multiple_of(PAGE)
}

fn open_data(path: &Path) -> io::Result<DataFile> {
    DataFile::open(path, true, Arc::new(RealDisk))
}

impl CacheFile {
    /// The disk space that a new file takes.
    pub(super) fn least_bytes(len: u64) -> u64 {
        record_of(len).end - record_of(len).start + UNIT + 2 * PAGE
    }

    /// Makes the empty file at `path` the cache of an object that starts with `head`.
    pub(super) fn create(path: &Path, address: &Path, len: u64, head: &[u8]) -> io::Result<Self> {
        let (data, record) = (open_data(path)?, record_of(len));
        data.truncate(record.end + PAGE)?;
        // Reading a hole through a map can take space too, and its lack would be a signal.
        data.allocate(record.start, record.end - record.start)?;
        data.write_all_at(head, 0)?;
        data.write_all_at(&[1], record.start)?;
        let mut page =
            [MAGIC, &len.to_le_bytes()[..], address.as_os_str().as_encoded_bytes()].concat();
        page.resize(PAGE as usize, 0);
        data.write_all_at(&page, record.end)?;
        Self::of(data, len)
    }

    /// Opens the cache of an object that starts with `head`, unless the file is not that any more.
    pub(super) fn open(path: &Path, len: u64, head: &[u8]) -> io::Result<Option<Self>> {
        let (data, mut start) = (open_data(path)?, vec![0; head.len()]);
        if describe(&data).is_none_or(|(_, described)| described != len) {
            return Ok(None);
        }
        data.read_exact_at(&mut start, 0)?;
        let file = Self::of(data, len)?;
        Ok((start == head && file.has(0)).then_some(file))
    }

    fn of(data: DataFile, len: u64) -> io::Result<Self> {
        let mut in_use = SharedLocks::new(&data)?;
        if !in_use.try_lock(&data, IN_USE_LOCK)? {
            return Err(io::ErrorKind::ResourceBusy.into());
        }
        in_use.close_descriptor(&data);
        let record = data.map_part(record_of(len))?;
        Ok(Self { data: Arc::new(data), len, record, _in_use: in_use })
    }

    #[inline]
    pub(in crate::remote) fn has(&self, unit: u64) -> bool {
        self.record.live_word(unit - unit % 8).to_le_bytes()[unit as usize % 8] == 1
    }

    /// The object's bytes in these units.
    pub(in crate::remote) fn bytes_of(&self, units: &Range<u64>) -> Range<u64> {
        units.start * UNIT..self.len.min(units.end * UNIT)
    }

    /// Says that these units have been written.
    pub(in crate::remote) fn record(&self, units: &Range<u64>) -> io::Result<()> {
        let marks = vec![1; (units.end - units.start) as usize];
        self.data.write_all_at(&marks, record_of(self.len).start + units.start)
    }
}

/// The address and length of the object whose cache a file is, if it is whole.
fn describe(data: &DataFile) -> Option<(PathBuf, u64)> {
    let (mut page, at) = ([0; PAGE as usize], data.len().ok()?.checked_sub(PAGE)?);
    data.read_exact_at(&mut page, at).ok()?;
    let (len, address) = page.strip_prefix(MAGIC)?.split_first_chunk()?;
    let (len, address) = (u64::from_le_bytes(*len), address.split(|&byte| byte == 0).next()?);
    (len <= at && record_of(len).end == at)
        .then(|| (String::from_utf8_lossy(address).as_ref().into(), len))
}

/// A cache file that is looked at from outside.
pub(super) struct Idle(DataFile);

impl Idle {
    pub(super) fn open(path: &Path) -> io::Result<Self> {
        open_data(path).map(Self)
    }

    pub(super) fn describe(&self) -> Option<(PathBuf, u64)> {
        describe(&self.0)
    }

    pub(super) fn disk_use(&self) -> io::Result<u64> {
        self.0.disk_use()
    }

    pub(super) fn is_in_use(&self) -> io::Result<bool> {
        let locks = UninheritedLocks::new(&self.0)?;
        let is_free = locks.get()?.try_lock(IN_USE_LOCK, Mode::Exclusive)?;
        Ok(!is_free || locks.get()?.unlock(IN_USE_LOCK).is_err())
    }
}
