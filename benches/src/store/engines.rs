//! The contenders behind one interface. Every commit is durable, and each call is a whole job, so
//! that the interface itself costs nothing.

use std::borrow::Cow;
use std::cell::RefCell;
use std::hint::black_box;
use std::path::Path;

use heed::types::Bytes;
use libmdbx::{NoWriteMap, WriteFlags};
use redb::{ReadableDatabase, ReadableTable};

use super::data::consume;

pub const VERSIONS: [(&str, &str); 3] = [
    ("LMDB", "0.9.70, through heed 0.23"),
    ("libmdbx", "0.14.4, through libmdbx 0.9"),
    ("redb", "5.0"),
];

pub const ALL: [&str; 4] = ["chunkwell", "LMDB", "libmdbx", "redb"];
/// For cold reads, where read-ahead helps some work and harms other.
pub const WITH_SETTINGS: [&str; 6] =
    ["chunkwell", "LMDB", "LMDB, no read-ahead", "libmdbx", "libmdbx, no read-ahead", "redb"];
/// Chunkwell through the calls that copy: with default options, and with each way forced.
pub const COPYING: &str = "chunkwell, copying";
pub const CACHED: &str = "chunkwell, cached copies";
pub const DIRECT: &str = "chunkwell, direct copies";
pub const BATCH: usize = 256;

pub type Pairs<'a> = [(&'a [u8], &'a [u8])];

pub trait Engine: Sync {
    /// Puts the pairs in one transaction. `ascending` promises keys above all in the store, in order.
    fn commit(&self, pairs: &Pairs<'_>, ascending: bool);

    /// The digest of the values, read in one transaction.
    fn get_each(&self, keys: &[&[u8]]) -> u64;

    /// The same by the contender's batched call, if it has one.
    fn get_batches(&self, keys: &[&[u8]]) -> u64 {
        self.get_each(keys)
    }

    /// The digest of `count` values in key order, from `first` on.
    fn scan(&self, first: &[u8], count: usize) -> u64;

    /// The total length of the keys.
    fn list_keys(&self) -> usize;

    fn begin_reads(&self, count: usize);

    /// Runs `work` while a read transaction is open.
    fn while_reading(&self, work: &mut dyn FnMut());
}

/// The file that holds the data of the contender `name`, whatever its setting.
pub fn file_of(name: &str, dir: &Path) -> std::path::PathBuf {
    dir.join(name.split(',').next().unwrap())
}

pub fn open(name: &str, dir: &Path) -> Box<dyn Engine> {
    let (path, read_ahead) = (file_of(name, dir), !name.ends_with("no read-ahead"));
    let copying =
        |io| Copying(chunkwell::Store::options().create(true).io(io).open(&path).unwrap());
    match name.split(',').next().unwrap() {
        _ if name == COPYING => Box::new(copying(chunkwell::Io::Auto)),
        _ if name == CACHED => Box::new(copying(chunkwell::Io::Cached)),
        _ if name == DIRECT => Box::new(copying(chunkwell::Io::Direct)),
        "chunkwell" => Box::new(chunkwell::Store::open_or_create(path).unwrap()),
        "LMDB" => Box::new(Lmdb::open(&path, read_ahead)),
        "libmdbx" => Box::new(open_mdbx(&path, read_ahead)),
        _ => Box::new(redb::Database::create(path).unwrap()),
    }
}

/// Removes a closed contender's files, and waits for the disk to take that in.
pub fn remove(name: &str, dir: &Path) {
    let path = file_of(name, dir);
    std::fs::remove_file(&path).unwrap();
    for suffix in ["-lock", "-lck"] {
        let _ = std::fs::remove_file(format!("{}{suffix}", path.display()));
    }
    std::fs::File::open(dir).unwrap().sync_all().unwrap();
}

impl Engine for chunkwell::Store {
    fn commit(&self, pairs: &Pairs<'_>, _ascending: bool) {
        let mut txn = self.write().unwrap();
        for (key, value) in pairs {
            txn.put(key, value).unwrap();
        }
        txn.commit().unwrap();
    }

    fn get_each(&self, keys: &[&[u8]]) -> u64 {
        let snapshot = self.read().unwrap();
        keys.iter().map(|key| snapshot.get(key).unwrap().unwrap()).fold(0, consume)
    }

    fn get_batches(&self, keys: &[&[u8]]) -> u64 {
        let snapshot = self.read().unwrap();
        keys.chunks(BATCH).fold(0, |sum, batch| {
            snapshot.get_many(batch).unwrap().into_iter().map(Option::unwrap).fold(sum, consume)
        })
    }

