//! A store that is built under a hidden name, and gets its real one only when it is complete.
//!
//! The hidden name follows from the real one, and a lock says whether someone is building there.
//! So what a killed process leaves behind is cleared away by the next attempt.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::os::RealDisk;
use crate::store::create::{LockFile, link_into_place, sibling};
use crate::store::open::{cannot_create, open};
use crate::store::options::Options;
use crate::store::wait::{Wait, busy};
use crate::store::write::{Owner, WriteTxn, close};
use crate::{Error, ErrorKind, Result};

pub(crate) struct StagedFile {
    owner: Arc<Owner>,
    site: Site,
    destination: PathBuf,
}

/// The hidden files, which go when this does.
struct Site {
    store: PathBuf,
    _lock: LockFile,
}

impl Drop for Site {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.store);
    }
}

impl StagedFile {
    pub(crate) fn new(destination: &Path) -> Result<Self> {
        Self::begin(destination).map_err(|error| error.renamed(destination))
    }

    fn begin(destination: &Path) -> Result<Self> {
        if destination.symlink_metadata().is_ok() {
            return Err(Error::new(
                ErrorKind::AlreadyExists,
                "it exists already; remove it or choose another name",
            ));
        }
        let lock = LockFile::try_take(&sibling(destination, "building"))
            .map_err(cannot_create)?
            .ok_or_else(|| Error::new(ErrorKind::Busy, "another process is building this store"))?;
        let site = Site { store: sibling(destination, "partial"), _lock: lock };
        let _ = fs::remove_file(&site.store);
        // Nobody else knows the file, so file systems without locks work too.
        let owner = open(&Options::new().create_new(true).without_locks(true), &site.store)?;
        Ok(Self { owner, site, destination: destination.to_owned() })
    }

    #[cfg(feature = "convert")]
    pub(in crate::store) fn owner(&self) -> &Arc<Owner> {
        &self.owner
    }

    pub(super) fn write(&self) -> Result<WriteTxn> {
        WriteTxn::begin(&self.owner, Wait::Forever)?.ok_or_else(busy)
    }

    /// Makes an error about the hidden file, whose name would mean nothing, name the destination.
    pub(crate) fn attach_path(&self, error: Error) -> Error {
        if error.path() == Some(self.owner.0.file.path()) {
            error.renamed(&self.destination)
        } else {
            error
        }
    }

    /// Syncs the store and gives it its name, unless that has been taken meanwhile.
    pub(crate) fn finish(self) -> Result<()> {
        let Self { owner, site, destination } = self;
        close(&owner.0, Wait::Forever).map_err(|error| error.renamed(&destination))?;
        drop(owner);
        link_into_place(&RealDisk, &site.store, &destination)
            .map_err(|error| cannot_create(error).in_file(&destination))
    }
}
