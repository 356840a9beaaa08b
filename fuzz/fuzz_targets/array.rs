//! Any descriptor and blocks under sound checksums, and then any calls, give answers or errors:
//! no panic, hang or huge allocation. A write that succeeds reads back, and one that fails changes nothing.
#![no_main]

use std::sync::LazyLock;

use chunkwell::Store;
use chunkwell::array::{ArrayMut, Select, Selection};
use libfuzzer_sys::fuzz_target;

#[path = "../input.rs"]
mod input;
use input::{Input, field};

/// Larger blocks and selections are valid, but slow.
const MOST_BYTES: u64 = 1 << 14;

/// Every transaction is aborted, so one store serves all inputs.
static STORE: LazyLock<Store> = LazyLock::new(|| {
    let dir = tempfile::tempdir().expect("a temporary folder can be made");
    Store::create(dir.path().join("fuzz.cw")).expect("a store can be made")
});

/// A descriptor that is well formed, which random bytes seldom are, with one byte perhaps changed.
fn descriptor(input: &mut Input<'_>, rank: usize) -> Vec<u8> {
    let dtypes = [("uint8", 1), ("float32", 4), ("V3", 3), ("text", 0), ("bytes", 1)];
    let (dtype, width) = input.pick(&dtypes);
    let codecs: [&[&str]; 5] =
        [&[], &["lz4"], &["zstd:1"], &["shuffle", "lz4"], &["shuffle", "zstd:1"]];
    let codecs = input.pick(&codecs);

    let mut bytes = vec![1, rank as u8];
    for least in [0, 1, 1] {
        bytes.extend(input.numbers(rank).iter().flat_map(|len| len.max(&least).to_le_bytes()));
    }
    bytes.extend(field(dtype.as_bytes()));
    bytes.extend(field(&vec![input.byte(); width]));
    bytes.push(codecs.len() as u8);
    bytes.extend(codecs.iter().flat_map(|codec| field(codec.as_bytes())));
    bytes.push(0);
    if let Some(byte) = bytes.get_mut(usize::from(input.byte())) {
        *byte ^= input.byte();
    }
    bytes
}

fn product(lengths: &[u64]) -> u64 {
    lengths.iter().fold(1, |product, &len| product.saturating_mul(len))
}

fn read(x: &ArrayMut<'_>, selection: Selection<'_>) -> Option<Vec<u8>> {
    match x.dtype().item_size() {
        Some(_) => x.read_raw(selection).ok(),
        None => x.read_bytes(selection).ok().map(|elements| elements.concat()),
    }
}

fn call(x: &mut ArrayMut<'_>, input: &mut Input<'_>) {
    let lists: Vec<Vec<u64>> = (0..x.rank()).map(|_| input.numbers(3)).collect();
    let axes: Vec<Select<'_>> = (lists.iter())
        .map(|list| match input.byte() % 6 {
            0 => Select::All,
            1 => Select::Index(list[0]),
            2 => Select::Range(list[0]..list[1]),
            3 => Select::Step { start: list[0], step: list[1].cast_signed(), count: list[2] },
            4 => Select::List(list),
            _ => Select::Points(list),
        })
        .collect();
    let selection = Selection::axes(&axes);
    let width = x.dtype().item_size().unwrap_or(1);
    let count = x.selection_shape(selection).map_or(0, |shape| product(&shape));
    if count.saturating_mul(width as u64) > MOST_BYTES {
        return;
    }
    let before = (x.shape().to_vec(), read(x, selection));
    if let Ok(view) = x.view_raw(selection) {
        assert_eq!(Some(view), before.1.as_deref());
    }
    let item = vec![input.byte(); width];
    let outcome = match input.byte() % 4 {
        0 => x.fill_raw(selection, &item).inspect(|()| {
            assert_eq!(read(x, selection), Some(item.repeat(count as usize)));
        }),
        1 => x.append_raw_along(input.number() as usize, input.bytes()),
        2 => x.write_row_raw(input.number(), input.bytes()),
        _ => x.resize(&input.numbers(x.rank())),
    };
    if outcome.is_err() {
        assert_eq!((x.shape().to_vec(), read(x, selection)), before);
    }
}

fuzz_target!(|bytes: &[u8]| {
    let input = &mut Input(bytes);
    let rank = usize::from(input.byte() % 5);
    let descriptor = if rank == 4 { input.bytes().to_vec() } else { descriptor(input, rank) };
    let mut blocks = Vec::new();
    for _ in 0..input.byte() % 4 {
        let key = match input.byte() {
            255 => input.bytes().to_vec(),
            _ => input.numbers(rank).iter().flat_map(|position| position.to_be_bytes()).collect(),
        };
        blocks.push((key, input.bytes()));
    }
    let blocks: Vec<_> = blocks.iter().map(|(key, value)| (&key[..], *value)).collect();

    let mut txn = STORE.write().expect("nobody else writes");
    txn.forge_array("x", &descriptor, &blocks).expect("any bytes can be stored");
    let _ = txn.set_attributes("x", &String::from_utf8_lossy(input.bytes()));
    let Ok(mut x) = txn.array("x") else { return };
    if product(x.blocks()).saturating_mul(x.fill_bytes().len() as u64) > MOST_BYTES {
        return;
    }
    for _ in 0..input.byte() % 6 {
        call(&mut x, input);
    }
    let readable = x.scan().flatten().count() as u64;
    assert!(x.storage().map_or(true, |storage| readable <= storage.blocks));
});
