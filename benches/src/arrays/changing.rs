//! Small changes to large arrays, and many small arrays.

use std::fs;

use chunkwell::array::ArrayMut;
use chunkwell::{Durability, Store};
use zarrs::array::CodecOptions;
use zarrs::storage::{StorePrefix, WritableStorageTraits};

use super::peers::{Table, zarr_folder};
use super::{random_rows, rounded_normals};
use crate::harness::{Row, Sample, Settings, Suite, Unit, measure};

fn commit(store: &Store, durability: Durability, change: impl FnOnce(&mut ArrayMut<'_>)) {
    let mut txn = store.write().unwrap();
    change(&mut txn.array("x").unwrap());
    txn.commit_with(durability).unwrap();
}

/// The sample of one of `count` operations, for contenders that do different numbers of them.
fn one_of(count: usize, all: Sample) -> Sample {
    Sample {
        seconds: all.seconds / count as f64,
        bytes_read: all.bytes_read / count as u64,
        bytes_written: all.bytes_written / count as u64,
        ..all
    }
}

pub fn one_row(settings: &Settings, suite: &mut Suite<'_>) {
    let rows = settings.scaled(200_000);
    let table = Table { rows, columns: 100, chunk_rows: rows, zstd: false };
    let (dir, data) = (settings.scratch(), rounded_normals(rows * 100));
    let (store, zarr) = (table.chunkwell(dir.path(), &data), table.zarr(dir.path(), &data));

    let names = [
        "chunkwell",
        "zarrs, partial encoding",
        "chunkwell, deferred",
        "chunkwell, 50,000 a commit",
        "zarrs",
    ];
    let samples = settings.alternate(&names, |who, round| {
        let rows = random_rows([200, 200, 2000, 50_000, 2][who], rows, round);
        let values = [(round as usize * names.len() + who) as f32; 100];
        let write = |x: &mut ArrayMut<'_>, row| {
            x.write_row_raw(row, bytemuck::cast_slice(&values)).unwrap()
        };
        let sample = measure(|| match who {
            0 => {
                rows.iter().for_each(|&row| commit(&store, Durability::Durable, |x| write(x, row)))
            }
            1 | 4 => rows.iter().for_each(|&row| {
                // Partial encoding overwrites the row in place, instead of rewriting the chunk.
                let options = CodecOptions::default().with_experimental_partial_encoding(who == 1);
                zarr.store_array_subset_opt(&[row..row + 1, 0..100], &values[..], &options)
                    .unwrap();
            }),
            2 => {
                rows.iter().for_each(|&row| commit(&store, Durability::Deferred, |x| write(x, row)))
            }
            _ => {
                commit(&store, Durability::Durable, |x| rows.iter().for_each(|&row| write(x, row)))
            }
        });
        store.sync().unwrap();
        let first = [rows[0]..rows[0] + 1, 0..100];
        let read: Vec<f32> = match who {
            1 | 4 => zarr.retrieve_array_subset(&first).unwrap(),
            _ => store.read().unwrap().array("x").unwrap().read(&first).unwrap(),
        };
        assert_eq!(read, values);
        one_of(rows.len(), sample)
    });
    let work =
        format!("Write a random 400 B row of one {} MB chunk, durably", rows * 400 / 1_000_000);
    suite.add(Row::new("A3", &work, Unit::Micros(1), samples).beats("zarrs", 1.0));
}

