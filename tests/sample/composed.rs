//! Subsets, concatenations, windows and shards, against lists that do the same.

use std::ops::Range;

use chunkwell::array::{ArraySpec, Codec, DType, Row};
use chunkwell::sample::{
    Column, ColumnBatch, Columns, Composed, Dataset, Loader, MAX_NESTING, Records, Rows, Sampler,
};
use chunkwell::{ErrorKind, Snapshot, Store};
use proptest::prelude::*;
use tempfile::TempDir;

/// A dataset for each range, whose samples are its numbers.
pub(crate) fn numbered<const N: usize>(
    ranges: [Range<u64>; N],
) -> (TempDir, [Composed<Rows<u64>>; N]) {
    let dir = tempfile::tempdir().unwrap();
    let store = Store::create(dir.path().join("data.cw")).unwrap();
    let mut txn = store.write().unwrap();
    for (name, range) in ranges.into_iter().enumerate() {
        let mut array = txn.create_array(&name.to_string(), ArraySpec::new::<u64>(&[0])).unwrap();
        array.append(&range.collect::<Vec<_>>()).unwrap();
    }
    txn.commit().unwrap();
    let array = |name: usize| store.read().unwrap().array(&name.to_string()).unwrap();
    (dir, std::array::from_fn(|name| Composed::new(Rows::new(array(name)).unwrap())))
}

pub(crate) fn all<D: Dataset>(data: &D) -> D::Batch {
    data.read(&(0..data.len()).collect::<Vec<_>>()).unwrap()
}

fn columns(snapshot: &Snapshot, names: &[&str]) -> chunkwell::Result<Columns> {
    let arrays = names.iter().map(|name| snapshot.array(name).map(Column::Rows));
    Columns::new(arrays.collect::<Result<Vec<_>, _>>()?)
}

#[test]
fn any_nesting_reads_as_lists_that_are_cut_and_joined_alike() {
    let (_dir, parts) = numbered([0..40, 100..101, 0..0, 200..300]);
    let steps = prop::collection::vec((0..5, any::<[usize; 4]>()), 1..12);
    proptest!(ProptestConfig::with_cases(64), |(steps in steps)| {
        let mut made: Vec<_> = parts.iter().map(|part| (part.clone(), all(part))).collect();
        for (step, [which, a, b, c]) in steps {
            let (data, list) = made[which % made.len()].clone();
            let (len, other) = (list.len(), made[a % made.len()].clone());
            made.push(match step {
                0 if len > 0 => {
                    let picks = [a % len, b % len, a % len, c % len];
                    (data.subset(picks.map(|at| at as u64))?, picks.map(|at| list[at]).to_vec())
                }
                1 if len > 0 => {
                    let back: Vec<_> = list[..=a % len].iter().rev().step_by(3).copied().collect();
                    (data.stride((a % len) as u64, -3, back.len() as u64)?, back)
                }
                2 => (data.slice((len / 3) as u64..len as u64)?, list[len / 3..].to_vec()),
                3 => {
                    let whole = Composed::concat(data.split(&[1.0, 0.0, 2.5], b as u64)?)?;
                    let shuffled = all(&whole);
                    let sorted = [shuffled.clone(), list].map(|mut list| { list.sort_unstable(); list });
                    prop_assert_eq!(&sorted[0], &sorted[1]);
                    (whole, shuffled)
                }
                _ => (Composed::concat([data, other.0])?, [list, other.1].concat()),
            });
        }
        let (data, list) = made.pop().unwrap();
        let order: Vec<_> = Sampler::new(list.len() as u64).iter().collect();
        let expected: Vec<_> = order.iter().map(|&at| list[at as usize]).collect();
        prop_assert_eq!(data.batch_bytes(&order)?, 8 * data.len());
        prop_assert_eq!(data.read(&order)?, expected);
        prop_assert_eq!(data.read(&[data.len()]).unwrap_err().kind(), ErrorKind::OutOfBounds);
    });
}

#[test]
fn the_order_of_a_split_never_changes() {
    let (_dir, [small, large]) = numbered([0..10, 0..100_000]);
    let parts: Vec<_> = small.split(&[0.7, 0.3], 0).unwrap().iter().map(all).collect();
    assert_eq!(parts, [vec![8, 3, 4, 9, 7, 5, 2], vec![6, 0, 1]]);
    assert_eq!(all(&large.split(&[99_996.0, 4.0], 7).unwrap()[1]), [10_274, 2201, 32_798, 23_828]);
}

#[test]
fn what_is_past_a_limit_is_refused() {
    let (_dir, [data, _]) = numbered([0..4, 0..0]);
    let kind = |made: chunkwell::Result<Composed<Rows<u64>>>| made.unwrap_err().kind();
    for outside in
        [data.slice(2..5), data.subset([4]), data.stride(1, -1, 3), data.stride(4, -1, 2)]
    {
        assert_eq!(kind(outside), ErrorKind::OutOfBounds);
    }
    let huge = data.stride(0, 0, i64::MAX as u64).unwrap();
    assert_eq!(kind(Composed::concat([huge, data.clone()])), ErrorKind::TooLarge);
    assert_eq!(kind(Composed::concat([])), ErrorKind::InvalidInput);

    let deep = (0..MAX_NESTING).fold(data.clone(), |data, _| data.slice(0..4).unwrap());
    assert_eq!((all(&deep), kind(deep.slice(0..4))), (vec![0, 1, 2, 3], ErrorKind::TooLarge));
    let long = (0..200).fold(data.clone(), |sum, _| Composed::concat([sum, data.clone()]).unwrap());
    assert_eq!(long.read(&[803]).unwrap(), [3]);
}

