//! Random histories of writes, appends, resizes, commits and aborts, against a dense array in memory.

use chunkwell::array::{ArrayMut, ArrayRef, ArraySpec, DType, Select, Selection};
use proptest::collection::vec;
use proptest::prelude::*;

use crate::{CODECS, Fixture};

const LONGEST_AXIS: u64 = 7;

#[derive(Clone)]
struct Model {
    shape: Vec<u64>,
    elements: Vec<Vec<u8>>,
    fill: Vec<u8>,
}

/// Every index of a shape, in C order.
fn indices(shape: &[u64]) -> Vec<Vec<u64>> {
    shape.iter().fold(vec![Vec::new()], |prefixes, &len| {
        prefixes.iter().flat_map(|p| (0..len).map(move |i| [&p[..], &[i]].concat())).collect()
    })
}

impl Model {
    fn position(&self, index: &[u64]) -> usize {
        index.iter().zip(&self.shape).fold(0, |position, (i, len)| position * len + i) as usize
    }

    fn resize(&mut self, shape: &[u64]) {
        let element = |index: &Vec<u64>| {
            let inside = index.iter().zip(&self.shape).all(|(i, len)| i < len);
            if inside { self.elements[self.position(index)].clone() } else { self.fill.clone() }
        };
        self.elements = indices(shape).iter().map(element).collect();
        self.shape = shape.to_vec();
    }
}

/// Random numbers that become a valid choice for whatever length the axis has by then.
#[derive(Clone, Debug)]
struct Choice {
    form: u8,
    numbers: Vec<u64>,
    len: usize,
}

/// A selection, and the model's own account of what it means.
struct Chosen {
    forms: Vec<u8>,
    lists: Vec<Vec<u64>>,
    masks: Vec<Vec<bool>>,
}

const POINTS: u8 = 6;

impl Chosen {
    fn new(choices: &[Choice], shape: &[u64]) -> Self {
        let mut chosen = Self { forms: Vec::new(), lists: Vec::new(), masks: Vec::new() };
        for (choice, &len) in choices.iter().zip(shape) {
            let n = &choice.numbers;
            let form = if len == 0 { 0 } else { choice.form };
            let mask: Vec<bool> = (0..len).map(|i| n[0] >> i & 1 == 1).collect();
            let step = n[1] as usize % 4 + 1;
            chosen.lists.push(match form {
                0 => (0..len).collect(),
                1 => vec![n[0] % len],
                2 => (n[0] % len..=n[1] % len).collect(),
                3 if n[2].is_multiple_of(2) => (n[0] % len..len).step_by(step).collect(),
                3 => (0..=n[0] % len).rev().step_by(step).collect(),
                4 => n[..choice.len].iter().map(|n| n % len).collect(),
                5 => (0..len).filter(|&i| mask[i as usize]).collect(),
                _ => n[..choices[0].len].iter().map(|n| n % len).collect(),
            });
            chosen.forms.push(form);
            chosen.masks.push(mask);
        }
        chosen
    }

    fn axes(&self) -> Vec<Select<'_>> {
        let select = |axis: usize| {
            let list = &self.lists[axis];
            let (start, count) = (list.first().copied().unwrap_or(0), list.len() as u64);
            match self.forms[axis] {
                0 => Select::All,
                1 => Select::Index(start),
                2 => Select::Range(start..start + count),
                3 => {
                    let step =
                        list.get(1).map_or(9, |next| next.cast_signed() - start.cast_signed());
                    Select::Step { start, step, count }
                }
                4 => Select::List(list),
                5 => Select::Mask(&self.masks[axis]),
                _ => Select::Points(list),
            }
        };
        (0..self.forms.len()).map(select).collect()
    }

    /// The model's position of each selected element, in the result's order.
    fn positions(&self, model: &Model) -> Vec<usize> {
        let first_points = self.forms.iter().position(|&form| form == POINTS);
        let leader =
            |axis: usize| first_points.filter(|_| self.forms[axis] == POINTS).unwrap_or(axis);
        let axes = 0..self.forms.len();
        let count = |axis| if leader(axis) == axis { self.lists[axis].len() as u64 } else { 1 };
        let position = |at: &Vec<u64>| {
            let index = axes.clone().map(|axis| self.lists[axis][at[leader(axis)] as usize]);
            model.position(&index.collect::<Vec<_>>())
        };
        indices(&axes.clone().map(count).collect::<Vec<_>>()).iter().map(position).collect()
    }
}

