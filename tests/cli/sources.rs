//! `import` of several sources, and of the formats that need the Python package.

use crate::npy::npy;
use crate::shell::Shell;

fn write_arrays(shell: &Shell, names: &[&str]) {
    for name in names {
        shell.write(name, npy("'|u1'", "False", "(1,)", &[7]));
    }
}

#[test]
fn several_sources_arrive_together_or_not_at_all() {
    let shell = Shell::new();
    write_arrays(&shell, &["x.npy", "y.npy", "z.npy"]);
    shell.write("cut.npy", npy("'|u1'", "False", "(2,)", &[7]));
    shell.says("import x.npy cut.npy s.cw", 1, &["cut.npy"]);
    assert!(!shell.path("s.cw").exists());
    shell.says("import x.npy y.npy s.cw", 0, &["2 arrays"]);
    shell.says("import z.npy y.npy s.cw", 1, &["\"y\"", "already"]);
    assert_eq!(shell.snapshot("s.cw").array_names().unwrap(), ["x", "y"]);
}

#[test]
fn patterns_are_expanded_as_a_shell_would() {
    let shell = Shell::new();
    write_arrays(&shell, &["a/08.npy", "a/09.npy", "a/10.npy", "a/.h.npy", "a/b/c.npy", "[1].npy"]);
    for (store, (pattern, names)) in [
        ("a/*.npy", &["08", "09", "10"][..]),
        ("*/0?.npy", &["08", "09"]),
        ("a/{09..10}.npy", &["09", "10"]),
        ("a/{08,10}.npy", &["08", "10"]),
        ("a/**/c*", &["c"]),
        ("[1].npy", &["[1]"]),
    ]
    .into_iter()
    .enumerate()
    {
        shell.ok(&format!("import {pattern} {store}.cw"));
        assert_eq!(shell.snapshot(&format!("{store}.cw")).array_names().unwrap(), names);
    }
    shell.says("import a/{09..11}.npy s.cw", 1, &["11.npy"]);
    shell.says("import a/*.tar s.cw", 1, &["a/*.tar", "pattern"]);
    shell.says("import {0..9999}{0..9999} s.cw", 1, &["more than 1048576 paths"]);
}

#[test]
fn a_list_in_a_shells_order_gets_a_warning() {
    let shell = Shell::new();
    write_arrays(&shell, &["10.npy", "2.npy"]);
    shell.says("import 10.npy 2.npy s.cw", 0, &["10.npy is taken before 2.npy", "quotes"]);
}

#[test]
fn formats_that_need_python_say_what_to_install() {
    let shell = Shell::new();
    let behind_a_header = [&[b' '; 512][..], b"\x89HDF\r\n\x1a\n"].concat();
    for (contents, format, extra) in [
        (&b"PAR1...."[..], "Parquet", "chunkwell[arrow]"),
        (b"ARROW1\0\0", "Arrow", "chunkwell[arrow]"),
        (b"\xff\xff\xff\xff\x70\0\0\0\x10\0\0\0", "Arrow", "chunkwell[arrow]"),
        (b"\x89HDF\r\n\x1a\n", "HDF5", "chunkwell[hdf5]"),
        (&behind_a_header, "HDF5", "chunkwell[hdf5]"),
    ] {
        shell.write("data.bin", contents);
        shell.says("import data.bin s.cw", 1, &["data.bin", format, "pip install", extra]);
    }
    shell.build("t.cw", |_| Ok(()));
    shell.says("export t.cw out.parquet", 1, &["Parquet", "chunkwell[arrow]"]);
    shell.says("export t.cw out --format lmdb", 1, &["LMDB", "chunkwell[lmdb]"]);
    assert_eq!(shell.names(), ["data.bin", "t.cw"]);
}

#[test]
fn a_shard_that_is_not_one_fails_its_folder() {
    let shell = Shell::new();
    shell.write("d/0.parquet", "PAR1");
    shell.write("d/1.parquet", "version https://git-lfs.github.com/spec/v1\n");
    shell.says("import d s.cw", 1, &["1.parquet", "git lfs pull"]);
    shell.write("d/1.parquet", "");
    shell.says("import d s.cw", 1, &["1.parquet", "it is not"]);
    shell.write("d/1.parquet", "ARROW1\0\0");
    shell.says("import d s.cw", 1, &["0.parquet", "1.parquet", "different formats"]);
}
