//! Packed arrays in every form of block, and records.
#![expect(clippy::single_range_in_vec_init, reason = "a list of one range selects along one axis")]

use chunkwell::array::{ArraySpec, Codec, DType, RecordColumns, Row, Schema};
use chunkwell::{Snapshot, Store};

use super::bytes;

const CODECS: [(&str, Codec); 3] =
    [("none", Codec::None), ("lz4", Codec::Lz4), ("zstd", Codec::Zstd(3))];

/// Each array's name, type and rows: their bytes and the lengths of their ragged axes.
type Specimen = (&'static str, ArraySpec, Vec<Option<(Vec<u8>, Vec<u64>)>>);

fn specimens() -> Vec<Specimen> {
    let sizes = || (0..40).map(|i| if i == 17 { 9000 } else { i * 37 % 200 });
    let rows = |make: &dyn Fn(usize, usize) -> (Vec<u8>, Vec<u64>)| {
        sizes().enumerate().map(|(i, size)| (i % 9 != 4).then(|| make(i, size))).collect()
    };
    let letters = |i, len| bytes(i, len).iter().map(|byte| b'a' + byte % 26).collect();
    vec![
        (
            "tokens",
            ArraySpec::ragged(DType::U16, 0, &[None]),
            rows(&|i, n| (bytes(i, 2 * n), vec![])),
        ),
        (
            "images",
            ArraySpec::ragged(DType::U8, 0, &[None, None, Some(2)]),
            rows(&|i, n| (bytes(i, n * (i % 3) * 2), vec![n as u64, i as u64 % 3])),
        ),
        ("text", ArraySpec::with_dtype(DType::Text, &[0]), rows(&|i, n| (letters(i, n), vec![]))),
        ("pairs", ArraySpec::new::<i32>(&[0, 2]), rows(&|i, _| (bytes(i, 8), vec![]))),
    ]
}

fn borrowed(rows: &[Option<(Vec<u8>, Vec<u64>)>]) -> Vec<Row<'_>> {
    let rows = rows.iter().map(Option::as_ref);
    rows.map(|row| row.map_or(Row::NULL, |row| Row::raw(&row.0).with_lengths(&row.1))).collect()
}

pub(super) fn write(store: &Store) {
    let mut txn = store.write().unwrap();
    for (group, codec) in CODECS {
        for (name, spec, rows) in specimens() {
            let spec = spec.nullable(true).codec(codec).shuffle(group == "lz4");
            let mut array = txn.create_array(&format!("{group}/{name}"), spec).unwrap();
            array.append_rows(&borrowed(&rows)).unwrap();
        }
    }
    // Two rows that grow until their block needs a wide table, and rows that were never written.
    let spec = ArraySpec::with_dtype(DType::Bytes, &[9]).packed(true).fill_bytes(b"?");
    let mut wide = txn.create_array("wide", spec.codec(Codec::Zstd(3))).unwrap();
    for len in [1, 12_000] {
        wide.write_bytes(&[2..5], &[bytes(0, len), bytes(1, len), bytes(2, len)]).unwrap();
    }

    let meta = RecordColumns::new(2).values("id", &[7_i64, 8]).nulls(vec![false, true]);
    let columns = RecordColumns::new(2).text("z/a", &["x", "y"]).nested("", meta);
    txn.create_records("records", &Schema::default()).unwrap().extend(&columns).unwrap();
    txn.commit().unwrap();
    store.sync().unwrap();
}

pub(super) fn assert_holds(snapshot: &Snapshot) {
    for (group, codec) in CODECS {
        for (name, _, rows) in specimens() {
            let array = snapshot.array(&format!("{group}/{name}")).unwrap();
            assert_eq!((array.codec(), array.len(), array.is_nullable()), (codec, 40, true));
            assert!(array.read_rows(0..40).unwrap().iter().eq(borrowed(&rows)), "{group}/{name}");
        }
    }
    let wide = snapshot.array("wide").unwrap().read_bytes(&[1..6]).unwrap();
    assert!(wide == [vec![b'?'], bytes(0, 12_000), bytes(1, 12_000), bytes(2, 12_000), vec![b'?']]);

    let records = snapshot.records("records").unwrap();
    let names: Vec<_> = records.schema().fields.iter().map(|field| &field.name).collect();
    assert_eq!(names, ["z/a", ""]);
    let both = records.read(0..2).unwrap();
    assert_eq!(both.column("z/a").unwrap().bytes(), b"xy");
    let meta = both.nested("").unwrap();
    assert_eq!(
        (meta.column("id").unwrap().values::<i64>().unwrap(), meta.is_null(1)),
        (&[7][..], true)
    );
}
