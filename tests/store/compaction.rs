//! Compaction gives space back in place, and changes nothing that anyone reads.

use std::fs::File;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use chunkwell::testing::{Disk, RealDisk, Tuning};
use chunkwell::{Error, ErrorKind, Snapshot, Store, TableMut, WriteTxn};

use crate::support::{Fixture, bytes, key, scramble};

const STEP: u64 = 256 << 10;

/// A real disk that notes the most that the file has taken of it, and may have no holes.
#[derive(Default)]
struct Meter {
    peak: AtomicU64,
    lacks_holes: bool,
}

impl Disk for Meter {
    fn punch(&self, file: &File, offset: u64, len: u64) -> io::Result<()> {
        if self.lacks_holes {
            return Err(io::ErrorKind::Unsupported.into());
        }
        RealDisk.punch(file, offset, len)
    }

    fn sync(&self, file: &File) -> io::Result<()> {
        self.peak.fetch_max(RealDisk.disk_use(file)?, Relaxed);
        Ok(())
    }
}

fn fixture_on(meter: Arc<Meter>) -> Fixture {
    let tuning = Tuning { step_bytes: STEP, reader_wait: Duration::ZERO, ..Tuning::default() };
    Fixture::with(Store::options().tuning(tuning).disk(meter))
}

fn fixture() -> Fixture {
    fixture_on(Arc::default())
}

/// Values that are numbered in the order in which they are written.
#[derive(Clone, Copy)]
struct Values {
    count: u64,
    len: fn(u64) -> u64,
    has_random_keys: bool,
}

impl Values {
    fn of(count: u64, len: fn(u64) -> u64) -> Self {
        Self { count, len, has_random_keys: false }
    }

    fn key(self, number: u64) -> String {
        key(if self.has_random_keys { scramble(number) >> 24 } else { number })
    }

    fn value(self, number: u64) -> Vec<u8> {
        bytes(number, (self.len)(number) as usize)
    }

    fn stays(number: u64) -> bool {
        scramble(number + 7).is_multiple_of(2)
    }

    fn put(self, fixture: &Fixture) {
        fixture.commit(|txn| {
            (0..self.count).for_each(|at| txn.put(self.key(at), self.value(at)).unwrap());
        });
    }

    fn delete_half(self, fixture: &Fixture) {
        let half = (0..self.count).filter(|&at| !Self::stays(at));
        fixture.commit(|txn| half.for_each(|at| assert!(txn.delete(self.key(at)).unwrap())));
    }

    fn assert_in(self, snapshot: &Snapshot, is_there: fn(u64) -> bool) {
        for at in 0..self.count {
            let expected = is_there(at).then(|| self.value(at));
            assert!(snapshot.get(self.key(at)).unwrap() == expected.as_deref(), "value {at}");
        }
    }
}

const IMAGES: Values = Values { count: 100, len: |_| 110_000, has_random_keys: false };

fn disk_use(fixture: &Fixture) -> u64 {
    RealDisk.disk_use(&File::open(&fixture.path).unwrap()).unwrap()
}

#[track_caller]
fn assert_is_dense(fixture: &Fixture) {
    let copy = fixture.dir.path().join("copy.cw");
    fixture.store.read().unwrap().copy_to(&copy).unwrap();
    let (len, dense) = (fixture.file_len(), copy.metadata().unwrap().len());
    // A gap or two may be left that no value fits.
    let snapshot = fixture.store.read().unwrap();
    let longest = snapshot.iter().map(|entry| entry.unwrap().1.len() as u64).max().unwrap_or(0);
    let gaps = 2 * longest.min(2 * STEP);
    assert!(
        len <= dense + dense / 20 + gaps + (128 << 10),
        "{len} bytes, where a copy has {dense}"
    );
    std::fs::remove_file(copy).unwrap();
}

