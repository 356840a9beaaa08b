//! Remote stores through the Rust API. The Python tests run real servers.

#![cfg(feature = "remote")]
#![allow(clippy::unwrap_used, reason = "a test's helpers fail by panicking too")]

mod server;

use std::sync::Mutex;
use std::sync::mpsc::{Sender, channel};
use std::time::Duration;

use chunkwell::remote::Cache;
use chunkwell::sample::{Composed, Dataset, Loader, Records};
use chunkwell::{ErrorKind, Options, Result, Snapshot, Store};
use server::{Fault, Server};
use tempfile::TempDir;

const COUNT: u64 = 64;

fn key(number: u64) -> String {
    format!("{number:03}")
}

fn value(number: u64) -> Vec<u8> {
    (0..40_000).map(|at| (at / 7 + number) as u8).collect()
}

/// A served store, and a cache of its own.
struct Site {
    server: Server,
    folder: TempDir,
    len: usize,
}

impl Site {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::create(folder.path().join("data.cw")).unwrap();
        let mut txn = store.write().unwrap();
        (0..COUNT).for_each(|number| txn.put(key(number), value(number)).unwrap());
        txn.commit().unwrap();
        store.close().unwrap();
        let bytes = std::fs::read(folder.path().join("data.cw")).unwrap();
        Self { len: bytes.len(), server: Server::start(bytes), folder }
    }

    fn options(&self) -> Options {
        // A proxy from the environment must not get these requests.
        let direct = Store::options().storage_option("proxy_url", self.server.url(""));
        direct.cache_dir(self.folder.path()).cache_size(1 << 30)
    }

    fn read_with(&self, options: &Options) -> Result<Snapshot> {
        options.open(self.server.url("data.cw?signature=secret"))?.read()
    }

    fn read(&self) -> Snapshot {
        self.read_with(&self.options()).unwrap()
    }

    fn cache(&self) -> Cache {
        Cache::open(Some(self.folder.path()), None).unwrap()
    }

    fn cached_bytes(&self) -> u64 {
        self.cache().objects().unwrap().iter().map(|object| object.cached_bytes).sum()
    }
}

fn assert_whole(snapshot: Snapshot) {
    let all: Vec<_> = (0..COUNT).rev().collect();
    let expected: Vec<_> = all.iter().map(|&at| (key(at).into_bytes(), value(at))).collect();
    assert!(Records::new(snapshot).read(&all).unwrap() == expected);
}

#[test]
fn each_byte_is_fetched_once_and_the_cache_can_be_cleared() {
    let site = Site::new();
    let snapshot = site.read();
    assert_eq!(snapshot.get(key(9)).unwrap().unwrap(), value(9));
    assert!(site.server.state().bytes < site.len / 8);
    assert_whole(snapshot.clone());
    assert_eq!(site.server.state().bytes, site.len);

    let requests = site.server.state().requests;
    assert_whole(site.read());
    assert_eq!(site.server.state().requests, requests + 1);
    assert_eq!(site.cache().objects().unwrap()[0].address, site.server.url("data.cw"));
    assert_eq!(site.cache().clear().unwrap(), 0, "the store is open");
    drop(snapshot);
    assert!(site.cache().clear().unwrap() >= site.len as u64);
}

#[test]
fn passing_faults_lose_nothing() {
    for fault in [Fault::Status(503), Fault::ShortBody, Fault::Garbled] {
        let site = Site::new();
        let snapshot = site.read();
        for number in [0, 30] {
            site.server.state().faults.push_back(fault);
            assert_eq!(snapshot.get(key(number)).unwrap().unwrap(), value(number));
        }
        site.server.state().faults.push_back(fault);
        assert_whole(snapshot);
    }
}

#[test]
fn nothing_prints_a_secret() {
    let site = Site::new();
    let options = site.options().storage_option("user_agent", "secret");
    let store = options.open(site.server.url("data.cw?signature=secret")).unwrap();
    let records = chunkwell::sample::Records::new(store.read().unwrap());
    let handles = (&store, store.read().unwrap(), records, site.cache().objects().unwrap());
    let shown = format!("{options:?} {handles:?}");
    assert_eq!(
        (shown.matches("/data.cw").count(), shown.contains("secret")),
        (4, false),
        "{shown}"
    );
}

#[test]
fn each_failure_has_its_kind_and_no_secret() {
    let site = Site::new();
    let options = site.options().storage_option("retry_timeout", "0");
    for (fault, kind) in [
        (Fault::Status(404), ErrorKind::NotFound),
        (Fault::Status(403), ErrorKind::PermissionDenied),
        (Fault::Status(503), ErrorKind::Unreachable),
        (Fault::Garbled, ErrorKind::NotAStore),
    ] {
        site.server.state().lasting_fault = Some(fault);
        let error = site.read_with(&options).unwrap_err();
        assert_eq!(error.kind(), kind, "{error}");
        assert!(error.to_string().starts_with(&site.server.url("data.cw: ")), "{error}");
        assert!(!error.to_string().contains("secret"), "{error}");
    }
}

