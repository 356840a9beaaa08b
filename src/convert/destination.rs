//! Where conversions write. A destination appears whole or not at all, and replaces nothing.

use std::fs::{self, File};
use std::io::{self, BufWriter};
use std::path::Path;
use std::time::Duration;

use super::job::{Meter, Summary};
use crate::os::{self, RealDisk};
use crate::store::{StagedFile, StagingPath, link_into_place};
use crate::{Error, ErrorKind, Result, Store, WriteTxn};

/// How often to look whether another process has finished building a store.
const BUILDER_POLL: Duration = Duration::from_millis(10);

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
    match os::free_space(folder) {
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
pub(super) fn add_to_store(
    path: &Path,
    bytes: u64,
    meter: &mut Meter<'_>,
    fill: impl FnOnce(&mut WriteTxn, &mut Meter<'_>) -> Result<Summary>,
) -> Result<Summary> {
    Target::new(path).add(bytes, meter, fill)
}

/// The store that an import adds to: in a transaction of its own, or in one that sources share.
pub(super) struct Target<'a> {
    path: &'a Path,
    shared: Option<&'a mut Option<WriteTxn>>,
}

impl<'a> Target<'a> {
    pub(super) fn new(path: &'a Path) -> Self {
        Self { path, shared: None }
    }

    pub(super) fn sharing(path: &'a Path, txn: &'a mut Option<WriteTxn>) -> Self {
        Self { path, shared: Some(txn) }
    }

    pub(super) fn path(&self) -> &'a Path {
        self.path
    }

    /// Runs `fill`, which will write about `bytes`.
    pub(super) fn add(
        &mut self,
        bytes: u64,
        meter: &mut Meter<'_>,
        fill: impl FnOnce(&mut WriteTxn, &mut Meter<'_>) -> Result<Summary>,
    ) -> Result<Summary> {
        self.lend(bytes, meter, |txn, meter| fill(txn.as_mut().ok_or_else(not_returned)?, meter))
    }

    /// The same, but `fill` may take the transaction for a while.
    pub(super) fn lend(
        &mut self,
        bytes: u64,
        meter: &mut Meter<'_>,
        fill: impl FnOnce(&mut Option<WriteTxn>, &mut Meter<'_>) -> Result<Summary>,
    ) -> Result<Summary> {
        match &mut self.shared {
            Some(txn) => fill(txn, meter),
            None => create_or_add(self.path, bytes, meter, fill),
        }
    }
}

fn not_returned() -> Error {
    Error::new(ErrorKind::Poisoned, "the import's transaction has ended too early")
}

fn create_or_add(
    path: &Path,
    bytes: u64,
    meter: &mut Meter<'_>,
    fill: impl FnOnce(&mut Option<WriteTxn>, &mut Meter<'_>) -> Result<Summary>,
) -> Result<Summary> {
    let is_absent = || path.symlink_metadata().is_err();
    while is_absent() {
        match StagedFile::new(path) {
            Ok(staged) if is_absent() => return build_lending(staged, path, bytes, meter, fill),
            Err(error) if error.kind() == ErrorKind::Busy => {
                std::thread::sleep(BUILDER_POLL);
                meter.wait()?;
            }
            Err(error) if is_absent() => return Err(error),
            _ => {}
        }
    }
    let store = Store::open(path)?;
    if bytes > 0 {
        ensure_room(folder_of(store.path()), bytes.saturating_sub(store.stats()?.free_bytes))?;
    }
    let mut summary = transact(&store, meter, fill)?;
    summary.rolled_back.extend(store.rolled_back().then(|| path.to_owned()));
    store.close()?;
    Ok(summary)
}

/// Fills a new store, and gives it the name `path`.
pub(super) fn build(
    staged: StagedFile,
    path: &Path,
    bytes: u64,
    meter: &mut Meter<'_>,
    fill: impl FnOnce(&mut WriteTxn, &mut Meter<'_>) -> Result<Summary>,
) -> Result<Summary> {
    build_lending(staged, path, bytes, meter, |txn, meter| {
        fill(txn.as_mut().ok_or_else(not_returned)?, meter)
    })
}

fn build_lending(
    staged: StagedFile,
    path: &Path,
    bytes: u64,
    meter: &mut Meter<'_>,
    fill: impl FnOnce(&mut Option<WriteTxn>, &mut Meter<'_>) -> Result<Summary>,
) -> Result<Summary> {
    ensure_room(folder_of(path), bytes)?;
    let summary =
        transact(&staged.store(), meter, fill).map_err(|error| staged.attach_path(error))?;
    staged.finish()?;
    Ok(summary)
}

fn transact(
    store: &Store,
    meter: &mut Meter<'_>,
    fill: impl FnOnce(&mut Option<WriteTxn>, &mut Meter<'_>) -> Result<Summary>,
) -> Result<Summary> {
    let mut txn = Some(store.write_with(None, || meter.wait())?);
    let summary = fill(&mut txn, meter)?;
    meter.finish()?;
    txn.ok_or_else(not_returned)?.commit()?;
    Ok(summary)
}

/// Creates the file at `path` with what `fill` writes.
pub(super) fn new_file(
    path: &Path,
    fill: impl FnOnce(&mut dyn io::Write) -> Result<()>,
) -> Result<()> {
    let failed = |error| Error::io("write the file", error).in_file(path);
    new_path(path, |staging| {
        let mut out = BufWriter::with_capacity(1 << 18, File::create_new(staging).map_err(failed)?);
        fill(&mut out).map_err(|error| error.in_file(path))?;
        out.into_inner().map(drop).map_err(|error| failed(error.into_error()))
    })
}

/// Creates the folder at `path` with what `fill` puts in the folder that it is given.
pub(super) fn new_folder(path: &Path, fill: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    let staging = staging_folder(path)?;
    fill(staging.path()).map_err(|error| {
        let within = error.path().and_then(|hidden| hidden.strip_prefix(staging.path()).ok());
        match within.map(|within| path.join(within)) {
            Some(named) => error.renamed(&named),
            None => error,
        }
    })?;
    // Renaming a folder can replace nothing but an empty one.
    fs::rename(staging.path(), path)
        .map_err(|error| Error::io("create the folder", error).in_file(path))
}

/// Creates `path` from the file or folder that `fill` makes at the path that it is given.
pub(super) fn new_path<T>(path: &Path, fill: impl FnOnce(&Path) -> Result<T>) -> Result<T> {
    let failed = |error| Error::io("write the file", error).in_file(path);
    let staging = StagingPath::claim(path, failed)?;
    let made = fill(staging.path())?;
    if staging.path().is_dir() {
        fs::rename(staging.path(), path).map_err(failed)?;
    } else {
        let written = File::options().write(true).open(staging.path()).map_err(failed)?;
        os::Disk::sync(&RealDisk, &written).map_err(failed)?;
        drop(written);
        link_into_place(&RealDisk, staging.path(), path).map_err(failed)?;
    }
    Ok(made)
}

/// A new, hidden folder beside `path`, in place of any that a killed process has left for it.
pub(crate) fn staging_folder(path: &Path) -> Result<StagingPath> {
    let failed = |error| Error::io("write in the folder", error).in_file(folder_of(path));
    let staging = StagingPath::claim(path, failed)?;
    fs::create_dir(staging.path()).map_err(failed)?;
    Ok(staging)
}

/// A file in `folder` that has no name, so that not even a kill leaves it behind.
pub(crate) fn scratch_file(folder: &Path) -> io::Result<File> {
    // Where `tempfile` makes the system call itself, its errors lose the system's code.
    let file = tempfile::Builder::new().make_in(folder, |name| File::create_new(name))?;
    Ok(file.into_file())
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
        let error = add_to_store(&path, 0, &mut Meter::new(&mut |_| Ok(())), |txn, _| {
            Err(Error::io("write to the store", refusal()).in_file(txn.path()))
        });
        let error = error.unwrap_err();
        assert_eq!((error.raw_os_error(), error.path()), (code, Some(&*path)));
    }
}
