//! The one error type. A message names the file, the cause and, where there is one, the remedy.

use std::fmt;
use std::io;
use std::path::{Path, PathBuf};

use crate::address::without_secrets;

/// The result of a call that can fail with an [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, for programs that react to some failures.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The operating system failed a call, for a reason that has no kind of its own.
    Io,
    /// The file, table, array or group does not exist.
    NotFound,
    /// The file, table, array or group exists already.
    AlreadyExists,
    /// The operating system refused access to a file.
    PermissionDenied,
    /// The disk or the quota is full. The last commit stands.
    DiskFull,
    /// Memory or address space ran out.
    OutOfMemory,
    /// The path holds something other than a store.
    NotAStore,
    /// The file or request needs a feature that this version or build lacks.
    Unsupported,
    /// The file is damaged or cut short.
    Corruption,
    /// An argument makes no sense.
    InvalidInput,
    /// A key, name or shape is beyond a stated limit.
    TooLarge,
    /// An index or range lies outside an array or value.
    OutOfBounds,
    /// The element type differs from the array's.
    TypeMismatch,
    /// The handle was opened for reading only.
    ReadOnly,
    /// Someone else holds what the call needs, and the call would not wait any longer.
    Busy,
    /// The file system has no locks, so writing needs an explicit option.
    NoLocks,
    /// An earlier failure ended this transaction, or this handle's right to write.
    Poisoned,
    /// A commit failed so late that it may or may not have taken effect.
    OutcomeUnknown,
    /// Nobody holds the snapshot any more, so its space may have been reused.
    Expired,
    /// A forked child used its parent's write transaction or loader.
    Forked,
    /// The caller's own callback asked to stop.
    Interrupted,
    /// The call would wait for its own thread's transaction. See
    /// [`Options::detect_self_waits`](crate::Options::detect_self_waits).
    Deadlock,
    /// The server of a remote store could not be reached, or kept failing, within the time limit.
    Unreachable,
}

/// A failure, which displays as a sentence.
///
/// ```
/// let error = chunkwell::Store::open("no-such-store.cw").unwrap_err();
/// assert_eq!(error.kind(), chunkwell::ErrorKind::NotFound);
/// assert!(error.to_string().starts_with("no-such-store.cw: cannot open the store"));
/// ```
pub struct Error(Box<Details>);

struct Details {
    kind: ErrorKind,
    message: String,
    path: Option<PathBuf>,
    source: Option<io::Error>,
}

