//! Folders and files that only this user can read. On Windows they inherit the folder's rights.

use std::fs::{DirBuilder, OpenOptions};
use std::io;
#[cfg(unix)]
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::Path;

/// A name for this user, which can be part of a file's.
pub(crate) fn user() -> String {
    #[cfg(unix)]
    // SAFETY: the call has no arguments and cannot fail.
    return unsafe { libc::geteuid() }.to_string();
    #[cfg(not(unix))]
    std::env::var("USERNAME").unwrap_or_default().replace(|c: char| !c.is_alphanumeric(), "_")
}

/// Makes a folder, and any above it, unless it exists. Fails if it is another user's, or a link.
pub(crate) fn create_private_folder(folder: &Path) -> io::Result<()> {
    if !folder.is_dir() {
        folder.parent().map_or(Ok(()), std::fs::create_dir_all)?;
        let mut builder = DirBuilder::new();
        #[cfg(unix)]
        builder.mode(0o700);
        builder.recursive(true).create(folder)?;
    }
    #[cfg(unix)]
    if !folder.symlink_metadata().is_ok_and(|it| it.is_dir() && it.uid().to_string() == user()) {
        return Err(io::Error::new(
            io::ErrorKind::PermissionDenied,
            "it is not this user's folder",
        ));
    }
    Ok(())
}

/// Makes an empty file, unless it exists.
pub(crate) fn create_private_file(path: &Path) -> io::Result<()> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    options.mode(0o600);
    options.append(true).create(true).open(path).map(drop)
}
