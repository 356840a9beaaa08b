//! Deleting rows, against a list of rows.

use chunkwell::ErrorKind;
use chunkwell::array::{ArrayMut, ArraySpec, DType, Ragged, Row, Select};

use crate::{CODECS, Fixture, kind, noise};

type Model = Vec<Option<Vec<u8>>>;

fn rows_of(batch: &Ragged) -> Model {
    batch.iter().map(|row| (!row.is_null()).then(|| row.bytes().to_vec())).collect()
}

fn append(array: &mut ArrayMut<'_>, rows: &Model) {
    let rows: Vec<_> = rows.iter().map(|row| row.as_deref().map_or(Row::NULL, Row::raw)).collect();
    array.append_rows(&rows).unwrap();
}

/// Deletes in every form in turn, with appends and unwritten rows in between.
fn follow_the_model(spec: ArraySpec, row: impl Fn(u64) -> Option<Vec<u8>>) {
    let (fixture, mut model) = (Fixture::with(spec, |_| Ok(())), Model::new());
    for round in 0..7 {
        fixture.change(|array| {
            let mut shape = array.shape().to_vec();
            shape[0] += 25;
            array.resize(&shape)?;
            model.extend(rows_of(&array.read_rows(shape[0] - 25..shape[0])?));
            let new: Model = (0..150).map(|at| row(round * 150 + at)).collect();
            append(array, &new);
            model.extend(new);

            let len = model.len() as u64;
            let dice = noise(model.len(), round);
            let mask: Vec<_> = dice.iter().map(|&byte| byte < 100).collect();
            let list: Vec<_> = dice[..9].iter().map(|&byte| u64::from(byte) % len).collect();
            let list = [&list[..], &list[..2]].concat();
            let (select, gone): (_, Vec<u64>) = match round {
                0 => (Select::Index(0), vec![0]),
                1 => (Select::List(&list), list.clone()),
                2 => (Select::Mask(&mask), (0..len).filter(|&at| mask[at as usize]).collect()),
                3 => (Select::Range(7..len - 60), (7..len - 60).collect()),
                4 => {
                    (Select::Step { start: 90, step: -3, count: 30 }, (3..=90).step_by(3).collect())
                }
                5 => (Select::Range(len - 9..len), (len - 9..len).collect()),
                _ => (Select::All, (0..len).collect()),
            };
            let mut positions = 0..;
            model.retain(|_| !gone.contains(&positions.next().unwrap()));
            assert_eq!(array.delete_rows(&select)?, len - model.len() as u64);
            assert!(rows_of(&array.read_rows(0..array.len())?) == model, "round {round}");
            Ok(())
        });
        let x = fixture.x();
        assert!(rows_of(&x.read_rows(0..x.len()).unwrap()) == model, "round {round}");
        fixture.store.check().unwrap();
    }
    assert_eq!(fixture.x().storage().unwrap().stored_bytes, 0);
}

#[test]
fn rows_of_a_grid_close_up_whatever_its_blocks() {
    let grids: [(&[u64], &[u64]); 5] = [
        (&[0], &[16]),
        (&[0, 6], &[7, 4]),
        (&[0, 6], &[1, 4]),
        (&[0, 2, 3], &[1, 2, 3]),
        (&[0, 0], &[3, 1]),
    ];
    for &codec in CODECS {
        for (shape, blocks) in grids {
            let spec = ArraySpec::new::<u8>(shape).chunks(blocks).blocks(blocks).fill_value(9_u8);
            let len = shape[1..].iter().product::<u64>() as usize;
            follow_the_model(spec.codec(codec), |at| Some(noise(len, at)));
        }
    }
}

#[test]
fn rows_of_any_length_close_up_packed_or_not() {
    let varied = |at: u64| noise([0, 3, 40, 200, 900, 20_000][noise(1, at)[0] as usize % 6], at);
    for &codec in CODECS {
        let bytes = ArraySpec::with_dtype(DType::Bytes, &[0]).codec(codec);
        follow_the_model(bytes.clone(), |at| Some(varied(at)));
        follow_the_model(bytes.nullable(true), |at| (at % 5 > 0).then(|| varied(at)));
        let ragged = ArraySpec::ragged(DType::U8, 0, &[None]).codec(codec);
        follow_the_model(ragged, |at| Some(noise(at as usize % 300, at)));
    }
}