#[test]
fn every_write_says_to_upload_a_finished_file() {
    let (site, local) = (Site::new(), "data.cw");
    let url = site.server.url("data.cw");
    for error in [
        site.options().open(&url).unwrap().write().unwrap_err(),
        site.options().create(true).open(&url).unwrap_err(),
        Store::open(site.folder.path().join(local)).unwrap().copy_to(&url).unwrap_err(),
    ] {
        assert_eq!(error.kind(), ErrorKind::ReadOnly);
        assert!(error.to_string().contains("upload the finished file"), "{error}");
    }
}

#[test]
fn a_reader_of_a_replaced_object_expires() {
    let site = Site::new();
    let snapshot = site.read();
    snapshot.get(key(0)).unwrap();
    site.server.state().version += 1;
    assert_eq!(snapshot.get(key(30)).unwrap_err().kind(), ErrorKind::Expired);
    assert_eq!(snapshot.get(key(0)).unwrap().unwrap(), value(0));
    assert_whole(site.read());
}

#[test]
fn copying_reads_go_past_a_full_cache() {
    let site = Site::new();
    assert_whole(site.read_with(&site.options().cache_size(300_000)).unwrap());
    assert!(site.cached_bytes() <= 300_000);
}

#[test]
fn without_ranges_the_object_is_downloaded_if_it_fits() {
    let site = Site::new();
    site.server.state().ignores_ranges = true;
    let error = site.read_with(&site.options().cache_size(300_000)).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::DiskFull);
    let snapshot = site.read();
    site.server.state().lasting_fault = Some(Fault::Status(404));
    assert_whole(snapshot);
}

#[test]
fn shards_that_exceed_the_cache_take_turns_in_it() {
    let site = Site::new();
    let (limit, urls) = (3 * site.len as u64, (0..8).map(|at| site.server.url(&key(at))));
    let options = site.options().cache_size(limit);
    let data = Composed::shards(urls, &options, |snapshot| Ok(Records::new(snapshot))).unwrap();
    assert!(site.cache().objects().unwrap().iter().all(|object| !object.in_use));
    for start in (0..data.len()).step_by(8) {
        let batch = data.read(&(start..start + 8).collect::<Vec<_>>()).unwrap();
        assert_eq!(batch[7].1, value(start % COUNT + 7));
    }
    assert!(site.cached_bytes() <= limit);
    let state = site.server.state();
    assert!(state.requests <= 8 * 8, "{} requests", state.requests);
    assert!(state.bytes <= 9 * site.len, "{} bytes", state.bytes);
}

/// Records that tell which batches are prefetched.
struct Watched(Records, Mutex<Sender<Vec<u64>>>);

impl Dataset for Watched {
    type Batch = <Records as Dataset>::Batch;

    fn len(&self) -> u64 {
        self.0.len()
    }

    fn batch_bytes(&self, indices: &[u64]) -> Result<u64> {
        self.0.batch_bytes(indices)
    }

    fn prefetch(&self, indices: &[u64]) -> Result<()> {
        self.0.prefetch(indices).inspect(|()| drop(self.1.lock().unwrap().send(indices.into())))
    }

    fn read(&self, indices: &[u64]) -> Result<Self::Batch> {
        self.0.read(indices)
    }
}

#[test]
fn a_loader_fetches_beyond_its_memory() {
    let (site, (sender, prefetched)) = (Site::new(), channel());
    let data = Watched(Records::new(site.read()), Mutex::new(sender));
    let loader = Loader::options().memory(1).start(data, 0..COUNT).unwrap();
    for number in 0..COUNT {
        assert_eq!(prefetched.recv_timeout(Duration::from_mins(1)).unwrap(), [number]);
    }
    assert!(loader.map(|batch| batch.unwrap().remove(0).1).eq((0..COUNT).map(value)));
    assert!(site.server.state().bytes <= site.len);
}

#[test]
fn dropping_a_loader_ends_its_waits() {
    let site = Site::new();
    let endless = site.options().storage_option("retry_timeout", "1e9");
    let data = Records::new(site.read_with(&endless).unwrap());
    site.server.state().lasting_fault = Some(Fault::Stall);
    let before = site.server.state().requests;
    let loader = Loader::options().start(data, 0..COUNT).unwrap();
    while site.server.state().requests == before {
        std::thread::sleep(Duration::from_millis(1));
    }
    let meter = loader.meter();
    drop(loader);
    assert_eq!(meter.stats().batches, 0);
}
