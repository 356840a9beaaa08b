//! Opening a store in one of Python's modes.

use std::path::{Path, PathBuf};

use chunkwell::remote::ensure_local;
use chunkwell::{ErrorKind, Io, Snapshot, Store, Verify};
use pyo3::prelude::*;

use crate::errors::{InvalidError, OrRaise, to_exception, warn};
use crate::interrupt::interruptible;
use crate::remote::Remote;
use crate::writer;

/// What another process needs to open the same store in the same way.
#[derive(Clone, PartialEq)]
pub(crate) struct Origin {
    pub(crate) path: PathBuf,
    pub(crate) verify: String,
    pub(crate) locks: bool,
    pub(crate) io: Io,
    /// For a remote store, whose `path` then has its secrets.
    pub(crate) remote: Option<Remote>,
}

impl Origin {
    /// The store at `path`, opened in the default way.
    pub(crate) fn at(path: &Path) -> Self {
        Self {
            path: path.to_owned(),
            verify: "once".into(),
            locks: true,
            io: Io::Auto,
            remote: None,
        }
    }

    /// A `shared` handle is one for unpickled stores.
    pub(crate) fn open(&self, py: Python<'_>, mode: &str, shared: bool) -> PyResult<Store> {
        let options = self.remote.as_ref().map_or_else(Store::options, Remote::options);
        let options = options.without_locks(!self.locks).trim_on_close(!shared);
        let options =
            options.detect_self_waits(true).verify(parse_verify(&self.verify)?).io(self.io);
        let options = match mode {
            "r" => options.read_only(true),
            "r+" => ensure_local(&self.path).map(|()| options.create(false)).or_raise()?,
            "a" | "w" => options.create(true),
            "x" => options.create_new(true),
            _ => {
                let message = format!("mode must be 'r', 'r+', 'a', 'w' or 'x', not {mode:?}");
                return Err(InvalidError::new_err(message));
            }
        };
        let store = py.detach(|| options.open(&self.path)).or_raise_for_path()?;
        // The handle falls back on reading, but a mode that asks for writing should say so now.
        if store.is_read_only()
            && let Err(error) = store.try_write()
            && error.kind() == ErrorKind::PermissionDenied
        {
            return Err(to_exception(&error));
        }
        if let Some(warning) = store.warning_of_tags() {
            warn_of_tags(py, &store, warning)?;
        }
        if mode == "w" {
            writer::with_txn(py, &store, None, |mut txn| {
                txn.clear_all().and_then(|()| txn.commit())
            })?;
        }
        Ok(store)
    }
}

pub(crate) fn read_tag(py: Python<'_>, store: &Store, name: &str) -> PyResult<Snapshot> {
    interruptible(py, |interrupt| store.read_tag_with(name, |_| interrupt.check()))
}

#[cold]
pub(crate) fn warn_of_tags(py: Python<'_>, store: &Store, warning: &str) -> PyResult<()> {
    let path = store.path().as_os_str().into_pyobject(py)?.repr()?;
    warn(py, "TagWarning", &format!("{path}: {warning}"))
}

pub(crate) fn parse_verify(verify: &str) -> PyResult<Verify> {
    match verify {
        "once" => Ok(Verify::Once),
        "always" => Ok(Verify::Always),
        "never" => Ok(Verify::Never),
        _ => Err(InvalidError::new_err(format!(
            "verify must be 'once', 'always' or 'never', not {verify:?}"
        ))),
    }
}

pub(crate) fn parse_io(io: &str) -> PyResult<Io> {
    [Io::Auto, Io::Cached, Io::Direct].into_iter().find(|way| way.to_string() == io).ok_or_else(
        || InvalidError::new_err(format!("io must be 'auto', 'cached' or 'direct', not {io:?}")),
    )
}
