//! What stands in for a remote object in a build that has no network code.

use std::path::Path;
use std::sync::Arc;

use super::settings::{Purpose, Settings};
use crate::format::Extent;
use crate::os::DataFile;
use crate::{Error, ErrorKind, Result};

fn absent() -> Error {
    let message = "this build reads no remote stores; turn on the cargo feature \"remote\"";
    Error::new(ErrorKind::Unsupported, message)
}

#[cfg(feature = "convert")]
pub(crate) fn list(_: &Path, _: &Settings, _: &str, _: bool) -> Result<Vec<String>> {
    Err(absent())
}

pub(crate) enum Remote {}

pub(crate) enum Download {}

impl Download {
    pub(crate) fn wait(self) -> Result<Vec<Vec<u8>>> {
        match self {}
    }
}

impl Remote {
    pub(crate) fn open<T>(
        _: &Path,
        _: &Settings,
        _: impl FnOnce(&[u8], u64) -> Result<T>,
    ) -> Result<(Self, T)> {
        Err(absent())
    }

    pub(crate) fn data(&self) -> &Arc<DataFile> {
        match *self {}
    }

    pub(crate) fn address(&self) -> &Path {
        match *self {}
    }

    pub(crate) fn len(&self) -> u64 {
        match *self {}
    }

    pub(crate) fn has(&self, _: Extent) -> bool {
        match *self {}
    }

    pub(crate) fn prefetch(&self, _: &[Extent], _: Purpose) {
        match *self {}
    }

    pub(crate) fn fill(&self, _: &[Extent], _: Purpose) -> Result<bool> {
        match *self {}
    }

    pub(crate) fn download(&self, _: &[Extent]) -> Result<Download> {
        match *self {}
    }

    pub(crate) fn repair(&self, _: u64, _: &[u8]) -> bool {
        match *self {}
    }

    pub(crate) fn explain(&self, _: Error) -> Error {
        match *self {}
    }

    pub(crate) fn spare(&self, _: Extent) -> Option<&[u8]> {
        match *self {}
    }

    pub(crate) fn keep_spare(&self, _: Extent, _: Vec<u8>, _: Purpose) -> Result<&[u8]> {
        match *self {}
    }

    pub(crate) fn no_room(&self) -> Error {
        match *self {}
    }
}
