//! `import` of `.npy` and `.npz`.

use std::io::{Cursor, Write};

use chunkwell::array::{Codec, DType};
use zip::CompressionMethod::{self, Deflated, Stored};

use crate::shell::{Shell, noise};

pub(crate) fn npy(descr: &str, fortran: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let header = format!("{{'descr': {descr}, 'fortran_order': {fortran}, 'shape': {shape}, }}\n");
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), data]
        .concat()
}

fn npz(method: CompressionMethod, members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in members {
        let options = zip::write::SimpleFileOptions::default().compression_method(method);
        archive.start_file(*name, options).unwrap();
        archive.write_all(bytes).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

#[test]
fn an_array_is_named_after_its_file_and_never_replaced() {
    let shell = Shell::new();
    shell.write("labels.v2.npy", npy("'>i2'", "False", "(2,)", &[0, 1, 1, 0]));
    shell.ok("import labels.v2.npy s.cw");
    shell.says("import labels.v2.npy s.cw", 1, &["labels.v2", "already"]);
    shell.ok("import labels.v2.npy s.cw --name train/y --codec lz4");
    assert_eq!(shell.array("s.cw", "labels.v2").read::<i16>(..).unwrap(), [1, 256]);
    assert_eq!(shell.array("s.cw", "train/y").codec(), Codec::Lz4);
}

#[test]
fn a_fortran_array_larger_than_a_slab_is_transposed() {
    let shell = Shell::new();
    let (rows, middle, last) = (70_001u64, 3, 11);
    let mut data = Vec::new();
    for column in 0..middle * last {
        let place = column % middle * last + column / middle;
        data.extend((0..rows).flat_map(|row| (row * middle * last + place).to_be_bytes()));
    }
    let file = npy("'>u8'", "True", &format!("({rows}, {middle}, {last})"), &data);
    shell.write("a.npy", &file);
    shell.write("b.npz", npz(Stored, &[("b.npy", &file)]));
    for (source, name) in [("a.npy", "a"), ("b.npz", "b")] {
        shell.ok(&format!("import {source} s.cw"));
        let read = shell.array("s.cw", name).read::<u64>(..).unwrap();
        assert!(read.into_iter().eq(0..rows * middle * last), "{source}");
    }
}

#[test]
fn records_keep_their_fields_through_import_and_export() {
    let shell = Shell::new();
    let descr = "[('it\\'s', '>i4'), ('inner', [('xy', '<f4', (2,))]), ('', '|V1')]";
    shell.write("a.npy", npy(descr, "False", "(2,)", &noise(26, 0)));
    shell.ok("import a.npy s.cw");
    assert_eq!(shell.array("s.cw", "a").dtype(), DType::Raw(13));
    shell.ok("export s.cw b.npy");
    let exported = shell.read("b.npy");
    assert!(crate::shell::text(&exported).contains(descr) && exported.ends_with(&noise(26, 0)));
}

#[test]
fn pickles_false_sizes_and_damage_are_refused_by_name() {
    let shell = Shell::new();
    let deep = "[".repeat(5000);
    let mut flipped = npz(Stored, &[("a.npy", &npy("'|u1'", "False", "(500,)", &[9; 500]))]);
    flipped[300] ^= 1;
    let cases = [
        (npy("'|O'", "False", "(1,)", b"\x80\x04N."), "pickle"),
        (npy("[('a', '|O')]", "False", "(1,)", b"\x80\x04N."), "pickle"),
        (npy("'<f16'", "False", "(1,)", &[0; 16]), "<f16"),
        (npy("'<f8'", "False", "(3,)", &[0; 23]), "cut short"),
        (npy("'<f8'", "False", "(1000000000000,)", &[0; 8]), "cut short"),
        (npy("'<f8'", "False", "(4294967296, 4294967296)", &[]), "2^63"),
        (npy("'<U999999999'", "False", "(0,)", &[]), "limit"),
        (npy("'<f8'", "False", "(-1,)", &[]), "header"),
        (npy("__import__('os')", "False", "()", &[]), "header"),
        (npy(&deep, "False", "()", &[]), "header"),
        (b"\x93NUMPY\x02\x00\xff\xff\xff\xff".to_vec(), "limit"),
        (b"\x93NUMPY\x09\x00\0\0".to_vec(), "version 9.0"),
        (npz(Stored, &[("1.jpg", b"{}")]), "unzip"),
        (flipped[..200].to_vec(), "damaged or cut short"),
        (flipped, "checksum"),
        (b"1,2,3\n".to_vec(), "not an LMDB, Zarr, .npy or .npz"),
        (b"\x89Chunkwell\r\n".to_vec(), "a store already"),
        (Vec::new(), "not an LMDB, Zarr, .npy or .npz"),
    ];
    for (bytes, cause) in cases {
        shell.write("source", bytes);
        shell.says("import source s.cw", 1, &[cause]);
        assert_eq!(shell.names(), ["source"]);
    }
}

#[test]
fn an_archive_becomes_a_group_and_its_pickles_can_be_skipped() {
    let shell = Shell::new();
    let (numbers, pickle) =
        (npy("'|u1'", "False", "(2,)", &[4, 5]), npy("'|O'", "False", "()", b"."));
    shell.write("a.npz", npz(Deflated, &[("x.npy", &numbers), ("meta.npy", &pickle)]));
    shell.says("import a.npz s.cw", 1, &["\"meta\"", "pickle", "skip-unsupported"]);
    shell.says(
        "import a.npz s.cw --name g --skip-unsupported",
        0,
        &["skipped \"meta\"", "1 array "],
    );
    let x = shell.array("s.cw", "g/x");
    assert_eq!((x.read::<u8>(..).unwrap(), x.codec()), (vec![4, 5], Codec::Zstd(3)));
}

#[test]
fn every_member_of_an_archive_gets_a_name_whatever_its_key() {
    let (long, shortened) = ("é".repeat(600), "é".repeat(100) + "~0");
    let names = [
        (&*long, &*shortened),
        ("a b", "a b"),
        ("group/x", "group/x"),
        ("/lead", "lead"),
        ("", "%~4"),
        ("%", "%"),
        ("..", "%2E%2E"),
        ("../up", "..%2Fup"),
        ("lead/", "lead%2F"),
        ("/group", "%2Fgroup"),
        (".", "%2E"),
        ("5%//b", "5%25%2F%2Fb"),
        ("x", "x"),
        ("/x", "%2Fx"),
        ("x/y", "x%2Fy"),
    ];
    let member =
        |(at, (key, _)): (u8, _)| (format!("{key}.npy"), npy("'|u1'", "False", "(1,)", &[at]));
    let members: Vec<_> = (0..).zip(names).map(member).collect();
    let members: Vec<_> = members.iter().map(|(name, file)| (&name[..], &file[..])).collect();
    let shell = Shell::new();
    shell.write("a.npz", npz(Stored, &members));
    shell.ok("import a.npz s.cw");
    for (at, (key, name)) in (0u8..).zip(names) {
        let array = shell.array("s.cw", name);
        assert_eq!(array.read::<u8>(..).unwrap(), [at], "{name}");
        let kept: serde_json::Value = serde_json::from_str(&array.attributes().unwrap()).unwrap();
        assert_eq!(kept["npz_key"].as_str(), (key != name).then_some(key));
    }
}
