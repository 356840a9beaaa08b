//! The formats that other libraries read and write. The Python package lends those libraries;
//! staging, progress and the commit stay here.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use super::destination::{Target, new_path};
use super::import_options::ImportOptions;
use super::job::{Meter, Summary};
use super::sources::Shards;
use crate::{Error, ErrorKind, Result, Snapshot, WriteTxn};

/// Takes a further count of bytes done and the total expected, or 0 to leave that as it is. It
/// may ask to stop.
pub type Advance<'a> = &'a mut dyn FnMut(u64, u64) -> Result<()>;

/// Reads and writes formats, which it knows by their names in lower case. Its errors name their file.
pub trait Delegate: Sync {
    /// Adds `sources` to the transaction, which it may take as long as it puts it back.
    fn import(
        &self,
        format: &str,
        sources: Sources<'_>,
        options: &ImportOptions,
        txn: &mut Option<WriteTxn>,
        advance: Advance<'_>,
    ) -> Result<Summary>;

    /// Makes a file or a folder at the first path, which is later renamed to the second.
    fn export(
        &self,
        format: &str,
        snapshot: &Snapshot,
        name: Option<&str>,
        paths: (&Path, &Path),
        advance: Advance<'_>,
    ) -> Result<Summary>;
}

/// The paths to read; each from the folder through which it was found; and their default name.
pub type Sources<'a> = (&'a [PathBuf], &'a [PathBuf], &'a str);

static DELEGATE: OnceLock<&dyn Delegate> = OnceLock::new();

/// Sets the delegate of this process, unless it has one.
pub fn install(delegate: &'static dyn Delegate) {
    DELEGATE.get_or_init(|| delegate);
}

/// A format's name, and the extra of the Python package that it needs.
#[derive(Clone, Copy)]
pub(super) struct Foreign(&'static str, &'static str);

pub(super) const PARQUET: Foreign = Foreign("Parquet", "arrow");
pub(super) const ARROW: Foreign = Foreign("Arrow", "arrow");
pub(super) const HDF5: Foreign = Foreign("HDF5", "hdf5");
pub(super) const LMDB: Foreign = Foreign("LMDB", "lmdb");

impl Foreign {
    pub(super) fn delegate(self, path: &Path) -> Result<&'static dyn Delegate> {
        DELEGATE.get().copied().ok_or_else(|| {
            let Self(format, extra) = self;
            let message = format!(
                "{format} needs the Python package; run `pip install 'chunkwell[{extra}]'`, \
                 and then this command as `python -m chunkwell`"
            );
            Error::new(ErrorKind::Unsupported, message).in_file(path)
        })
    }

    pub(super) fn import(
        self,
        shards: &Shards,
        target: &mut Target<'_>,
        options: &ImportOptions,
        meter: &mut Meter<'_>,
    ) -> Result<Summary> {
        let delegate = self.delegate(&shards.paths[0])?;
        let sources = (&shards.paths[..], &shards.within[..], &*shards.name);
        target.lend(0, meter, |txn, meter| {
            delegate.import(&self.0.to_lowercase(), sources, options, txn, &mut advancing(meter))
        })
    }

    pub(super) fn export(
        self,
        snapshot: &Snapshot,
        name: Option<&str>,
        destination: &Path,
        meter: &mut Meter<'_>,
    ) -> Result<Summary> {
        let (delegate, format) = (self.delegate(destination)?, self.0.to_lowercase());
        new_path(destination, |staging| {
            let paths = (staging, destination);
            let summary = delegate.export(&format, snapshot, name, paths, &mut advancing(meter))?;
            meter.finish().map(|()| summary)
        })
    }
}

fn advancing(meter: &mut Meter<'_>) -> impl FnMut(u64, u64) -> Result<()> {
    |bytes, total| {
        if total > 0 {
            meter.expect(total);
        }
        meter.advance(bytes)
    }
}
