//! Creating a store, and deciding whether a file can be opened as one and at which commit.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::create::create_whole;
use super::handle::Handle;
use super::options::Options;
use super::pin::{self, Pin};
use super::read::walk::verify_deferred;
use super::rollback::has_lost_a_root;
use super::write::Owner;
use crate::format::DATA_START;
use crate::format::header::{self, IDENTITY_LEN, Identity, TEST_LOCK};
use crate::format::root::{Root, Slots};
use crate::os::{self, DataFile, FileSystem};
use crate::pager::{Budget, Origin, StoreFile, Verify};
use crate::remote::{self, Remote};
use crate::{Error, ErrorKind, Result};

/// The file's name in LMDB's directory layout, which programs that came from LMDB keep.
const NAME_IN_DIRECTORY: &str = "data.mdb";

pub(super) fn open(options: &Options, path: &Path) -> Result<Arc<Owner>> {
    if remote::is_address(path) {
        return open_remote(options, path).map_err(|it| it.renamed(path));
    }
    let inner = path.join(NAME_IN_DIRECTORY);
    let path = if inner.is_file() { &inner } else { path };
    open_file(options, path).map_err(|error| error.in_file(path))
}

fn open_remote(options: &Options, address: &Path) -> Result<Arc<Owner>> {
    let refusal = (ErrorKind::ReadOnly, remote::READ_ONLY);
    if options.create || options.create_new {
        return Err(Error::new(refusal.0, refusal.1));
    }
    let accept = |header: &[u8], len| identify(header, len, options.allow_truncated);
    let (remote, identity) = Remote::open(address, &options.remote, accept)?;
    let origin =
        Origin::of_remote(remote, options.budget.as_ref().unwrap_or_else(|| Budget::of_process()))?;
    // Bytes from the network are never trusted. Nobody writes them, so a pin needs no lock.
    let verify = if options.verify == Verify::Never { Verify::Once } else { options.verify };
    let file = Arc::new(StoreFile::new(origin, identity.store_id, verify, false)?);
    identity.features.with(file.newest_in(&file.slots())?.features).ensure_readable()?;
    settle(&file, options)?;
    look_for_a_lost_root(&file)?;
    Ok(Arc::new(Owner(Arc::new(Handle::new(file, options, Some(refusal))?))))
}

fn open_file(options: &Options, path: &Path) -> Result<Arc<Owner>> {
    let read_only = options.read_only || options.allow_truncated || options.tag.is_some();
    if read_only && (options.create || options.create_new) {
        return Err(Error::new(
            ErrorKind::InvalidInput,
            "a store cannot be both created and opened read-only",
        ));
    }
    if path.is_dir() {
        return Err(Error::new(
            ErrorKind::NotAStore,
            "not a Chunkwell store: it is a directory, and a store is one file; \
             `chunkwell pack` makes a store of a folder",
        ));
    }
    if options.create_new || (options.create && !path.exists()) {
        create(options, path)?;
    }

    let reason = match options.tag {
        Some(_) => "the store was opened at a tag, which never changes; open it for writing",
        None => "the store was opened read-only; open it for writing",
    };
    let mut refusal = read_only.then_some((ErrorKind::ReadOnly, reason));
    let data = match DataFile::open(path, !read_only, options.disk.clone()) {
        Err(error)
            if matches!(
                error.kind(),
                io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem
            ) =>
        {
            refusal.get_or_insert((
                ErrorKind::PermissionDenied,
                "this user may read the file but not write it",
            ));
            DataFile::open(path, false, options.disk.clone())
        }
        result => result,
    };
    let data = data.map_err(|error| Error::io("open the store", error))?;
    let unreadable = |error| Error::io("read the header", error);
    let len = data.len().map_err(unreadable)?;
    let mut header = vec![0; len.min(DATA_START) as usize];
    data.read_exact_at(&mut header, 0).map_err(unreadable)?;
    let identity = identify(&header, len, options.allow_truncated)?;
    let has_locks = takes_locks(&data, options, refusal.is_none())?;
    let budget = options.budget.as_ref().unwrap_or_else(|| Budget::of_process());
    let origin = Origin::new(Arc::new(data), options.io, budget)?;
    let file = Arc::new(StoreFile::new(origin, identity.store_id, options.verify, has_locks)?);
    let features = identity.features.with(file.newest_in(&file.slots())?.features);
    features.ensure_readable()?;
    refusal = refusal.or(features.refusal());
    if !file.has_locks() && !options.without_locks {
        let remedy = "this file system has no locks, which keep a writer from harming others; move the store, \
                      or open it with the `without_locks` option while nothing else has it open";
        refusal.get_or_insert((ErrorKind::NoLocks, remedy));
    }
    settle(&file, options)?;
    look_for_a_lost_root(&file)?;
    let handle = Handle::new(file, options, refusal)?;
    // There each new pin drops the file from the cache, so forked workers had better inherit one.
    if matches!(handle.file.data.file_system(), FileSystem::Nfs | FileSystem::Fuse) {
        handle.newest()?;
    }
    Ok(Arc::new(Owner(Arc::new(handle))))
}