    fn scan(&self, first: &[u8], count: usize) -> u64 {
        self.read()
            .unwrap()
            .range(first..)
            .take(count)
            .map(|entry| entry.unwrap().1)
            .fold(0, consume)
    }

    fn list_keys(&self) -> usize {
        self.read().unwrap().keys().map(|key| key.unwrap().len()).sum()
    }

    fn begin_reads(&self, count: usize) {
        (0..count).for_each(|_| drop(black_box(self.read().unwrap())));
    }

    fn while_reading(&self, work: &mut dyn FnMut()) {
        let _reader = self.read().unwrap();
        work();
    }
}

/// Gets values into buffers that it reuses.
struct Copying(chunkwell::Store);

impl Engine for Copying {
    fn commit(&self, pairs: &Pairs<'_>, ascending: bool) {
        self.0.commit(pairs, ascending);
    }

    fn get_each(&self, keys: &[&[u8]]) -> u64 {
        let (snapshot, mut value) = (self.0.read().unwrap(), Vec::new());
        keys.iter().fold(0, |sum, key| {
            assert!(snapshot.get_into(key, &mut value).unwrap());
            consume(sum, &value)
        })
    }

    fn get_batches(&self, keys: &[&[u8]]) -> u64 {
        thread_local! {
            static VALUES: RefCell<Vec<Vec<u8>>> = RefCell::new(vec![Vec::new(); BATCH]);
        }
        let snapshot = self.0.read().unwrap();
        VALUES.with_borrow_mut(|values| {
            keys.chunks(BATCH).fold(0, |sum, batch| {
                let values = &mut values[..batch.len()];
                snapshot.get_many_into(batch, values).unwrap();
                values.iter().fold(sum, |sum, value| consume(sum, value))
            })
        })
    }

    fn scan(&self, first: &[u8], count: usize) -> u64 {
        self.0.scan(first, count)
    }

    fn list_keys(&self) -> usize {
        self.0.list_keys()
    }

    fn begin_reads(&self, count: usize) {
        self.0.begin_reads(count);
    }

    fn while_reading(&self, work: &mut dyn FnMut()) {
        self.0.while_reading(work);
    }
}

struct Lmdb {
    env: heed::Env,
    db: heed::Database<'static, Bytes, Bytes>,
}

impl Lmdb {
    #[expect(
        unsafe_code,
        reason = "heed leaves it to the caller that nothing else changes the file"
    )]
    fn open(path: &Path, read_ahead: bool) -> Self {
        let mut flags = heed::EnvFlags::NO_SUB_DIR | heed::EnvFlags::NO_MEM_INIT;
        flags.set(heed::EnvFlags::NO_READ_AHEAD, !read_ahead);
        // SAFETY: the file is in a folder of the benchmark's own, and is only used through LMDB.
        let env = unsafe { heed::EnvOpenOptions::new().map_size(1 << 40).flags(flags).open(path) }
            .unwrap();
        let opened = env.open_databases_and_commit(env.read_txn().unwrap(), |opener, txn| {
            opener.open_database(txn, None).map(heed::CommitOrAbort::<_, ()>::Commit)
        });
        let db = opened.unwrap().unwrap_commit().unwrap();
        Self { env, db }
    }
}

impl Engine for Lmdb {
    fn commit(&self, pairs: &Pairs<'_>, ascending: bool) {
        let flags = if ascending { heed::PutFlags::APPEND } else { heed::PutFlags::empty() };
        let mut txn = self.env.write_txn().unwrap();
        for (key, value) in pairs {
            self.db.put_with_flags(&mut txn, flags, key, value).unwrap();
        }
        txn.commit().unwrap();
    }

    fn get_each(&self, keys: &[&[u8]]) -> u64 {
        let txn = self.env.read_txn().unwrap();
        keys.iter().map(|key| self.db.get(&txn, key).unwrap().unwrap()).fold(0, consume)
    }

    fn scan(&self, first: &[u8], count: usize) -> u64 {
        let txn = self.env.read_txn().unwrap();
        let range = (std::ops::Bound::Included(first), std::ops::Bound::Unbounded);
        self.db
            .range(&txn, &range)
            .unwrap()
            .take(count)
            .map(|entry| entry.unwrap().1)
            .fold(0, consume)
    }

    fn list_keys(&self) -> usize {
        let txn = self.env.read_txn().unwrap();
        self.db.iter(&txn).unwrap().map(|entry| entry.unwrap().0.len()).sum()
    }