#[test]
fn a_batch_has_one_group_for_each_part_however_often_that_is_used() {
    let (_dir, [a, b]) = numbered([0..100, 100..200]);
    let pieces = [a, b].map(|data| data.split(&[1.0; 10], 0).unwrap()).concat();
    let mixed = Composed::mix(pieces.into_iter().map(|piece| (piece, 1.0)), None, 0).unwrap();
    let plan = mixed.plan(&(0..200).collect::<Vec<_>>()).unwrap();
    let waves: Vec<_> = plan.waves().map(Result::unwrap).collect();
    let sizes: Vec<_> = waves.iter().flatten().map(|group| group.rows.len()).collect();
    assert_eq!((waves.len(), sizes), (1, vec![100, 100]));
}

#[test]
fn windows_cross_blocks_and_arrays_of_any_layout() {
    let dir = tempfile::tempdir().unwrap();
    let store = Store::create(dir.path().join("data.cw")).unwrap();
    let spec = |blocks: [u64; 2]| ArraySpec::new::<u8>(&[20, 2]).chunks(&blocks).blocks(&blocks);
    let specs = [spec([3, 2]), spec([4, 2]).codec(Codec::Lz4), spec([5, 1]), spec([6, 2])];
    let (mut txn, mut bytes) = (store.write().unwrap(), (0..160u8).collect::<Vec<_>>());
    // The last array's later blocks stay unwritten.
    bytes[132..].fill(0);
    for (at, (spec, rows)) in specs.into_iter().zip([20, 20, 20, 6]).enumerate() {
        let mut array = txn.create_array(&at.to_string(), spec).unwrap();
        array.write(&[0..rows, 0..2], &bytes[at * 40..][..2 * rows as usize]).unwrap();
    }
    txn.commit().unwrap();
    let part = |name| Composed::new(columns(&store.read().unwrap(), &[name]).unwrap());
    let joined = Composed::concat(["0", "1", "2", "3"].map(part)).unwrap();
    let backwards: Vec<_> = bytes.chunks(2).rev().flatten().copied().collect();
    let sources = [
        (joined.clone(), &bytes[..]),
        (part("0"), &bytes[..40]),
        (joined.slice(7..70).unwrap(), &bytes[14..140]),
        (joined.stride(79, -1, 80).unwrap(), &backwards[..]),
    ];
    for (source, bytes) in sources {
        for (size, stride) in [(1, 1), (7, 3), (2, 9), (45, 1), (81, 1)] {
            let windows = source.windows(size as u64, stride as u64).unwrap();
            let expected = bytes.windows(2 * size).step_by(2 * stride).collect::<Vec<_>>().concat();
            assert_eq!(all(&windows).columns, [ColumnBatch::Fixed(expected)]);
            assert_eq!(windows.windows(1, 1).unwrap_err().kind(), ErrorKind::InvalidInput);
        }
    }
    assert_eq!(all(&joined).columns, [ColumnBatch::Fixed(bytes)]);
    assert!(joined.windows(0, 1).is_err() && joined.windows(1, 0).is_err());
}

#[test]
fn parts_are_read_as_one_kind_or_refused() {
    let dir = tempfile::tempdir().unwrap();
    let store = Store::create(dir.path().join("data.cw")).unwrap();
    let mut txn = store.write().unwrap();
    txn.create_array("whole", ArraySpec::new::<u8>(&[0])).unwrap().append(&[1u8, 2]).unwrap();
    txn.create_array("signed", ArraySpec::new::<i8>(&[0])).unwrap().append(&[-1i8]).unwrap();
    let nullable = ArraySpec::ragged(DType::U8, 0, &[]).nullable(true);
    txn.create_array("gaps", nullable)
        .unwrap()
        .append_rows(&[Row::NULL, Row::new(&[3u8])])
        .unwrap();
    txn.commit().unwrap();
    let part = |name| Composed::new(columns(&store.read().unwrap(), &[name]).unwrap());

    let batch = Composed::concat(["whole", "gaps"].map(part)).unwrap().read(&[3, 0, 2, 1]).unwrap();
    let [ColumnBatch::Packed(rows)] = &batch.columns[..] else { panic!("{batch:?}") };
    assert_eq!((rows.bytes(), rows.is_null(2)), (&[3, 1, 2][..], true));
    let unlike = Composed::concat(["whole", "signed"].map(part)).unwrap();
    assert_eq!(unlike.read(&[0, 2]).unwrap_err().kind(), ErrorKind::TypeMismatch);
}

#[test]
fn shards_keep_their_commits_and_feed_a_loader() {
    let dir = tempfile::tempdir().unwrap();
    let paths = ["a", "b", "c"].map(|name| dir.path().join(name));
    let write = |version: u8| {
        for (shard, path) in (0u8..).zip(&paths) {
            let mut txn = Store::open_or_create(path).unwrap().write().unwrap();
            (0..2 * shard).for_each(|key| txn.put([shard, key], [version; 5000]).unwrap());
            txn.commit().unwrap();
        }
    };
    write(1);
    let data = Composed::shards(&paths, &Store::options(), |snap| Ok(Records::new(snap))).unwrap();
    (2..5).for_each(write);
    let loader = Loader::options().batch_size(3).start(data, [5, 0, 2, 1]).unwrap();
    let records: Vec<_> = loader.flat_map(Result::unwrap).collect();
    assert_eq!(records, [[2, 3], [1, 0], [2, 0], [1, 1]].map(|key| (key.to_vec(), vec![1; 5000])));

    let error =
        Composed::shards(&paths, &Store::options(), |snap| columns(&snap, &["x"])).unwrap_err();
    assert_eq!((error.kind(), error.path()), (ErrorKind::NotFound, Some(&*paths[0])));
}
