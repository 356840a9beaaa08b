//! Large reads, gathers, views and interruption.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use chunkwell::array::{ArraySpec, Codec, Select, Selection};
use chunkwell::{Error, ErrorKind};

use crate::{CODECS, Fixture, counting, kind};

#[test]
fn work_that_is_spread_over_threads_gives_the_same_elements() {
    let (rows, columns) = (1500, 1001);
    let all = counting(rows * columns);
    let at = |row: u64, column: u64| all[(row * u64::from(columns) + column) as usize];
    let picked: Vec<u64> = (0..2000).map(|i| i * 7919 % 1500).collect();
    for &codec in CODECS {
        for chunks in [[64, 1001], [100, 90]] {
            let spec = ArraySpec::new::<u32>(&[rows.into(), columns.into()]).chunks(&chunks);
            let fixture = Fixture::with(spec.codec(codec).shuffle(true), |x| x.write(.., &all));
            let x = fixture.x();
            assert!(x.read::<u32>(..).unwrap() == all);

            let axes = [Select::List(&picked), Select::Step { start: 1000, step: -1, count: 1001 }];
            let expected = picked.iter().flat_map(|&row| (0..1001).rev().map(move |c| at(row, c)));
            assert!(x.read::<u32>(Selection::axes(&axes)).unwrap().into_iter().eq(expected));

            fixture.change(|x| x.fill(&[0..1500, 5..6], 0u32));
            let expected = all.iter().map(|&n| if n % columns == 6 { 0 } else { n });
            assert!(fixture.x().read::<u32>(..).unwrap().into_iter().eq(expected));
        }
    }
}

#[test]
fn a_large_bool_array_is_read_by_several_threads() {
    let all: Vec<bool> = (0..5_000_000).map(|i| i % 7 == 0).collect();
    let x = Fixture::with(ArraySpec::new::<bool>(&[0]), |x| x.append(&all)).x();
    assert!(x.read::<bool>(..).unwrap() == all);
}

#[test]
fn six_hundred_thousand_indices_are_gathered_in_the_order_asked() {
    let x = Fixture::with(ArraySpec::new::<u32>(&[0]), |x| x.append(&counting(100_000))).x();
    let rows: Vec<u64> = (0..600_000).map(|i| i * 48_271 % 100_000).collect();
    assert!(x.take::<u32>(&rows).unwrap().into_iter().eq(rows.iter().map(|&row| row as u32 + 1)));
}

#[test]
fn the_shape_of_a_selection_drops_indices_and_joins_points() {
    let x = Fixture::with(ArraySpec::new::<u8>(&[4, 5, 6, 7, 8]), |_| Ok(())).x();
    let axes =
        [Select::Index(1), Select::Points(&[0, 4]), Select::Range(1..4), Select::Points(&[6, 6])];
    assert_eq!(x.selection_shape(Selection::axes(&axes)).unwrap(), [2, 3, 8]);
}

#[test]
fn a_view_outlives_an_overwrite_and_the_store() {
    let fixture = Fixture::with(ArraySpec::new::<u32>(&[0, 3]), |x| x.append(&counting(9)));
    let x = fixture.x();
    let view = x.view::<u32>(&[1..3]).unwrap();
    for round in 0..5u32 {
        fixture.change(|x| x.fill(.., round));
    }
    drop(fixture.store);
    assert_eq!(view, [4, 5, 6, 7, 8, 9]);
}

#[test]
fn an_image_is_one_block_that_can_be_borrowed() {
    let image = vec![9u8; 224 * 224 * 3];
    let x = Fixture::with(ArraySpec::new::<u8>(&[0, 224, 224, 3]), |x| x.append(&image)).x();
    assert!(x.view_row_raw(0).unwrap() == image);
}

#[test]
fn a_row_is_warm_once_it_has_been_read() {
    let spec = ArraySpec::new::<u8>(&[0, 4]);
    let x = Fixture::with(spec.clone(), |x| x.append(&[1u8, 2, 3, 4])).x();
    assert_eq!(x.warm_row(0), None);
    x.read::<u8>(..).unwrap();
    assert_eq!((x.warm_row(0), x.warm_row(1)), (Some(&[1, 2, 3, 4][..]), None));
    assert_eq!(
        Fixture::with(spec.shape(&[1, 4]).codec(Codec::Lz4), |_| Ok(())).x().warm_row(0),
        None
    );
}

#[test]
fn a_view_that_is_impossible_says_why() {
    let x = Fixture::with(ArraySpec::new::<u8>(&[4, 4]).blocks(&[2, 4]), |_| Ok(())).x();
    for region in [[1..3, 0..4], [0..2, 0..2]] {
        assert!(x.view::<u8>(&region).unwrap_err().to_string().contains("within one block"));
    }
    let x = Fixture::with(ArraySpec::new::<u8>(&[4, 4]).codec(Codec::Lz4), |_| Ok(())).x();
    assert!(x.view_row_raw(0).unwrap_err().to_string().contains("compressed with lz4"));
}

