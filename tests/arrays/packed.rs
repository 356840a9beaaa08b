//! Ragged, packed and nullable arrays: their costs, refusals and damage.

use chunkwell::ErrorKind::{Corruption, InvalidInput, OutOfBounds, TypeMismatch, Unsupported};
use chunkwell::Store;
use chunkwell::array::{ArraySpec, Codec, DType, Ragged, Row};

use crate::damage::damage;
use crate::{CODECS, Fixture, kind, noise};

fn tokens() -> ArraySpec {
    ArraySpec::ragged(DType::U16, 0, &[None])
}

fn texts() -> ArraySpec {
    ArraySpec::with_dtype(DType::Text, &[0]).packed(true)
}

fn raw(rows: &[Vec<u8>]) -> Vec<Row<'_>> {
    rows.iter().map(|row| Row::raw(row)).collect()
}

#[test]
fn every_row_is_found_in_a_tree_of_many_leaves() {
    // Two rows to a block, so that some of them lie past the separator of the next leaf.
    let rows: Vec<_> = (0..3000).map(|i| noise(1400 + i % 5 * 2, i as u64)).collect();
    let x = Fixture::with(tokens(), |x| x.append_rows(&raw(&rows))).x();
    assert_eq!(x.storage().unwrap().blocks, 1500);
    let backwards: Vec<u64> = (0..3000).rev().collect();
    // Through the tree, and then through the directory that so many lookups have earned.
    for _ in 0..3 {
        assert!(x.take_rows(&backwards).unwrap().iter().rev().eq(raw(&rows)));
    }
    assert!(x.read_rows(0..3000).unwrap().iter().eq(raw(&rows)));
    assert_eq!(x.end_within(100, 1_440_000).unwrap(), 1101);
    assert_eq!(x.stored_regions().nth(700).unwrap().unwrap(), [1400..1402, 0..0]);
}

#[test]
fn a_short_string_takes_few_bytes_beside_its_own() {
    let words: Vec<_> = (0..50_000).map(|i| format!("a caption with the number {i:08}")).collect();
    let fixture = Fixture::with(texts(), |_| Ok(()));
    let before = fixture.store.stats().unwrap().used_bytes;
    fixture.change(|x| words.iter().try_for_each(|word| x.append_bytes(&[word])));
    let each = (fixture.store.stats().unwrap().used_bytes - before) / 50_000;
    assert!(each <= words[0].len() as u64 + 3, "{each} bytes for each");
    assert!(fixture.x().read_text(..).unwrap() == words);
}

#[test]
fn replacing_a_row_writes_one_block() {
    for &codec in CODECS {
        let rows: Vec<_> = (0..20_000).map(|i| noise(100, i)).collect();
        let fixture = Fixture::with(tokens().codec(codec), |x| x.append_rows(&raw(&rows)));
        fixture.store.sync().unwrap();
        fixture.change(|x| x.write_rows(&[7777], &[Row::new(&[9u16; 300])]));
        assert!(fixture.store.stats().unwrap().unsynced_bytes <= 48 << 10);
        let around = fixture.x().read_rows(7776..7779).unwrap();
        assert_eq!(around.offsets(), [0, 50, 350, 400]);
    }
}

#[test]
fn appends_in_separate_commits_share_a_block() {
    let fixture = Fixture::with(tokens(), |_| Ok(()));
    for i in 0..100_u16 {
        fixture.change(|x| x.append_rows(&[Row::new(&[i; 5])]));
    }
    assert_eq!(fixture.x().storage().unwrap().blocks, 1);
}

#[test]
fn a_row_of_over_65535_elements_keeps_its_length_and_is_aligned() {
    let long: Vec<u16> = (0..200_000_u32).map(|i| i as u16).collect();
    let rows = [Row::new(&[1u16]), Row::new(&long), Row::new::<u16>(&[])];
    let x = Fixture::with(tokens(), |x| x.append_rows(&rows)).x();
    assert_eq!(x.read_rows(0..3).unwrap().offsets(), [0, 1, 200_001, 200_001]);
    let view = x.view_row(1).unwrap();
    assert_eq!((view.as_slice::<u16>().unwrap(), x.shape_of(view)), (&long[..], vec![200_000]));
    assert_eq!(view.bytes().as_ptr().addr() % 64, 0);
}

#[test]
fn a_huge_array_that_is_nearly_empty_costs_little() {
    let spec = ArraySpec::ragged(DType::U16, 1 << 60, &[None]);
    let x = Fixture::with(spec, |x| x.write_rows(&[1 << 50], &[Row::new(&[5u16])])).x();
    assert_eq!(x.take_rows(&[3, 1 << 50, (1 << 60) - 1]).unwrap().offsets(), [0, 0, 1, 1]);
    assert_eq!(x.storage().unwrap().blocks, 1);
    assert_eq!(kind(x.read_rows(0..1 << 60)), Some(chunkwell::ErrorKind::OutOfMemory));
}

#[test]
fn a_refused_row_is_named_and_nothing_of_its_call_is_stored() {
    let fixture = Fixture::with(tokens(), |x| {
        let good = Row::new(&[1u16]);
        for (bad, expected) in [
            (Row::NULL, TypeMismatch),
            (Row::new(&[1.0f32]), TypeMismatch),
            (Row::text("ab"), TypeMismatch),
            (Row::raw(&[1, 2, 3]), InvalidInput),
            (good.with_lengths(&[2]), InvalidInput),
        ] {
            let error = x.append_rows(&[good, bad]).unwrap_err();
            assert_eq!((error.kind(), error.to_string().contains("row 1: ")), (expected, true));
        }
        assert_eq!(kind(x.write_rows(&[0], &[good])), Some(OutOfBounds));
        assert_eq!(kind(x.resize(&[0, 4])), Some(InvalidInput));
        assert_eq!(kind(x.append(&[1u16])), Some(TypeMismatch));
        Ok(())
    });
    assert_eq!(fixture.x().len(), 0);
    Fixture::with(texts(), |x| {
        assert_eq!(kind(x.append_rows(&[Row::raw(&[0xff])])), Some(InvalidInput));
        Ok(())
    });
}

