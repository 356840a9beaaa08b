//! `import` of Zarr folders that the tests write themselves.

use chunkwell::array::{Codec, DType};
use serde_json::{Value, json};

use crate::shell::{Shell, noise, text};

/// Four bytes in one chunk, with `changes` made.
fn v3(changes: Value) -> String {
    let base = json!({
        "zarr_format": 3, "node_type": "array", "shape": [4], "data_type": "uint8", "fill_value": 0,
        "chunk_grid": grid(&[4]), "chunk_key_encoding": {"name": "default"}, "codecs": ["bytes"],
    });
    changed(base, changes)
}

fn v2(changes: Value) -> String {
    let base = json!({
        "zarr_format": 2, "shape": [4], "chunks": [4], "dtype": "|u1", "fill_value": null,
        "order": "C", "compressor": null, "filters": null,
    });
    changed(base, changes)
}

fn changed(mut base: Value, changes: Value) -> String {
    let Value::Object(changes) = changes else { panic!("changes are an object") };
    base.as_object_mut().unwrap().extend(changes);
    format!("{base:#}")
}

fn grid(chunks: &[u64]) -> Value {
    json!({"name": "regular", "configuration": {"chunk_shape": chunks}})
}

fn shard(chunks: &[u64]) -> Value {
    let configuration =
        json!({"chunk_shape": chunks, "codecs": ["bytes"], "index_codecs": ["bytes"]});
    json!({"name": "sharding_indexed", "configuration": configuration})
}

fn index(entries: &[u64]) -> Vec<u8> {
    entries.iter().flat_map(|entry| entry.to_le_bytes()).collect()
}

fn blosc(flags: u8, item: u8, len: u32, body: &[u8]) -> Vec<u8> {
    let sizes = [len, len, body.len() as u32 + 24, 20, body.len() as u32].map(u32::to_le_bytes);
    [&[2, 1, flags, item], sizes.as_flattened(), body].concat()
}

