//! Any bytes as Zarr metadata and a chunk: data or an error, never a panic or a huge allocation.
//!
//! An input is metadata, a zero byte and a chunk. If its first byte is small, it chooses valid
//! metadata instead and the rest is the chunk, so that each decoder is reached at once.
#![no_main]

use chunkwell::convert::fuzz;

const ARRAYS: [(&str, &str); 9] = [
    ("uint16", r#""bytes", "blosc""#),
    ("uint8", r#""bytes", "numcodecs.lz4""#),
    ("uint8", r#""bytes", "zstd", "crc32c""#),
    ("uint8", r#""bytes", "gzip""#),
    ("float32", r#""bytes", "numcodecs.shuffle", "numcodecs.zlib""#),
    ("string", r#"{"name": "transpose", "configuration": {"order": [1, 0]}}, "vlen-utf8""#),
    ("bytes", r#""vlen-bytes", "blosc""#),
    ("uint8", SHARD),
    ("bytes", r#""vlen-bytes", "numcodecs.lz4""#),
];
const SHARD: &str = r#"{"name": "sharding_indexed", "configuration":
    {"chunk_shape": [2, 64], "codecs": ["bytes"], "index_codecs": ["bytes"]}}"#;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((&first, chunk)) = bytes.split_first() else { return };
    if let Some((dtype, codecs)) = ARRAYS.get(usize::from(first)) {
        let metadata = format!(
            r#"{{"zarr_format": 3, "node_type": "array", "shape": [3, 100], "fill_value": 0,
            "chunk_grid": {{"name": "regular", "configuration": {{"chunk_shape": [4, 64]}}}},
            "chunk_key_encoding": "default", "data_type": "{dtype}", "codecs": [{codecs}]}}"#
        );
        if let Ok(elements) = fuzz::zarr(metadata.as_bytes(), chunk) {
            assert!(elements <= 3 * 64);
        }
    } else {
        let mut parts = bytes.splitn(2, |&byte| byte == 0);
        drop(fuzz::zarr(parts.next().unwrap_or_default(), parts.next().unwrap_or_default()));
    }
});
