//! An open data file: whole reads and writes at a position, maps, and hints about what comes next.
//!
//! This description never carries a lock, because a map would keep that lock alive.

use std::fs::{File, OpenOptions};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::appetite::{Appetite, STRIDE};
use super::disk::Call;
use super::warmth::{Content, Residency, Warmth};
use super::{Disk, Map, sys};

/// The kernel silently caps a request for read-ahead, at a size that depends on the device and may
/// be as low as this.
const ADVICE_SLICE: u64 = 128 << 10;
/// A fast device takes this much in one request, with one interrupt.
const LONG_ADVICE: u64 = 1 << 20;

pub(crate) struct DataFile {
    file: File,
    path: PathBuf,
    disk: Arc<dyn Disk>,
    warmth: Warmth,
    appetite: Appetite,
}

impl DataFile {
    pub(crate) fn open(path: &Path, writable: bool, disk: Arc<dyn Disk>) -> io::Result<Self> {
        // Opening a named pipe would wait for ever.
        if !path.metadata()?.is_file() {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "it is not a regular file"));
        }
        let file = OpenOptions::new().read(true).write(writable).open(path)?;
        sys::turn_off_read_ahead(&file);
        let path = std::path::absolute(path)?;
        Ok(Self { file, path, disk, warmth: Warmth::default(), appetite: Appetite::default() })
    }

    #[cfg(feature = "convert")]
    pub(crate) fn open_read_only(path: &Path) -> io::Result<Self> {
        Self::open(path, false, Arc::new(super::RealDisk))
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn len(&self) -> io::Result<u64> {
        retry(|| self.disk.file_len(&self.file))
    }

    /// Maps the first `len` bytes. On Unix, `len` may lie beyond the file's end.
    pub(crate) fn map(&self, len: u64) -> io::Result<Map> {
        self.disk.permit(Call::Map)?;
        Map::new(&self.file, len)
    }

    pub(crate) fn read_exact_at(&self, mut bytes: &mut [u8], mut offset: u64) -> io::Result<()> {
        while !bytes.is_empty() {
            let done = retry(|| self.disk.read_at(&self.file, bytes, offset))?;
            if done == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            bytes = &mut bytes[done..];
            offset += done as u64;
        }
        Ok(())
    }

    pub(crate) fn write_all_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        write_all_at(&*self.disk, &self.file, bytes, offset)
    }

    pub(crate) fn extend(&self, from: u64, to: u64) -> io::Result<()> {
        retry(|| self.disk.extend(&self.file, from, to))
    }

    pub(crate) fn truncate(&self, len: u64) -> io::Result<()> {
        retry(|| self.disk.truncate(&self.file, len))
    }

    /// A failure is final: the kernel may have dropped the pages, and a second call would succeed.
    pub(crate) fn sync(&self) -> io::Result<()> {
        self.disk.sync(&self.file)
    }

    /// Makes the file's name durable, in the directory where it really lies.
    pub(crate) fn sync_name(&self) -> io::Result<()> {
        match self.path.canonicalize() {
            Ok(real) => real.parent().map_or(Ok(()), |dir| self.disk.sync_dir(dir)),
            // The file was moved or removed, so this name no longer matters.
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// Starts writing a range to the disk, so that the coming sync has less to wait for.
    pub(crate) fn start_write_back(&self, offset: u64, len: u64) {
        sys::start_write_back(&self.file, offset, len);
    }

    /// Starts reading this range into the page cache. Only in a long stream does it read more, or wait.
    pub(crate) fn advise(&self, offset: u64, len: u64) {
        if len == 0 {
            return;
        }
        let Some(strides) = self.appetite.note(offset, len) else {
            return self.advise_exactly(offset, len);
        };
        for start in strides.step_by(STRIDE as usize) {
            if !sys::read_huge_page(&self.file, start, STRIDE) {
                self.advise_exactly(start, STRIDE);
            }
        }
    }

    /// Notes that `len` bytes of values are being read, which earns nodes their neighbours.
    #[inline]
    pub(crate) fn note_values(&self, len: u64) {
        if self.is_cold() {
            self.appetite.earn(len);
        }
    }

    /// Reads the pages around a node that is not in memory, if values have earned that. Nodes that
    /// were written together lie together, so one wait for the disk saves several.
    pub(crate) fn fetch_with_neighbours(&self, offset: u64) {
        if self.is_cold()
            && self.appetite.can_afford_neighbours()
            && matches!(sys::is_resident(&self.file, offset), Residency::OnDisk)
        {
            let around = self.appetite.neighbours(offset);
            self.advise_exactly(around.start, around.end - around.start);
        }
    }

    fn advise_exactly(&self, offset: u64, len: u64) {
        let end = offset.saturating_add(len);
        let mut start = offset;
        for slice in 0.. {
            if start >= end {
                break;
            }
            // Some slices offer more. If the kernel takes it, the next ones find nothing left to do.
            let offered =
                if slice % (LONG_ADVICE / ADVICE_SLICE) == 0 { LONG_ADVICE } else { ADVICE_SLICE };
            let page = start & !4095;
            sys::will_need(&self.file, start, end.min(page.saturating_add(offered)) - start);
            start = page.saturating_add(ADVICE_SLICE);
        }
    }

    /// Whether a range of values seems to be out of memory. `first_touch` says that it was not read before.
    #[inline]
    pub(crate) fn seems_cold(&self, offset: u64, len: u64, first_touch: bool) -> bool {
        self.guess(Content::Values, offset, len, first_touch)
    }

    #[inline]
    fn guess(&self, content: Content, offset: u64, len: u64, first_touch: bool) -> bool {
        // The first and last pages are shared with neighbours, so the middle is the one to ask about.
        let probe = || sys::is_resident(&self.file, offset + len / 2);
        self.warmth.seems_cold(content, len, first_touch, probe)
    }

    /// Starts reading the range unless it seems to be in memory.
    #[inline]
    pub(crate) fn fetch_if_cold(&self, content: Content, offset: u64, len: u64, first_touch: bool) {
        // What a stream has read ahead is in memory, but the stream must go on.
        if self.guess(content, offset, len, first_touch)
            || (first_touch && self.appetite.is_streaming_at(offset))
        {
            self.advise(offset, len);
        }
    }

    /// Whether recent reads of values have had to wait for the disk.
    #[inline]
    pub(crate) fn is_cold(&self) -> bool {
        self.warmth.values_are_cold()
    }

    /// A new description of the same file, whose locks are its own.
    pub(super) fn reopen(&self, writable: bool) -> io::Result<File> {
        self.disk.permit(Call::Reopen)?;
        sys::reopen(&self.file, &self.path, writable)
    }

    pub(super) fn permit_lock(&self) -> io::Result<()> {
        retry(|| self.disk.permit(Call::Lock))
    }
}

pub(super) fn write_all_at(
    disk: &dyn Disk,
    file: &File,
    mut bytes: &[u8],
    mut offset: u64,
) -> io::Result<()> {
    while !bytes.is_empty() {
        let done = retry(|| disk.write_at(file, bytes, offset))?;
        if done == 0 {
            return Err(io::ErrorKind::WriteZero.into());
        }
        bytes = &bytes[done..];
        offset += done as u64;
    }
    Ok(())
}

/// Repeats a call for as long as signals interrupt it.
pub(super) fn retry<T>(mut call: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    loop {
        match call() {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            result => return result,
        }
    }
}
