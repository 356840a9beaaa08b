//! Any keys and blocks of a packed array under sound checksums, and then any calls, give answers or
//! errors: no panic, hang or huge allocation. Rows that were written read back.
#![no_main]

use std::sync::LazyLock;

use chunkwell::Store;
use chunkwell::array::{ArrayMut, Row};
use libfuzzer_sys::fuzz_target;

#[path = "../input.rs"]
mod input;
use input::{Input, field};

/// Every transaction is aborted, so one store serves all inputs.
static STORE: LazyLock<Store> = LazyLock::new(|| {
    let dir = tempfile::tempdir().expect("a temporary folder can be made");
    Store::create(dir.path().join("fuzz.cw")).expect("a store can be made")
});

/// A sound descriptor, and how many lengths each row has.
fn descriptor(input: &mut Input<'_>) -> (Vec<u8>, usize) {
    let forms: [(&str, usize, &[u64]); 5] = [
        ("text", 0, &[]),
        ("bytes", 1, &[]),
        ("uint16", 2, &[0]),
        ("uint8", 1, &[0, 0, 2]),
        ("int32", 4, &[2]),
    ];
    let (dtype, width, row) = input.pick(&forms);
    let codecs = input.pick::<&[&str]>(&[&[], &["lz4"], &["shuffle", "zstd:1"]]);
    let ragged: u32 = (1..).zip(row).map(|(axis, &len)| u32::from(len == 0) << axis).sum();

    let mut bytes = vec![2, row.len() as u8 + 1];
    for (rows, least) in [(input.number() / 64 + 20, 0), (1, 1), (1, 1)] {
        let lengths = std::iter::once(rows).chain(row.iter().map(|&len| len.max(least)));
        bytes.extend(lengths.flat_map(u64::to_le_bytes));
    }
    bytes.extend([field(dtype.as_bytes()), field(&vec![7; width])].concat());
    bytes.push(codecs.len() as u8);
    bytes.extend(codecs.iter().flat_map(|codec| field(codec.as_bytes())));
    bytes.push(0);
    bytes.extend(ragged.to_le_bytes());
    bytes.push(input.byte() % 2);
    (bytes, if ragged.count_ones() > 1 { 2 } else { 0 })
}

/// A key that is well formed, which random bytes seldom are.
fn key(input: &mut Input<'_>, lengths: usize) -> Vec<u8> {
    let flags = input.pick(&[0, 0, 1, 2, 3, 4, 6, 255]);
    if flags == 255 {
        return input.bytes().to_vec();
    }
    let mut key = input.number().to_be_bytes().to_vec();
    key.extend([0, input.byte() % 6, flags]);
    if flags & 2 != 0 {
        key.extend(u32::from(input.byte()).to_le_bytes());
    }
    if flags & 1 != 0 {
        key.extend(input.numbers(lengths).iter().flat_map(|len| len.to_le_bytes()));
    }
    key
}

fn call(x: &mut ArrayMut<'_>, input: &mut Input<'_>, lengths: usize) {
    let (at, lengths) = (input.numbers(2), input.numbers(lengths));
    let bytes = input.bytes().repeat(input.pick(&[1, 1, 40]));
    let row = if input.byte() == 1 { Row::NULL } else { Row::raw(&bytes).with_lengths(&lengths) };
    if let Ok(rows) = x.take_rows(&at) {
        assert_eq!(rows.len(), 2);
        assert_eq!(rows.shape_of(1).len() + 1, x.rank());
        assert!(x.view_row(at[0]).map_or(true, |view| view == rows.row(0)));
    }
    let _ = (x.read_rows(at[0]..at[0].saturating_add(9)), x.end_within(at[0], at[1]));
    let len = x.len();
    match input.byte() % 4 {
        0 if x.append_rows(&[row]).is_ok() => assert_eq!(x.len(), len + 1),
        1 if x.write_rows(&at[..1], &[row]).is_ok() => {
            let read = x.take_rows(&at[..1]).expect("a row that was just written can be read");
            assert_eq!((read.row(0).bytes(), read.is_null(0)), (row.bytes(), row.is_null()));
        }
        2 => drop(x.resize(&[&at[..1], &x.shape()[1..]].concat())),
        3 => drop(x.allow_nulls()),
        _ => {}
    }
}

fuzz_target!(|bytes: &[u8]| {
    let input = &mut Input(bytes);
    let (descriptor, lengths) = descriptor(input);
    let blocks: Vec<_> =
        (0..input.byte() % 5).map(|_| (key(input, lengths), input.bytes())).collect();
    let blocks: Vec<_> = blocks.iter().map(|(key, value)| (&key[..], *value)).collect();

    let mut txn = STORE.write().expect("nobody else writes");
    txn.forge_array("x", &descriptor, &blocks).expect("any bytes can be stored");
    let mut x = txn.array("x").expect("the descriptor is sound");
    for _ in 0..input.byte() % 8 {
        call(&mut x, input, lengths);
    }
    let regions = x.stored_regions().flatten().count() as u64;
    assert!(x.storage().map_or(true, |storage| regions == storage.blocks));
});
