//! Single rows, batches of rows and whole arrays.

use std::hint::black_box;
use std::time::Instant;

use chunkwell::Store;

use super::peers::{Table, bytes_in};
use super::{random_rows, rounded_normals};
use crate::harness::{Row, Sample, Settings, Suite, Unit, measure};

const BATCH: usize = 256;

fn features(settings: &Settings, chunk_rows: usize, zstd: bool) -> Table {
    Table { rows: settings.scaled(200_000), columns: 256, chunk_rows, zstd }
}

pub fn one_row(settings: &Settings, suite: &mut Suite<'_>) {
    const READS: usize = 20_000;
    let (rows, columns) = (settings.scaled(10_000), 1024);
    let data: Vec<f64> = (0..rows * columns).map(|index| index as f64).collect();
    for (layout, chunk_rows) in [("one chunk", rows), ("row chunks", 1)] {
        let (dir, table) = (settings.scratch(), Table { rows, columns, chunk_rows, zstd: false });
        let ours = table.chunkwell(dir.path(), &data).read().unwrap().array("x").unwrap();
        let zarr = table.zarr(dir.path(), &data);
        let samples = settings.alternate(&["chunkwell", "zarrs", "memory copy"], |who, round| {
            let rows = random_rows(READS, rows, round);
            let mut out = vec![0f64; columns];
            measure(|| {
                for &row in &rows {
                    let expected = row as usize * columns;
                    match who {
                        0 => {
                            ours.read_row_raw_into(row, bytemuck::cast_slice_mut(&mut out)).unwrap()
                        }
                        1 => {
                            out = zarr
                                .retrieve_array_subset(&[row..row + 1, 0..columns as u64])
                                .unwrap()
                        }
                        _ => out.copy_from_slice(&data[expected..][..columns]),
                    }
                    assert_eq!(black_box(&out)[columns - 1] as usize, expected + columns - 1);
                }
            })
        });
        let work = format!("Read a random 8 KB row, raw, {layout}");
        suite.add(Row::new("A1", &work, Unit::Nanos(READS), samples).beats("zarrs", 1.0));
    }
}

/// Times `batches` gathers. Also returns the size of each contender's files.
fn gather(
    settings: &Settings,
    id: &str,
    table: Table,
    data: &[f32],
    batches: usize,
) -> (Row, [f64; 2]) {
    let (dir, columns) = (settings.scratch(), table.columns);
    table.chunkwell(dir.path(), data).close().unwrap();
    let file = dir.path().join("arrays.cw");
    let zarr = table.zarr(dir.path(), data);
    let open = || Store::open(&file).unwrap().read().unwrap().array("x").unwrap();
    let warm = open();
    assert_eq!(warm.scan().map(Result::unwrap).count() as u64, warm.storage().unwrap().blocks);

    let names = &["chunkwell", "zarrs", "memory copy"][..if table.zstd { 2 } else { 3 }];
    let samples = settings.alternate(names, |who, round| {
        let rows = random_rows(batches * BATCH, table.rows, round);
        let mut out = vec![1f32; BATCH * columns];
        let expected = |row: u64| &data[row as usize * columns..][..columns];
        let mut total = Sample::default();
        for rows in rows.chunks(BATCH) {
            // A new handle has no decoded blocks, and must verify every checksum again.
            let ours = if table.zstd { open() } else { warm.clone() };
            let start = Instant::now();
            match who {
                0 => ours.take_into(rows, &mut out).unwrap(),
                1 => table.zarr_take(&zarr, rows, &mut out),
                _ => (rows.iter().zip(out.chunks_mut(columns)))
                    .for_each(|(&row, out)| out.copy_from_slice(expected(row))),
            }
            total.seconds += start.elapsed().as_secs_f64();
            assert!(rows.iter().map(|&row| expected(row)).eq(out.chunks(columns)));
        }
        total
    });
    let codec = if table.zstd { "zstd 3" } else { "raw" };
    let work =
        format!("Take {BATCH} random 1 KB rows, {codec}, chunks of {} rows", table.chunk_rows);
    let megabytes = [&file, &dir.path().join("zarr")].map(|path| bytes_in(path) as f64 / 1e6);
    (Row::new(id, &work, Unit::Millis(batches), samples).beats("zarrs", 1.0), megabytes)
}

pub fn raw_batch(settings: &Settings, suite: &mut Suite<'_>) {
    let table = features(settings, 1024, false);
    let (row, _) = gather(settings, "A5", table, &rounded_normals(table.rows * table.columns), 200);
    suite.add(row);
}

pub fn compressed_batch(settings: &Settings, suite: &mut Suite<'_>) {
    let tables = [64, 1024].map(|chunk_rows| features(settings, chunk_rows, true));
    let data = rounded_normals(tables[0].rows * tables[0].columns);
    for table in tables {
        let (row, [ours, theirs]) = gather(settings, "A6", table, &data, 4);
        suite.add(row);
        let work = format!("Size on disk, zstd 3, chunks of {} rows", table.chunk_rows);
        let sizes = Row::exact("A6", &work, "MB", [("chunkwell", ours), ("zarrs", theirs)]);
        suite.add(sizes.at_most(1.15, "x zarrs", |_| ours / theirs));
    }
}

pub fn whole_array(settings: &Settings, suite: &mut Suite<'_>) {
    let tables = [false, true].map(|zstd| features(settings, 1024, zstd));
    let data = rounded_normals(tables[0].rows * tables[0].columns);
    let names = ["chunkwell", "zarrs"];
    for table in tables {
        // Each contender's latest array, which the reads then use.
        let (mut dirs, mut zarr) = ([settings.scratch(), settings.scratch()], None);
        let writes = settings.alternate(&names, |who, _| {
            dirs[who] = settings.scratch();
            measure(|| match who {
                0 => table.chunkwell(dirs[0].path(), &data).close().unwrap(),
                _ => zarr = Some(table.zarr(dirs[1].path(), &data)),
            })
        });
        let zarr = zarr.unwrap();
        let store = Store::open(dirs[0].path().join("arrays.cw")).unwrap();
        let reads = settings.alternate(&names, |who, _| {
            let mut out: Vec<f32> = Vec::new();
            let sample = measure(|| match who {
                0 => out = store.read().unwrap().array("x").unwrap().read(..).unwrap(),
                _ => out = zarr.retrieve_array_subset(&zarr.subset_all()).unwrap(),
            });
            assert!(out == data, "the array was read back wrong");
            sample
        });
        let (megabytes, codec) =
            (data.len() * 4 / 1_000_000, if table.zstd { "zstd 3" } else { "raw" });
        for (verb, samples) in [("Write", writes), ("Read", reads)] {
            let work = format!("{verb} a whole array of {megabytes} MB, {codec}");
            suite.add(Row::new("A7", &work, Unit::Millis(1), samples).beats("zarrs", 1.2));
        }
    }
}