#[derive(Clone, Debug)]
enum Step {
    Read(Vec<Choice>),
    Write(Vec<Choice>, u8),
    Fill(Vec<Choice>, u8),
    WriteRow(u64, u8),
    Append(usize, u64, u8),
    Resize(Vec<u64>),
}

/// Every fourth seed gives only fill, so that blocks also become empty again.
fn elements(model: &Model, dtype: DType, count: usize, seed: u8) -> Vec<Vec<u8>> {
    let element = |index: usize| {
        let byte = seed.wrapping_add(index as u8);
        let len = dtype.item_size().unwrap_or(usize::from(byte % 4) * 45);
        (0..len).map(|at| if at % 2 == 0 { byte } else { seed }).collect()
    };
    (0..count)
        .map(|i| if seed.is_multiple_of(4) { model.fill.clone() } else { element(i) })
        .collect()
}

fn read(array: &ArrayRef<'_>, selection: Selection<'_>) -> Vec<Vec<u8>> {
    match array.dtype().item_size() {
        Some(item) => array.read_raw(selection).unwrap().chunks(item).map(<[u8]>::to_vec).collect(),
        None => array.read_bytes(selection).unwrap(),
    }
}

fn apply(step: &Step, array: &mut ArrayMut<'_>, model: &mut Model) {
    let (dtype, rank) = (array.dtype(), model.shape.len());
    let fixed = dtype.item_size().is_some();
    match *step {
        Step::Read(ref choices) => {
            let chosen = Chosen::new(choices, &model.shape);
            let axes = chosen.axes();
            let expected: Vec<_> =
                chosen.positions(model).iter().map(|&at| model.elements[at].clone()).collect();
            assert_eq!(read(&array.as_array_ref(), Selection::axes(&axes)), expected);
            if let Ok(view) = array.view_raw(Selection::axes(&axes)) {
                assert_eq!(view, expected.concat());
            }
        }
        Step::Write(ref choices, seed) | Step::Fill(ref choices, seed) => {
            let chosen = Chosen::new(choices, &model.shape);
            let (axes, positions) = (chosen.axes(), chosen.positions(model));
            let selection = Selection::axes(&axes);
            let repeats = matches!(step, Step::Fill(..));
            let new = elements(model, dtype, if repeats { 1 } else { positions.len() }, seed);
            match (repeats, fixed) {
                (true, _) => array.fill_raw(selection, &new[0]).unwrap(),
                (false, true) => array.write_raw(selection, &new.concat()).unwrap(),
                (false, false) => array.write_bytes(selection, &new).unwrap(),
            }
            for (&at, element) in positions.iter().zip(new.iter().cycle()) {
                model.elements[at].clone_from(element);
            }
        }
        Step::WriteRow(row, seed) if fixed && model.shape.first().is_some_and(|&len| row < len) => {
            let count = model.elements.len() / model.shape[0] as usize;
            let new = elements(model, dtype, count, seed);
            array.write_row_raw(row, &new.concat()).unwrap();
            model.elements[row as usize * count..][..count].clone_from_slice(&new);
        }
        Step::Append(axis, more, seed) if axis < rank && model.shape[axis] < LONGEST_AXIS => {
            let mut shape = model.shape.clone();
            shape[axis] = more;
            let added = indices(&shape);
            let new = elements(model, dtype, added.len(), seed);
            if fixed {
                array.append_raw_along(axis, &new.concat()).unwrap();
            } else {
                array.append_bytes_along(axis, &new).unwrap();
            }
            let old_len = model.shape[axis];
            shape[axis] = old_len + if added.is_empty() { 0 } else { more };
            model.resize(&shape);
            for (mut index, element) in added.into_iter().zip(new) {
                index[axis] += old_len;
                let at = model.position(&index);
                model.elements[at] = element;
            }
        }
        Step::Resize(ref shape) => {
            array.resize(&shape[..rank]).unwrap();
            model.resize(&shape[..rank]);
        }
        Step::WriteRow(..) | Step::Append(..) => {}
    }
}

