//! Records: their fields, nulls, refusals, and life among the other arrays and groups.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use chunkwell::array::{
    ArraySpec, Codec, DType, Field, FieldKind, FieldValues, MAX_COLUMNS, MAX_FIELD_DEPTH,
    RecordBatch, RecordColumns, Row, Schema,
};
use chunkwell::{Error, ErrorKind, Store, WriteTxn};
use proptest::prelude::*;
use serde_json::{Value, json};

fn new_store() -> (tempfile::TempDir, Store) {
    let dir = tempfile::tempdir().unwrap();
    let store = Store::create(dir.path().join("data.cw")).unwrap();
    (dir, store)
}

/// A row as JSON: text as it is, numbers as the list of their bytes.
fn row_of(batch: &RecordBatch, row: usize) -> Value {
    let value = |values: &FieldValues| match values {
        FieldValues::Struct(inner) if !inner.is_null(row) => row_of(inner, row),
        FieldValues::Column(rows) if !rows.is_null(row) => match rows.dtype() {
            DType::Text => json!(rows.row(row).as_str().unwrap()),
            _ => json!(rows.row(row).bytes()),
        },
        _ => Value::Null,
    };
    Value::Object(batch.fields().map(|(name, values)| (name.to_owned(), value(values))).collect())
}

fn rows_of(txn: &WriteTxn, path: &str) -> Value {
    let records = txn.read_records(path).unwrap();
    let batch = records.read(0..records.len()).unwrap();
    (0..batch.len()).map(|row| row_of(&batch, row)).collect()
}

fn names_of(schema: &Schema) -> Vec<&str> {
    schema.fields.iter().map(|field| field.name.as_str()).collect()
}

fn filled(txn: &mut WriteTxn, path: &str, columns: &RecordColumns<'_>) {
    txn.create_records(path, &Schema::default()).unwrap().extend(columns).unwrap();
}

#[test]
fn fields_come_to_allow_nulls_by_name_and_all_or_none() {
    let (_dir, store) = new_store();
    let mut txn = store.write().unwrap();
    let pair = || RecordColumns::new(1).values("a", &[1u8]).values("b", &[2u8]);
    filled(&mut txn, "r", &pair().nested("s", pair()));
    let mut records = txn.records("r").unwrap();
    let nullable = |schema: &Schema| {
        ["a", "b", "s", "s/a", "s/b"].map(|name| schema.field(name).unwrap().nullable)
    };
    assert_eq!(records.allow_nulls(&["a", "c"]).unwrap_err().kind(), ErrorKind::NotFound);
    assert_eq!(nullable(records.schema()), [false; 5]);
    records.allow_nulls(&["b", "s/a"]).unwrap();
    assert_eq!(nullable(records.schema()), [false, true, false, true, false]);

    let sparse = RecordColumns::new(1).values("b", &[4u8]);
    records.append(&RecordColumns::new(1).values("a", &[3u8]).nested("s", sparse)).unwrap();
    assert_eq!(rows_of(&txn, "r")[1], json!({"a": [3], "b": null, "s": {"a": null, "b": [4]}}));
}

