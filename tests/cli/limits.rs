//! Commands that run short of something, are killed, or meet a rival.
#![cfg(target_os = "linux")]

use std::io::{BufRead, BufReader};
use std::process::{Command, Output};

use chunkwell::array::{ArraySpec, DType};
use chunkwell::convert::{MergeOptions, PackOptions, Progress, merge, pack};
use chunkwell::{Error, ErrorKind, Store};
use serde_json::json;

use crate::shell::{PROGRAM, Shell, noise, text};

/// Runs a line under one option of `ulimit`.
fn limited(shell: &Shell, limit: &str, line: &str) -> Output {
    let script = format!("ulimit -c 0 && ulimit {limit} && exec \"$0\" {line}");
    let mut command = Command::new("sh");
    command.args(["-c", &script, PROGRAM]).current_dir(shell.path(""));
    // Each further arena takes 64 MiB of address space.
    command.env("MALLOC_ARENA_MAX", "1").output().unwrap()
}

#[test]
fn a_command_that_cannot_write_all_its_bytes_leaves_nothing() {
    let shell = Shell::new();
    let data = noise(3 << 20, 0);
    shell.write("files/large", &data);
    shell.build("s.cw", |txn| {
        txn.put("k", &data)?;
        txn.create_array("x", ArraySpec::new::<u8>(&[0]).chunks(&[3 << 20]))?.append(&data)
    });
    shell.ok("export s.cw x.npy");
    for line in [
        "put new.cw k files/large",
        "pack files new.cw",
        "import x.npy new.cw",
        "copy s.cw new.cw",
        "merge new.cw s.cw",
        "export s.cw new.npy",
        "export s.cw new.dump",
        "export s.cw new.zarr",
    ] {
        let output = limited(&shell, "-f 1024", line);
        assert_eq!(output.status.code(), Some(1), "{line}: {output:?}");
        assert!(text(&output.stderr).starts_with("error: new."), "{line}: {output:?}");
        assert_eq!(shell.names(), ["files", "s.cw", "x.npy"], "{line}");
    }
}

#[test]
fn pack_never_skips_a_file_for_lack_of_descriptors() {
    let shell = Shell::new();
    for number in 0..12 {
        shell.write(format!("files/{}{number}", "deep/".repeat(number)), vec![1; (4 << 20) + 1]);
    }
    let mut statuses = Vec::new();
    for limit in [5, 6, 8, 10, 12, 14, 64] {
        let output = limited(&shell, &format!("-n {limit}"), &format!("pack files {limit}.cw"));
        if output.status.success() {
            assert_eq!(shell.snapshot(&format!("{limit}.cw")).len(), 12, "{output:?}");
        } else {
            assert!(!shell.path(format!("{limit}.cw")).exists());
        }
        statuses.push(output.status.code());
    }
    statuses.dedup();
    assert!(statuses.starts_with(&[Some(1)]) && statuses.ends_with(&[Some(0)]), "{statuses:?}");
    assert!(!statuses.contains(&None));
}

fn write_zarr(shell: &Shell, dtype: &str, len: usize, codecs: &[&str], chunk: &[u8]) {
    let fill = if dtype == "string" { json!("") } else { json!(0) };
    let metadata = json!({
        "zarr_format": 3, "node_type": "array", "shape": [len], "data_type": dtype,
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": [len]}},
        "chunk_key_encoding": {"name": "default"}, "fill_value": fill, "codecs": codecs,
    });
    shell.write("z/zarr.json", metadata.to_string());
    shell.write("z/c/0", chunk);
}

#[test]
fn millions_of_strings_in_a_chunk_take_little_more_memory_than_their_bytes() {
    let (shell, count) = (Shell::new(), 9_000_000);
    let mut chunk = vec![0; 4 * count];
    chunk[..4].copy_from_slice(&(count as u32).to_le_bytes());
    chunk.extend(b"\x04\0\0\0last");
    let chunk = zstd::encode_all(&chunk[..], 1).unwrap();
    write_zarr(&shell, "string", count, &["vlen-utf8", "zstd"], &chunk);
    let output = limited(&shell, "-v 300000", "import z s.cw");
    assert!(output.status.success(), "{output:?}");
    let last = count as u64 - 2..count as u64;
    assert_eq!(shell.array("s.cw", "z").read_text(&vec![last]).unwrap(), ["", "last"]);
}

#[test]
fn a_chunk_too_large_for_memory_is_an_error_under_every_codec() {
    let (shell, len) = (Shell::new(), 400 << 20);
    let zstd = zstd::encode_all(&vec![0; 1 << 20][..], 1).unwrap();
    let zeros = zstd.repeat(400);
    // One literal, and a match that runs to the end.
    let lz4 = [&(len as u32).to_le_bytes()[..], &[0x1f, 0, 1, 0], &vec![255; len / 255]].concat();
    // Every block is the same stream.
    let start = 16 + 4 * 400;
    let sizes = [len, 1 << 20, start + 4 + zstd.len()].into_iter().chain([start; 400]);
    let sizes = sizes.chain([zstd.len()]).flat_map(|size| (size as u32).to_le_bytes());
    let blosc: Vec<u8> = [2, 1, 0x90, 1].into_iter().chain(sizes).chain(zstd.clone()).collect();
    for (dtype, codecs, chunk) in [
        ("uint8", &["bytes", "numcodecs.lz4"][..], &lz4),
        ("uint8", &["bytes", "blosc"], &blosc),
        ("uint8", &["bytes", "numcodecs.shuffle", "zstd"], &zeros),
        ("string", &["vlen-utf8", "zstd"], &zeros),
    ] {
        write_zarr(&shell, dtype, len, codecs, chunk);
        let output = limited(&shell, "-v 200000", "import z s.cw");
        let said = text(&output.stderr);
        assert_eq!(output.status.code(), Some(1), "{codecs:?}: {said}");
        assert!(said.contains("memory") || said.contains("allocate"), "{codecs:?}: {said}");
        assert_eq!(shell.names(), ["z"]);
    }
}

