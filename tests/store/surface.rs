//! What programs may rely on in the public types. Most of it is held by compiling.

use std::fmt::Debug;
use std::io;

use chunkwell::array::{Array, ArrayMut, ArrayRef, ArraySpec, Block, Scan, Selection, Storage};
use chunkwell::array::{
    DType, Ragged, RecordBatch, RecordColumns, RecordSet, RecordSetMut, RecordSetRef, Row, Schema,
};
use chunkwell::sample::{
    Buffers, Columns, Composed, Indices, Loader, LoaderOptions, Records, Rows, Sampler,
};
use chunkwell::{
    Cursor, Error, ErrorKind, Found, Iter, Keys, Options, OwnedTable, Report, Snapshot, Stats,
    Store, Table, TableMut, Value, WriteTxn,
};

#[test]
fn public_types_cross_threads_and_can_be_printed() {
    fn shared<T: Debug + Send + Sync>() {}
    fn owned<T: Clone + Debug + Send + Sync + 'static>() {}
    owned::<(Store, Options, Snapshot, OwnedTable, Stats, Report)>();
    owned::<(Array, ArraySpec, Storage)>();
    owned::<(Sampler, Indices, LoaderOptions, Records, Rows<f32>)>();
    owned::<(chunkwell::Change, chunkwell::ChangeKind, chunkwell::Subject)>();
    owned::<(chunkwell::Tag, chunkwell::Compaction, Composed<Columns>, Buffers)>();
    owned::<(RecordSet, RecordBatch, Schema, Ragged)>();
    shared::<(RecordSetRef<'_>, RecordSetMut<'_>, RecordColumns<'_>, Row<'_>)>();
    shared::<(chunkwell::Diff, Error, WriteTxn, Loader<Vec<f32>>)>();
    shared::<(Table<'_>, TableMut<'_>, Value<'_>, Cursor<'_>, Iter<'_>, Keys<'_>, Found<'_>)>();
    shared::<(ArrayRef<'_>, ArrayMut<'_>, Selection<'_>, Scan<'_>, Block<'_>)>();
}

#[test]
fn an_error_passes_through_io_results_whole() {
    let dir = tempfile::tempdir().unwrap();
    let error = io::Error::from(Store::create(dir.path().join("no/such.cw")).unwrap_err());
    assert_eq!(error.kind(), io::ErrorKind::NotFound);
    assert!(error.to_string().ends_with("create its folder first"), "{error}");
    assert_eq!(error.downcast::<Error>().unwrap().kind(), ErrorKind::NotFound);

    let stopped = io::Error::from(Error::new(ErrorKind::Interrupted, "enough"));
    assert_ne!(stopped.kind(), io::ErrorKind::Interrupted, "`read_exact` would repeat the call");
}

#[test]
fn handles_print_what_they_hold() {
    fn assert_shows(handle: &impl Debug, expected: &str) {
        let shown = format!("{handle:?}");
        assert!(shown.contains(expected), "{shown}");
    }
    let dir = tempfile::tempdir().unwrap();
    let store = Store::create(dir.path().join("data.cw")).unwrap();
    let mut txn = store.write().unwrap();
    let columns = RecordColumns::new(1)
        .rows("tokens", DType::U16, &[None], vec![Row::new(&[1u16, 2])])
        .nested("source", RecordColumns::new(1).text("url", &["a.org"]));
    txn.create_records("train", &Schema::default()).unwrap().extend(&columns).unwrap();
    txn.commit().unwrap();

    assert_shows(&store.tag("v1", "first").unwrap(), r#"message: "first", dead: false, .. }"#);
    let tagged = Store::options().tag("v1").open(store.path()).unwrap();
    assert_shows(&tagged, r#"data.cw", read_only: true, tag: Some("v1")"#);
    let train = tagged.read().unwrap().records("train").unwrap();
    assert_shows(&train, r#"len: 1, columns: {"tokens": uint16[?], "source": {"url": text}}"#);
    assert_shows(train.column("tokens").unwrap(), "shape: [1, ?], nullable: false");
    assert_shows(&Columns::from(&train), r#"len: 1, columns: [Rows(Array { name: "train/tokens""#);
    let part = Composed::new(Columns::from(&train));
    let both = Composed::concat([part.clone(), part]).unwrap();
    assert_shows(&both, r#"kind: "a concatenation of 2", len: 2"#);
}
