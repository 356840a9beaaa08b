//! Writes a table out as files.
//!
//! Nothing is written outside the folder: keys are checked part by part, and no link that is
//! already in the folder is followed. A file is whole or absent.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use crate::convert::destination::{ensure_room, folder_of};
use crate::convert::job::{Meter, Progress, Summary};
use crate::convert::paths::path_of;
use crate::convert::values::{table_of, write_value};
use crate::store::StagingPath;
use crate::{Error, ErrorKind, Result, Snapshot, Value};

/// How [`unpack`] works.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct UnpackOptions {
    /// The table to read, in place of the main one.
    pub table: Option<String>,
    /// Writes only the keys that start with these bytes.
    pub prefix: Vec<u8>,
    /// Accepts a folder that is not empty, and replaces files of the same name in it.
    pub overwrite: bool,
}

/// Writes each value to the file below `folder` that its key names.
///
/// Keys that name no file below `folder` are listed in the summary. If the call fails, or
/// `progress` returns an error, the files that were finished stay.
///
/// ```
/// use chunkwell::convert::{UnpackOptions, unpack};
///
/// # let folder = tempfile::tempdir()?;
/// # let store = chunkwell::Store::create(folder.path().join("data.cw"))?;
/// # let out = folder.path().join("out");
/// let mut txn = store.write()?;
/// txn.put("notes/a.txt", "first")?;
/// txn.put("../outside", "never written")?;
/// txn.commit()?;
///
/// let summary = unpack(&store.read()?, &out, &UnpackOptions::default(), |_| Ok(()))?;
/// assert_eq!(std::fs::read(out.join("notes/a.txt"))?, b"first");
/// assert_eq!(summary.skipped[0].name, b"../outside");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn unpack(
    snapshot: &Snapshot,
    folder: impl AsRef<Path>,
    options: &UnpackOptions,
    mut progress: impl FnMut(Progress) -> Result<()>,
) -> Result<Summary> {
    unpack_table(snapshot, folder.as_ref(), options, &mut Meter::new(&mut progress))
}

fn unpack_table(
    snapshot: &Snapshot,
    folder: &Path,
    options: &UnpackOptions,
    meter: &mut Meter<'_>,
) -> Result<Summary> {
    crate::remote::ensure_local(folder)?;
    let table = table_of(snapshot, options.table.as_deref())?;
    let is_in_use = fs::read_dir(folder).is_ok_and(|mut within| within.next().is_some());
    if is_in_use && !options.overwrite {
        let message = "the folder is not empty; choose another, or turn overwrite on";
        return Err(Error::new(ErrorKind::AlreadyExists, message).in_file(folder));
    }
    let mut total = 0u64;
    for key in table.prefix(&options.prefix).keys() {
        total = total.saturating_add(table.value_len(key?)?.unwrap_or(0));
        meter.poll()?;
    }
    meter.expect(total);
    if !is_in_use {
        ensure_room(if folder.is_dir() { folder } else { folder_of(folder) }, total)?;
    }
    fs::create_dir_all(folder)
        .map_err(|error| Error::io("create the folder", error).in_file(folder))?;

    let mut target =
        Target { root: folder, store: snapshot.path(), is_in_use, made: PathBuf::new() };
    let mut summary = Summary::default();
    for value in table.prefix(&options.prefix).found() {
        let value = value?;
        meter.poll()?;
        match target.write(value, meter) {
            Ok(()) => {
                summary.entries += 1;
                summary.bytes += value.len();
            }
            Err(Failure::Skip(reason)) => summary.skip(value.key(), reason),
            Err(Failure::Stop(error)) => return Err(error),
        }
    }
    meter.finish()?;
    Ok(summary)
}

enum Failure {
    /// This key cannot be a file; others can.
    Skip(&'static str),
    Stop(Error),
}

impl Failure {
    fn creating(path: &Path, error: io::Error) -> Self {
        use io::ErrorKind as Io;
        match error.kind() {
            Io::AlreadyExists | Io::IsADirectory | Io::NotADirectory => {
                Self::Skip("a file, link or folder is in its way")
            }
            Io::InvalidFilename | Io::InvalidInput => {
                Self::Skip("the file system refuses its name, which may be too long")
            }
            _ => Self::Stop(Error::io("create it", error).in_file(path)),
        }
    }
}

struct Target<'a> {
    root: &'a Path,
    store: &'a Path,
    is_in_use: bool,
    /// The last folder made, relative to the root. It and those above it are no links.
    made: PathBuf,
}

impl Target<'_> {
    fn write(&mut self, value: Value<'_>, meter: &mut Meter<'_>) -> Result<(), Failure> {
        let relative = path_of(value.key()).map_err(Failure::Skip)?;
        self.make_folders(relative.parent().unwrap_or(Path::new("")))?;
        let path = self.root.join(relative);
        let mut copy_into = |mut file: &File| {
            write_value(value, &mut file, &mut |bytes| meter.advance(bytes))
                .map_err(|error| Failure::Stop(error.in_file(&path)))
        };
        let refused = |error| Failure::creating(&path, error);
        match File::create_new(&path) {
            Ok(file) => copy_into(&file).inspect_err(|_| drop(fs::remove_file(&path))),
            Err(error) if self.is_in_use && error.kind() == io::ErrorKind::AlreadyExists => {
                if path.is_file() && same_file::is_same_file(&path, self.store).unwrap_or(false) {
                    return Err(Failure::Skip("it would replace the store being read"));
                }
                // The old file stays until the new one is whole, and a link is replaced itself.
                let failed = |error| Error::io("create it", error).in_file(&path);
                let staging = StagingPath::claim(&path, failed).map_err(Failure::Stop)?;
                copy_into(&File::create_new(staging.path()).map_err(refused)?)?;
                fs::rename(staging.path(), &path).map_err(refused)
            }
            Err(error) => Err(refused(error)),
        }
    }

    fn make_folders(&mut self, relative: &Path) -> Result<(), Failure> {
        while !relative.starts_with(&self.made) {
            self.made.pop();
        }
        for part in relative.iter().skip(self.made.iter().count()) {
            let path = self.root.join(&self.made).join(part);
            if let Err(error) = fs::create_dir(&path)
                && !path.symlink_metadata().is_ok_and(|found| found.is_dir())
            {
                return Err(Failure::creating(&path, error));
            }
            self.made.push(part);
        }
        Ok(())
    }
}