#[test]
#[cfg_attr(windows, ignore = "Windows does not shorten a mapped file")]
fn half_a_store_of_any_values_becomes_as_dense_as_a_copy() {
    let shapes = [
        IMAGES,
        Values::of(4000, |_| 2100),
        Values::of(12_000, |_| 200),
        Values::of(1500, |at| 1 << (scramble(at) % 17)),
        Values::of(24, |at| STEP + scramble(at) % STEP),
    ];
    for (values, variant) in
        shapes.into_iter().flat_map(|it| [0, 1, 2].map(|variant| (it, variant)))
    {
        let values = Values { has_random_keys: variant == 1, ..values };
        let fixture = fixture_on(Arc::new(Meter { lacks_holes: variant == 2, ..Meter::default() }));
        values.put(&fixture);
        values.delete_half(&fixture);
        let before = disk_use(&fixture);
        let done = fixture.store.compact().unwrap();
        println!("{} values, variant {variant}: {done:?}", values.count);
        assert_is_dense(&fixture);
        values.assert_in(&fixture.store.read().unwrap(), Values::stays);
        assert_eq!((done.file_bytes, done.disk_bytes), (fixture.file_len(), disk_use(&fixture)));
        assert!(done.freed_bytes.abs_diff(before - done.disk_bytes) <= 16 << 10, "{done:?}");
        assert_eq!((done.tag_bytes, done.reader_bytes, done.blocked_bytes), (0, 0, 0));
    }
}

#[test]
fn a_dense_store_is_left_as_it_is() {
    let fixture = fixture();
    assert_eq!(fixture.store.compact().unwrap().moved_bytes, 0);
    IMAGES.put(&fixture);
    let commit = fixture.store.stats().unwrap().commit;
    assert_eq!(fixture.store.compact().unwrap().moved_bytes, 0);
    assert_eq!(fixture.store.stats().unwrap().durable_commit, commit);
    let reader = Store::options().read_only(true).open(&fixture.path).unwrap();
    assert_eq!(reader.compact().unwrap_err().kind(), ErrorKind::ReadOnly);
}

#[test]
#[cfg_attr(windows, ignore = "Windows does not shorten a mapped file")]
fn one_large_gap_is_filled_from_the_end_and_the_rest_stays_in_place() {
    let (fixture, values) = (fixture(), Values::of(2000, |_| 5000));
    values.put(&fixture);
    fixture.commit(|txn| assert_eq!(txn.delete_range(key(0)..key(200)).unwrap(), 200));
    let done = fixture.store.compact().unwrap();
    assert!(done.moved_bytes < 1_300_000, "{done:?}");
    assert_is_dense(&fixture);
    values.assert_in(&fixture.store.read().unwrap(), |at| at >= 200);
}

/// Deletes can leave such a root. Moving it makes its child the root, and changes no other node.
#[test]
fn a_root_with_one_child_gives_way_to_that_child_even_if_the_child_stays() {
    // Four of these keys fill a leaf. At some of the counts, the last branch has two leaves.
    let (fixture, counts, long) = (fixture(), 10..40, |at: u64| format!("{at:0900}"));
    let each_table = |txn: &mut WriteTxn, change: &dyn Fn(TableMut<'_>, u64)| {
        counts.clone().for_each(|count| change(txn.create_table(&key(count)).unwrap(), count));
    };
    fixture.commit(|txn| {
        each_table(txn, &|mut table, count| {
            (0..count).for_each(|at| table.put(long(at), key(at)).unwrap());
        });
    });
    fixture.store.tag("keeps the leaves in place", "").unwrap();
    fixture.commit(|txn| {
        (0..1000).for_each(|at| txn.put(key(at), bytes(at, 4096)).unwrap());
        each_table(txn, &|mut table, count| assert!(table.delete(long(count - 1)).unwrap()));
    });
    fixture.commit(|txn| {
        txn.clear().unwrap();
        each_table(txn, &|mut table, count| {
            assert_eq!(table.delete_range(..long(count - 5)).unwrap(), count - 5);
        });
    });

    assert!(fixture.store.compact().unwrap().moved_bytes > 0);
    let snapshot = fixture.store.read().unwrap();
    for count in counts {
        let table = snapshot.table(&key(count)).unwrap();
        let values: Vec<_> = table.iter().map(|entry| entry.unwrap().1).collect();
        let expected: Vec<_> = (count - 5..count - 1).map(|at| key(at).into_bytes()).collect();
        assert_eq!(values, expected);
    }
}

