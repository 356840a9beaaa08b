//! `export`, and the view that shares its code.

use chunkwell::array::{ArraySpec, Codec, DType};
use chunkwell::convert::ZarrView;
use serde_json::{Value, json};

use crate::shell::{Shell, noise};

const FIXED: [&str; 18] = [
    "int8",
    "int16",
    "int32",
    "int64",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "float16",
    "bfloat16",
    "float32",
    "float64",
    "complex64",
    "complex128",
    "datetime64[10ms]",
    "timedelta64[us]",
    "S5",
    "V3",
];

#[test]
fn every_dtype_and_fill_value_survives_zarr() {
    let shell = Shell::new();
    shell.build("s.cw", |txn| {
        for (seed, name) in (0..).zip(FIXED) {
            let dtype: DType = name.parse()?;
            let size = dtype.item_size().unwrap();
            // All ones is a NaN with a payload, the largest unsigned number, or -1.
            for (group, fill, codec) in
                [("a", vec![0xff; size], Codec::None), ("b", noise(size, seed), Codec::Lz4)]
            {
                let spec = ArraySpec::with_dtype(dtype, &[7, 5])
                    .chunks(&[2, 3])
                    .codec(codec)
                    .fill_bytes(&fill);
                txn.create_array(&format!("{group}/{name}"), spec)?
                    .write_raw(&[2..7, 0..5], &noise(25 * size, seed))?;
            }
        }
        txn.create_array("zero", ArraySpec::new::<f32>(&[]).fill_value(-0f32))?
            .write(.., &[1f32])?;
        txn.create_array(
            "none",
            ArraySpec::new::<bool>(&[0, 2]).dimension_names([Some("n"), None]),
        )?;
        txn.create_array(
            "u",
            ArraySpec::with_dtype(DType::FixedText(2), &[2]).fill_bytes(&[0, 1, 0, 0, 0, 0, 0, 0]),
        )?;
        for dtype in [DType::Text, DType::Bytes] {
            let spec = ArraySpec::with_dtype(dtype, &[3, 3]).chunks(&[2, 2]).fill_bytes(b"?");
            txn.create_array(&dtype.to_string(), spec)?
                .write_bytes(&[1..3, 1..3], &["", "é", "世界", "d"])?;
        }
        txn.set_attributes("", r#"{"title": "all"}"#)?;
        txn.set_attributes("zero", r#"{"gap": NaN}"#)
    });
    shell.ok("export s.cw out.zarr");
    shell.ok("import out.zarr back.cw");
    let (before, after) = (shell.snapshot("s.cw"), shell.snapshot("back.cw"));
    assert_eq!(before.array_names().unwrap(), after.array_names().unwrap());
    assert_eq!(after.attributes("").unwrap(), r#"{"title": "all"}"#);
    for name in before.array_names().unwrap() {
        let [before, after] = [&before, &after].map(|snapshot| {
            let array = snapshot.array(&name).unwrap();
            let data =
                array.read_raw(..).map_or_else(|_| array.read_bytes(..).unwrap(), |raw| vec![raw]);
            let form = (
                array.dtype(),
                array.shape(),
                array.chunks(),
                array.fill_bytes(),
                array.dimension_names(),
            );
            (format!("{form:?}"), array.attributes().unwrap(), data)
        });
        assert_eq!(before, after, "{name}");
    }
}

#[test]
fn npy_has_the_header_that_numpy_writes() {
    let shell = Shell::new();
    shell.build("s.cw", |txn| {
        txn.create_array("x", ArraySpec::new::<i16>(&[3]))?.write(.., &[1i16, 0, -1])
    });
    shell.ok("export s.cw x.npy");
    let header = format!("{:<117}\n", "{'descr': '<i2', 'fortran_order': False, 'shape': (3,), }");
    assert_eq!(
        shell.read("x.npy"),
        [b"\x93NUMPY\x01\x00v\0", header.as_bytes(), &[1, 0, 0, 0, 255, 255]].concat()
    );
}

#[test]
fn export_says_what_it_cannot_write_and_leaves_nothing() {
    let shell = Shell::new();
    shell.build("keys.cw", |txn| txn.put("k", "v"));
    shell.build("s.cw", |txn| {
        txn.create_table("labels")?;
        txn.create_array("g/text", ArraySpec::with_dtype(DType::Text, &[1]))?;
        txn.create_array("h/zarr.json", ArraySpec::new::<u8>(&[1])).map(drop)
    });
    shell.says("export keys.cw out", 1, &["no array", "unpack"]);
    shell.says("export s.cw out.npy", 1, &["2 arrays", "name"]);
    shell.says("export s.cw out.npy --name g/text", 1, &["text", "Zarr"]);
    shell.says("export s.cw out.npz", 1, &[".npz"]);
    shell.says("export s.cw out --name absent", 1, &["absent"]);
    shell.says("export s.cw out", 1, &["h/zarr.json", "rename"]);
    for format in ["zarr", "npy", "mdb-dump"] {
        shell.says(&format!("export s.cw keys.cw --format {format}"), 1, &["exists already"]);
    }
    assert_eq!(shell.names(), ["keys.cw", "s.cw"]);
    shell.ok("export s.cw out --name g");
    assert_eq!(shell.tree("out").len(), 2);
    shell.ok("rm s.cw --array h/zarr.json");
    shell.says("export s.cw all", 0, &["skipped \"labels\""]);
}

#[test]
fn a_dump_is_the_same_in_a_file_and_on_standard_output() {
    let shell = Shell::new();
    shell.build("s.cw", |txn| txn.put("k", "v"));
    shell.ok("export s.cw s.dump");
    let dump = shell.ok("export s.cw - --format mdb-dump");
    assert!(dump.contains("\n 6b\n 76\n") && dump.as_bytes() == shell.read("s.dump"), "{dump}");
}

#[test]
fn a_dump_lists_the_arrays_and_attributes_that_it_leaves_out() {
    let shell = Shell::new();
    shell.build("s.cw", |txn| {
        txn.create_array("g/x", ArraySpec::new::<u8>(&[1]))?;
        txn.set_attributes("g", r#"{"unit": "K"}"#)?;
        txn.set_attributes("", r#"{"year": 1}"#)
    });
    let words = ["\"g/x\": it is an array", "\"g/\": it has attr", "\"/\": it has attr"];
    shell.says("export s.cw s.dump", 0, &words);
}

#[test]
fn the_view_lists_and_serves_what_export_writes() {
    let shell = Shell::new();
    shell.build("s.cw", |txn| {
        let spec = ArraySpec::new::<u8>(&[3, 2]).chunks(&[2, 2]).fill_value(9u8);
        txn.create_array("g/c", spec.dimension_names([Some("row"), None]))?
            .write(.., &[1u8, 2, 3, 4, 5, 6])
    });
    let view = ZarrView::new(shell.snapshot("s.cw"));
    let keys = view.list_prefix("").unwrap();
    assert_eq!(keys, ["zarr.json", "g/zarr.json", "g/c/zarr.json", "g/c/c/0/0", "g/c/c/1/0"]);
    assert!(keys.iter().all(|key| view.contains(key).unwrap()));
    assert_eq!(view.list_prefix("g/c/c/1").unwrap(), ["g/c/c/1/0"]);
    for (prefix, names) in [
        ("", "zarr.json g"),
        ("g/c/", "zarr.json c"),
        ("g/c/c", "0 1"),
        ("g/c/c/1", "0"),
        ("h", ""),
    ] {
        assert_eq!(view.list_dir(prefix).unwrap().join(" "), names);
    }
    for key in
        ["", "g", ".zgroup", "g/c/c/2/0", "g/c/c/0", "g/c/c/0/0/0", "g/c/c/01/0", "../zarr.json"]
    {
        assert_eq!(view.get(key).unwrap(), None, "{key}");
    }
    let metadata: Value =
        serde_json::from_slice(&view.get("g/c/zarr.json").unwrap().unwrap()).unwrap();
    assert_eq!(metadata["dimension_names"], json!(["row", "c_dim_1"]));
    shell.ok("export s.cw out");
    assert_eq!(view.get("g/c/c/1/0").unwrap().unwrap(), [5, 6, 9, 9]);
    assert_eq!(shell.read("out/g/c/c/1/0"), [5, 6, 9, 9]);
}

#[test]
fn an_export_larger_than_the_disk_is_refused_before_it_starts() {
    let shell = Shell::new();
    shell.build("s.cw", |txn| txn.create_array("x", ArraySpec::new::<u8>(&[1 << 60])).map(drop));
    shell.says("export s.cw x.npy", 1, &["needs about 1152921504607 MB", "another disk"]);
    assert_eq!(shell.names(), ["s.cw"]);
}
