//! `merge`.

use std::collections::BTreeMap;

use chunkwell::Store;
use chunkwell::array::{ArraySpec, Codec, DType, RecordColumns, Schema};

use crate::shell::Shell;

#[test]
fn tables_unite_and_arrays_follow_one_another() {
    let shell = Shell::new();
    let shards =
        [("a.cw", 0..7, Codec::Zstd(1)), ("b.cw", 7..7, Codec::None), ("c.cw", 7..20, Codec::Lz4)];
    for (store, rows, codec) in shards {
        shell.build(store, |txn| {
            txn.put(store, store)?;
            txn.put("classes", "same in all")?;
            txn.create_table("labels")?.put(store, "")?;
            let spec = ArraySpec::new::<i32>(&[0, 2])
                .chunks(&[4, 2])
                .codec(codec)
                .fill_value(rows.end - 1);
            txn.create_array("g/x", spec)?
                .append(&rows.clone().flat_map(|row| [row, row]).collect::<Vec<i32>>())?;
            let names: Vec<_> = rows.map(|row| row.to_string()).collect();
            txn.create_array("names", ArraySpec::with_dtype(DType::Text, &[0]))?
                .append_bytes(&names)?;
            txn.create_array("scale", ArraySpec::new::<f32>(&[]))?.write(.., &[0.5f32])?;
            txn.set_attributes("g", &format!(r#"{{"gap": NaN, "{store}": 1}}"#))
        });
    }
    shell.says("merge all.cw a.cw b.cw c.cw", 0, &["7 keys and 3 arrays"]);
    let all = shell.snapshot("all.cw");
    assert_eq!((all.len(), all.table("labels").unwrap().len()), (4, 3));
    let x = all.array("g/x").unwrap();
    assert_eq!(x.read::<i32>(..).unwrap(), (0..20).flat_map(|row| [row, row]).collect::<Vec<_>>());
    assert_eq!(x.codec(), Codec::Zstd(1));
    let names = all.array("names").unwrap().read_text(..).unwrap();
    assert_eq!(names, (0..20).map(|row| row.to_string()).collect::<Vec<_>>());
    assert_eq!(all.array("scale").unwrap().read::<f32>(..).unwrap(), [0.5]);
    assert_eq!(all.attributes("g").unwrap(), r#"{"gap": NaN, "a.cw": 1, "b.cw": 1, "c.cw": 1}"#);
}

#[test]
fn a_clash_is_an_error_unless_a_rule_settles_it() {
    let shell = Shell::new();
    for (store, number) in [("a.cw", 1u8), ("b.cw", 2)] {
        shell.build(store, |txn| {
            txn.create_table("t")?.put("k", [number])?;
            txn.create_array("scalar", ArraySpec::new::<u8>(&[]))?.write(.., &[number])?;
            txn.set_attributes("", &format!(r#"{{"shard": {number}}}"#))
        });
    }
    shell.says("merge all.cw a.cw b.cw", 1, &["b.cw", "table \"t\"", "\"k\"", "on-conflict"]);
    assert_eq!(shell.names(), ["a.cw", "b.cw"]);
    for (rule, number) in [("keep", 1u8), ("replace", 2)] {
        shell.ok(&format!("merge {rule} a.cw b.cw --on-conflict {rule}"));
        let all = shell.snapshot(rule);
        assert_eq!(all.table("t").unwrap().get("k").unwrap().unwrap(), [number]);
        assert_eq!(all.array("scalar").unwrap().read::<u8>(..).unwrap(), [number]);
        assert_eq!(all.attributes("").unwrap(), format!(r#"{{"shard": {number}}}"#));
    }
}

#[test]
fn interleaved_keys_of_many_stores_unite_by_the_order_of_the_stores() {
    let shell = Shell::new();
    let (mut first, mut last, mut names) = (BTreeMap::new(), BTreeMap::new(), Vec::new());
    // More stores than are open at once. Every ninth has the empty key, and every seventh has none.
    for store in 0..70u8 {
        let keys = (0..u32::from(store % 7) * 20).map(|n| (n * u32::from(store) % 997).to_string());
        let keys: Vec<_> = keys.chain((store % 9 == 1).then(String::new)).collect();
        names.push(format!("{store}.cw"));
        shell.build(&format!("{store}.cw"), |txn| {
            keys.iter().try_for_each(|key| txn.put(key, [store]))
        });
        for key in keys {
            first.entry(key.clone().into_bytes()).or_insert(vec![store]);
            last.insert(key.into_bytes(), vec![store]);
        }
    }
    for (rule, expected) in [("keep", first), ("replace", last)] {
        shell.ok(&format!("merge {rule} {} --on-conflict {rule}", names.join(" ")));
        let all = shell.snapshot(rule);
        let found = all.iter().map(Result::unwrap).map(|(key, value)| (key.into(), value.into()));
        assert_eq!(found.collect::<BTreeMap<Vec<u8>, Vec<u8>>>(), expected);
    }
}

#[test]
fn interleaved_keys_fill_their_nodes() {
    let shell = Shell::new();
    for (store, start, step) in [("even.cw", 0u32, 2), ("odd.cw", 1, 2), ("whole.cw", 0, 1)] {
        shell.build(store, |txn| {
            (start..20_000).step_by(step).try_for_each(|n| txn.put(n.to_be_bytes(), [0; 50]))
        });
    }
    shell.ok("merge all.cw even.cw odd.cw");
    let used = |name| Store::open(shell.path(name)).unwrap().stats().unwrap().used_bytes;
    assert!(used("all.cw") <= used("whole.cw") * 101 / 100);
}

#[test]
fn the_coordinate_of_a_later_axis_appears_once() {
    let shell = Shell::new();
    for (store, sites) in [("a.cw", [1u8, 2]), ("same.cw", [1, 2]), ("other.cw", [3, 4])] {
        shell.build(store, |txn| {
            let mut create = |name, axes: &[&str], values: &[u8]| {
                let spec = ArraySpec::new::<u8>(&[2, 2][..axes.len()]);
                txn.create_array(name, spec.dimension_names(axes.iter().copied().map(Some)))?
                    .write(.., values)
            };
            create("g/heat", &["day", "site"], &[0; 4])?;
            create("g/pairs", &["day", "day"], &[0; 4])?;
            create("g/day", &["day"], &[0; 2])?;
            create("site", &["site"], &sites)?;
            create("apart/site", &["site"], &sites)
        });
    }
    shell.ok("merge all.cw a.cw same.cw");
    for (name, rows) in [("g/heat", 4), ("g/day", 4), ("site", 2), ("apart/site", 4)] {
        assert_eq!(shell.array("all.cw", name).len(), rows, "{name}");
    }
    shell.says("merge no.cw a.cw other.cw", 1, &["other.cw", "\"site\"", "\"g/heat\""]);
    for (rule, sites) in [("keep", [1, 2]), ("replace", [3, 4])] {
        shell.ok(&format!("merge {rule} a.cw other.cw --on-conflict {rule}"));
        assert_eq!(shell.array(rule, "site").read::<u8>(..).unwrap(), sites);
    }
}

#[test]
fn arrays_that_do_not_fit_and_an_existing_destination_are_refused() {
    let shell = Shell::new();
    let specs = [
        ("a.cw", ArraySpec::new::<u8>(&[1, 2])),
        ("dtype.cw", ArraySpec::new::<i8>(&[1, 2])),
        ("shape.cw", ArraySpec::new::<u8>(&[1, 3])),
        ("axes.cw", ArraySpec::new::<u8>(&[1, 2]).dimension_names([Some("y"), Some("x")])),
    ];
    for (store, spec) in specs {
        shell.build(store, |txn| txn.create_array("x", spec).map(drop));
    }
    shell.build("group.cw", |txn| txn.create_group("x"));
    for other in ["dtype.cw", "shape.cw", "axes.cw", "group.cw"] {
        shell.says(&format!("merge all.cw a.cw {other}"), 1, &[other, "\"x\""]);
    }
    assert!(!shell.path("all.cw").exists());
    shell.says("merge a.cw a.cw", 1, &["exists already"]);
    assert_eq!(shell.array("a.cw", "x").shape(), [1, 2]);
}

#[test]
fn attributes_agree_only_if_their_values_are_the_same() {
    for (first, second, status) in [
        ("[1.50, NaN]", "[1.5,NaN]", 0),
        ("NaN", "\"NaN\"", 1),
        ("100000000000000000000001", "100000000000000000000002", 1),
    ] {
        let shell = Shell::new();
        for (store, value) in [("a.cw", first), ("b.cw", second)] {
            shell.build(store, |txn| txn.set_attributes("", &format!("{{\"id\": {value}}}")));
        }
        shell.says("merge all.cw a.cw b.cw", status, &[]);
    }
}

/// A search of the list for each name would take minutes.
#[test]
fn a_hundred_thousand_attributes_unite() {
    let shell = Shell::new();
    for store in ["a.cw", "b.cw"] {
        let members: Vec<_> = (0..100_000).map(|at| format!("\"{store} {at}\": {at}")).collect();
        shell.build(store, |txn| txn.set_attributes("", &format!("{{{}}}", members.join(","))));
    }
    shell.ok("merge all.cw a.cw b.cw a.cw");
    assert_eq!(shell.snapshot("all.cw").attributes("").unwrap().matches(':').count(), 200_000);
}

#[test]
fn records_are_joined_by_field() {
    let shell = Shell::new();
    let shards = [
        ("a.cw", RecordColumns::new(2).values("z", &[1u8, 2]).all_null("m/s")),
        ("b.cw", RecordColumns::new(1).text("m/s", &["late"]).values("a", &[7u8])),
        ("c.cw", RecordColumns::new(1).text("z", &["text"])),
    ];
    for (store, columns) in shards {
        shell.build(store, |txn| {
            txn.create_records("sets/r", &Schema::default())?.extend(&columns)?;
            txn.set_attributes("sets/r", &format!(r#"{{"{store}": 1}}"#))
        });
    }
    shell.says("merge all.cw a.cw b.cw", 0, &["3 arrays"]);
    let all = shell.snapshot("all.cw");
    let batch = all.records("sets/r").unwrap().read(0..3).unwrap();
    let nulls = |name| [0, 1, 2].map(|row| batch.column(name).unwrap().is_null(row));
    assert_eq!(batch.fields().map(|field| field.0).collect::<Vec<_>>(), ["z", "m/s", "a"]);
    assert_eq!((nulls("z"), nulls("a")), ([false, false, true], [true, true, false]));
    assert_eq!(batch.column("m/s").unwrap().row(2).as_str().unwrap(), "late");
    assert_eq!(all.attributes("sets/r").unwrap(), r#"{"a.cw": 1, "b.cw": 1}"#);
    assert!(shell.ok("info all.cw").contains("3 records"));
    shell.says("merge no.cw a.cw c.cw", 1, &["c.cw", r#"column "z": the column holds uint8"#]);
}
