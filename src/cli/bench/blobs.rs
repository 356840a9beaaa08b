//! Values the size of a photograph: ingest, random reads and scans.

use std::fs;
use std::hint::black_box;
use std::io::Read;

use super::rig::{Rig, Step, Timing, noise, scrambled, stamp, verify};
use crate::os::DataFile;
use crate::{Io, Result, Snapshot, Store};

const VALUE_BYTES: u64 = 110_000;
const VALUES_PER_COMMIT: u64 = 250;
const BATCH: u64 = 256;
const WRITE_SECONDS: f64 = 10.0;
const READ_SECONDS: f64 = 1.0;

fn key(number: u64) -> String {
    format!("sample-{number:09}")
}

/// Touches every cache line, as a decoder would, and checks that it is the right value.
fn consume(value: &[u8], number: u64) -> Result<()> {
    black_box(value.iter().step_by(64).fold(0, |sum, byte| sum ^ byte));
    verify(value, number)
}

/// Measures up to `bytes` of values, and gives the bytes that there was time to write.
pub(super) fn measure(rig: &mut Rig<'_>, bytes: u64) -> Result<u64> {
    let count = ingest(rig, bytes / VALUE_BYTES)?;
    let mut order: Vec<u64> = (0..count).collect();
    order.sort_by_cached_key(|&number| scrambled(number));
    let batch = BATCH.min(count);
    for (label, batch) in [
        (("cold_read", "random reads, cold, one at a time"), 1),
        (("cold_batch", "random reads, cold, 256 at a time"), batch),
    ] {
        // No value is read twice, and most are never read, as in a dataset larger than memory.
        rig.cool()?;
        let timings = Readers::open(rig)?.read(rig, &order, batch, count / 4 / batch)?;
        rig.record(label, Step::Count(batch, "values/s"), timings);
        rig.cool()?;
        if let Some(direct) = read_directly(rig, &order, batch, count / 4 / batch)? {
            rig.record_direct(timings[0], direct);
        }
    }
    rig.cool()?;
    let readers = Readers::open(rig)?;
    let cold = readers.scan(rig, count, 3.0 * READ_SECONDS)?;
    rig.record(("cold_scan", "scan in key order, cold"), Step::Bytes(VALUE_BYTES), cold);

    let warm_count = cold[0].steps.min(cold[1].steps);
    order.retain(|&number| number < warm_count);
    let batch = BATCH.min(warm_count);
    for (label, batch) in [
        (("warm_read", "random reads, warm, one at a time"), 1),
        (("warm_batch", "random reads, warm, 256 at a time"), batch),
    ] {
        let timings = readers.read_warm(rig, &order, batch)?;
        rig.record(label, Step::Count(batch, "values/s"), timings);
    }
    let warm = readers.scan(rig, warm_count, READ_SECONDS)?;
    rig.record(("warm_scan", "scan in key order, warm"), Step::Bytes(VALUE_BYTES), warm);
    drop(readers);
    rig.plain(fs::remove_file(&rig.store_path).and_then(|()| fs::remove_file(&rig.plain_path)))?;
    Ok(count * VALUE_BYTES)
}

/// Writes both files, and gives the number of values that both have.
fn ingest(rig: &mut Rig<'_>, count: u64) -> Result<u64> {
    let group = VALUES_PER_COMMIT.min(count);
    let (mut value, mut record) = (noise(VALUE_BYTES as usize), noise(VALUE_BYTES as usize));
    let (store, mut file) = (Store::create(&rig.store_path)?, rig.appender()?);
    let put = |commit| {
        let mut txn = store.write()?;
        for number in commit * group..(commit + 1) * group {
            stamp(&mut value, number);
            txn.put(key(number), &value)?;
        }
        txn.commit()
    };
    let append = |commit| {
        for number in commit * group..(commit + 1) * group {
            stamp(&mut record, number);
            rig.plain(file.append(&record))?;
        }
        rig.plain(file.sync())
    };
    let timings = rig.alternate(count / group, WRITE_SECONDS, put, append)?;
    store.close()?;
    rig.record(("ingest", "ingest, synced to disk"), Step::Bytes(group * VALUE_BYTES), timings);
    Ok(timings[0].steps * group)
}