    fn begin_reads(&self, count: usize) {
        (0..count).for_each(|_| drop(black_box(self.env.read_txn().unwrap())));
    }

    fn while_reading(&self, work: &mut dyn FnMut()) {
        let _reader = self.env.read_txn().unwrap();
        work();
    }
}

type Mdbx = libmdbx::Database<NoWriteMap>;

fn open_mdbx(path: &Path, read_ahead: bool) -> Mdbx {
    let sizes = libmdbx::ReadWriteOptions {
        max_size: Some(1 << 40),
        growth_step: Some(16 << 20),
        ..Default::default()
    };
    let mode = libmdbx::Mode::ReadWrite(sizes);
    let options = libmdbx::DatabaseOptions {
        mode,
        no_sub_dir: true,
        no_meminit: true,
        no_rdahead: !read_ahead,
        ..Default::default()
    };
    Mdbx::open_with_options(path, options).unwrap()
}

impl Engine for Mdbx {
    fn commit(&self, pairs: &Pairs<'_>, ascending: bool) {
        let flags = if ascending { WriteFlags::APPEND } else { WriteFlags::empty() };
        let txn = self.begin_rw_txn().unwrap();
        let table = txn.open_table(None).unwrap();
        for (key, value) in pairs {
            txn.put(&table, key, value, flags).unwrap();
        }
        txn.commit().unwrap();
    }

    fn get_each(&self, keys: &[&[u8]]) -> u64 {
        let txn = self.begin_ro_txn().unwrap();
        let table = txn.open_table(None).unwrap();
        keys.iter()
            .fold(0, |sum, key| consume(sum, &txn.get::<Cow<[u8]>>(&table, key).unwrap().unwrap()))
    }

    fn scan(&self, first: &[u8], count: usize) -> u64 {
        let txn = self.begin_ro_txn().unwrap();
        let mut cursor = txn.cursor(&txn.open_table(None).unwrap()).unwrap();
        cursor
            .iter_from::<(), Cow<[u8]>>(first)
            .take(count)
            .fold(0, |sum, entry| consume(sum, &entry.unwrap().1))
    }

    fn list_keys(&self) -> usize {
        let txn = self.begin_ro_txn().unwrap();
        let mut cursor = txn.cursor(&txn.open_table(None).unwrap()).unwrap();
        cursor.iter_start::<Cow<[u8]>, ()>().map(|entry| entry.unwrap().0.len()).sum()
    }

    fn begin_reads(&self, count: usize) {
        (0..count).for_each(|_| drop(black_box(self.begin_ro_txn().unwrap())));
    }

    fn while_reading(&self, work: &mut dyn FnMut()) {
        let _reader = self.begin_ro_txn().unwrap();
        work();
    }
}

const TABLE: redb::TableDefinition<&[u8], &[u8]> = redb::TableDefinition::new("main");

impl Engine for redb::Database {
    fn commit(&self, pairs: &Pairs<'_>, _ascending: bool) {
        let txn = self.begin_write().unwrap();
        let mut table = txn.open_table(TABLE).unwrap();
        for (key, value) in pairs {
            table.insert(key, value).unwrap();
        }
        drop(table);
        txn.commit().unwrap();
    }

    fn get_each(&self, keys: &[&[u8]]) -> u64 {
        let table = self.begin_read().unwrap().open_table(TABLE).unwrap();
        keys.iter().fold(0, |sum, key| consume(sum, table.get(key).unwrap().unwrap().value()))
    }

    fn scan(&self, first: &[u8], count: usize) -> u64 {
        let table = self.begin_read().unwrap().open_table(TABLE).unwrap();
        table
            .range(first..)
            .unwrap()
            .take(count)
            .fold(0, |sum, entry| consume(sum, entry.unwrap().1.value()))
    }

    fn list_keys(&self) -> usize {
        let table = self.begin_read().unwrap().open_table(TABLE).unwrap();
        table.iter().unwrap().map(|entry| entry.unwrap().0.value().len()).sum()
    }

    fn begin_reads(&self, count: usize) {
        (0..count).for_each(|_| drop(black_box(self.begin_read().unwrap())));
    }

    fn while_reading(&self, work: &mut dyn FnMut()) {
        let _reader = self.begin_read().unwrap();
        work();
    }
}

/// Fills an empty store, `per_commit` pairs to a transaction.
pub fn load(engine: &dyn Engine, pairs: &Pairs<'_>, per_commit: usize) {
    let ascending = pairs.is_sorted_by(|a, b| a.0 < b.0);
    pairs.chunks(per_commit).for_each(|chunk| engine.commit(chunk, ascending));
}
