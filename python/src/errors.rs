//! Turns the crate's errors into the exceptions of `chunkwell._errors`, and gives its warnings.

use std::cell::Cell;

use chunkwell::remote::is_address;
use chunkwell::{Error, ErrorKind};
use pyo3::import_exception;
use pyo3::prelude::*;

macro_rules! exceptions {
    ($($class:ident),*) => {
        $(import_exception!(chunkwell._errors, $class);)*

        /// Leaves no class to be imported on first use; see [`crate::once`].
        pub(crate) fn import_all(py: Python<'_>) {
            $(py.get_type::<$class>();)*
        }
    };
}

exceptions! {
    AccessError, BusyError, ClosedError, CorruptionError, DiskFullError, ExistsError, ExpiredError,
    IndexingError, InvalidError, NotAStoreError, NotFoundError, OutOfMemoryError,
    OutcomeUnknownError, PathExistsError, PathNotFoundError, ReadOnlyError, StorageError,
    TransactionError, UnreachableError, UnsupportedError, WrongTypeError
}

thread_local! {
    /// What a signal handler has raised while this thread waited for the network. It takes the place
    /// of the next error, and every wait fails until then.
    pub(crate) static RAISED: Cell<Option<PyErr>> = const { Cell::new(None) };
}

/// Lets `?` raise the crate's errors.
pub(crate) trait OrRaise<T> {
    /// Converts the error with [`to_exception`].
    fn or_raise(self) -> PyResult<T>;

    /// The same for a call that opens or makes a file, where "not found" and "exists" are about
    /// the path.
    fn or_raise_for_path(self) -> PyResult<T>;
}

impl<T> OrRaise<T> for chunkwell::Result<T> {
    #[inline]
    fn or_raise(self) -> PyResult<T> {
        self.map_err(|error| to_exception(&error))
    }

    fn or_raise_for_path(self) -> PyResult<T> {
        self.map_err(|error| convert(&error, true))
    }
}

/// The exception for `error`. It may be made without the GIL.
#[cold]
pub(crate) fn to_exception(error: &Error) -> PyErr {
    convert(error, error.raw_os_error().is_some())
}

fn convert(error: &Error, about_path: bool) -> PyErr {
    if let Some(raised) = RAISED.take() {
        return raised;
    }
    let message = error.to_string();
    // `OSError` takes `errno` from its arguments. Windows codes are not `errno` values.
    let errno = error.raw_os_error().filter(|_| cfg!(unix));
    macro_rules! os_error {
        ($class:ident) => {
            match errno {
                Some(errno) => $class::new_err((errno, message)),
                None => $class::new_err(message),
            }
        };
    }
    match error.kind() {
        ErrorKind::NotFound if about_path => os_error!(PathNotFoundError),
        ErrorKind::AlreadyExists if about_path => os_error!(PathExistsError),
        ErrorKind::PermissionDenied => os_error!(AccessError),
        ErrorKind::DiskFull => os_error!(DiskFullError),
        ErrorKind::OutcomeUnknown => os_error!(OutcomeUnknownError),
        ErrorKind::NotFound => NotFoundError::new_err(message),
        ErrorKind::AlreadyExists => ExistsError::new_err(message),
        ErrorKind::OutOfMemory => OutOfMemoryError::new_err(message),
        ErrorKind::NotAStore => NotAStoreError::new_err(message),
        ErrorKind::Unsupported => UnsupportedError::new_err(message),
        ErrorKind::NoLocks => UnsupportedError::new_err(message + " (in Python, `locks=False`)"),
        ErrorKind::Corruption => CorruptionError::new_err(message),
        ErrorKind::InvalidInput | ErrorKind::TooLarge => InvalidError::new_err(message),
        ErrorKind::OutOfBounds => IndexingError::new_err(message),
        ErrorKind::TypeMismatch => WrongTypeError::new_err(message),
        ErrorKind::Unreachable => UnreachableError::new_err(message),
        ErrorKind::ReadOnly if error.path().is_some_and(is_address) => {
            ReadOnlyError::new_err(message)
        }
        ErrorKind::ReadOnly => ReadOnlyError::new_err(message + " (in Python, mode 'r+' or 'a')"),
        ErrorKind::Busy => BusyError::new_err(message),
        ErrorKind::Poisoned | ErrorKind::Forked => TransactionError::new_err(message),
        ErrorKind::Deadlock => TransactionError::new_err(message + " (txn[key], txn.arrays[name])"),
        ErrorKind::Expired => ExpiredError::new_err(message),
        _ => os_error!(StorageError),
    }
}

/// Gives a warning of the class `category`, on the line of the program that made the call.
#[cold]
pub(crate) fn warn(py: Python<'_>, category: &str, message: &str) -> PyResult<()> {
    let errors = py.import("chunkwell._errors")?;
    errors.call_method1("warn", (errors.getattr(category)?, message)).map(drop)
}

/// Runs a destructor's `work`. Python prints its error, as for a file that fails to close.
pub(crate) fn report_unraisable(py: Python<'_>, work: impl FnOnce() -> PyResult<()>) {
    let in_flight = PyErr::take(py);
    if let Err(error) = work() {
        error.write_unraisable(py, None);
    }
    if let Some(error) = in_flight {
        error.restore(py);
    }
}
