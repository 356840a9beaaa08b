//! Any bytes as Zarr metadata and a chunk: data or an error, never a panic or a huge allocation.
//!
//! An input is metadata, a zero byte and a chunk. If its first byte is small, it chooses valid
//! metadata instead and the rest is the chunk, so that each decoder is reached at once.
#![no_main]

use chunkwell::convert::fuzz;

const ARRAYS: [(&str, &str); 15] = [
    (r#""uint16""#, r#""bytes", "blosc""#),
    (r#""uint8""#, r#""bytes", "numcodecs.lz4""#),
    (r#""uint8""#, r#""bytes", "zstd", "crc32c""#),
    (r#""uint8""#, r#""bytes", "gzip""#),
    (r#""float32""#, r#""bytes", "numcodecs.shuffle", "numcodecs.zlib""#),
    (r#""string""#, r#"{"name": "transpose", "configuration": {"order": [1, 0]}}, "vlen-utf8""#),
    (r#""bytes""#, r#""vlen-bytes", "blosc""#),
    (r#""uint8""#, SHARD),
    (r#""bytes""#, r#""vlen-bytes", "numcodecs.lz4""#),
    (r#""float32""#, r#""numcodecs.delta", "bytes", "numcodecs.base64""#),
    (r#""float16""#, SCALED),
    (r#""bool""#, r#""numcodecs.packbits", "bytes", "numcodecs.fletcher32""#),
    (r#""uint8""#, r#""bytes", "numcodecs.jenkins_lookup3""#),
    (r#""uint8""#, r#""bytes", "numcodecs.adler32""#),
    (STRUCTURE, r#"{"name": "bytes", "configuration": {"endian": "big"}}"#),
];
const SCALED: &str = r#"{"name": "numcodecs.fixedscaleoffset",
    "configuration": {"scale": 0.1, "offset": 5, "astype": "i2"}},
    {"name": "transpose", "configuration": {"order": [1, 0]}}, "bytes""#;
const STRUCTURE: &str = r#"{"name": "structured", "configuration": {"fields": [["a", "int16"],
    ["b", {"name": "struct", "configuration": {"fields": [{"name": "", "data_type": "bool"}]}}]]}}"#;
/// Version 2 arrays, whose input goes on with their dtype or their filters.
const V2_STARTS: [&str; 3] = [
    r#""filters": null, "dtype": [["a", "#,
    r#""dtype": "<f4", "filters": [{"id": "#,
    r#""dtype": "|O", "filters": [{"id": "categorize", "dtype": "|O", "labels": ["#,
];
const SHARD: &str = r#"{"name": "sharding_indexed", "configuration":
    {"chunk_shape": [2, 64], "codecs": ["bytes"], "index_codecs": ["bytes"]}}"#;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((&first, chunk)) = bytes.split_first() else { return };
    if let Some((dtype, codecs)) = ARRAYS.get(usize::from(first)) {
        let metadata = format!(
            r#"{{"zarr_format": 3, "node_type": "array", "shape": [3, 100], "fill_value": 0,
            "chunk_grid": {{"name": "regular", "configuration": {{"chunk_shape": [4, 64]}}}},
            "chunk_key_encoding": "default", "data_type": {dtype}, "codecs": [{codecs}]}}"#
        );
        if let Ok(elements) = fuzz::zarr(metadata.as_bytes(), chunk) {
            assert!(elements <= 3 * 64);
        }
    } else {
        let mut parts = bytes.splitn(2, |&byte| byte == 0);
        let (metadata, chunk) =
            (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
        drop(fuzz::zarr(metadata, chunk));
        for (start, end) in V2_STARTS.into_iter().zip(["]]}", "}]}", "]}]}"]) {
            let array = r#"{"zarr_format": 2, "shape": [3], "chunks": [4], "order": "C",
                "fill_value": null, "compressor": null, "#;
            drop(fuzz::zarr(
                &[array.as_bytes(), start.as_bytes(), metadata, end.as_bytes()].concat(),
                chunk,
            ));
        }
    }
});
