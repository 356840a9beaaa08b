//! Direct reads that are short, refused or failed, and of damaged bytes.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use chunkwell::testing::{Call, Disk, RealDisk};
use chunkwell::{ErrorKind, Io, Store};

use crate::{Filled, is_direct, key, value};

const LENS: [usize; 6] = [2000, 3000, 110_000, 4000, 2_000_000, 5000];

/// A disk whose direct reads go through a function, which can make the real one.
struct Faulty<F>(F);

impl<F> Disk for Faulty<F>
where
    F: Fn(u64, &mut dyn FnMut() -> io::Result<usize>) -> io::Result<usize> + Send + Sync,
{
    fn read_at(&self, file: &File, bytes: &mut [u8], offset: u64) -> io::Result<usize> {
        let mut read = || RealDisk.read_at(file, bytes, offset);
        if is_direct(file) { self.0(offset, &mut read) } else { read() }
    }
}

fn open(filled: &Filled, disk: impl Disk + 'static) -> Store {
    Store::options().io(Io::Direct).disk(Arc::new(disk)).open(&filled.path).unwrap()
}

fn open_faulty(
    filled: &Filled,
    fault: impl Fn(u64, &mut dyn FnMut() -> io::Result<usize>) -> io::Result<usize>
    + Send
    + Sync
    + 'static,
) -> Store {
    open(filled, Faulty(fault))
}

fn offset_of(filled: &Filled, number: usize) -> u64 {
    let (image, start) = (std::fs::read(&filled.path).unwrap(), value(number, 24));
    (0..image.len()).step_by(64).find(|&at| image[at..].starts_with(&start)).unwrap() as u64
}

#[test]
fn short_and_interrupted_reads_are_finished() {
    let filled = Filled::new(LENS);
    for most in [0, 1, 700, 4096, 50_001] {
        let calls = AtomicUsize::new(0);
        let store = open_faulty(&filled, move |_, read| match calls.fetch_add(1, Relaxed) % 3 {
            0 => Err(io::ErrorKind::Interrupted.into()),
            _ => read().map(|len| len.min(most)),
        });
        filled.assert_batch(&store.read().unwrap(), &filled.shuffled(0));
        store.check().unwrap();
    }
}

#[test]
fn a_file_system_that_refuses_gets_cached_reads() {
    struct Refusing;
    impl Disk for Refusing {
        fn permit(&self, call: Call) -> io::Result<()> {
            if call == Call::OpenDirect { Err(io::ErrorKind::InvalidInput.into()) } else { Ok(()) }
        }
    }
    let filled = Filled::new(LENS);
    let at_read = open_faulty(&filled, |_, _| Err(io::ErrorKind::InvalidInput.into()));
    for store in [open(&filled, Refusing), at_read] {
        filled.assert_batch(&store.read().unwrap(), &filled.shuffled(0));
        let stats = store.stats().unwrap();
        assert!(stats.io == Io::Cached && stats.io_reason.contains("not available"), "{stats:?}");
    }
}

#[test]
fn a_bad_sector_is_an_error_that_costs_only_its_own_value() {
    let filled = Filled::new(LENS);
    let bad = offset_of(&filled, 2) + 50_000;
    let store = open_faulty(&filled, move |offset, read| match read()? as u64 {
        len if (offset..offset + len).contains(&bad) => {
            Err(io::Error::from_raw_os_error(libc::EIO))
        }
        len => Ok(len as usize),
    });
    let mut outs = vec![Vec::new(); 4];
    let error = store.read().unwrap().get_many_into(&[0, 1, 2, 3].map(key), &mut outs).unwrap_err();
    assert!(error.kind() == ErrorKind::Io && error.to_string().contains(&key(2)), "{error}");
    assert!(outs.iter().all(Vec::is_empty));

    let report = store.salvage_to(filled.dir.path().join("saved.cw")).unwrap();
    assert_eq!((report.entries, &report.damage[0].key), (5, &Some(key(2).into_bytes())));
}

#[test]
fn damage_is_noticed_at_every_read() {
    let filled = Filled::new(LENS);
    let store = filled.direct();
    let (snapshot, file) =
        (store.read().unwrap(), File::options().write(true).open(&filled.path).unwrap());
    filled.assert_batch(&snapshot, &filled.shuffled(0));
    // The last two bytes are in the values' lists of checksums.
    for (number, within) in [(1, 2999), (2, 40_000), (4, 1_999_999), (2, 110_003), (4, 2_000_100)] {
        let (at, image) =
            (offset_of(&filled, number) + within, std::fs::read(&filled.path).unwrap());
        file.write_all_at(&[!image[at as usize]], at).unwrap();
        let single = snapshot.get_into(key(number), &mut Vec::new());
        let batch = snapshot.get_many_into(&[0, number].map(key), &mut [Vec::new(), Vec::new()]);
        let kinds = [single.unwrap_err(), batch.unwrap_err()].map(|error| error.kind());
        assert_eq!(kinds, [ErrorKind::Corruption; 2]);
        assert_eq!(store.inspect().unwrap().damage.len(), 1);
        file.write_all_at(&[image[at as usize]], at).unwrap();
    }
    store.check().unwrap();
}
