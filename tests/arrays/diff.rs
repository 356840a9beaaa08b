//! The rows, definitions and attributes in which two commits differ, and restoring them.

use std::ops::Range;

use chunkwell::array::{ArraySpec, Codec, DType, NodeKind, Row, Select};
use chunkwell::{ChangeKind, Result, Snapshot, Store, Subject, WriteTxn};
use proptest::prelude::*;

use crate::{CODECS, Fixture, counting, noise};
use ChangeKind::{Added, Changed, Removed};

impl Fixture {
    fn commit(&self, change: impl FnOnce(&mut WriteTxn) -> Result<()>) -> Snapshot {
        let mut txn = self.store.write().unwrap();
        change(&mut txn).unwrap();
        txn.commit().unwrap();
        self.store.read().unwrap()
    }
}

fn changes(from: &Snapshot, to: &Snapshot) -> Vec<(ChangeKind, Subject)> {
    from.diff(to).map(Result::unwrap).map(|change| (change.change, change.subject)).collect()
}

fn rows(kind: ChangeKind, rows: Range<u64>) -> (ChangeKind, Subject) {
    (kind, Subject::Rows { array: "x".into(), rows })
}

fn array(kind: ChangeKind, properties: &[&'static str]) -> (ChangeKind, Subject) {
    (kind, Subject::Array { path: "x".into(), properties: properties.to_vec() })
}

/// How the array is stored. The first three hold the same kind of row, and so do the last two.
#[derive(Clone, Copy, Debug)]
enum Form {
    Blocks([u64; 2]),
    Packed,
    Ragged,
    Bytes { packed: bool },
}

#[derive(Clone, Debug)]
enum Edit {
    /// Makes the array anew with the rows that it had, as far as the form allows.
    Remake(Form, Codec, u8),
    Append(u64, u8),
    Write(u64, u64, u8),
    Resize(u64),
    Delete(u64, u64),
}

const WIDTH: usize = 300;

/// Few seeds, so that many rows are written again as they were. Most differ in one byte.
fn row(form: Form, seed: u8) -> Option<Vec<u8>> {
    let len = match (form, seed) {
        (Form::Ragged | Form::Bytes { packed: true }, 5) => return None,
        (Form::Ragged | Form::Bytes { .. }, 0) => 0,
        (Form::Ragged | Form::Bytes { .. }, 4) => 9000,
        _ => WIDTH,
    };
    Some((0..len).map(|at| u8::from(at == usize::from(seed) * 50) * seed).collect())
}

fn read(x: &chunkwell::array::ArrayRef<'_>) -> Vec<Option<Vec<u8>>> {
    let all = x.read_rows(0..x.len()).unwrap();
    all.iter().map(|row| (!row.is_null()).then(|| row.bytes().to_vec())).collect()
}

fn borrowed(row: Option<&[u8]>) -> Row<'_> {
    row.map_or(Row::NULL, Row::raw)
}

