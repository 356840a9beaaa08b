//! Public files that other programs wrote. They are not part of the project: the tests look in
//! `CHUNKWELL_SAMPLES`, and say so if they find nothing.

use std::fs;
use std::path::{Path, PathBuf};

use chunkwell::convert::{ImportOptions, import};
use chunkwell::{ErrorKind, array::Array};
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use crate::shell::Shell;

fn samples() -> Option<PathBuf> {
    let beside = || Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared/samples");
    let folder =
        std::env::var_os("CHUNKWELL_SAMPLES").map_or_else(beside, PathBuf::from).join("zarr");
    if !folder.is_dir() {
        eprintln!("skipped: there are no samples in {}", folder.display());
    }
    folder.is_dir().then_some(folder)
}

fn import_as(shell: &Shell, source: &Path, name: &str) -> chunkwell::Result<Array> {
    let mut options = ImportOptions::default();
    options.name = Some(name.into());
    import(source, shell.path("s.cw"), &options, |_| Ok(()))?;
    chunkwell::Store::open(shell.path("s.cw"))?.read()?.array(name)
}

#[test]
fn each_sample_is_read_right_or_refused_for_its_codec() {
    let Some(samples) = samples() else { return };
    let shell = Shell::new();
    let expected: Map<String, Value> =
        serde_json::from_slice(&fs::read(samples.join("EXPECTED.json")).unwrap()).unwrap();
    for (number, (name, expected)) in expected.iter().enumerate() {
        let array = match import_as(&shell, &samples.join(name), &number.to_string()) {
            Ok(array) => array,
            Err(error) => {
                let names_it = |codec: &&str| {
                    name.contains(codec) && error.to_string().contains(&format!("{codec}\""))
                };
                assert_eq!(error.kind(), ErrorKind::Unsupported, "{error}");
                assert!(["json2", "zfpy"].iter().any(names_it), "{error}");
                continue;
            }
        };
        assert_eq!(json!(array.shape()), expected["shape"], "{name}");
        if let Some(hash) = expected["sha256"].as_str() {
            let digest = Sha256::digest(array.read_raw(..).unwrap());
            let bytes =
                (0..64).step_by(2).map(|at| u8::from_str_radix(&hash[at..at + 2], 16).unwrap());
            assert!(bytes.eq(digest), "{name}");
        } else {
            for (element, shown) in
                array.read_bytes(..).unwrap().iter().zip(expected["first"].as_array().unwrap())
            {
                assert_eq!(
                    element,
                    shown.as_str().unwrap().split('\'').nth(1).unwrap().as_bytes(),
                    "{name}"
                );
            }
        }
    }
    assert!(shell.snapshot("s.cw").array_names().unwrap().len() >= 137);
}

#[test]
fn frames_of_every_blosc_compressor_decode() {
    let Some(samples) = samples() else { return };
    let (shell, frames) = (Shell::new(), samples.join("codec-frames"));
    let mut cases = Vec::new();
    for entry in fs::read_dir(frames.join("c-blosc")).unwrap() {
        cases.push((
            entry.unwrap().path(),
            (0..1_000_000).flat_map(i32::to_le_bytes).collect::<Vec<_>>(),
        ));
    }
    for array in ["00", "04"] {
        let file = fs::read(frames.join(format!("numcodecs-blosc/array.{array}.npy"))).unwrap();
        let data = &file[10 + usize::from(u16::from_le_bytes([file[8], file[9]]))..];
        for codec in ["01", "05", "08", "09", "11"] {
            cases.push((
                frames.join(format!("numcodecs-blosc/codec.{codec}/encoded.{array}.dat")),
                data.to_vec(),
            ));
        }
    }
    for (number, (frame, expected)) in cases.iter().enumerate() {
        let metadata = json!({
            "zarr_format": 2, "shape": [expected.len()], "chunks": [expected.len()], "dtype": "|u1",
            "fill_value": 0, "order": "C", "compressor": {"id": "blosc"},
        });
        shell.write("z/.zarray", metadata.to_string());
        shell.write("z/0", fs::read(frame).unwrap());
        let array = import_as(&shell, &shell.path("z"), &number.to_string()).unwrap();
        assert!(array.read_raw(..).unwrap() == *expected, "{}", frame.display());
    }
}

#[test]
fn a_compressed_archive_equals_its_uncompressed_twin() {
    let Some(samples) = samples() else { return };
    let shell = Shell::new();
    let [compressed, uncompressed] = ["compressed", "uncompressed"].map(|name| {
        let source = samples.join(format!("npy/npyz/{name}.npz"));
        import(source, shell.path(name), &ImportOptions::default(), |_| Ok(())).unwrap();
        let snapshot = shell.snapshot(name);
        let read = |name: String| (snapshot.array(&name).unwrap().read_raw(..).unwrap(), name);
        snapshot.array_names().unwrap().into_iter().map(read).collect::<Vec<_>>()
    });
    assert!(!compressed.is_empty() && compressed == uncompressed);
}