impl Error {
    /// Makes an error, as a callback that wants to stop its caller may need to.
    #[cold]
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Details { kind, message: message.into(), path: None, source: None }))
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The file that the failure concerns, if it concerns one.
    pub fn path(&self) -> Option<&Path> {
        self.0.path.as_deref()
    }

    /// The operating system's error code, if it gave one.
    pub fn raw_os_error(&self) -> Option<i32> {
        self.0.source.as_ref().and_then(io::Error::raw_os_error)
    }

    /// A failed system call. `action` completes "cannot ...".
    #[cold]
    pub(crate) fn io(action: impl fmt::Display, source: io::Error) -> Self {
        use io::ErrorKind as Io;
        let (kind, remedy) = match source.kind() {
            Io::NotFound => (ErrorKind::NotFound, ""),
            Io::AlreadyExists => (ErrorKind::AlreadyExists, ""),
            Io::PermissionDenied | Io::ReadOnlyFilesystem => (ErrorKind::PermissionDenied, ""),
            Io::StorageFull | Io::QuotaExceeded => {
                (ErrorKind::DiskFull, "; make room on the disk and try again")
            }
            Io::OutOfMemory => (ErrorKind::OutOfMemory, ""),
            _ => (ErrorKind::Io, ""),
        };
        let mut error = Self::new(kind, format!("cannot {action}: {source}{remedy}"));
        error.0.source = Some(source);
        error
    }

    /// Bytes in a file that cannot be right.
    #[cold]
    pub(crate) fn corrupt(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Corruption, message)
    }

    /// Names the file, unless the error names one already.
    #[cold]
    pub(crate) fn in_file(mut self, path: &Path) -> Self {
        self.0.path.get_or_insert_with(|| without_secrets(path));
        self
    }

    /// Names the file, in place of any other.
    #[cold]
    pub(crate) fn renamed(mut self, path: &Path) -> Self {
        self.0.path = Some(without_secrets(path));
        self
    }

    /// Gives it the system's code for the like failure of a local file.
    #[cfg(feature = "remote")]
    pub(crate) fn with_code(mut self, code: i32) -> Self {
        self.0.source = Some(io::Error::from_raw_os_error(code));
        self
    }

    /// The same failure, for another of those whom it concerns.
    #[cfg(feature = "remote")]
    pub(crate) fn duplicate(&self) -> Self {
        let (message, path) = (self.0.message.clone(), self.0.path.clone());
        let source = self.raw_os_error().map(io::Error::from_raw_os_error);
        Self(Box::new(Details { kind: self.kind(), message, path, source }))
    }

    /// Puts `context` before the message.
    #[cold]
    pub(crate) fn context(mut self, context: impl fmt::Display) -> Self {
        self.0.message = format!("{context}: {}", self.0.message);
        self
    }

    /// Changes the kind and adds what follows from the failure.
    #[cold]
    pub(crate) fn leading_to(mut self, kind: ErrorKind, consequence: &str) -> Self {
        self.0.kind = kind;
        self.0.message = format!("{}; {consequence}", self.0.message);
        self
    }

    /// The message without the file's name.
    pub(crate) fn message(&self) -> &str {
        &self.0.message
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(path) = self.path() {
            write!(f, "{}: ", Printable(path.as_os_str().as_encoded_bytes()))?;
        }
        f.write_str(&self.0.message)
    }
}

/// Shows the sentence too, because `main` and `unwrap` print errors this way.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self} ({:?})", self.kind())
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.source.as_ref().map(|source| source as _)
    }
}

/// For `?` in code that returns [`io::Result`]. The error stays inside, for `downcast`.
impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        use io::ErrorKind as Io;
        let kind = match error.kind() {
            ErrorKind::Io => error.0.source.as_ref().map_or(Io::Other, io::Error::kind),
            ErrorKind::NotFound => Io::NotFound,
            ErrorKind::AlreadyExists => Io::AlreadyExists,
            ErrorKind::PermissionDenied | ErrorKind::ReadOnly => Io::PermissionDenied,
            ErrorKind::DiskFull => Io::StorageFull,
            ErrorKind::OutOfMemory => Io::OutOfMemory,
            ErrorKind::NotAStore | ErrorKind::Corruption => Io::InvalidData,
            ErrorKind::Unsupported | ErrorKind::NoLocks => Io::Unsupported,
            ErrorKind::InvalidInput
            | ErrorKind::TooLarge
            | ErrorKind::OutOfBounds
            | ErrorKind::TypeMismatch => Io::InvalidInput,
            ErrorKind::Busy => Io::ResourceBusy,
            ErrorKind::Deadlock => Io::Deadlock,
            ErrorKind::Unreachable => Io::HostUnreachable,
            _ => Io::Other,
        };
        // Callers repeat an interrupted call without end, and none of these is worth repeating.
        Self::new(if kind == Io::Interrupted { Io::Other } else { kind }, error)
    }
}

/// Whether `c` is a control character, or breaks or reorders the text around it.
pub(crate) fn acts_on_terminal(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Displays a user's bytes as text, with escapes for whatever a terminal would act on.
pub(crate) struct Printable<'a>(pub(crate) &'a [u8]);

impl fmt::Display for Printable<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for chunk in self.0.utf8_chunks() {
            for c in chunk.valid().chars() {
                if acts_on_terminal(c) {
                    write!(f, "{}", c.escape_default())?;
                } else {
                    write!(f, "{c}")?;
                }
            }
            for byte in chunk.invalid() {
                write!(f, "\\x{byte:02x}")?;
            }
        }
        Ok(())
    }
}
