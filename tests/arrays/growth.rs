//! Automatic blocks store little padding, whichever way an array grows.

use chunkwell::array::{Array, ArraySpec};

use crate::{CODECS, Fixture, counting};

/// The bytes in the array's blocks, for each byte of its elements.
fn padding(x: &Array) -> u64 {
    let stored = x.storage().unwrap().blocks * x.blocks().iter().product::<u64>();
    stored.div_ceil(x.element_count())
}

#[test]
fn chunks_larger_than_the_array_are_not_stored_as_padding() {
    for (shape, chunks) in
        [([30_000, 3], [1024, 1024]), ([3, 30_000], [1024, 16]), ([2, 30_000], [1024, 1])]
    {
        let all = counting((shape[0] * shape[1]) as u32);
        let spec = ArraySpec::new::<u32>(&shape).chunks(&chunks);
        let x = Fixture::with(spec, |x| x.write(.., &all)).x();
        assert!(padding(&x) <= 2, "{shape:?} has blocks of {:?}", x.blocks());
        assert_eq!((x.chunks(), x.read::<u32>(..).unwrap()), (&chunks[..], all));
    }
}

#[test]
fn a_small_array_gets_blocks_that_suit_the_axis_it_grows_along() {
    for &codec in CODECS {
        for (axis, step) in [(0, 1), (0, 3000), (1, 1), (1, 3000)] {
            let mut shape = [2, 2];
            shape[axis] = 1;
            let spec = ArraySpec::new::<u32>(&shape).codec(codec).fill_value(7u32);
            let fixture = Fixture::with(spec, |x| x.write(.., &[1u32, 2]));
            let before = fixture.x();
            fixture.change(|x| {
                (0..3000 / step).try_for_each(|_| x.append_along(axis, &vec![9u32; 2 * step]))
            });
            let x = fixture.x();
            assert!(padding(&x) <= 2 && x.storage().unwrap().blocks < 50, "{:?}", x.blocks());
            let all = x.read::<u32>(..).unwrap();
            assert_eq!((all[0], all[if axis == 0 { 1 } else { 3001 }]), (1, 2));
            assert_eq!(all.iter().filter(|&&n| n == 9).count(), 6000);
            assert_eq!(before.read::<u32>(..).unwrap(), [1, 2]);
            fixture.store.check().unwrap();
        }
    }
}

#[test]
fn a_resize_widens_blocks_up_to_the_chunks() {
    let spec = |side| ArraySpec::new::<u32>(&[side, side]).chunks(&[1024, 1024]);
    let grown = Fixture::with(spec(1), |x| x.fill(.., 5u32).and_then(|()| x.resize(&[9000, 9000])));
    assert_eq!(grown.x().blocks(), Fixture::with(spec(9000), |_| Ok(())).x().blocks());
    assert_eq!(grown.x().read::<u32>(&[0..2, 0..2]).unwrap(), [5, 0, 0, 0]);
}

#[test]
fn blocks_that_were_given_or_hold_much_data_stay() {
    let given = ArraySpec::new::<u32>(&[2, 1]).blocks(&[64, 1]);
    let large = ArraySpec::new::<u32>(&[200_000, 3]).chunks(&[1024, 1024]);
    for spec in [given, large] {
        let fixture = Fixture::with(spec, |x| x.fill(.., 1u32));
        let before = fixture.x();
        fixture.change(|x| x.resize(&[before.len(), 2000]));
        assert_eq!(fixture.x().blocks(), before.blocks());
    }
}

#[test]
fn rows_are_counted_off_by_the_size_of_their_elements() {
    for &codec in CODECS {
        let spec = ArraySpec::with_dtype(chunkwell::array::DType::Bytes, &[0]).codec(codec);
        let elements = [10, 10, 5000, 900, 900, 10].map(|len| vec![1; len]);
        let x = Fixture::with(spec, |x| x.append_bytes(&elements)).x();
        assert_eq!([0, 2, 3, 4].map(|start| x.end_within(start, 1000).unwrap()), [2, 3, 4, 6]);
    }
}
