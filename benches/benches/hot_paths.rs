//! The hot paths alone, for seeing what a change does to them.

use std::hint::black_box;

use chunkwell::array::{ArraySpec, Codec};
use chunkwell::{Durability, Store};
use criterion::{Criterion, criterion_group, criterion_main};

const RECORDS: u64 = 200_000;

fn key(number: u64) -> String {
    format!("image-{number:09}")
}

fn hot_paths(criterion: &mut Criterion) {
    let dir = tempfile::tempdir().unwrap();
    let store = Store::create(dir.path().join("hot.cw")).unwrap();
    let mut txn = store.write().unwrap();
    (0..RECORDS).for_each(|number| txn.put(key(number), [7; 100]).unwrap());
    txn.commit().unwrap();

    let mut random = fastrand::Rng::with_seed(0);
    let indices: Vec<u64> = (0..1 << 16).map(|_| random.u64(..RECORDS)).collect();
    let keys: Vec<String> = indices.iter().copied().map(key).collect();
    let (mut one_key, mut key_batch) = (keys.iter().cycle(), keys.chunks(256).cycle());
    let (mut one_index, mut index_batch) = (indices.iter().cycle(), indices.chunks(256).cycle());
    let snapshot = store.read().unwrap();

    criterion.bench_function("begin a read", |bench| bench.iter(|| store.read().unwrap()));
    criterion.bench_function("get", |bench| {
        bench.iter(|| snapshot.get(one_key.next().unwrap()).unwrap())
    });
    criterion.bench_function("get_many of 256", |bench| {
        bench.iter(|| snapshot.get_many(key_batch.next().unwrap()).unwrap())
    });
    criterion.bench_function("nth", |bench| {
        bench.iter(|| snapshot.nth(*one_index.next().unwrap()).unwrap())
    });
    criterion.bench_function("nth_many of 256", |bench| {
        bench.iter(|| snapshot.nth_many(index_batch.next().unwrap()).unwrap())
    });
    criterion.bench_function("scan of 10,000", |bench| {
        bench.iter(|| snapshot.iter().take(10_000).map(black_box).count())
    });
    criterion.bench_function("put", |bench| {
        let mut txn = store.write().unwrap();
        bench.iter(|| txn.put(one_key.next().unwrap(), [8; 100]).unwrap());
    });
    criterion.bench_function("deferred commit of one put", |bench| {
        bench.iter(|| {
            let mut txn = store.write().unwrap();
            txn.put(one_key.next().unwrap(), [9; 100]).unwrap();
            txn.commit_with(Durability::Deferred).unwrap();
        });
    });
}

fn array_paths(criterion: &mut Criterion) {
    const ROWS: u64 = 50_000;
    let dir = tempfile::tempdir().unwrap();
    let store = Store::create(dir.path().join("hot.cw")).unwrap();
    let mut random = fastrand::Rng::with_seed(0);
    let data: Vec<f32> = (0..ROWS * 256).map(|_| f32::from(random.u8(..))).collect();
    let rows: Vec<u64> = (0..1 << 16).map(|_| random.u64(..ROWS)).collect();
    let (mut one_row, mut row_batch) = (rows.iter().cycle(), rows.chunks(256).cycle());
    let mut out = vec![0.0_f32; 256 * 256];

    for codec in [Codec::None, Codec::Zstd(3)] {
        let (name, mut group) =
            (codec.to_string(), criterion.benchmark_group(format!("array, codec {codec}")));
        let mut txn = store.write().unwrap();
        let spec = ArraySpec::new::<f32>(&[ROWS, 256]).codec(codec);
        txn.create_array(&name, spec).unwrap().write(.., &data).unwrap();
        txn.commit().unwrap();
        let array = store.read().unwrap().array(&name).unwrap();

        group.bench_function("one row", |bench| {
            bench.iter(|| array.take_into(&[*one_row.next().unwrap()], &mut out[..256]).unwrap())
        });
        group.bench_function("take of 256", |bench| {
            bench.iter(|| array.take_into(row_batch.next().unwrap(), &mut out).unwrap())
        });
        group.bench_function("slice of 256", |bench| {
            let starts = &mut one_row.by_ref().map(|&row| row.min(ROWS - 256));
            bench.iter(|| {
                let start = starts.next().unwrap();
                array.read_into(&[start..start + 256, 0..256], &mut out).unwrap()
            })
        });
        group.bench_function("write of a row", |bench| {
            let mut txn = store.write().unwrap();
            let mut array = txn.array(&name).unwrap();
            bench.iter(|| {
                let row = *one_row.next().unwrap();
                array.write(&[row..row + 1, 0..256], &data[..256]).unwrap()
            })
        });
        group.bench_function("append of 256 rows, aborted", |bench| {
            bench.iter(|| {
                store.write().unwrap().array(&name).unwrap().append(&data[..256 * 256]).unwrap()
            })
        });
    }
}

criterion_group!(benches, hot_paths, array_paths);
criterion_main!(benches);
