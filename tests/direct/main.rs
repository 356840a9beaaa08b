//! Reads that go past the page cache: what they give, and when they are chosen.
#![cfg(all(feature = "testing", target_os = "linux"))]
#![allow(clippy::unwrap_used, reason = "helpers fail a test by panicking")]

mod choice;
mod faults;
mod reading;

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use chunkwell::testing::{Disk, RealDisk};
use chunkwell::{Io, Snapshot, Store};
use tempfile::TempDir;

fn key(number: usize) -> String {
    format!("{number:06}")
}

/// Bytes that depend on the number and on their position.
fn value(number: usize, len: usize) -> Vec<u8> {
    let words: Vec<u64> = (0..len.div_ceil(8)).map(|at| (number << 32 | at) as u64).collect();
    bytemuck::cast_slice(&words)[..len].to_vec()
}

/// A closed store with a value of each length, none of which is in memory.
struct Filled {
    path: PathBuf,
    lens: Vec<usize>,
    dir: TempDir,
}

impl Filled {
    fn new(lens: impl IntoIterator<Item = usize>) -> Self {
        // The build's own folder is on a disk, which the system's temporary one need not be.
        let dir = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let (path, lens) = (dir.path().join("data.cw"), lens.into_iter().collect::<Vec<_>>());
        let mut txn = Store::create(&path).unwrap().write().unwrap();
        for (number, &len) in lens.iter().enumerate() {
            txn.put(key(number), value(number, len)).unwrap();
        }
        txn.commit().unwrap();
        evict(&path);
        Self { path, lens, dir }
    }

    fn direct(&self) -> Store {
        let store = Store::options().io(Io::Direct).open(&self.path).unwrap();
        assert_eq!(store.stats().unwrap().io, Io::Direct, "these tests need direct reads");
        store
    }

    /// Every number, in an order that depends on the epoch.
    fn shuffled(&self, epoch: u64) -> Vec<usize> {
        let mut numbers: Vec<_> = (0..self.lens.len()).collect();
        numbers.sort_by_key(|&at| xxhash_rust::xxh3::xxh3_64_with_seed(&at.to_le_bytes(), epoch));
        numbers
    }

    fn assert_batch(&self, snapshot: &Snapshot, numbers: &[usize]) {
        let keys: Vec<_> = numbers.iter().copied().map(key).collect();
        let mut outs = vec![vec![1; 3]; keys.len()];
        assert!(!snapshot.get_many_into(&keys, &mut outs).unwrap().contains(&false));
        for (&number, out) in numbers.iter().zip(outs) {
            assert!(out == value(number, self.lens[number]), "value {number}");
        }
    }
}

fn evict(path: &Path) {
    let mut dd = std::process::Command::new("dd");
    dd.args(["iflag=nocache", "count=0", "status=none"]).stdin(File::open(path).unwrap());
    assert!(dd.status().unwrap().success());
}

/// The bytes that this thread has asked of the disk during `work`.
fn traffic(work: impl FnOnce()) -> u64 {
    let read = || -> u64 {
        let io = fs::read_to_string("/proc/thread-self/io").unwrap();
        io.lines().find_map(|line| line.strip_prefix("read_bytes: ")).unwrap().parse().unwrap()
    };
    let before = read();
    work();
    read() - before
}

fn is_direct(file: &File) -> bool {
    let info = fs::read_to_string(format!("/proc/self/fdinfo/{}", file.as_raw_fd())).unwrap();
    let flags = info.lines().find_map(|line| line.strip_prefix("flags:\t")).unwrap();
    i32::from_str_radix(flags, 8).unwrap() & libc::O_DIRECT != 0
}

/// A disk that counts the bytes that are read directly.
#[derive(Default)]
struct Counting(AtomicU64);

impl Counting {
    fn new() -> Arc<Self> {
        Arc::default()
    }

    fn take(&self) -> u64 {
        self.0.swap(0, Relaxed)
    }
}

impl Disk for Counting {
    fn read_at(&self, file: &File, bytes: &mut [u8], offset: u64) -> io::Result<usize> {
        let read = RealDisk.read_at(file, bytes, offset)?;
        self.0.fetch_add(if is_direct(file) { read as u64 } else { 0 }, Relaxed);
        Ok(read)
    }
}