#[test]
#[cfg_attr(windows, ignore = "Windows does not shorten a mapped file")]
fn named_trees_and_a_large_catalog_move_too() {
    let fixture = fixture();
    IMAGES.put(&fixture);
    let name = |number: u64| format!("{number:0300}");
    fixture.commit(|txn| {
        for at in 0..300 {
            txn.create_table(&name(at)).unwrap().put("key", bytes(at, 3000)).unwrap();
            txn.create_group(&name(at)).unwrap();
            txn.set_attributes(&name(at), &format!("{{\"note\": \"{at:02000}\"}}")).unwrap();
        }
    });
    fixture.commit(|txn| txn.clear().unwrap());
    fixture.store.compact().unwrap();
    assert_is_dense(&fixture);
    let snapshot = fixture.store.read().unwrap();
    for at in 0..300 {
        assert!(snapshot.table(&name(at)).unwrap().get("key").unwrap() == Some(&bytes(at, 3000)));
        assert!(snapshot.attributes(&name(at)).unwrap().contains(&format!("{at:02000}")));
    }
}

#[test]
#[cfg_attr(windows, ignore = "Windows does not shorten a mapped file")]
fn what_a_reader_or_a_tag_sees_stays_in_place_and_is_reported() {
    for is_tag in [false, true] {
        let fixture = fixture();
        let store = &fixture.store;
        IMAGES.put(&fixture);
        let reader = (!is_tag).then(|| store.read().unwrap());
        is_tag.then(|| store.tag("v1", "").unwrap());
        IMAGES.delete_half(&fixture);
        let deleted = (0..100).filter(|&at| !Values::stays(at)).count() as u64 * 110_000;

        let done = store.compact().unwrap();
        assert!(done.moved_bytes < 100_000, "{done:?}");
        let kept = [done.reader_bytes, done.tag_bytes];
        assert!(
            kept[usize::from(is_tag)] >= deleted && kept[usize::from(!is_tag)] == 0,
            "{done:?}"
        );
        assert_eq!(done.tags, Vec::from_iter(is_tag.then_some("v1")));
        assert_eq!(done.readers, Vec::from_iter(reader.as_ref().map(Snapshot::commit_number)));
        IMAGES.assert_in(&reader.unwrap_or_else(|| store.read_tag("v1").unwrap()), |_| true);

        is_tag.then(|| store.delete_tag("v1").unwrap());
        assert!(store.compact().unwrap().freed_bytes > deleted * 9 / 10);
        assert_is_dense(&fixture);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn free_space_before_pinned_data_is_punched() {
    let fixture = fixture();
    IMAGES.put(&fixture);
    IMAGES.delete_half(&fixture);
    let (reader, len) = (fixture.store.read().unwrap(), fixture.file_len());
    let done = fixture.store.compact().unwrap();
    let used = fixture.store.stats().unwrap().used_bytes;
    assert!(done.disk_bytes < used + used / 16 && done.file_bytes <= len, "{done:?}");
    assert!(done.blocked_bytes > 4 << 20 && done.moved_bytes < 100_000, "{done:?}");
    assert_eq!(done.readers, [reader.commit_number()]);
    IMAGES.assert_in(&reader, Values::stays);
    IMAGES.put(&fixture);
    IMAGES.assert_in(&reader, Values::stays);
}

#[test]
#[cfg_attr(windows, ignore = "Windows does not shorten a mapped file")]
fn others_write_between_bounded_steps_even_while_one_long_value_moves() {
    let fixture = fixture();
    let long = bytes(1, 24 * STEP as usize + 5);
    fixture.commit(|txn| txn.put("gap", bytes(0, long.len() + 100_000)).unwrap());
    fixture.commit(|txn| txn.put("long", &long).unwrap());
    fixture.commit(|txn| assert!(txn.delete("gap").unwrap()));
    let other = Store::open(&fixture.path).unwrap();
    let (mut moved, mut writes) = (0, 0);
    let done = fixture.store.compact_with(|so_far| {
        assert!(so_far.moved_bytes - std::mem::replace(&mut moved, so_far.moved_bytes) <= 2 * STEP);
        assert!(other.read()?.get("long")? == Some(&long));
        let mut txn = other.try_write()?.expect("the lock is free between steps");
        txn.put(key(writes), bytes(writes, 500))?;
        writes += 1;
        txn.commit_with(chunkwell::Durability::Deferred)
    });
    assert!(done.unwrap().moved_bytes >= long.len() as u64 && writes > 24);
    let snapshot = fixture.store.read().unwrap();
    assert!(snapshot.get("long").unwrap() == Some(&long));
    Values::of(writes, |_| 500).assert_in(&snapshot, |_| true);
    assert_is_dense(&fixture);
}

#[test]
fn a_long_value_that_is_replaced_while_it_moves_keeps_its_new_contents() {
    let fixture = fixture();
    fixture.commit(|txn| txn.put("gap", bytes(0, 9 * STEP as usize)).unwrap());
    fixture.commit(|txn| txn.put("long", bytes(1, 8 * STEP as usize)).unwrap());
    fixture.commit(|txn| assert!(txn.delete("gap").unwrap()));
    let mut new = Some(bytes(2, 8 * STEP as usize));
    let compacted = fixture.store.compact_with(|so_far| {
        if let Some(new) = new.take_if(|_| so_far.moved_bytes > 2 * STEP) {
            fixture.commit(|txn| txn.put("long", new).unwrap());
        }
        Ok(())
    });
    compacted.unwrap();
    let snapshot = fixture.store.read().unwrap();
    assert!(snapshot.get("long").unwrap() == Some(&bytes(2, 8 * STEP as usize)));
}

#[test]
#[cfg_attr(windows, ignore = "Windows does not shorten a mapped file")]
fn it_can_be_stopped_after_any_step_and_begun_again() {
    let (fixture, values) = (fixture(), Values::of(16, |at| 20_000 + at * 30_000));
    values.put(&fixture);
    values.delete_half(&fixture);
    for mut steps in 0_u32.. {
        let stop = || Error::new(ErrorKind::Interrupted, "stop");
        let outcome = fixture
            .store
            .compact_with(|_| steps.checked_sub(1).map(|left| steps = left).ok_or_else(stop));
        values.assert_in(&fixture.store.read().unwrap(), Values::stays);
        fixture.store.check().unwrap();
        match outcome {
            Ok(_) => break,
            Err(error) => assert_eq!(error.kind(), ErrorKind::Interrupted),
        }
    }
    assert_is_dense(&fixture);
}

#[test]
fn a_damaged_value_stops_it_and_gets_no_fresh_checksum() {
    for len in [100_000, 4 * STEP as usize] {
        let (fixture, value) = (fixture(), bytes(1, len));
        fixture.commit(|txn| txn.put("gap", bytes(0, 2 * len)).unwrap());
        fixture.commit(|txn| txn.put("damaged", &value).unwrap());
        fixture.commit(|txn| assert!(txn.delete("gap").unwrap()));
        fixture.store.sync().unwrap();
        let image = std::fs::read(&fixture.path).unwrap();
        let at = image.chunks(64).position(|line| line == &value[64_000..][..64]).unwrap();
        let file = File::options().write(true).open(&fixture.path).unwrap();
        RealDisk.write_at(&file, &[0; 64], at as u64 * 64).unwrap();

        assert_eq!(fixture.store.compact().unwrap_err().kind(), ErrorKind::Corruption);
        assert_eq!(fixture.store.inspect().unwrap().damage.len(), 1);
        fixture.commit(|txn| assert!(txn.delete("damaged").unwrap()));
    }
}

#[test]
#[cfg_attr(windows, ignore = "Windows does not shorten a mapped file")]
fn the_file_never_takes_much_more_of_the_disk_than_it_did() {
    let (meter, len) = (Arc::new(Meter::default()), 40 << 20);
    let fixture = fixture_on(meter.clone());
    fixture.commit(|txn| txn.put("gap", bytes(0, 2 << 20)).unwrap());
    fixture.commit(|txn| txn.put("too long for the gap", vec![1; len]).unwrap());
    fixture.commit(|txn| assert!(txn.delete("gap").unwrap()));
    let before = disk_use(&fixture);
    fixture.store.compact().unwrap();
    assert!(meter.peak.load(Relaxed) < before + (1 << 20));
}