#[test]
fn what_cannot_be_packed_is_refused_at_creation() {
    let fixture = Fixture::new();
    let mut txn = fixture.store.write().unwrap();
    for spec in [
        ArraySpec::ragged(DType::Text, 0, &[None]),
        ArraySpec::ragged(DType::U8, 0, &[None, Some(0)]),
        ArraySpec::new::<u8>(&[]).nullable(true),
        ArraySpec::with_dtype(DType::Json, &[2, 2]),
        tokens().blocks(&[8, 8]),
        tokens().shape(&[0]),
    ] {
        assert_eq!(kind(txn.create_array("x", spec)), Some(InvalidInput));
    }
}

#[test]
fn no_call_turns_a_null_into_a_value() {
    let spec = ArraySpec::new::<i64>(&[0]).nullable(true);
    let fixture = Fixture::with(spec, |x| {
        x.append(&[1i64 << 60])?;
        x.append_rows(&[Row::NULL])
    });
    let x = fixture.x();
    assert_eq!(kind(x.read::<i64>(..)), Some(TypeMismatch));
    assert_eq!(kind(x.view::<i64>(&[1..2])), Some(TypeMismatch));
    assert_eq!(kind(x.scan().next().unwrap()), Some(TypeMismatch));
    assert_eq!(kind(x.view_row(1).unwrap().as_slice::<i64>()), Some(TypeMismatch));
    let both = x.read_rows(0..2).unwrap();
    assert_eq!((both.values::<i64>().unwrap(), both.is_null(1)), (&[1 << 60][..], true));
    assert_eq!(kind(both.padded(0i64, None)), Some(TypeMismatch));

    Fixture::with(ArraySpec::new::<i64>(&[0]), |plain| {
        assert_eq!((kind(plain.append_array(&x)), plain.len()), (Some(TypeMismatch), 0));
        Ok(())
    });
    let text = Fixture::with(texts().nullable(true), |x| x.append_rows(&[Row::NULL])).x();
    assert_eq!(kind(text.read_text(..)), Some(TypeMismatch));
}

#[test]
fn a_large_array_keeps_its_rows_and_attributes_when_it_comes_to_allow_nulls() {
    let items = noise(20 << 20, 1);
    let spec = ArraySpec::new::<u8>(&[0, 1024]).blocks(&[3, 256]);
    let fixture = Fixture::with(spec, |x| x.append(&items));
    let mut txn = fixture.store.write().unwrap();
    txn.set_attributes("x", r#"{"a": 1}"#).unwrap();
    txn.array("x").unwrap().allow_nulls().unwrap();
    txn.commit().unwrap();
    assert!(fixture.x().read_rows(0..20 << 10).unwrap().bytes() == items);
    assert_eq!(fixture.x().attributes().unwrap(), r#"{"a": 1}"#);
}

#[test]
fn rows_with_several_ragged_axes_are_padded_on_each() {
    let mut rows = Ragged::new(DType::U8, &[None, None]);
    rows.push(Row::new(&[1u8, 2]).with_lengths(&[2, 1])).unwrap();
    rows.push(Row::new(&[3u8, 4]).with_lengths(&[1, 2])).unwrap();
    assert_eq!(rows.padded(9u8, None).unwrap(), (vec![2, 2, 2], vec![1, 9, 2, 9, 3, 4, 9, 9]));
    assert_eq!(rows.padded(9u8, Some(3)).unwrap().0, [2, 3, 2]);
    assert_eq!(kind(rows.padded(9u8, Some(1))), Some(InvalidInput));
    assert_eq!(kind(rows.push(Row::new(&[1u8]))), Some(InvalidInput));
}

#[test]
fn a_compressed_row_has_no_view() {
    let x = Fixture::with(tokens().codec(Codec::Lz4), |x| x.append_rows(&[Row::new(&[1u16])])).x();
    assert_eq!(kind(x.view_row(0)), Some(Unsupported));
}

#[test]
fn a_damaged_block_fails_only_the_calls_that_need_it_and_they_change_nothing() {
    let rows: Vec<_> = (0..11).map(|i| noise(1000, i)).collect();
    let Fixture { store, dir } = Fixture::with(tokens(), |x| x.append_rows(&raw(&rows)));
    store.sync().unwrap();
    damage(&store, &rows[9][..16]);
    let fixture = Fixture { store: Store::open(store.path()).unwrap(), dir };
    let message = fixture.x().take_rows(&[1, 8]).unwrap_err().to_string();
    assert!(message.contains("array \"x\": the block of rows 8 to 10"), "{message}");

    let new = Row::new(&[7u16]);
    fixture.change(|x| {
        assert_eq!(kind(x.write_rows(&[0, 10], &[new, new])), Some(Corruption));
        assert_eq!(kind(x.resize(&[9, 0])), Some(Corruption));
        x.append_rows(&[new])
    });
    assert!(fixture.x().read_rows(0..8).unwrap().iter().eq(raw(&rows[..8])));
    assert_eq!(fixture.x().view_row(11).unwrap(), new);
    fixture.change(|x| x.resize(&[8, 0]));
    fixture.store.check().unwrap();
}