#[test]
fn records_keep_their_order_and_metadata_through_attributes_renames_and_copies() {
    let (dir, store) = new_store();
    let mut txn = store.write().unwrap();
    let mut schema = Schema::default().codec(Codec::Lz4);
    schema.metadata.insert("origin".into(), "a test".into());
    let mut train = txn.create_records("sets/train", &schema).unwrap();
    train.extend(&RecordColumns::new(2).text("z", &["p", "q"]).values("a", &[1u8, 2])).unwrap();
    train.set_metadata(&["a"], "unit", "m").unwrap();
    assert_eq!(txn.attributes("sets/train").unwrap(), "{}");
    txn.set_attributes("sets/train", r#"{"mine": 1}"#).unwrap();
    txn.rename("sets", "moved").unwrap();
    txn.commit().unwrap();
    store.copy_to(dir.path().join("copy.cw")).unwrap();

    let copy = Store::open(dir.path().join("copy.cw")).unwrap().read().unwrap();
    assert_eq!(copy.record_names().unwrap(), ["moved/train"]);
    let train = copy.records("moved/train").unwrap();
    assert_eq!(names_of(train.schema()), ["z", "a"]);
    assert_eq!(train.schema().metadata, schema.metadata);
    assert_eq!(train.schema().field("a").unwrap().metadata["unit"], "m");
    let [z, a] = ["z", "a"].map(|name| train.column(name).unwrap());
    assert_eq!((z.is_packed(), a.is_packed(), a.codec()), (true, false, Codec::Lz4));
    assert_eq!(row_of(&train.take(&[1, 0]).unwrap(), 0), json!({"z": "q", "a": [2]}));
    assert_eq!(train.take(&[2]).unwrap_err().kind(), ErrorKind::OutOfBounds);
}

#[test]
fn any_name_is_kept_and_found() {
    let (_dir, store) = new_store();
    let names = ["a/b", "", ".", "..", "a%2Fb", "%", "%valid", "/", "a.b", "é\n"];
    let numbers: Vec<[u8; 1]> = (0..10).map(|number| [number]).collect();
    let columns = (names.iter().zip(&numbers))
        .fold(RecordColumns::new(1), |columns, (name, number)| columns.values(*name, number));
    let mut txn = store.write().unwrap();
    filled(&mut txn, "r", &columns.nested("a", RecordColumns::new(1).values("c", &[99u8])));
    txn.commit().unwrap();

    let records = store.read().unwrap().records("r").unwrap();
    assert_eq!(names_of(records.schema())[..10], names);
    for (name, number) in names.iter().zip(&numbers).chain([(&"a/c", &[99])]) {
        assert_eq!(records.column(name).unwrap().read::<u8>(..).unwrap(), number, "{name:?}");
    }
    let selected = records.select(&["a/c", "a/b"]).unwrap();
    assert_eq!(selected.arrays().len(), 2);
    assert_eq!(row_of(&selected.read(0..1).unwrap(), 0), json!({"a": {"c": [99]}, "a/b": [0]}));
    assert_eq!(records.select(&["b"]).unwrap_err().kind(), ErrorKind::NotFound);
}

#[test]
fn a_null_struct_differs_from_a_struct_of_nulls() {
    let (_dir, store) = new_store();
    let mut txn = store.write().unwrap();
    let present = RecordColumns::new(1).values("x", &[5u8]);
    filled(&mut txn, "r", &RecordColumns::new(1).nested("s", present));
    let x = vec![Row::NULL, Row::new(&[7u8])];
    let inner = RecordColumns::new(2).rows("x", DType::U8, &[], x).nulls(vec![false, true]);
    txn.records("r").unwrap().extend(&RecordColumns::new(2).nested("s", inner)).unwrap();
    txn.records("r").unwrap().append(&RecordColumns::new(1)).unwrap();

    let expected = json!([{"s": {"x": [5]}}, {"s": {"x": null}}, {"s": null}, {"s": null}]);
    assert_eq!(rows_of(&txn, "r"), expected);
    // What stood under the null is not to be seen in the column either.
    assert!(txn.read_array("r/s/x").unwrap().take_rows(&[2]).unwrap().is_null(0));
    assert_eq!(txn.record_names().unwrap(), ["r"]);
}

#[test]
fn append_refuses_by_row_and_column_and_stores_nothing() {
    let (_dir, store) = new_store();
    let mut txn = store.write().unwrap();
    let pair = Field::column("pair", DType::U8, &[Some(2)]);
    let schema = Schema::new([Field::column("n", DType::U8, &[]), Field::nested("s", [pair])]);
    let mut records = txn.create_records("r", &schema).unwrap();
    let with = |rows: [Row<'static>; 2]| {
        let inner = RecordColumns::new(2).rows("pair", DType::U8, &[None], rows.to_vec());
        RecordColumns::new(2).first_row(10).nested("s", inner)
    };
    let (two, three) = (Row::new(&[1u8, 2]), Row::new(&[1u8, 2, 3]));
    let good = with([two, two]).values("n", &[1u8, 2]);
    let extra = vec![Row::NULL, Row::text("")];
    for (columns, said) in [
        (with([two, three]).values("n", &[1u8, 2]), r#"row 11, column "s/pair": the column holds"#),
        (
            with([two, Row::NULL]).values("n", &[1u8, 2]),
            r#"row 11, column "s/pair": it is missing"#,
        ),
        (with([two, two]).values("n", &[1i8, 2]), r#"row 10, column "n": the column holds uint8"#),
        (with([two, two]), r#"row 10, column "n": it is missing"#),
        (with([two, two]).values("n", &[1u8]), r#"column "n": it does not have 2 rows"#),
        (
            good.clone().rows("x", DType::Text, &[], extra),
            r#"row 11, column "x": the records have"#,
        ),
        (good.clone().values("n", &[1u8, 2]), r#"column "n": two fields"#),
    ] {
        let message = records.append(&columns).unwrap_err().to_string();
        assert!(message.contains(said) && message.contains(r#"records "r""#), "{message}");
    }
    let other_type = with([two, three]).text("n", &["a", "b"]).values("new", &[1u8, 2]);
    assert_eq!(records.extend(&other_type).unwrap_err().kind(), ErrorKind::TypeMismatch);
    records.append(&good).unwrap();
    txn.commit().unwrap();
    let records = store.read().unwrap().records("r").unwrap();
    assert_eq!((records.len(), records.schema()), (2, &schema));
}

#[test]
fn an_interrupted_append_leaves_the_columns_equally_long_or_the_transaction_unusable() {
    let (_dir, store) = new_store();
    let bytes = vec![7u8; 4 << 20];
    let large =
        || RecordColumns::new(4).values("n", &[1u8; 4]).dense("x", DType::U8, &[1 << 20], &bytes);
    for allowed in 0..4 {
        let mut txn = store.write().unwrap();
        filled(&mut txn, "r", &large());
        let calls = AtomicU32::new(0);
        let check = || {
            let goes_on = calls.fetch_add(1, Relaxed) < allowed;
            if goes_on { Ok(()) } else { Err(Error::new(ErrorKind::Interrupted, "stop")) }
        };
        let appended = txn.records("r").unwrap().with_interrupt(&check).append(&large());
        assert!(allowed > 0 || appended.is_err());
        match txn.read_records("r") {
            Ok(records) => assert_eq!(records.len(), if appended.is_ok() { 8 } else { 4 }),
            Err(error) => assert_eq!(error.kind(), ErrorKind::Poisoned),
        }
    }
}

#[test]
fn any_group_of_equally_long_arrays_is_records() {
    let (_dir, store) = new_store();
    let mut txn = store.write().unwrap();
    txn.create_array("g/y", ArraySpec::new::<u8>(&[0])).unwrap().append(&[1u8]).unwrap();
    let text = ArraySpec::with_dtype(DType::Text, &[0]);
    txn.create_array("g/sub/5%", text).unwrap().append_bytes(&["a"]).unwrap();
    let more = RecordColumns::new(1)
        .values("y", &[2u8])
        .nested("sub", RecordColumns::new(1).text("5%", &["b"]));
    txn.records("g").unwrap().append(&more).unwrap();
    txn.records("g").unwrap().extend(&RecordColumns::new(0).text("a", &[""; 0])).unwrap();
    txn.rename("g/y", "g/renamed").unwrap();
    assert_eq!(names_of(txn.read_records("g").unwrap().schema()), ["sub", "a", "renamed"]);
    assert_eq!(rows_of(&txn, "g")[1], json!({"sub": {"5%": "b"}, "renamed": [2], "a": null}));

    txn.array("g/renamed").unwrap().resize(&[3]).unwrap();
    let message = txn.records("g").unwrap_err().to_string();
    assert!(message.contains(r#""g/sub/5%" has 2 rows and "g/renamed" has 3"#), "{message}");
    assert_eq!(txn.records("g/renamed").unwrap_err().kind(), ErrorKind::InvalidInput);
    assert_eq!(txn.records("none").unwrap_err().kind(), ErrorKind::NotFound);
    let again = txn.create_records("g", &Schema::default());
    assert_eq!(again.unwrap_err().kind(), ErrorKind::AlreadyExists);
    txn.create_records("made", &Schema::default()).unwrap();
    let message = txn.records("none").unwrap_err().to_string();
    assert!(
        message.contains("the store's records are") && message.contains("\"made\""),
        "{message}"
    );
}

#[test]
fn a_column_turns_ragged_and_back_with_its_attributes() {
    let (_dir, store) = new_store();
    let mut txn = store.write().unwrap();
    filled(&mut txn, "r", &RecordColumns::new(1).dense("x", DType::U8, &[1, 2], &[1, 2]));
    txn.set_attributes("r/x", r#"{"unit": "m"}"#).unwrap();
    let mut records = txn.records("r").unwrap();
    records.extend(&RecordColumns::new(1).dense("x", DType::U8, &[3, 1], &[3, 4, 5])).unwrap();
    let ragged = FieldKind::Column { dtype: DType::U8, row_shape: vec![None, None] };
    assert_eq!(records.schema().fields[0].kind, ragged);
    let refused = records.set_row_shape(&["x"], &[Some(1), Some(2)]).unwrap_err();
    assert!(refused.to_string().contains("row 1"), "{refused}");
    let rows = txn.read_array("r/x").unwrap().read_rows(0..2).unwrap();
    assert_eq!((rows.shape_of(0), rows.shape_of(1)), (vec![1, 2], vec![3, 1]));

    let mut records = txn.records("r").unwrap();
    records.truncate(1).unwrap();
    records.set_row_shape(&["x"], &[Some(1), Some(2)]).unwrap();
    assert_eq!(txn.read_array("r/x").unwrap().read::<u8>(..).unwrap(), [1, 2]);
    assert_eq!(txn.attributes("r/x").unwrap(), r#"{"unit": "m"}"#);
    assert_eq!(txn.array_names().unwrap(), ["r/x"]);
}

#[test]
fn too_many_columns_too_deep_a_struct_and_too_long_a_name_are_refused() {
    let (_dir, store) = new_store();
    let mut txn = store.write().unwrap();
    let leaf = |name: String| Field::column(name, DType::U8, &[]);
    let nested = |depth| (1..depth).fold(leaf("x".into()), |inner, _| Field::nested("s", [inner]));
    for schema in [
        Schema::new((0..=MAX_COLUMNS).map(|number| leaf(number.to_string()))),
        Schema::new([nested(MAX_FIELD_DEPTH + 1)]),
        Schema::new([leaf("/".repeat(400))]),
    ] {
        assert_eq!(txn.create_records("r", &schema).unwrap_err().kind(), ErrorKind::TooLarge);
        assert!(txn.group_names().unwrap().is_empty());
    }
    txn.create_records("r", &Schema::new([nested(MAX_FIELD_DEPTH)])).unwrap();
    assert_eq!(txn.read_records("r").unwrap().arrays().len(), 1);
}

/// Of the fields `n`, `t` and `s/v` in one batch: whether each is absent, untyped or given; and
/// each row's number, text, and struct with its list.
type Batch = ([u8; 3], Vec<(Option<u8>, Option<String>, Option<Option<Vec<u8>>>)>);

fn batches() -> impl Strategy<Value = Vec<Batch>> {
    use proptest::collection::vec;
    use proptest::option::weighted;
    let list = weighted(0.8, weighted(0.8, vec(any::<u8>(), 1..3)));
    let row = (weighted(0.8, any::<u8>()), weighted(0.8, Just("text".to_owned())), list);
    vec(([0..5u8, 0..5u8, 0..5u8], vec(row, 0..4)), 1..5)
}

fn columns_of((forms, rows): &Batch) -> RecordColumns<'_> {
    let mut columns = RecordColumns::new(rows.len());
    for (name, form) in ["n", "t", "s"].into_iter().zip(forms) {
        let each = |row: fn(&_) -> Option<Row<'_>>| {
            rows.iter().map(|it| row(it).unwrap_or(Row::NULL)).collect::<Vec<_>>()
        };
        columns = match (name, form) {
            (_, 0) => columns,
            (_, 1) => columns.all_null(name),
            ("n", _) => {
                let numbers = each(|row| Some(Row::new(row.0.as_ref().map(std::slice::from_ref)?)));
                columns.rows(name, DType::U8, &[], numbers)
            }
            ("t", _) => {
                columns.rows(name, DType::Text, &[], each(|it| it.1.as_deref().map(Row::text)))
            }
            _ => {
                let lists = each(|row| Some(Row::new(row.2.as_ref()?.as_deref()?)));
                let is_fixed = lists.iter().all(|row| row.bytes().len() == 2);
                let shape = [is_fixed.then_some(2)];
                let inner = RecordColumns::new(rows.len()).rows("v", DType::U8, &shape, lists);
                columns.nested(name, inner.nulls(rows.iter().map(|row| row.2.is_none()).collect()))
            }
        };
    }
    columns
}

fn expected_rows(batches: &[Batch]) -> Value {
    let rows = batches.iter().flat_map(|(forms, rows)| rows.iter().map(move |row| (forms, row)));
    let rows = rows.map(|(forms, (n, t, s))| {
        let values = [json!(n.map(|n| [n])), json!(t), json!(s.as_ref().map(|v| json!({"v": v})))];
        let fields = ["n", "t", "s"].into_iter().zip(values).enumerate();
        let fields = fields.filter(|&(at, _)| batches.iter().any(|batch| batch.0[at] > 0));
        let value = |at: usize, value| if forms[at] > 1 { value } else { Value::Null };
        Value::Object(fields.map(|(at, (name, it))| (name.to_owned(), value(at, it))).collect())
    });
    rows.collect()
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(96))]

    #[test]
    fn batches_of_any_fields_make_their_union(batches in batches()) {
        let (_dir, store) = new_store();
        let mut txn = store.write().unwrap();
        txn.create_records("streamed", &Schema::default()).unwrap();
        txn.create_records("joined", &Schema::default()).unwrap();
        for (number, batch) in batches.iter().enumerate() {
            txn.records("streamed").unwrap().extend(&columns_of(batch)).unwrap();
            filled(&mut txn, &format!("part{number}"), &columns_of(batch));
        }
        txn.commit().unwrap();
        let (parts, mut txn) = (store.read().unwrap(), store.write().unwrap());
        for number in 0..batches.len() {
            let part = parts.records(&format!("part{number}")).unwrap();
            txn.records("joined").unwrap().extend_from(&part).unwrap();
        }
        prop_assert_eq!(rows_of(&txn, "streamed"), expected_rows(&batches));
        prop_assert_eq!(rows_of(&txn, "joined"), expected_rows(&batches));
    }
}