#[test]
fn a_callback_stops_a_long_read_from_the_calling_thread() {
    let x = Fixture::with(ArraySpec::new::<u8>(&[200 << 20]), |_| Ok(())).x();
    let (caller, calls) = (std::thread::current().id(), AtomicUsize::new(0));
    let check = || {
        assert_eq!(std::thread::current().id(), caller);
        calls.fetch_add(1, Relaxed);
        Err(Error::new(ErrorKind::Interrupted, "stop"))
    };
    let error = x.as_array_ref().with_interrupt(&check).read::<u8>(..).unwrap_err();
    assert_eq!((error.to_string().as_str(), calls.into_inner()), ("stop", 1));
}

#[test]
fn cached_blocks_never_stand_in_for_newer_ones() {
    let spec = ArraySpec::new::<u32>(&[4096]).codec(Codec::Lz4);
    let fixture = Fixture::with(spec, |_| Ok(()));
    for round in 0..20 {
        let block: Vec<u32> = (0..4096).map(|i| i % 1500 + round).collect();
        fixture.change(|x| x.write(.., &block));
        fixture.store.sync().unwrap();
        for _ in 0..2 {
            assert_eq!(fixture.x().take::<u32>(&[7]).unwrap(), [7 + round]);
        }
    }
}

#[test]
fn a_huge_empty_array_is_instant_and_too_large_a_read_is_an_error() {
    let side = 1_000_000_000;
    let corner = [side - 1..side, side - 2..side];
    let fixture =
        Fixture::with(ArraySpec::new::<u16>(&[side, side]), |x| x.write(&corner, &[1u16, 2]));
    let x = fixture.x();
    assert_eq!(x.read::<u16>(&corner).unwrap(), [1, 2]);
    assert_eq!(x.scan().count(), 1);
    assert_eq!(kind(x.read::<u16>(..)), Some(ErrorKind::OutOfMemory));
    fixture.change(|x| x.resize(&[side, 5]));
    assert_eq!(fixture.x().storage().unwrap().blocks, 0);

    let x = Fixture::with(ArraySpec::new::<f64>(&[1 << 31, 1 << 31]), |_| Ok(())).x();
    assert_eq!(kind(x.read::<f64>(..)), Some(ErrorKind::TooLarge));
}

#[cfg(feature = "ndarray")]
#[test]
fn ndarrays_of_any_memory_order_are_written_and_read() {
    let matrix = ndarray::array![[1, 2], [3, 4], [5, 6]];
    let fixture = Fixture::with(ArraySpec::new::<i32>(&[2, 3]), |x| {
        assert_eq!(kind(x.write_ndarray(.., &matrix)), Some(ErrorKind::InvalidInput));
        x.write_ndarray(.., &matrix.t())
    });
    assert_eq!(fixture.x().read_ndarray::<i32>(..).unwrap(), matrix.t().into_dyn());
}

#[test]
fn scattered_rows_come_in_the_order_asked_also_from_unwritten_blocks() {
    let dir = tempfile::tempdir().unwrap();
    let store = chunkwell::Store::create(dir.path().join("data.cw")).unwrap();
    let mut txn = store.write().unwrap();
    let spec = ArraySpec::new::<u32>(&[4000, 2, 3]).blocks(&[50, 2, 3]);
    let values: Vec<u32> = (6..3900 * 6 + 6).collect();
    txn.create_array("x", spec).unwrap().write(&[0..3900], &values).unwrap();
    txn.commit().unwrap();

    let array = store.read().unwrap().array("x").unwrap();
    let element = |at: u64| if at < 3900 * 6 { at as u32 + 6 } else { 0 };
    for rows in [[3899, 0, 2051, 49, 3899], [7, 3999, 1000, 3900, 200]] {
        let expected: Vec<_> =
            rows.iter().flat_map(|row| row * 6..row * 6 + 6).map(element).collect();
        let mut out = [1; 30];
        array.take_into(&rows, &mut out).unwrap();
        assert!(out[..] == expected && array.take::<u32>(&rows).unwrap() == expected);
    }
    assert_eq!(
        array.take::<u32>(&[5, 4000]).unwrap_err().kind(),
        chunkwell::ErrorKind::OutOfBounds
    );
}

/// After some epochs, a handle takes its blocks from a directory, and long batches in steps.
#[test]
fn many_shuffled_epochs_give_the_rows_of_their_own_snapshot() {
    const ROWS: u64 = 18_001;
    let row = |number: u64, mark: u64| [number + 1, mark].repeat(64);
    let spec = ArraySpec::new::<u64>(&[0, 128]).blocks(&[1, 128]);
    let all: Vec<_> = (0..ROWS).flat_map(|number| row(number, 0)).collect();
    let fixture = Fixture::with(spec, |x| x.append(&all));
    let whole = fixture.x();
    fixture.change(|x| x.write(&[7..8], &row(7, 1)));
    let changed = fixture.x();
    // A block of the fill value is not stored, so this one can have no directory.
    fixture.change(|x| x.write(&[7..8], &[0u64; 128]));
    let order: Vec<_> = (0..ROWS).map(|at| at * 7919 % ROWS).collect();
    for (x, seventh) in [(whole, row(7, 0)), (changed, row(7, 1)), (fixture.x(), vec![0; 128])] {
        for batch in [4400, 300, 4400, 300].into_iter().flat_map(|size| order.chunks(size)) {
            for (&number, got) in batch.iter().zip(x.take::<u64>(batch).unwrap().chunks(128)) {
                assert_eq!(got, if number == 7 { seventh.clone() } else { row(number, 0) });
            }
        }
    }
}