/// zarrs starts with none of its chunks stored, which spares it a folder of a million files.
pub fn append_and_shrink(settings: &Settings, suite: &mut Suite<'_>) {
    const STEPS: usize = 100;
    let (dir, chunk) = (settings.scratch(), rounded_normals(256));
    let table = Table { rows: 0, columns: 256, chunk_rows: 1, zstd: false };
    let store = table.chunkwell::<f32>(dir.path(), &[]);
    let mut zarr = table.empty_zarr(zarr_folder(dir.path()), "/x", 4);
    let names = ["chunkwell", "zarrs", "chunkwell, deferred"];
    let mut at_first = [None; 2];

    for chunks in [1000, 113_000, 1_000_000].map(|chunks| settings.scaled(chunks) as u64) {
        commit(&store, Durability::Durable, |x| {
            (x.len()..chunks).for_each(|_| x.append(&chunk).unwrap())
        });
        let mut lengths = [chunks; 2];
        for (shrinks, verb) in [(false, "Append"), (true, "Shrink by")] {
            let samples = settings.alternate(&names, |who, _| {
                let len = &mut lengths[who % 2];
                let durability = if who == 0 { Durability::Durable } else { Durability::Deferred };
                let mut step = || {
                    *len = if shrinks { *len - 1 } else { *len + 1 };
                    match (who, shrinks) {
                        (1, _) => {
                            zarr.set_shape(vec![*len, 256]).unwrap().store_metadata().unwrap()
                        }
                        (_, false) => commit(&store, durability, |x| x.append(&chunk).unwrap()),
                        (_, true) => {
                            commit(&store, durability, |x| x.resize(&[*len, 256]).unwrap())
                        }
                    }
                    match (who, shrinks) {
                        (1, false) => zarr.store_chunk(&[*len - 1, 0], &chunk[..]).unwrap(),
                        (1, true) => zarr.erase_chunk(&[*len, 0]).unwrap(),
                        _ => {}
                    }
                };
                let sample = measure(|| (0..STEPS).for_each(|_| step()));
                store.sync().unwrap();
                sample
            });
            let x = store.read().unwrap().array("x").unwrap();
            assert_eq!([x.len(), zarr.shape()[0]], lengths);
            assert_eq!(x.take::<f32>(&[x.len() - 1]).unwrap(), chunk);

            let work = format!("{verb} one 1 KB chunk at {chunks} chunks, durably");
            let row = Row::new("A4", &work, Unit::Micros(STEPS), samples).beats("zarrs", 1.0);
            let first = &mut at_first[usize::from(shrinks)];
            if let Some(first) = *first {
                suite.add(row.at_most(1.5, "x the shortest array's", |row| row.ours() / first));
            } else {
                *first = Some(row.ours());
                suite.add(row);
            }
        }
    }
}

pub fn create_and_delete(settings: &Settings, suite: &mut Suite<'_>) {
    let (count, data) = (settings.scaled(10_000), rounded_normals(100));
    let small = Table { rows: 10, columns: 10, chunk_rows: 10, zstd: false };
    let names = ["chunkwell", "zarrs", "chunkwell, one commit"];
    let samples = settings.alternate(&names, |who, _| {
        let dir = settings.scratch();
        let (store, folder) =
            (Store::create(dir.path().join("arrays.cw")).unwrap(), zarr_folder(dir.path()));
        let paths: Vec<String> = (0..count).map(|index| format!("/a{index}")).collect();
        let sample = measure(|| {
            for paths in paths.chunks(if who == 2 { count } else { 1 }) {
                if who == 1 {
                    small
                        .empty_zarr(folder.clone(), &paths[0], 4)
                        .store_chunk(&[0, 0], &data[..])
                        .unwrap();
                    continue;
                }
                let mut txn = store.write().unwrap();
                for path in paths {
                    txn.create_array(path, small.spec::<f32>()).unwrap().write(.., &data).unwrap();
                }
                txn.commit().unwrap();
            }
        });
        let in_folder = fs::read_dir(dir.path().join("zarr")).map_or(0, Iterator::count);
        assert_eq!(store.read().unwrap().array_names().unwrap().len() + in_folder, count);
        sample
    });
    let work = format!("Create and fill {count} arrays of 400 B, each durably");
    suite.add(Row::new("A8", &work, Unit::Millis(1), samples).beats("zarrs", 1.0));

    let large = Table { rows: settings.scaled(100_000), columns: 256, chunk_rows: 1, zstd: false };
    let data = rounded_normals(large.rows * 256);
    let samples = settings.alternate(&names[..2], |who, _| {
        let dir = settings.scratch();
        if who == 0 {
            let store = large.chunkwell(dir.path(), &data);
            return measure(|| {
                let mut txn = store.write().unwrap();
                assert!(txn.drop_array("x").unwrap());
                txn.commit().unwrap();
            });
        }
        let folder = zarr_folder(dir.path());
        let zarr = large.empty_zarr(folder.clone(), "/x", 4);
        // The files that zarrs would write, without its sync for each, which would take minutes.
        for (row, chunk) in data.chunks(256).enumerate() {
            let path = folder.key_to_fspath(&zarr.chunk_key(&[row as u64, 0]));
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, bytemuck::cast_slice(chunk)).unwrap();
        }
        let sample = measure(|| folder.erase_prefix(&StorePrefix::new("x/").unwrap()).unwrap());
        assert!(!dir.path().join("zarr/x").exists());
        sample
    });
    let work = format!("Delete an array of {} chunks", large.rows);
    suite.add(Row::new("A8", &work, Unit::Millis(1), samples).beats("zarrs", 1.0));
}
