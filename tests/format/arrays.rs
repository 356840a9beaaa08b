//! A store with arrays of every dtype and codec, groups and attributes.

use chunkwell::array::{ArraySpec, Codec, DType};
use chunkwell::{Snapshot, Store};

use crate::bytes;

const DTYPES: &str = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 bfloat16 float32 float64 \
                      complex64 complex128 datetime64[ns] timedelta64[10s] S5 U2 V3";
const CODECS: [(&str, Codec, bool); 5] = [
    ("none", Codec::None, false),
    ("lz4", Codec::Lz4, false),
    ("zstd", Codec::Zstd(3), false),
    ("shuffled lz4", Codec::Lz4, true),
    ("shuffled zstd", Codec::Zstd(1), true),
];
const LABELS: [&str; 3] = ["cat", "", "\u{732b}"];
const ATTRIBUTES: &str = "{\"unit\": \"\u{b0}C\", \"missing\": NaN}";

/// Six elements that are valid in any dtype: bools are 0 or 1, and so is each code point.
fn elements(dtype: DType) -> Vec<u8> {
    let mut raw = bytes(1, 6 * dtype.item_size().unwrap());
    match dtype {
        DType::Bool => raw.iter_mut().for_each(|byte| *byte %= 2),
        DType::FixedText(_) => raw.chunks_mut(4).for_each(|unit| unit[1..].fill(0)),
        _ => {}
    }
    raw
}

/// Rows 20 to 39 hold the fill value, so their blocks are not stored.
fn grid() -> Vec<u32> {
    let element = |i: u32| match i / 30 {
        0..20 => i / 7,
        20..40 => 9,
        _ => i.wrapping_mul(i).wrapping_mul(0x9e37_79b9).rotate_left(i),
    };
    (0..50 * 30).map(element).collect()
}

pub(crate) fn write(store: &Store) {
    let mut txn = store.write().unwrap();
    for name in DTYPES.split_whitespace() {
        let dtype: DType = name.parse().unwrap();
        txn.create_array(&format!("dtypes/{name}"), ArraySpec::with_dtype(dtype, &[0, 2]))
            .unwrap()
            .append_raw(&elements(dtype))
            .unwrap();
    }
    for (name, codec, shuffle) in CODECS {
        let spec = ArraySpec::new::<u32>(&[50, 30])
            .chunks(&[40, 16])
            .blocks(&[20, 16])
            .codec(codec)
            .shuffle(shuffle);
        let spec = spec.fill_value(9_u32).dimension_names([Some("time"), None]);
        txn.create_array(&format!("codecs/{name}"), spec).unwrap().write(.., &grid()).unwrap();
    }
    for (name, dtype, codec) in
        [("text", DType::Text, Codec::None), ("bytes", DType::Bytes, Codec::Zstd(3))]
    {
        txn.create_array(name, ArraySpec::with_dtype(dtype, &[0]).codec(codec))
            .unwrap()
            .append_bytes(&LABELS)
            .unwrap();
    }
    txn.create_array("scalar", ArraySpec::new::<i64>(&[])).unwrap().write(.., &[-5_i64]).unwrap();
    txn.create_group("empty/group").unwrap();
    for path in ["", "codecs", "scalar"] {
        txn.set_attributes(path, ATTRIBUTES).unwrap();
    }
    txn.commit().unwrap();
    store.clone().close().unwrap();
}

pub(crate) fn assert_holds(snapshot: &Snapshot) {
    for name in DTYPES.split_whitespace() {
        let array = snapshot.array(&format!("dtypes/{name}")).unwrap();
        assert_eq!((array.dtype().to_string().as_str(), array.shape()), (name, &[3, 2][..]));
        assert_eq!(array.read_raw(..).unwrap(), elements(array.dtype()));
    }
    for (name, codec, shuffle) in CODECS {
        let array = snapshot.array(&format!("codecs/{name}")).unwrap();
        assert_eq!(
            (array.codec(), array.shuffle(), array.chunks(), array.blocks()),
            (codec, shuffle, &[40, 16][..], &[20, 16][..])
        );
        assert_eq!(array.dimension_names(), [Some("time".to_owned()), None]);
        assert_eq!((array.storage().unwrap().blocks, array.read::<u32>(..).unwrap()), (4, grid()));
    }
    assert_eq!(snapshot.array("text").unwrap().read_text(..).unwrap(), LABELS);
    assert_eq!(snapshot.array("bytes").unwrap().read_bytes(..).unwrap(), LABELS.map(str::as_bytes));
    assert_eq!(snapshot.array("scalar").unwrap().read::<i64>(..).unwrap(), [-5]);
    assert_eq!(snapshot.array_names().unwrap().len(), 28);
    assert_eq!(snapshot.group_names().unwrap(), ["codecs", "dtypes", "empty", "empty/group"]);
    assert!(
        ["", "codecs", "scalar"]
            .iter()
            .all(|path| snapshot.attributes(path).unwrap() == ATTRIBUTES)
    );
}