fn edit(txn: &mut WriteTxn, form: &mut Form, edit: &Edit) -> Result<()> {
    let len = txn.read_array("x").map_or(0, |x| x.len());
    match *edit {
        Edit::Remake(new_form, codec, fill) => {
            let old = txn.read_array("x").map_or(Vec::new(), |x| read(&x.as_array_ref()));
            let fixed = ArraySpec::new::<u8>(&[0, WIDTH as u64]);
            let (spec, fits): (_, fn(&Row<'_>) -> bool) = match new_form {
                Form::Blocks(blocks) => (fixed.blocks(&blocks).fill_value(fill), is_full),
                Form::Packed => (fixed.packed(true), is_full),
                Form::Ragged => (ArraySpec::ragged(DType::U8, 0, &[None]).nullable(true), |_| true),
                Form::Bytes { packed } => {
                    let spec = ArraySpec::with_dtype(DType::Bytes, &[0]);
                    (spec.packed(packed).nullable(packed), |row| !row.is_null())
                }
            };
            *form = new_form;
            txn.drop_array("x")?;
            let kept: Vec<_> =
                old.iter().map(|row| borrowed(row.as_deref())).filter(fits).collect();
            txn.create_array("x", spec.codec(codec))?.append_rows(&kept)
        }
        Edit::Append(count, seed) => {
            txn.array("x")?
                .append_rows(&vec![borrowed(row(*form, seed).as_deref()); count as usize])
        }
        Edit::Write(first, count, seed) => {
            let places: Vec<u64> = (first..len.min(first + count)).collect();
            txn.array("x")?
                .write_rows(&places, &vec![borrowed(row(*form, seed).as_deref()); places.len()])
        }
        Edit::Delete(first, count) => txn
            .array("x")?
            .delete_rows(&Select::Range(first.min(len)..len.min(first + count)))
            .map(drop),
        Edit::Resize(len) => {
            let mut x = txn.array("x")?;
            x.resize(&[&[len], &x.shape()[1..]].concat())
        }
    }
}

fn is_full(row: &Row<'_>) -> bool {
    row.bytes().len() == WIDTH
}

fn remake() -> impl Strategy<Value = Edit> {
    let form = prop_oneof![
        3 => (prop_oneof![Just(1), 1..40u64], prop::sample::select(&[70, 300][..])).prop_map(|(a, b)| Form::Blocks([a, b])),
        1 => Just(Form::Packed),
        2 => Just(Form::Ragged),
        2 => any::<bool>().prop_map(|packed| Form::Bytes { packed }),
    ];
    (form, prop::sample::select(CODECS), 0..2u8).prop_map(|(a, b, c)| Edit::Remake(a, b, c))
}

fn edits() -> impl Strategy<Value = Vec<Vec<Edit>>> {
    let edit = prop_oneof![
        2 => remake(),
        3 => (1..40u64, 0..6u8).prop_map(|(count, seed)| Edit::Append(count, seed)),
        5 => (0..60u64, 1..9u64, 0..6u8).prop_map(|(at, count, seed)| Edit::Write(at, count, seed)),
        4 => (0..20u64, 1..4u64).prop_map(|(first, count)| Edit::Delete(first, count)),
        2 => (0..120u64).prop_map(Edit::Resize),
    ];
    prop::collection::vec(prop::collection::vec(edit, 1..4), 2..5)
}

fn expected(from: &Snapshot, to: &Snapshot) -> Vec<(ChangeKind, Subject)> {
    let [from, to] = [from, to].map(|snapshot| snapshot.array("x").unwrap());
    let (old, new) = (read(&from.as_array_ref()), read(&to.as_array_ref()));
    let mut runs: Vec<Range<u64>> = Vec::new();
    for (at, (old, new)) in (0..).zip(old.iter().zip(&new)) {
        match runs.last_mut() {
            _ if old == new && from.dtype() == to.dtype() => {}
            Some(run) if run.end == at => run.end += 1,
            _ => runs.push(at..at + 1),
        }
    }
    let (old, new) = (from.len(), to.len());
    let rest = [(Added, old..new), (Removed, new..old)].into_iter().filter(|it| !it.1.is_empty());
    runs.into_iter().map(|run| (Changed, run)).chain(rest).map(|(a, b)| rows(a, b)).collect()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn exactly_the_rows_that_differ_are_found(first in remake(), commits in edits()) {
        let (fixture, mut form) = (Fixture::new(), Form::Packed);
        fixture.commit(|txn| edit(txn, &mut form, &first));
        let commit = |edits: &Vec<Edit>| {
            let made = fixture.commit(|txn| edits.iter().try_for_each(|it| edit(txn, &mut form, it)));
            fixture.store.tag(&made.id(), "").unwrap();
            made
        };
        let snapshots: Vec<_> = commits.iter().map(commit).collect();
        for from in &snapshots {
            for to in &snapshots {
                let mut found = changes(from, to);
                found.retain(|(_, subject)| matches!(subject, Subject::Rows { .. }));
                prop_assert_eq!(found, expected(from, to));
            }
        }
        let restored = fixture.commit(|txn| txn.restore(&snapshots[0]));
        prop_assert_eq!(expected(&snapshots[0], &restored), []);
        prop_assert_eq!(changes(&snapshots[0], &restored), []);
        fixture.store.check().unwrap();

        let path = fixture.dir.path().join("copy.cw");
        fixture.store.copy_to(&path).unwrap();
        let copy = Store::open(path).unwrap();
        copy.check().unwrap();
        for snapshot in &snapshots {
            prop_assert_eq!(expected(snapshot, &copy.read_tag(&snapshot.id()).unwrap()), []);
        }
    }
}

#[test]
fn a_huge_array_costs_only_its_stored_blocks() {
    const LEN: u64 = 1 << 50;
    let fixture = Fixture::new();
    let remake = |block, fill: u8, at: u64| {
        fixture.commit(|txn| {
            txn.drop_array("x")?;
            let spec = ArraySpec::new::<u8>(&[LEN]).chunks(&[64]).blocks(&[block]).fill_value(fill);
            txn.create_array("x", spec)?.fill(&[at..at + 2], 7u8)
        })
    };
    let first = remake(64, 0, 1 << 40);
    let moved = [rows(Changed, 5..7), rows(Changed, 1 << 40..(1 << 40) + 2)];
    assert_eq!(changes(&first, &remake(48, 0, 5)), moved);
    let refilled = [
        array(Changed, &["fill_value"]),
        rows(Changed, 0..1 << 40),
        rows(Changed, (1 << 40) + 2..LEN),
    ];
    assert_eq!(changes(&first, &remake(48, 1, 1 << 40)), refilled);
}

#[test]
fn a_new_definition_is_named_and_rows_follow() {
    let fixture = Fixture::new();
    let empty = fixture.store.read().unwrap();
    let remake = |spec: ArraySpec, bytes: &[u8]| {
        fixture.commit(|txn| {
            txn.drop_array("x")?;
            txn.create_array("x", spec)?.write_raw(.., bytes)
        })
    };
    let spec = |dtype| ArraySpec::with_dtype(dtype, &[4]).chunks(&[4]);
    let first = remake(spec(DType::U8), &[1, 2, 3, 4]);
    assert_eq!(changes(&empty, &first), [array(Added, &[]), rows(Added, 0..4)]);
    assert_eq!(changes(&first, &empty), [array(Removed, &[]), rows(Removed, 0..4)]);
    let packed = remake(spec(DType::U8).codec(Codec::Lz4), &[1, 2, 0, 4]);
    assert_eq!(changes(&first, &packed), [array(Changed, &["codec"]), rows(Changed, 2..3)]);
    let signed = remake(spec(DType::I8), &[1, 2, 3, 4]);
    assert_eq!(changes(&first, &signed), [array(Changed, &["dtype"]), rows(Changed, 0..4)]);

    let scalar = |value: f32| remake(ArraySpec::new::<f32>(&[]), &value.to_le_bytes());
    assert_eq!(changes(&scalar(f32::NAN), &scalar(f32::NAN)), []);
    assert_eq!(changes(&scalar(0.0), &scalar(-0.0)), [rows(Changed, 0..1)]);
}

#[test]
fn ragged_rows_with_equal_bytes_differ_by_their_shapes() {
    let fixture = Fixture::new();
    let row = |lengths| Row::raw(&[1, 2, 3, 4, 5, 6]).with_lengths(lengths);
    let spec = ArraySpec::ragged(DType::U8, 0, &[None, None]);
    let before = fixture.commit(|txn| txn.create_array("x", spec)?.append_rows(&[row(&[2, 3]); 3]));
    let after = fixture.commit(|txn| txn.array("x")?.write_rows(&[1], &[row(&[3, 2])]));
    assert_eq!(changes(&before, &after), [rows(Changed, 1..2)]);
}

#[test]
fn groups_and_single_attributes_are_listed_by_name() {
    let fixture = Fixture::new();
    let before = fixture.commit(|txn| {
        txn.create_array("x", ArraySpec::new::<u8>(&[0]))?;
        txn.create_group("old")?;
        txn.set_attributes("old", r#"{"gone": NaN}"#)?;
        txn.set_attributes("x", r#"{"unit": "m", "same": [1], "\u00e9": 1}"#)
    });
    let after = fixture.commit(|txn| {
        txn.drop_group("old")?;
        txn.create_group("new")?;
        txn.set_attributes("new", "{}")?;
        txn.set_attributes("", r#"{"version": 2}"#)?;
        txn.set_attributes("x", r#"{"é":1,"same":[1],"unit":"km"}"#)
    });
    let attribute = |owner, path: &str, name: &str| Subject::Attribute {
        owner,
        path: path.into(),
        name: name.into(),
    };
    let expected = [
        (Added, Subject::Group("new".into())),
        (Removed, Subject::Group("old".into())),
        (Added, attribute(NodeKind::Group, "", "version")),
        (Removed, attribute(NodeKind::Group, "old", "gone")),
        (Changed, attribute(NodeKind::Array, "x", "unit")),
    ];
    assert_eq!(changes(&before, &after), expected);
    let restored = fixture.commit(|txn| txn.restore(&before));
    assert_eq!(restored.group_names().unwrap(), ["old"]);
    for path in ["", "old", "x"] {
        assert_eq!(restored.attributes(path).unwrap(), before.attributes(path).unwrap());
    }
}

#[test]
fn short_blocks_are_restored_aligned() {
    let fixture = Fixture::new();
    let remake = |codec| {
        fixture.commit(|txn| {
            txn.drop_array("x")?;
            let spec = ArraySpec::new::<u64>(&[9]).blocks(&[3]).codec(codec);
            txn.create_array("x", spec)?.write_raw(.., &noise(72, 1))
        })
    };
    let plain = remake(Codec::None);
    // These blocks do not shrink, so the leaf holds the same bytes.
    remake(Codec::Lz4);
    let x = fixture.commit(|txn| txn.restore(&plain)).array("x").unwrap();
    for start in [0, 3, 6] {
        assert!(x.view::<u64>(&[start..start + 3]).unwrap().as_ptr().addr().is_multiple_of(64));
    }
}

#[test]
fn renamed_arrays_are_restored_without_a_copy() {
    let fixture = Fixture::new();
    let spec = || ArraySpec::new::<u32>(&[0]);
    let before = fixture.commit(|txn| txn.create_array("x", spec())?.append(&counting(100_000)));
    fixture.commit(|txn| {
        txn.rename("x", "old/x")?;
        txn.array("old/x")?.write(&[0..1], &[0u32])?;
        txn.create_array("x", spec())?.append(&[5u32])
    });
    let mut written = 0;
    let restored = fixture.commit(|txn| {
        txn.restore_with(&before, |bytes| {
            written += bytes;
            Ok(())
        })
    });
    assert_eq!(written, 16 << 10);
    assert_eq!(restored.array_names().unwrap(), ["x"]);
    assert_eq!(restored.array("x").unwrap().read::<u32>(..).unwrap(), counting(100_000));
    fixture.store.check().unwrap();
}

#[test]
fn rows_that_a_deletion_has_renumbered_stay_shared() {
    const LEN: usize = 10_000;
    let fixture = Fixture::new();
    // Neighbours are equal in pairs, so a key's bytes may stay while its blob goes elsewhere.
    let images: Vec<_> = (0..300).map(|row| noise(LEN, row / 2)).collect();
    let spec = ArraySpec::with_dtype(DType::Bytes, &[0]);
    let before = fixture.commit(|txn| txn.create_array("x", spec)?.append_bytes(&images));
    fixture.store.tag("all", "").unwrap();
    let after =
        fixture.commit(|txn| txn.array("x")?.delete_rows(&Select::List(&[0, 7, 150])).map(drop));

    let path = fixture.dir.path().join("copy.cw");
    fixture.store.copy_to(&path).unwrap();
    let copy = Store::open(path).unwrap();
    copy.check().unwrap();
    assert_eq!(expected(&after, &copy.read().unwrap()), []);
    assert!(copy.stats().unwrap().file_bytes < 340 * LEN as u64);

    let mut written = 0;
    let restored = fixture.commit(|txn| {
        txn.restore_with(&before, |bytes| {
            written += bytes as usize;
            Ok(())
        })
    });
    assert_eq!(written, 3 * LEN);
    assert_eq!(restored.array("x").unwrap().read_bytes(..).unwrap(), images);
    fixture.store.check().unwrap();
}
