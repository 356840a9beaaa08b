//! What is built under a hidden name, and gets its real one only when it is complete.
//!
//! The hidden name follows from the real one, and a lock says whether someone is building there.
//! So what a killed process leaves behind is cleared away by the next attempt.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::format::features::Features;
use crate::os::RealDisk;
use crate::store::create::{LockFile, link_into_place, sibling};
use crate::store::open::{cannot_create, open};
use crate::store::options::Options;
use crate::store::wait::{Wait, busy};
use crate::store::write::{Owner, WriteTxn, close_needing};
use crate::{Error, ErrorKind, Result};

const STORE_NAME: &str = "store";

pub(crate) struct StagedFile {
    owner: Arc<Owner>,
    staging: StagingPath,
    destination: PathBuf,
    /// Features of a newer version, which what is copied into it may need.
    pub(super) needs: Features,
}

/// A hidden name that nobody else builds under. The file or folder that has it goes when this does.
pub(crate) struct StagingPath {
    path: PathBuf,
    _lock: LockFile,
}

impl StagingPath {
    /// `failed` describes a refusal by the system.
    pub(crate) fn claim(destination: &Path, failed: impl Fn(io::Error) -> Error) -> Result<Self> {
        crate::remote::ensure_local(destination)?;
        let absolute = std::path::absolute(destination).map_err(&failed)?;
        let lock = LockFile::try_take(&sibling(&absolute, "building")).map_err(failed)?;
        let busy =
            || Error::new(ErrorKind::Busy, "another process is building it").in_file(destination);
        let staging = Self { path: sibling(&absolute, "partial"), _lock: lock.ok_or_else(busy)? };
        staging.clear();
        Ok(staging)
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    fn clear(&self) {
        let _ = fs::remove_file(&self.path).or_else(|_| fs::remove_dir_all(&self.path));
    }
}

impl Drop for StagingPath {
    fn drop(&mut self) {
        self.clear();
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
        let staging = StagingPath::claim(destination, cannot_create)?;
        // A folder, because creating a store takes a temporary file that a kill would leave too.
        fs::create_dir(staging.path()).map_err(cannot_create)?;
        let path = staging.path().join(STORE_NAME);
        // Nobody else knows the file, so file systems without them work too.
        let owner = open(&Options::new().create_new(true).without_locks(true), &path)?;
        Ok(Self { owner, staging, destination: destination.to_owned(), needs: Features::NONE })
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
        let Self { owner, staging, destination, needs } = self;
        close_needing(&owner.0, needs).map_err(|error| error.renamed(&destination))?;
        drop(owner);
        link_into_place(&RealDisk, &staging.path().join(STORE_NAME), &destination)
            .map_err(|error| cannot_create(error).in_file(&destination))
    }
}