#[test]
fn a_hierarchy_keeps_its_attributes_dimension_names_and_masks() {
    let shell = Shell::new();
    let attributes =
        r#"{"z": NaN, "a": [-Infinity, "NaN \" NaN"], "big": 123456789012345678901234567890}"#;
    shell.write("z/.zgroup", r#"{"zarr_format": 2}"#);
    shell.write("z/.zattrs", attributes);
    let changes = json!({"shape": [2, 3], "chunks": [1, 2], "dtype": ">i2", "fill_value": -9});
    shell.write("z/bare/t/.zarray", v2(changes));
    shell.write("z/bare/t/.zattrs", r#"{"_ARRAY_DIMENSIONS": ["y", "x"], "unit": "°C"}"#);
    shell.write("z/bare/t/0.0", [0, 1, 0, 2]);
    shell.write("z/bare/t/1/1", [0, 3, 7, 7]);
    shell.write("z/bare/t/5.0", "beyond the shape");
    shell.write("z/bare/t/.DS_Store", "litter");
    shell.ok("import z s.cw --name g");
    assert_eq!(shell.snapshot("s.cw").attributes("g").unwrap(), attributes);
    let array = shell.array("s.cw", "g/bare/t");
    assert_eq!(array.read::<i16>(..).unwrap(), [1, 2, -9, -9, -9, 3]);
    assert_eq!(array.dimension_names(), [Some("y".into()), Some("x".into())]);
    assert_eq!(array.attributes().unwrap(), r#"{"unit": "°C", "_FillValue": -9}"#);
}

#[test]
fn metadata_reads_the_same_as_editors_save_it() {
    let shell = Shell::new();
    let plain =
        v3(json!({"data_type": "float32", "fill_value": "NaN", "attributes": {"unit": "µm"}}));
    let forms: [Vec<u8>; 4] = [
        format!("\u{feff}{plain}").into(),
        plain.replace('\n', "\r\n").into(),
        plain.replace("\"NaN\"", "NaN").into(),
        format!("\u{feff}{plain}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
    ];
    for (number, form) in forms.iter().enumerate() {
        shell.write("z/zarr.json", form);
        shell.ok(&format!("import z s.cw --name {number}"));
        let array = shell.array("s.cw", &number.to_string());
        assert_eq!(array.read_raw(..).unwrap(), f32::NAN.to_le_bytes().repeat(4));
        assert_eq!(array.attributes().unwrap(), r#"{"unit": "µm"}"#);
    }
}

#[test]
fn a_transpose_around_a_shard_applies_to_its_index_and_its_chunks() {
    let shell = Shell::new();
    let transpose = json!({"name": "transpose", "configuration": {"order": [1, 0]}});
    let codecs = json!([transpose, shard(&[3, 2]), "zstd"]);
    let changes =
        json!({"shape": [4, 5], "chunk_grid": grid(&[4, 6]), "codecs": codecs, "fill_value": 99});
    shell.write("z/zarr.json", v3(changes));
    let chunks = [0, 10, 1, 11, 2, 12, 20, 30, 21, 31, 22, 32, 3, 13, 4, 14, 5, 15];
    let stored = [&chunks[..], &index(&[0, 6, 6, 6, 12, 6, u64::MAX, u64::MAX])].concat();
    shell.write("z/c/0/0", zstd::encode_all(&stored[..], 1).unwrap());
    shell.ok("import z s.cw");
    let expected = [0, 1, 2, 3, 4, 10, 11, 12, 13, 14, 20, 21, 22, 99, 99, 30, 31, 32, 99, 99];
    assert_eq!(shell.array("s.cw", "z").read::<u8>(..).unwrap(), expected);
}

#[test]
fn a_chunk_larger_than_a_slab_is_streamed_and_cut_to_the_shape() {
    let shell = Shell::new();
    let changes =
        json!({"shape": [4300, 3999], "chunks": [4400, 4000], "compressor": {"id": "zstd"}});
    shell.write("z/.zarray", v2(changes));
    let data = noise(4001 * 8, 0).repeat(550)[..4400 * 4000].to_vec();
    shell.write("z/0.0", zstd::encode_all(&data[..], 1).unwrap());
    shell.ok("import z s.cw --codec none");
    let array = shell.array("s.cw", "z");
    assert_eq!(array.codec(), Codec::None);
    let read = array.read_raw(..).unwrap();
    assert!(read.chunks(3999).eq(data.chunks(4000).take(4300).map(|row| &row[..3999])));
}

#[test]
fn a_huge_empty_array_costs_only_its_chunks_both_ways() {
    let shell = Shell::new();
    shell.write("z/zarr.json", v3(json!({"shape": [1u64 << 50]})));
    shell.write("z/c/1000000000000", [1, 2, 3, 4]);
    shell.ok("import z s.cw");
    shell.ok("export s.cw out --name z");
    assert_eq!(shell.read("out/c/1000000000000"), [1, 2, 3, 4]);
    assert!(shell.tree("out").len() < 100_000);
}

#[test]
fn blosc_leaves_bits_unshuffled_unless_elements_come_in_eights() {
    let shell = Shell::new();
    let stored = [0xff, 0x01, 0, 0, 0, 0, 0, 0, 5];
    for (len, expected) in [(8, &[3, 1, 1, 1, 1, 1, 1, 1][..]), (9, &stored)] {
        shell.write(
            "z/.zarray",
            v2(json!({"shape": [len], "chunks": [len], "compressor": {"id": "blosc"}})),
        );
        shell.write("z/0", blosc(0x04, 1, len, &stored[..len as usize]));
        shell.ok(&format!("import z s.cw --name {len}"));
        assert_eq!(shell.array("s.cw", &len.to_string()).read::<u8>(..).unwrap(), expected);
    }
}

#[test]
fn what_is_unknown_or_damaged_is_refused_by_name() {
    let codecs = |name: &str| json!({"codecs": ["bytes", name]});
    let strings = json!({"data_type": "string", "fill_value": "", "codecs": ["vlen-utf8"]});
    let huge =
        json!({"shape": [1 << 30], "chunk_grid": grid(&[1 << 30]), "codecs": ["bytes", "blosc"]});
    let cases: [(Value, Vec<u8>, &str); 20] = [
        (codecs("numcodecs.bz2"), vec![], "numcodecs.bz2"),
        (json!({"codecs": ["numcodecs.zfpy"]}), vec![], "numcodecs.zfpy"),
        (json!({"data_type": "int4"}), vec![], "int4"),
        (json!({"chunk_grid": {"name": "rectilinear"}}), vec![], "rectilinear"),
        (json!({"storage_transformers": [{"name": "manifest"}]}), vec![], "manifest"),
        (json!({"novelty": {"name": "x"}}), vec![], "novelty"),
        (json!({"chunk_grid": grid(&[0])}), vec![], "chunk_shape"),
        (json!({"fill_value": 256}), vec![], "fill_value"),
        (json!({"zarr_format": 4}), vec![], "zarr_format"),
        (json!({}), vec![1; 3], "cut short"),
        (json!({}), vec![1; 5], "more data"),
        (codecs("crc32c"), vec![1; 8], "crc32c"),
        (codecs("gzip"), vec![1; 30], "cannot be decoded"),
        (codecs("zstd"), zstd::encode_all(&[0; 1 << 12][..], 1).unwrap(), "more data"),
        (codecs("numcodecs.lz4"), vec![0xff; 8], "more data"),
        (huge, blosc(0x20, 1, 1 << 30, &[0; 9]), "blosc"),
        (json!({"codecs": [shard(&[4])]}), index(&[0, 1 << 40]), "outside the shard"),
        (json!({"codecs": [shard(&[3])]}), vec![], "chunk_shape"),
        (strings.clone(), [4, u32::MAX].map(u32::to_le_bytes).concat(), "strings"),
        (strings, [4, 0, 0, 0, 4, u32::MAX].map(u32::to_le_bytes).concat(), "UTF-8"),
    ];
    let shell = Shell::new();
    for (changes, chunk, cause) in cases {
        shell.write("z/zarr.json", v3(changes));
        shell.write("z/c/0", chunk);
        shell.says("import z s.cw", 1, &[cause]);
        assert_eq!(shell.names(), ["z"]);
    }
}

#[test]
fn one_unsupported_array_fails_a_hierarchy_unless_it_may_be_skipped() {
    let shell = Shell::new();
    shell.build("s.cw", |txn| txn.put("k", "v"));
    shell.write("z/.zgroup", r#"{"zarr_format": 2}"#);
    shell.write("z/a/.zarray", v2(json!({"dtype": "|O", "filters": [{"id": "vlen-utf8"}]})));
    shell.write("z/b/.zarray", v2(json!({"dtype": "|O", "filters": [{"id": "pickle"}]})));
    shell.says("import z s.cw", 1, &["pickle", "skip-unsupported"]);
    assert!(shell.snapshot("s.cw").array_names().unwrap().is_empty());
    shell.says("import z s.cw --skip-unsupported", 0, &["skipped \"b\""]);
    assert_eq!(shell.array("s.cw", "a").dtype(), DType::Text);
}

#[test]
#[cfg(unix)]
fn a_chunk_whose_link_dangles_is_not_taken_for_fill() {
    let shell = Shell::new();
    shell.write("z/.zarray", v2(json!({})));
    std::os::unix::fs::symlink("not-fetched", shell.path("z/0")).unwrap();
    shell.says("import z s.cw", 1, &["z/0"]);
}

#[test]
fn chunks_under_an_undeclared_separator_or_prefix_are_refused() {
    let flat = json!({"shape": [1, 4], "chunks": [1, 4], "dimension_separator": "."});
    let nested = json!({"shape": [1, 4], "chunks": [1, 4], "dimension_separator": "/"});
    for (file, metadata, key) in [
        (".zarray", v2(flat), "0/0"),
        (".zarray", v2(nested), "0.0"),
        (".zarray", v2(json!({})), "c/0"),
        ("zarr.json", v3(json!({})), "c.0"),
        ("zarr.json", v3(json!({})), "0"),
    ] {
        let shell = Shell::new();
        shell.write(format!("z/{file}"), metadata);
        shell.write(format!("z/{key}"), [1, 2, 3, 4]);
        shell.says("import z s.cw", 1, &["separator", key]);
        assert_eq!(shell.names(), ["z"]);
    }
}

#[test]
fn files_that_belong_to_no_array_are_named() {
    let shell = Shell::new();
    shell.write("z/.zgroup", r#"{"zarr_format": 2}"#);
    shell.write("z/x/.zarray", v2(json!({"shape": [8]})));
    for name in ["x/0", "x/.DS_Store", ".zmetadata"] {
        shell.write(format!("z/{name}"), [1, 2, 3, 4]);
    }
    assert!(!text(&shell.run("import z a.cw").stderr).contains("skipped"));
    // A chunk that was renamed, and an array whose hidden metadata was not copied.
    for name in ["x/1.gz", "y/0", "y/1"] {
        shell.write(format!("z/{name}"), [5, 6, 7, 8]);
    }
    shell.says("import z b.cw", 0, &["skipped \"x/1.gz\"", "skipped \"y/0\"", "1 more"]);
}

#[test]
fn strings_keep_their_places_in_a_large_transposed_chunk() {
    let (shell, rows) = (Shell::new(), 30_000);
    let changes = json!({
        "shape": [rows - 1, 3], "chunks": [rows, 4], "dtype": "|O", "order": "F",
        "filters": [{"id": "vlen-utf8"}],
    });
    shell.write("z/.zarray", v2(changes));
    let mut chunk = (4 * rows as u32).to_le_bytes().to_vec();
    for element in (0..4 * rows).map(|at| format!("{},{}", at % rows, at / rows)) {
        chunk.extend((element.len() as u32).to_le_bytes().into_iter().chain(element.bytes()));
    }
    shell.write("z/0.0", chunk);
    shell.ok("import z s.cw");
    let expected = (0..3 * (rows - 1)).map(|at: usize| format!("{},{}", at / 3, at % 3));
    assert!(shell.array("s.cw", "z").read_text(..).unwrap().into_iter().eq(expected));
}
