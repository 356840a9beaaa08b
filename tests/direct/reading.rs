//! Every call that copies gives the right bytes past the cache, and leaves none in it.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use chunkwell::array::{ArraySpec, Codec, DType};
use chunkwell::sample::{Dataset, Records};
use chunkwell::{Durability, Error, ErrorKind, Io, Store, Value};

use crate::{Filled, evict, key, traffic, value};

/// Around the limits of a leaf, a sector, a page, a segment, a run, a request and the queue.
const LENS: [usize; 16] = [
    0, 960, 961, 2000, 4096, 4097, 32_768, 32_769, 110_000, 262_144, 1_048_000, 1_048_576,
    1_310_720, 5_000_001, 9_000_000, 1000,
];

/// Runs a read twice. Both times, about its bytes must come from the disk.
#[track_caller]
fn assert_uncached(bytes: usize, read: impl Fn()) {
    for _ in 0..2 {
        let fetched = traffic(&read) as usize;
        assert!((bytes * 9 / 10..bytes * 5 / 4).contains(&fetched), "{fetched} for {bytes}");
    }
}

#[test]
fn values_of_every_length_come_whole_singly_and_in_batches() {
    let filled = Filled::new(LENS);
    let (store, total) = (filled.direct(), LENS.iter().sum());
    let snapshot = store.read().unwrap();
    assert_uncached(total, || {
        let mut out = Vec::new();
        for (number, len) in LENS.into_iter().enumerate() {
            assert!(snapshot.get_into(key(number), &mut out).unwrap() && out == value(number, len));
        }
    });
    assert_uncached(total, || filled.assert_batch(&snapshot, &(0..LENS.len()).collect::<Vec<_>>()));
    assert_uncached(total, || filled.assert_batch(&snapshot, &filled.shuffled(0)));
    assert_uncached(total, || assert_eq!(store.check().unwrap().value_bytes, total as u64));
    assert_uncached(total, || {
        let batch = Records::new(snapshot.clone()).read(&(0..16).collect::<Vec<_>>()).unwrap();
        assert!(batch.iter().enumerate().all(|(at, record)| record.1 == value(at, LENS[at])));
    });
    let copy = filled.dir.path().join("copy.cw");
    store.copy_to(&copy).unwrap();
    assert!(
        Store::open(copy).unwrap().read().unwrap().iter().flatten().eq(snapshot.iter().flatten())
    );
}

#[test]
fn a_batch_may_repeat_keys_lack_some_and_outgrow_the_queue() {
    let filled = Filled::new((0..3000).map(|number| 1000 + number * 7 % 9000));
    let snapshot = filled.direct().read().unwrap();
    filled.assert_batch(&snapshot, &filled.shuffled(0));
    filled.assert_batch(&snapshot, &(0..3000).rev().flat_map(|it| [it, it]).collect::<Vec<_>>());

    let mut outs = vec![vec![1]; 2];
    assert_eq!(snapshot.get_many_into(&["none", "000001"], &mut outs).unwrap(), [false, true]);
    assert_eq!(outs, [Vec::new(), value(1, 1007)]);
    let uneven = snapshot.get_many_into(&["000001"], &mut outs);
    assert_eq!(uneven.unwrap_err().kind(), ErrorKind::InvalidInput);
}

#[test]
fn any_part_of_a_value_comes_right() {
    let filled = Filled::new([3_000_000]);
    let (snapshot, whole) = (filled.direct().read().unwrap(), value(0, 3_000_000));
    let edges = [0, 1, 32_767, 32_768, 300_000, 1_500_000, 2_981_888, 2_999_999, 3_000_000];
    for (start, end) in edges.iter().flat_map(|&start| edges.map(|end| (start, end.max(start)))) {
        let mut part = vec![0; end - start];
        snapshot.find(key(0)).unwrap().unwrap().read_into(start as u64, &mut part).unwrap();
        assert!(part == whole[start..end], "{start}..{end}");
    }
}