/// Compares by a whole read, by rows and by a scan.
fn assert_same(array: &ArrayRef<'_>, model: &Model) {
    assert_eq!(array.shape(), model.shape);
    assert_eq!(read(array, Selection::all()), model.elements);
    if let (Some(&rows), Some(row_bytes)) = (model.shape.first(), array.row_bytes()) {
        let (all, mut out) = (model.elements.concat(), vec![0; row_bytes]);
        for row in 0..rows {
            array.read_row_raw_into(row, &mut out).unwrap();
            assert_eq!(out, all[row as usize * row_bytes..][..row_bytes]);
        }
    }

    let (mut scanned, mut blocks) = (vec![model.fill.clone(); model.elements.len()], 0);
    for block in array.scan().map(Result::unwrap) {
        let extent: Vec<u64> = block.region().iter().map(|range| range.end - range.start).collect();
        let item = array.dtype().item_size().unwrap_or(block.bytes().len());
        let mut only_fill = true;
        for (at, offsets) in indices(&extent).iter().enumerate() {
            let index: Vec<u64> =
                offsets.iter().zip(block.region()).map(|(i, r)| r.start + i).collect();
            let element = &block.bytes()[at * item..][..item];
            only_fill &= element == model.fill;
            scanned[model.position(&index)] = element.to_vec();
        }
        assert!(!only_fill, "a block of fill is stored at {:?}", block.region());
        blocks += 1;
    }
    assert_eq!(scanned, model.elements);
    let regions = array.scan().map(|block| block.unwrap().region().to_vec());
    assert!(regions.eq(array.stored_regions().map(Result::unwrap)));
    assert_eq!(array.storage().unwrap().blocks, blocks);
}

fn step() -> impl Strategy<Value = Step> {
    let choice = (0..=POINTS + 1, vec(0..1024u64, 6), 0..=6usize)
        .prop_map(|(form, numbers, len)| Choice { form: form.min(POINTS), numbers, len });
    let choices = vec(choice, 4);
    prop_oneof![
        3 => choices.clone().prop_map(Step::Read),
        3 => (choices.clone(), any::<u8>()).prop_map(|(choices, seed)| Step::Write(choices, seed)),
        1 => (choices, any::<u8>()).prop_map(|(choices, seed)| Step::Fill(choices, seed)),
        1 => (0..4u64, any::<u8>()).prop_map(|(row, seed)| Step::WriteRow(row, seed)),
        2 => (0..3usize, 0..4u64, any::<u8>()).prop_map(|(axis, n, seed)| Step::Append(axis, n, seed)),
        2 => shape().prop_map(Step::Resize),
    ]
}

fn shape() -> impl Strategy<Value = Vec<u64>> {
    vec(prop_oneof![1 => Just(0), 20 => 1..=LONGEST_AXIS], 4)
}

fn config() -> ProptestConfig {
    let cases = if std::env::var_os("CHUNKWELL_LONG").is_some() { 20_000 } else { 400 };
    ProptestConfig { cases, failure_persistence: None, ..ProptestConfig::default() }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn an_array_behaves_like_a_dense_one_in_memory(
        (rank, shape, blocks) in (0..=4usize, shape(), proptest::option::weighted(0.8, vec(1..5u64, 4))),
        dtype in prop::sample::select(vec![DType::U8, DType::U16, DType::F64, DType::Raw(3), DType::Bytes]),
        (codec, shuffle, fill) in (prop::sample::select(CODECS), any::<bool>(), 0..2u8),
        transactions in vec((vec(step(), 1..6), prop::bool::weighted(0.85)), 1..6),
    ) {
        let fill: Vec<u8> = (1..=dtype.item_size().unwrap_or(fill.into())).map(|i| i as u8 * fill).collect();
        let mut spec = ArraySpec::with_dtype(dtype, &shape[..rank]).codec(codec).shuffle(shuffle).fill_bytes(&fill);
        if let Some(blocks) = blocks.filter(|_| dtype != DType::Bytes) {
            spec = spec.blocks(&blocks[..rank]);
        }
        let fixture = Fixture::with(spec, |_| Ok(()));
        let shape = shape[..rank].to_vec();
        let model = Model { elements: vec![fill.clone(); indices(&shape).len()], shape, fill };
        fixture.replay(model, &transactions, |step, x, model, _| apply(step, x, model), assert_same);
    }
}
