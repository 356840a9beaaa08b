//! An uncompressed array of rows of 256 floats: writes, reads, appends and deletion.

use std::fs::{self, File};
use std::io::Read;

use super::rig::{Rig, Step, noise, scrambled, stamp, verify};
use crate::array::ArraySpec;
use crate::os::DataFile;
use crate::{Result, Store};

const NAME: &str = "features";
const COLUMNS: u64 = 256;
const ROW_BYTES: u64 = 4 * COLUMNS;
const MAX_SLAB_ROWS: u64 = 16_384;
const BATCH: u64 = 256;
const SECONDS: f64 = 1.5;

/// Measures an array of up to `bytes`, and gives the bytes that there was time to write.
pub(super) fn measure(rig: &mut Rig<'_>, bytes: u64) -> Result<u64> {
    let slab_rows = MAX_SLAB_ROWS.min(bytes / ROW_BYTES);
    let slabs = write(rig, slab_rows, bytes / ROW_BYTES / slab_rows)?;
    let rows = read(rig, slab_rows, slabs)?;
    take(rig, rows)?;
    append_and_delete(rig, rows)?;
    Ok(slabs * slab_rows * ROW_BYTES)
}

/// Writes both files, and gives the number of slabs that both have.
fn write(rig: &mut Rig<'_>, slab_rows: u64, slabs: u64) -> Result<u64> {
    let mut slab = noise((slab_rows * ROW_BYTES) as usize);
    let number_rows = |slab: &mut [u8], step: u64| {
        let rows = slab.chunks_exact_mut(ROW_BYTES as usize);
        rows.zip(step * slab_rows..).for_each(|(row, number)| stamp(row, number));
    };
    let store = Store::create(&rig.store_path)?;
    let mut txn = store.write()?;
    txn.create_array(NAME, ArraySpec::new::<f32>(&[0, COLUMNS]))?;
    txn.commit()?;
    let (mut file, mut records) = (rig.appender()?, slab.clone());
    let put = |step| {
        number_rows(&mut slab, step);
        append(&store, &slab)
    };
    let timings = rig.alternate(slabs, 4.0 * SECONDS, put, |step| {
        number_rows(&mut records, step);
        rig.plain(file.append(&records).and_then(|()| file.sync()))
    })?;
    store.close()?;
    let step = Step::Bytes(slab_rows * ROW_BYTES);
    rig.record(("array_write", "array: write, synced to disk"), step, timings);
    Ok(timings[0].steps)
}

fn append(store: &Store, rows: &[u8]) -> Result<()> {
    let mut txn = store.write()?;
    txn.array(NAME)?.append_raw(rows)?;
    txn.commit()
}

/// Reads both files from the disk, and gives the number of rows that are warm in both.
fn read(rig: &mut Rig<'_>, slab_rows: u64, slabs: u64) -> Result<u64> {
    rig.cool()?;
    let mut slab = vec![1; (slab_rows * ROW_BYTES) as usize];
    let array = Store::open(&rig.store_path)?.read()?.array(NAME)?;
    let stored = rig.time(slabs, SECONDS, |step| {
        array.read_raw_into(&[step * slab_rows..(step + 1) * slab_rows, 0..COLUMNS], &mut slab)?;
        verify(&slab, step * slab_rows)
    })?;
    let mut file = rig.plain(File::open(&rig.plain_path))?;
    let plain = rig.time(slabs, SECONDS, |step| {
        rig.plain(file.read_exact(&mut slab))?;
        verify(&slab, step * slab_rows)
    })?;
    let step = Step::Bytes(slab_rows * ROW_BYTES);
    rig.record(("array_read", "array: read in order, cold"), step, [stored, plain]);
    Ok(stored.steps.min(plain.steps) * slab_rows)
}

fn take(rig: &mut Rig<'_>, rows: u64) -> Result<()> {
    let picks = |step: u64| -> Vec<u64> {
        (step * BATCH..(step + 1) * BATCH).map(|seed| scrambled(seed) % rows).collect()
    };
    let (mut batch, batches) = (vec![0; (BATCH * ROW_BYTES) as usize], 8 * rows / BATCH);
    let array = Store::open(&rig.store_path)?.read()?.array(NAME)?;
    let stored = rig.time(batches, SECONDS, |step| {
        let picks = picks(step);
        array.take_raw_into(&picks, &mut batch)?;
        batch
            .chunks(ROW_BYTES as usize)
            .zip(picks)
            .try_for_each(|(row, number)| verify(row, number))
    })?;
    let file = rig.plain(DataFile::open_read_only(&rig.plain_path))?;
    let plain = rig.time(batches, SECONDS, |step| {
        batch.chunks_mut(ROW_BYTES as usize).zip(picks(step)).try_for_each(|(row, number)| {
            rig.plain(file.read_exact_at(row, number * ROW_BYTES))?;
            verify(row, number)
        })
    })?;
    let label = ("array_take", "array: random rows, warm, 256 at a time");
    rig.record(label, Step::Count(BATCH, "rows/s"), [stored, plain]);
    Ok(())
}

fn append_and_delete(rig: &mut Rig<'_>, rows: u64) -> Result<()> {
    let row = noise(ROW_BYTES as usize);
    let store = Store::open(&rig.store_path)?;
    let mut file = rig.appender()?;
    let plain = |_| rig.plain(file.append(&row).and_then(|()| file.sync()));
    let timings = rig.alternate(rows / 8, 2.0 * SECONDS, |_| append(&store, &row), plain)?;
    let label = ("array_append", "array: append one row, synced to disk");
    rig.record(label, Step::Count(1, "rows/s"), timings);
    drop(file);

    let stored = rig.time(1, SECONDS, |_| {
        let mut txn = store.write()?;
        txn.drop_array(NAME)?;
        txn.commit()
    })?;
    let plain = rig.time(1, SECONDS, |_| rig.plain(fs::remove_file(&rig.plain_path)))?;
    rig.record(
        ("array_delete", "array: delete all of it"),
        Step::Count(1, "arrays/s"),
        [stored, plain],
    );
    store.close()
}