#[test]
fn arrays_are_gathered_past_the_cache() {
    let filled = Filled::new([]);
    let noise: Vec<u8> =
        (0..400 << 14).map(|at: u64| (at.wrapping_mul(at) >> 9) as u8 % 16).collect();
    let items = [value(1, 5000), value(2, 3_000_000)];
    let mut txn = Store::open(&filled.path).unwrap().write().unwrap();
    for (name, codec) in [("raw", Codec::None), ("lz4", Codec::Lz4)] {
        let spec = ArraySpec::new::<u8>(&[400, 16_384]).codec(codec);
        txn.create_array(name, spec).unwrap().write(.., &noise).unwrap();
    }
    let spec = ArraySpec::with_dtype(DType::Bytes, &[2]);
    txn.create_array("items", spec).unwrap().write_bytes(.., &items).unwrap();
    txn.commit().unwrap();
    evict(&filled.path);

    let snapshot = filled.direct().read().unwrap();
    let rows: Vec<_> = (0..50).map(|row| row * 37 % 400).collect();
    let expected = rows.iter().flat_map(|&row| &noise[row as usize * 16_384..][..16_384]);
    for name in ["raw", "lz4"] {
        let array = snapshot.array(name).unwrap();
        assert!(array.take::<u8>(&rows).unwrap().iter().eq(expected.clone()));
        assert!(array.read::<u8>(..).unwrap() == noise);
        let column = array.read::<u8>(&[0..400, 7..8]).unwrap();
        assert!(column.iter().eq(noise[7..].iter().step_by(16_384)));
    }
    assert_uncached(50 << 14, || drop(snapshot.array("raw").unwrap().take::<u8>(&rows).unwrap()));
    assert_uncached(3_005_000, || {
        assert!(snapshot.array("items").unwrap().read_bytes(..).unwrap() == items);
    });
}

#[test]
fn borrowed_and_prefetched_values_come_from_the_disk_once() {
    let filled = Filled::new([50_000; 40]);
    let snapshot = filled.direct().read().unwrap();
    let numbers: Vec<_> = (0..20).collect();
    let fetched = traffic(|| {
        snapshot.prefetch(&(0..20).map(key).collect::<Vec<_>>()).unwrap();
        filled.assert_batch(&snapshot, &numbers);
        for number in (20..40).chain(20..40) {
            assert!(snapshot.get(key(number)).unwrap().unwrap() == value(number, 50_000));
        }
    });
    assert!(fetched < 40 * 60_000, "{fetched}");
}

#[test]
fn every_snapshot_is_whole_beside_a_writer_of_both_kinds_of_commit() {
    let filled = Filled::new([20_000; 30]);
    let (reader, is_done) = (filled.direct(), AtomicBool::new(false));
    let keys: Vec<_> = (0..30).map(key).collect();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let store = Store::open(&filled.path).unwrap();
            for round in 1..=60 {
                let mut txn = store.write().unwrap();
                txn.put("round", [round as u8]).unwrap();
                (0..30).for_each(|at| txn.put(key(at), value(at + round, 20_000)).unwrap());
                txn.commit_with([Durability::Durable, Durability::Deferred][round % 2]).unwrap();
            }
            is_done.store(true, Relaxed);
        });
        let mut outs = vec![Vec::new(); 30];
        while !is_done.load(Relaxed) {
            let snapshot = reader.read().unwrap();
            let round = snapshot.get("round").unwrap().map_or(0, |round| usize::from(round[0]));
            snapshot.get_many_into(&keys, &mut outs).unwrap();
            assert!((0..30).all(|at| outs[at] == value(at + round, 20_000)), "round {round}");
        }
    });
}

#[test]
fn a_batch_that_is_stopped_leaves_nothing_in_flight_for_the_next() {
    let filled = Filled::new([30_000; 300]);
    let snapshot = filled.direct().read().unwrap();
    for epoch in 0..20 {
        let keys: Vec<_> = filled.shuffled(epoch).into_iter().map(key).collect();
        let values: Vec<_> = snapshot.find_many(&keys).unwrap().into_iter().flatten().collect();
        let mut bytes = vec![0; 300 * 30_000];
        let mut outs: Vec<_> = bytes.chunks_mut(30_000).map(Into::into).collect();
        let stop = || Err(Error::new(ErrorKind::Interrupted, "stop"));
        let stopped = Value::read_many(&values, &mut outs, stop);
        assert_eq!(stopped.unwrap_err().kind(), ErrorKind::Interrupted);
        filled.assert_batch(&snapshot, &filled.shuffled(epoch + 1)[..40]);
    }
}

#[test]
fn many_stores_and_threads_share_few_descriptors() {
    let filled = Filled::new([5000; 20]);
    let descriptors = || {
        let targets = std::fs::read_dir("/proc/self/fd").unwrap().flatten();
        targets.filter(|fd| fd.path().read_link().is_ok_and(|to| to == filled.path)).count()
    };
    let open =
        |io| Store::options().read_only(true).io(io).open(&filled.path).unwrap().read().unwrap();
    let cached: Vec<_> = (0..60).map(|_| open(Io::Cached)).collect();
    let own = descriptors();
    drop(cached);

    let snapshots: Vec<_> = (0..60).map(|_| open(Io::Direct)).collect();
    std::thread::scope(|scope| {
        for snapshot in &snapshots {
            scope.spawn(|| {
                (0..5).for_each(|at| filled.assert_batch(snapshot, &filled.shuffled(at)));
            });
        }
    });
    assert!(descriptors() <= own + 16, "{} beside {own}", descriptors());
    drop(snapshots);
    assert_eq!(descriptors(), 0);
}