/// Decided once, at open: a lock that fails later must be an error and not a read without a pin.
fn takes_locks(data: &DataFile, options: &Options, is_writable: bool) -> Result<bool> {
    // NFS drops the file from the cache for each lock, so a finished file is read without any.
    let is_finished = || !is_writable && data.is_write_protected();
    if data.file_system() == FileSystem::Nfs && (options.without_locks || is_finished()) {
        return Ok(false);
    }
    match data.test_lock(TEST_LOCK) {
        Ok(is_free) => Ok(is_free || !options.without_locks),
        Err(error) if os::means_no_locks(&error) => Ok(false),
        Err(error) => Err(pin::failed(error)),
    }
}

fn create(options: &Options, path: &Path) -> Result<()> {
    let root = Root::first(u128::from(os::random()) << 64 | u128::from(os::random()), os::random());
    match create_whole(&*options.disk, path, &header::new_file(&root)) {
        // Whoever loses a race to create the store opens the winner's.
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists && !options.create_new => Ok(()),
        result => result.map_err(cannot_create),
    }
}

pub(super) fn cannot_create(error: io::Error) -> Error {
    let error = Error::io("create the store", error);
    match error.kind() {
        kind @ ErrorKind::NotFound => error.leading_to(kind, "create its folder first"),
        _ => error,
    }
}

/// `header` is the start of a file of `len` bytes.
fn identify(header: &[u8], len: u64, allow_damage: bool) -> Result<Identity> {
    let identity =
        Identity::decode(&header[..header.len().min(IDENTITY_LEN)]).or_else(|error| {
            // Every root carries the store's id too.
            let slots = Slots::in_header(header);
            let features = slots.features();
            match slots.0.iter().flatten().next().filter(|_| error.kind() != ErrorKind::Unsupported)
            {
                Some(root) if allow_damage || Identity::roots_stand_in(&error, features) => {
                    Ok(Identity { store_id: root.store_id, features })
                }
                Some(_) if error.kind() == ErrorKind::NotAStore => Err(damaged_start()),
                _ => Err(error),
            }
        })?;
    if len < DATA_START { Err(header::cut_short(len, DATA_START)) } else { Ok(identity) }
}

fn damaged_start() -> Error {
    Error::corrupt(
        "the start of the file is damaged; `chunkwell copy --salvage` saves what is intact",
    )
}

/// Decides which commit stands. A deferred one may have met a power cut, so it must prove itself.
fn settle(file: &Arc<StoreFile>, options: &Options) -> Result<()> {
    loop {
        let (root, _claim) = Pin::claim_newest(file)?;
        let len = file.len()?;
        let outcome = match () {
            () if len < root.end && !options.allow_truncated => {
                Err(header::cut_short(len, root.end))
            }
            #[cfg(feature = "testing")]
            () if options.tuning.trust_deferred_roots => Ok(()),
            () if root.is_deferred() => verify_deferred(file, &root, |_| Ok(())),
            () => Ok(()),
        };
        match outcome {
            Err(error) if error.kind() == ErrorKind::Corruption => {
                let slots = file.slots();
                if file.newest_in(&slots)?.id != root.id {
                    // A writer has moved on meanwhile, and may have trimmed the file.
                } else if !root.is_deferred()
                    || !file.reject(slots.deferred().map(|root| root.id).collect())
                {
                    return Err(error);
                }
            }
            outcome => return outcome,
        }
    }
}

/// A damaged deferred root counts for nothing, and leaves no commit to fail its verification.
fn look_for_a_lost_root(file: &StoreFile) -> Result<()> {
    // A root that is being written looks the same, but not for long.
    for pause in [0, 1, 10, 50] {
        std::thread::sleep(Duration::from_millis(pause));
        let slots = file.slots();
        if !has_lost_a_root(file, &slots, &file.newest_in(&slots)?) {
            return Ok(());
        }
    }
    file.set_rolled_back();
    Ok(())
}
