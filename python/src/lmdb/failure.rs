//! Failures that become the exceptions of `chunkwell.lmdb._errors`.
//!
//! Making an exception runs Python code, so it happens only once every lock has been released.

use std::borrow::Cow;

use pyo3::prelude::*;

use crate::errors::to_exception;

pub(super) type Result<T> = std::result::Result<T, Failure>;

pub(super) enum Failure {
    /// The name of an exception class, and what happened.
    Lmdb(&'static str, Cow<'static, str>),
    /// Any exception. One of Chunkwell's is turned into its counterpart.
    Other(PyErr),
}

impl Failure {
    #[cold]
    pub(super) fn new(class: &'static str, what: impl Into<Cow<'static, str>>) -> Self {
        Self::Lmdb(class, what.into())
    }

    #[cold]
    pub(super) fn closed() -> Self {
        Self::new("Error", "the environment, transaction or cursor is closed")
    }

    #[cold]
    pub(super) fn self_wait() -> Self {
        let what =
            "this thread already has a write transaction on the file, and would wait for itself";
        Self::new("Error", what)
    }

    #[cold]
    pub(super) fn no_duplicates() -> Self {
        Self::new("IncompatibleError", "this call needs duplicate keys, which are not supported")
    }

    #[cold]
    pub(super) fn unpositioned() -> Self {
        Self::new("InvalidParameterError", "the cursor has no position")
    }

    #[cold]
    pub(super) fn no_database() -> Self {
        let what = "the database has been dropped, or did not exist when this transaction began";
        Self::new("InvalidParameterError", what)
    }
}

impl From<PyErr> for Failure {
    fn from(error: PyErr) -> Self {
        Self::Other(error)
    }
}

impl From<chunkwell::Error> for Failure {
    fn from(error: chunkwell::Error) -> Self {
        Self::Other(to_exception(&error))
    }
}

impl From<Failure> for PyErr {
    #[cold]
    fn from(failure: Failure) -> Self {
        Python::attach(|py| {
            let exception = py.import("chunkwell.lmdb._errors").and_then(|errors| match failure {
                Failure::Lmdb(class, what) => {
                    errors.call_method1("make", (errors.getattr(class)?, what))
                }
                Failure::Other(error) => errors.call_method1("translate", (error.into_value(py),)),
            });
            exception.map_or_else(|error| error, Self::from_value)
        })
    }
}