#[test]
fn text_of_two_axes_closes_up() {
    let fixture = Fixture::with(ArraySpec::with_dtype(DType::Text, &[0, 2]), |array| {
        array.append_bytes(&["a", "b", "c", "d", "", "f"])
    });
    fixture.change(|array| array.delete_rows(&Select::Index(1)).map(drop));
    assert_eq!(fixture.x().read_text(..).unwrap(), ["a", "b", "", "f"]);
}

#[test]
fn rows_that_span_several_slabs_close_up() {
    let all: Vec<u32> = (0..700_000).collect();
    let fixture = Fixture::with(ArraySpec::new::<u32>(&[0]), |array| array.append(&all));
    fixture.change(|array| array.delete_rows(&Select::Range(5..100_005)).map(drop));
    assert!(fixture.x().read::<u32>(..).unwrap() == [&all[..5], &all[100_005..]].concat());
}

#[test]
fn long_rows_only_shift_and_an_old_snapshot_keeps_them() {
    const ROW: usize = 50_000;
    let specs = [
        ArraySpec::new::<u8>(&[0, ROW as u64]),
        ArraySpec::with_dtype(DType::Bytes, &[0]),
        ArraySpec::ragged(DType::U8, 0, &[None]),
    ];
    let rows: Model = (0..60).map(|at| Some(noise(ROW, at))).collect();
    for spec in specs {
        let fixture = Fixture::with(spec, |_| Ok(()));
        fixture.change(|array| {
            append(array, &rows);
            Ok(())
        });
        fixture.store.sync().unwrap();
        let old = fixture.x();
        fixture.change(|array| array.delete_rows(&Select::List(&[0, 30])).map(drop));
        assert!(fixture.store.stats().unwrap().unsynced_bytes < ROW as u64);

        // The shifted rows must count as the old snapshot's when they are dropped in their turn.
        fixture.change(|array| array.delete_rows(&Select::All).map(drop));
        fixture.store.sync().unwrap();
        fixture.change(|array| {
            append(array, &rows.iter().rev().cloned().collect());
            Ok(())
        });
        assert!(rows_of(&old.read_rows(0..60).unwrap()) == rows);
        fixture.store.check().unwrap();
    }
}

#[test]
fn the_cost_in_a_sparse_array_follows_what_is_stored() {
    const FAR: u64 = 1 << 50;
    let fixture = Fixture::with(ArraySpec::new::<u8>(&[FAR]).chunks(&[4096]), |array| {
        [3, FAR / 4, FAR / 2, FAR - 1]
            .into_iter()
            .try_for_each(|at| array.fill(&[at..at + 1], 1_u8))
    });
    fixture.change(|array| array.delete_rows(&Select::Range(10..FAR / 3)).map(drop));
    let (x, shift) = (fixture.x(), FAR / 3 - 10);
    assert_eq!(x.len(), FAR - shift);
    assert_eq!(
        x.take::<u8>(&[3, FAR / 2 - shift, x.len() - 1, FAR / 4, FAR / 2]).unwrap(),
        [1, 1, 1, 0, 0]
    );
    assert_eq!(x.stored_regions().count(), 3);
}

#[test]
fn a_bad_choice_of_rows_changes_nothing() {
    let fixture = Fixture::with(ArraySpec::new::<u8>(&[0]), |array| array.append(&[1_u8, 2, 3]));
    fixture.change(|array| {
        for rows in [Select::List(&[0, 3]), Select::Range(1..4), Select::Mask(&[true; 2])] {
            assert_eq!(kind(array.delete_rows(&rows)), Some(ErrorKind::OutOfBounds));
        }
        assert_eq!(array.delete_rows(&Select::List(&[]))?, 0);
        Ok(())
    });
    assert_eq!(fixture.x().read::<u8>(..).unwrap(), [1, 2, 3]);
    let scalar = Fixture::with(ArraySpec::new::<u8>(&[]), |_| Ok(()));
    let refused = scalar.store.write().unwrap().array("x").unwrap().delete_rows(&Select::All);
    assert_eq!(kind(refused), Some(ErrorKind::InvalidInput));
}