#[test]
fn the_next_attempt_clears_away_what_a_killed_command_left() {
    let shell = Shell::new();
    shell.write("value", vec![1; 20 << 20]);
    shell.build("s.cw", |txn| {
        txn.put("k", vec![1; 20 << 20])?;
        let spec = ArraySpec::new::<u8>(&[0]).chunks(&[1 << 16]);
        txn.create_array("x", spec)?.append(&vec![1u8; 20 << 20])
    });
    let mut expected = shell.names();
    for (line, made) in [
        ("export s.cw out.zarr", "out.zarr"),
        ("export s.cw out.npy", "out.npy"),
        ("export s.cw out.dump", "out.dump"),
        ("put out.cw k value", "out.cw"),
    ] {
        // A kill may come too late.
        while shell.names().len() < expected.len() + 2 {
            let path = shell.path(made);
            drop(std::fs::remove_file(&path).or_else(|_| std::fs::remove_dir_all(&path)));
            let mut child = shell.command(line.split(' ')).spawn().unwrap();
            while shell.names().len() < expected.len() + 2 && child.try_wait().unwrap().is_none() {}
            child.kill().and_then(|()| child.wait()).unwrap();
        }
        let path = shell.path(made);
        drop(std::fs::remove_file(&path).or_else(|_| std::fs::remove_dir_all(&path)));
        shell.ok(line);
        expected.push(made.to_owned());
        expected.sort();
        assert_eq!(shell.names(), expected);
    }
}

#[test]
fn puts_that_race_to_create_a_store_all_succeed() {
    let shell = Shell::new();
    shell.write("value", noise(2 << 20, 0));
    let put = |key: u8| shell.command(["put", "s.cw", &key.to_string(), "value"]).spawn().unwrap();
    for child in (0..8).map(put).collect::<Vec<_>>() {
        let output = child.wait_with_output().unwrap();
        assert!(output.status.success(), "{output:?}");
    }
    assert_eq!(shell.snapshot("s.cw").len(), 8);
    assert_eq!(shell.names(), ["s.cw", "value"]);
}

#[test]
fn a_command_says_that_it_waits_for_a_writer() {
    let shell = Shell::new();
    shell.write("files/a", "contents");
    let store = Store::create(shell.path("s.cw")).unwrap();
    for line in ["pack files s.cw", "put s.cw b files/a", "rm s.cw a"] {
        let txn = store.write().unwrap();
        let (mut child, mut said) =
            (shell.command(line.split(' ')).spawn().unwrap(), String::new());
        BufReader::new(child.stderr.as_mut().unwrap()).read_line(&mut said).unwrap();
        drop(txn);
        assert!(child.wait().unwrap().success() && said.contains("waiting"), "{line}: {said}");
    }
    assert_eq!(shell.ok("ls s.cw"), "b\n");
}

/// A callback that asks to stop at its tenth call.
fn stop_soon() -> impl FnMut(Progress) -> chunkwell::Result<()> {
    let mut calls = 0;
    move |_| {
        calls += 1;
        if calls < 10 { Ok(()) } else { Err(Error::new(ErrorKind::Interrupted, "stop")) }
    }
}

#[test]
fn work_stops_within_one_large_value_and_within_an_empty_array() {
    let shell = Shell::new();
    shell.write("files/large", vec![1; 30 << 20]);
    shell.ok("pack files large.cw");
    for (store, fill) in [("zeros.cw", 0u8), ("ones.cw", 1)] {
        let spec = ArraySpec::with_dtype(DType::U8, &[1 << 20, 1 << 20]).fill_value(fill);
        let spec = spec.codec(chunkwell::array::Codec::Lz4);
        shell.build(store, |txn| txn.create_array("x", spec).map(drop));
    }
    let (before, all) = (shell.names(), shell.path("all.cw"));
    let merged = |sources: &[&str]| {
        let sources: Vec<_> = sources.iter().map(|name| shell.path(name)).collect();
        merge(&all, &sources, &MergeOptions::default(), stop_soon())
    };
    let compared =
        pack(shell.path("files"), shell.path("large.cw"), &PackOptions::default(), stop_soon());
    for outcome in [merged(&["large.cw"]), merged(&["zeros.cw", "ones.cw"]), compared] {
        assert_eq!(outcome.unwrap_err().kind(), ErrorKind::Interrupted);
    }
    assert_eq!(shell.names(), before);
}
