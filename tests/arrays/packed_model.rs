//! Packed arrays against a list of rows.

use chunkwell::array::{Array, ArrayMut, ArrayRef, ArraySpec, Codec, DType, Row};
use proptest::collection::vec;
use proptest::prelude::*;

use crate::{CODECS, Fixture, noise};

/// A row's bytes and the lengths of its ragged axes, or a null.
type Owned = Option<(Vec<u8>, Vec<u64>)>;

#[derive(Clone, Debug)]
struct Kind {
    dtype: DType,
    row_shape: Vec<Option<u64>>,
    is_nullable: bool,
}

impl Kind {
    /// A row of about `size` bytes, where rows can differ. Some compress and some do not.
    fn row(&self, size: u64, seed: u64) -> Owned {
        if self.is_nullable && seed.is_multiple_of(7) {
            return None;
        }
        let fixed: u64 = self.row_shape.iter().flatten().product();
        let unit = fixed * self.dtype.item_size().unwrap_or(1) as u64;
        let (len, lengths) = match self.row_shape.iter().filter(|len| len.is_none()).count() {
            0 if self.dtype.item_size().is_some() => (unit, vec![]),
            0 | 1 => (size / unit * unit, vec![]),
            _ => (size / unit * (seed % 3) * unit, vec![size / unit, seed % 3]),
        };
        let mask = if self.dtype == DType::Text || seed % 2 == 1 { 3 } else { 255 };
        Some((noise(len as usize, seed).iter().map(|byte| byte & mask).collect(), lengths))
    }

    fn unwritten(&self) -> Owned {
        let (bytes, lengths) = self.row(0, 1)?;
        Some((vec![0; bytes.len()], vec![0; lengths.len()]))
    }
}

fn kind() -> impl Strategy<Value = Kind> {
    let forms = vec![
        (DType::Text, vec![]),
        (DType::Bytes, vec![]),
        (DType::U16, vec![None]),
        (DType::F64, vec![Some(3), None]),
        (DType::U8, vec![None, None, Some(3)]),
        (DType::I32, vec![]),
        (DType::U16, vec![Some(1500)]),
    ];
    (prop::sample::select(forms), any::<bool>())
        .prop_map(|((dtype, row_shape), is_nullable)| Kind { dtype, row_shape, is_nullable })
}

#[derive(Clone, Debug)]
enum Step {
    Append(Vec<(u64, u64)>),
    Write(Vec<(usize, (u64, u64))>),
    Resize(usize),
    AppendCommitted,
    AllowNulls,
}

fn step() -> impl Strategy<Value = Step> {
    let size = prop_oneof![6 => 0..60_u64, 3 => 0..2500_u64, 1 => 0..20_000_u64];
    let row = (size, any::<u64>());
    prop_oneof![
        4 => vec(row.clone(), 0..40).prop_map(Step::Append),
        4 => vec((any::<usize>(), row), 0..20).prop_map(Step::Write),
        2 => (0..120_usize).prop_map(Step::Resize),
        1 => Just(Step::AppendCommitted),
        1 => Just(Step::AllowNulls),
    ]
}

fn borrowed(rows: &[Owned]) -> Vec<Row<'_>> {
    fn borrow((bytes, lengths): &(Vec<u8>, Vec<u64>)) -> Row<'_> {
        Row::raw(bytes).with_lengths(lengths)
    }
    rows.iter().map(|row| row.as_ref().map_or(Row::NULL, borrow)).collect()
}

#[derive(Clone)]
struct Model {
    kind: Kind,
    rows: Vec<Owned>,
}

fn apply(step: &Step, x: &mut ArrayMut<'_>, model: &mut Model, committed: (&Array, &Model)) {
    let Model { kind, rows } = model;
    match step {
        Step::Append(new) => {
            let new: Vec<_> = new.iter().map(|&(size, seed)| kind.row(size, seed)).collect();
            x.append_rows(&borrowed(&new)).unwrap();
            rows.extend(new);
        }
        Step::Write(new) if !rows.is_empty() => {
            let at: Vec<_> = new.iter().map(|(at, _)| (at % rows.len()) as u64).collect();
            let new: Vec<_> = new.iter().map(|&(_, (size, seed))| kind.row(size, seed)).collect();
            x.write_rows(&at, &borrowed(&new)).unwrap();
            at.iter().zip(new).for_each(|(&at, row)| rows[at as usize] = row);
        }
        Step::Resize(len) => {
            x.resize(&[&[*len as u64], &x.shape()[1..]].concat()).unwrap();
            rows.resize(*len, kind.unwritten());
        }
        Step::AllowNulls => {
            x.allow_nulls().unwrap();
            kind.is_nullable = true;
        }
        Step::AppendCommitted => {
            x.append_array(committed.0).unwrap();
            rows.extend(committed.1.rows.clone());
        }
        Step::Write(_) => {}
    }
}

fn assert_same(x: &ArrayRef<'_>, model: &Model) {
    let (rows, len) = (borrowed(&model.rows), model.rows.len() as u64);
    assert_eq!((x.len(), x.is_nullable()), (len, model.kind.is_nullable));
    for range in [0..len, len / 3..len - len / 4] {
        let wanted = &rows[range.start as usize..range.end as usize];
        assert_eq!(x.read_rows(range).unwrap().iter().collect::<Vec<_>>(), wanted);
    }
    let picks: Vec<_> = (0..len).map(|at| (at / 3 * 31 + at % 3) % len).collect();
    let wanted: Vec<_> = picks.iter().map(|&at| rows[at as usize]).collect();
    assert_eq!(x.take_rows(&picks).unwrap().iter().collect::<Vec<_>>(), wanted);

    let (short, long) = x.take_short_rows(&picks).unwrap();
    let mut bytes: Vec<_> = short.iter().map(|row| row.bytes()).collect();
    for (at, value) in long {
        bytes[at] = value.bytes().unwrap();
    }
    assert!(bytes.into_iter().eq(wanted.iter().map(Row::bytes)));
    if x.is_packed() && x.codec() == Codec::None {
        assert!((0..len).map(|at| x.view_row(at).unwrap()).eq(rows));
    }
}

proptest! {
    #[test]
    fn a_packed_array_is_a_list_of_rows(
        kind in kind(),
        (codec, shuffle, starts_packed) in (prop::sample::select(CODECS), any::<bool>(), any::<bool>()),
        transactions in vec((vec(step(), 1..6), prop::bool::weighted(0.85)), 1..5),
    ) {
        let mut spec = ArraySpec::ragged(kind.dtype, 0, &kind.row_shape);
        spec = spec.packed(starts_packed).nullable(kind.is_nullable).codec(codec).shuffle(shuffle);
        let fixture = Fixture::with(spec, |_| Ok(()));
        let model = Model { kind, rows: Vec::new() };
        fixture.replay(model, &transactions, apply, assert_same);
    }
}
