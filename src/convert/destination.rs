//! Where conversions write. A destination appears whole or not at all, and replaces nothing.

use std::fs::{self, File};
use std::io::{self, BufWriter};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::job::Meter;
use crate::store::StagedFile;
use crate::{Error, ErrorKind, Result, Store, WriteTxn};

const TEMPORARY_PREFIX: &str = ".chunkwell-";

/// The folder that holds `path`.
pub(crate) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Refuses a path that names anything, even a dangling link.
pub(super) fn ensure_absent(path: &Path) -> Result<()> {
    if path.symlink_metadata().is_ok() {
        let message = "the destination exists already; remove it or choose another name";
        return Err(Error::new(ErrorKind::AlreadyExists, message).in_file(path));
    }
    Ok(())
}

/// Fails at once if the disk of `folder` cannot take `bytes` more.
pub(crate) fn ensure_room(folder: &Path, bytes: u64) -> Result<()> {
    // Some file systems cannot tell, and a full disk is still caught when it happens.
    match crate::os::free_space(folder) {
        Ok(free) if free < bytes => {
            let message = format!(
                "this needs about {} MB, but the disk has {} MB free; \
                 make room or choose another disk",
                bytes.div_ceil(1_000_000),
                free / 1_000_000
            );
            // The folder may be ".", which would not say which disk is meant.
            let named = std::path::absolute(folder).unwrap_or_else(|_| folder.to_owned());
            Err(Error::new(ErrorKind::DiskFull, message).in_file(&named))
        }
        _ => Ok(()),
    }
}

/// Runs `fill` as one durable transaction on the store at `path`, which is created if need be.
pub(super) fn add_to_store<T>(
    path: &Path,
    bytes: u64,
    meter: &mut Meter<'_>,
    fill: impl FnOnce(&mut WriteTxn, &mut Meter<'_>) -> Result<T>,
) -> Result<T> {
    if path.symlink_metadata().is_err() {
        return new_store(path, bytes, meter, fill);
    }
    let store = Store::open(path)?;
    ensure_room(folder_of(store.path()), bytes.saturating_sub(store.stats()?.free_bytes))?;
    let result = transact(&store, meter, fill)?;
    store.close()?;
    Ok(result)
}

/// Creates the store at `path` with what `fill` writes.
pub(super) fn new_store<T>(
    path: &Path,
    bytes: u64,
    meter: &mut Meter<'_>,
    fill: impl FnOnce(&mut WriteTxn, &mut Meter<'_>) -> Result<T>,
) -> Result<T> {
    ensure_room(folder_of(path), bytes)?;
    let staged = StagedFile::new(path)?;
    let result =
        transact(&staged.store(), meter, fill).map_err(|error| staged.attach_path(error))?;
    staged.finish()?;
    Ok(result)
}

fn transact<T>(
    store: &Store,
    meter: &mut Meter<'_>,
    fill: impl FnOnce(&mut WriteTxn, &mut Meter<'_>) -> Result<T>,
) -> Result<T> {
    let mut txn = loop {
        match store.write_timeout(Duration::from_millis(100)) {
            Err(error) if error.kind() == ErrorKind::Busy => meter.poll()?,
            outcome => break outcome?,
        }
    };
    let result = fill(&mut txn, meter)?;
    meter.finish()?;
    txn.commit()?;
    Ok(result)
}

/// Creates the file at `path` with what `fill` writes.
pub(super) fn new_file(
    path: &Path,
    fill: impl FnOnce(&mut dyn io::Write) -> Result<()>,
) -> Result<()> {
    let failed = |error| Error::io("write the file", error).in_file(path);
    let draft = scratch_file(folder_of(path)).map_err(failed)?;
    let mut out = BufWriter::with_capacity(1 << 18, draft.as_file());
    fill(&mut out).map_err(|error| error.in_file(path))?;
    out.into_inner().map_err(|error| failed(error.into_error()))?.sync_all().map_err(failed)?;
    draft.persist_noclobber(path).map(drop).map_err(|refusal| failed(refusal.error))
}

/// Creates the folder at `path` with what `fill` puts in the folder that it is given.
pub(super) fn new_folder(path: &Path, fill: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    let failed = |error| Error::io("create the folder", error).in_file(path);
    let draft = scratch_folder(folder_of(path))?;
    fill(draft.path())?;
    // Renaming a folder can replace nothing but an empty one.
    fs::rename(draft.path(), path).map_err(failed)
}

/// A folder that goes, with its contents, when it is dropped.
pub(crate) struct ScratchFolder(PathBuf);

impl ScratchFolder {
    pub(crate) fn path(&self) -> &Path {
        &self.0
    }

    /// As dropping, but reports a failure.
    #[cfg(feature = "cli")]
    pub(crate) fn close(self) -> io::Result<()> {
        fs::remove_dir_all(&self.0)
    }
}

impl Drop for ScratchFolder {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}

/// A new, hidden folder in `parent`.
pub(crate) fn scratch_folder(parent: &Path) -> Result<ScratchFolder> {
    let name = format!("{TEMPORARY_PREFIX}{:016x}", crate::os::random());
    std::path::absolute(parent.join(name))
        .and_then(|path| fs::create_dir(&path).map(|()| ScratchFolder(path)))
        .map_err(|error| Error::io("write in the folder", error).in_file(parent))
}

/// A new, hidden file in `parent` that goes when it is dropped.
///
/// Where `tempfile` makes the system call itself, its errors lose the system's code.
pub(super) fn scratch_file(parent: &Path) -> io::Result<tempfile::NamedTempFile> {
    tempfile::Builder::new().prefix(TEMPORARY_PREFIX).make_in(parent, |name| File::create_new(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn failures_keep_the_systems_code() {
        let folder = tempfile::tempdir().unwrap();
        let missing = folder.path().join("missing");
        let refusal = || File::create_new(missing.join("file")).unwrap_err();
        let code = refusal().raw_os_error();
        assert!(code.is_some());
        assert_eq!(scratch_file(&missing).unwrap_err().raw_os_error(), code);
        assert_eq!(new_file(&missing.join("a"), |_| Ok(())).unwrap_err().raw_os_error(), code);
        assert_eq!(new_folder(&missing.join("a"), |_| Ok(())).unwrap_err().raw_os_error(), code);

        let path = folder.path().join("new.cw");
        let error = new_store::<()>(&path, 0, &mut Meter::new(&mut |_| Ok(())), |txn, _| {
            Err(Error::io("write to the store", refusal()).in_file(txn.path()))
        });
        let error = error.unwrap_err();
        assert_eq!((error.raw_os_error(), error.path()), (code, Some(&*path)));
    }
}
