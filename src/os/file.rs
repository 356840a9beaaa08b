//! An open data file: whole reads and writes at a position, maps, and hints about what comes next.
//!
//! This description holds no lasting lock, because a map would keep that lock alive.

use std::fs::{File, OpenOptions};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::disk::Call;
use super::{Disk, FileSystem, Map, OutBuf, ReadQueue, Residency, bypass_cache, is_cached, sys};

pub(crate) struct DataFile {
    file: File,
    path: PathBuf,
    file_system: FileSystem,
    disk: Arc<dyn Disk>,
    /// Some file systems count no links at all.
    had_a_name: bool,
}

/// Another description of a data file, whose reads go past the page cache.
pub(crate) struct DirectFile {
    file: File,
    align: u64,
}

impl DirectFile {
    /// What offsets and lengths must be multiples of.
    pub(crate) fn align(&self) -> u64 {
        self.align
    }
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
        let had_a_name = writable && sys::link_count(&file).is_ok_and(|links| links > 0);
        Ok(Self { file_system: sys::file_system(&file), file, path, disk, had_a_name })
    }

    #[cfg(feature = "convert")]
    pub(crate) fn open_read_only(path: &Path) -> io::Result<Self> {
        Self::open(path, false, Arc::new(super::RealDisk))
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn file_system(&self) -> FileSystem {
        self.file_system
    }

    /// Numbers that no other existing file has.
    pub(crate) fn id(&self) -> io::Result<(u64, u64)> {
        sys::id_of(&self.file)
    }

    /// Whether the path that this file was opened by still names it.
    pub(crate) fn is_at_its_path(&self) -> io::Result<bool> {
        is_at(&self.file, &self.path)
    }

    /// Whether the file's permissions let nobody write it.
    pub(crate) fn is_write_protected(&self) -> bool {
        self.file.metadata().is_ok_and(|file| file.permissions().readonly())
    }

    pub(super) fn description(&self) -> &File {
        &self.file
    }

    pub(crate) fn len(&self) -> io::Result<u64> {
        retry(|| self.disk.file_len(&self.file))
    }

    /// Whether a file that was opened for writing has lost its last name since.
    pub(crate) fn is_deleted(&self) -> bool {
        self.had_a_name
            && match sys::link_count(&self.file) {
                Ok(links) => links == 0,
                Err(error) => {
                    matches!(
                        error.kind(),
                        io::ErrorKind::NotFound | io::ErrorKind::StaleNetworkFileHandle
                    )
                }
            }
    }

    /// Maps the first `len` bytes. On Unix, `len` may lie beyond the file's end.
    pub(crate) fn map(&self, len: u64) -> io::Result<Map> {
        self.disk.permit(Call::Map)?;
        Map::new(&self.file, len)
    }

    /// Maps a range, which starts at a multiple of 64 KiB.
    #[cfg(feature = "remote")]
    pub(crate) fn map_part(&self, range: std::ops::Range<u64>) -> io::Result<Map> {
        Map::of_part(&self.file, range)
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

    /// Fills `out`. Returns its bytes, unless others may change them.
    pub(crate) fn read_into<'o>(
        &self,
        out: OutBuf<'o>,
        offset: u64,
    ) -> io::Result<Option<&'o [u8]>> {
        #[cfg(unix)]
        if self.disk.is_real() {
            return out.read_from(&self.file, offset);
        }
        out.read_with(|bytes| self.read_exact_at(bytes, offset))
    }

    pub(crate) fn open_direct(&self) -> io::Result<DirectFile> {
        self.disk.permit(Call::OpenDirect)?;
        let file = sys::reopen(&self.file, &self.path, false)?;
        Ok(DirectFile { align: bypass_cache(&file)?, file })
    }

    /// One read, which may be short.
    pub(crate) fn read_direct(
        &self,
        direct: &DirectFile,
        bytes: &mut [u8],
        offset: u64,
    ) -> io::Result<usize> {
        retry(|| self.disk.read_at(&direct.file, bytes, offset))
    }

    /// Starts the reads in `queue`. A simulated disk gets them one by one instead, as they are finished.
    pub(crate) fn submit(&self, direct: &DirectFile, queue: &mut ReadQueue) {
        if self.disk.is_real() {
            queue.submit(&direct.file);
        }
    }

    /// Whether the system says that a range is in the page cache.
    pub(crate) fn is_cached(&self, range: std::ops::Range<u64>) -> bool {
        is_cached(&self.file, range)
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

    pub(crate) fn punch(&self, offset: u64, len: u64) -> io::Result<()> {
        retry(|| self.disk.punch(&self.file, offset, len))
    }

    pub(crate) fn allocate(&self, offset: u64, len: u64) -> io::Result<()> {
        retry(|| self.disk.allocate(&self.file, offset, len))
    }

    pub(crate) fn disk_use(&self) -> io::Result<u64> {
        retry(|| self.disk.disk_use(&self.file))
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

    /// Starts reading a range into the page cache, or as much of it as the kernel allows at once.
    pub(crate) fn will_need(&self, offset: u64, len: u64) {
        sys::will_need(&self.file, offset, len);
    }

    /// Reads an aligned range into the page cache as one huge page. Says whether it all came.
    pub(crate) fn read_huge_page(&self, offset: u64, len: u64) -> bool {
        sys::read_huge_page(&self.file, offset, len)
    }

    pub(crate) fn residency(&self, offset: u64) -> Residency {
        sys::is_resident(&self.file, offset)
    }

    /// A new description of the same file, whose locks are its own.
    pub(super) fn reopen(&self, writable: bool) -> io::Result<File> {
        self.disk.permit(Call::Reopen)?;
        sys::reopen(&self.file, &self.path, writable)
    }

    /// Lets a simulated disk fail the lock calls that follow.
    pub(crate) fn permit_lock(&self) -> io::Result<()> {
        retry(|| self.disk.permit(Call::Lock))
    }
}

/// Whether `path` still names this open file.
pub(crate) fn is_at(file: &File, path: &Path) -> io::Result<bool> {
    match sys::id_at(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
        named => Ok(named? == sys::id_of(file)?),
    }
}

pub(crate) fn write_all_at(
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
