//! A store with the rarer encodings: blocks that a codec gave up on, compressed elements of
//! variable length, every unit of time, and a catalog with a branch and a blob.

use chunkwell::array::{ArraySpec, Codec, DType};
use chunkwell::{Snapshot, Store};

const UNITS: &str = "Y M W D h m s ms us ns ps fs as";
const CODECS: [Codec; 3] = [Codec::None, Codec::Lz4, Codec::Zstd(-5)];

fn times() -> impl Iterator<Item = String> {
    let units = UNITS.split(' ').map(|unit| format!("datetime64[{unit}]"));
    units.chain(["datetime64".into(), "timedelta64".into()])
}

/// Two blocks: one that no codec can shorten, and one that any can.
fn numbers() -> Vec<u64> {
    let noise = (0..32_u64).map(|i| xxhash_rust::xxh3::xxh3_64(&i.to_le_bytes()));
    noise.chain([0x0102_0304_0506_0708; 32]).collect()
}

/// The first is the fill value, and the last is longer than a segment.
fn texts() -> [String; 5] {
    ["none".into(), String::new(), "cat".into(), "\u{732b}".repeat(100), "ab".repeat(20_000)]
}

fn attributes() -> String {
    format!("{{\"notes\": \"{}\"}}", "x".repeat(5000))
}

fn long_name(i: usize) -> String {
    format!("{i:>1000}")
}

pub(crate) fn write(store: &Store) {
    let mut txn = store.write().unwrap();
    for name in times() {
        txn.create_array(&name, ArraySpec::with_dtype(name.parse().unwrap(), &[0])).unwrap();
    }
    for codec in CODECS {
        let spec = ArraySpec::new::<u64>(&[64]).blocks(&[32]).codec(codec).shuffle(true);
        txn.create_array(&format!("numbers/{codec}"), spec).unwrap().write(.., &numbers()).unwrap();
        let spec = ArraySpec::with_dtype(DType::Text, &[0]).codec(codec).fill_bytes(b"none");
        txn.create_array(&format!("texts/{codec}"), spec).unwrap().append_bytes(&texts()).unwrap();
    }
    txn.set_attributes("texts", &attributes()).unwrap();
    for i in 0..5 {
        txn.create_table(&long_name(i)).unwrap();
    }
    txn.commit().unwrap();
    store.clone().close().unwrap();
}

pub(crate) fn assert_holds(snapshot: &Snapshot) {
    for name in times() {
        assert_eq!(snapshot.array(&name).unwrap().dtype().to_string(), name);
    }
    for codec in CODECS {
        let array = snapshot.array(&format!("numbers/{codec}")).unwrap();
        assert_eq!((array.codec(), array.read::<u64>(..).unwrap()), (codec, numbers()));
        let array = snapshot.array(&format!("texts/{codec}")).unwrap();
        let storage = array.storage().unwrap();
        assert_eq!((storage.blocks, storage.stored_bytes < 2000), (4, codec != Codec::None));
        assert_eq!(array.read_text(..).unwrap(), texts());
    }
    assert_eq!(snapshot.attributes("texts").unwrap(), attributes());
    assert!((0..5).all(|i| snapshot.table(&long_name(i)).unwrap().is_empty()));
}