/// Copies the first `batches` batches of `order` past the page cache, if the system can.
fn read_directly(rig: &Rig<'_>, order: &[u64], batch: u64, batches: u64) -> Result<Option<Timing>> {
    let store = Store::options().read_only(true).io(Io::Direct).open(&rig.store_path)?;
    if store.stats()?.io != Io::Direct {
        return Ok(None);
    }
    let (snapshot, mut values) = (store.read()?, vec![noise(VALUE_BYTES as usize); batch as usize]);
    let timing = rig.time(batches, READ_SECONDS, |step| {
        let numbers = &order[(step * batch) as usize..][..batch as usize];
        snapshot
            .get_many_into(&numbers.iter().copied().map(key).collect::<Vec<_>>(), &mut values)?;
        values.iter().zip(numbers).try_for_each(|(value, &number)| consume(value, number))
    });
    timing.map(Some)
}

struct Readers {
    snapshot: Snapshot,
    file: DataFile,
}

impl Readers {
    fn open(rig: &Rig<'_>) -> Result<Self> {
        let snapshot = Store::options().read_only(true).open(&rig.store_path)?.read()?;
        Ok(Self { snapshot, file: rig.plain(DataFile::open_read_only(&rig.plain_path))? })
    }

    /// Reads the first `batches` batches of `order`, asking the disk for a whole batch at once.
    fn read(&self, rig: &Rig<'_>, order: &[u64], batch: u64, batches: u64) -> Result<[Timing; 2]> {
        let numbers = |step: u64| &order[(step * batch) as usize..][..batch as usize];
        let stored = rig.time(batches, READ_SECONDS, |step| self.get(numbers(step)))?;
        let mut buffer = vec![0; VALUE_BYTES as usize];
        let plain = rig.time(batches, READ_SECONDS, |step| {
            for number in numbers(step).iter().filter(|_| batch > 1) {
                self.file.will_need(number * VALUE_BYTES, VALUE_BYTES);
            }
            numbers(step).iter().try_for_each(|&number| self.read_plain(rig, number, &mut buffer))
        })?;
        Ok([stored, plain])
    }

    /// Reads all of `order` a few times over.
    fn read_warm(&self, rig: &Rig<'_>, order: &[u64], batch: u64) -> Result<[Timing; 2]> {
        let batches = order.len() as u64 / batch;
        let numbers = |step: u64| &order[(step % batches * batch) as usize..][..batch as usize];
        let stored = rig.time(4 * batches, READ_SECONDS, |step| self.get(numbers(step)))?;
        let mut buffer = vec![0; VALUE_BYTES as usize];
        let plain = rig.time(4 * batches, READ_SECONDS, |step| {
            numbers(step).iter().try_for_each(|&number| self.read_plain(rig, number, &mut buffer))
        })?;
        Ok([stored, plain])
    }

    fn scan(&self, rig: &Rig<'_>, count: u64, seconds: f64) -> Result<[Timing; 2]> {
        let mut entries = self.snapshot.iter();
        let stored = rig.time(count, seconds, |number| {
            consume(entries.next().transpose()?.unwrap_or_default().1, number)
        })?;
        // An ordinary file, so that the system reads ahead as it does for any program.
        let mut file = rig.plain(fs::File::open(&rig.plain_path))?;
        let mut buffer = vec![0; VALUE_BYTES as usize];
        let plain = rig.time(count, seconds, |number| {
            rig.plain(file.read_exact(&mut buffer))?;
            consume(&buffer, number)
        })?;
        Ok([stored, plain])
    }

    fn get(&self, numbers: &[u64]) -> Result<()> {
        if let [number] = *numbers {
            return consume(self.snapshot.get(key(number))?.unwrap_or_default(), number);
        }
        let values =
            self.snapshot.get_many(&numbers.iter().copied().map(key).collect::<Vec<_>>())?;
        values
            .iter()
            .zip(numbers)
            .try_for_each(|(value, &number)| consume(value.unwrap_or_default(), number))
    }

    fn read_plain(&self, rig: &Rig<'_>, number: u64, buffer: &mut [u8]) -> Result<()> {
        rig.plain(self.file.read_exact_at(buffer, number * VALUE_BYTES))?;
        consume(buffer, number)
    }
}
