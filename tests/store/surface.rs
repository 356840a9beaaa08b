//! What programs may rely on in the public types. Most of it is held by compiling.

use std::fmt::Debug;
use std::io;

use chunkwell::array::{Array, ArrayMut, ArrayRef, ArraySpec, Block, Scan, Selection, Storage};
use chunkwell::sample::{Indices, Loader, LoaderOptions, Records, Rows, Sampler};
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
