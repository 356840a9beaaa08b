//! A damaged block fails exactly the calls that need it, which also shows which blocks a call reads.

use chunkwell::array::{ArraySpec, DType};
use chunkwell::{ErrorKind::Corruption, Store};

use crate::{CODECS, Fixture, kind, noise};

const ROW: usize = 2048;

/// Eight rows in blocks of two, with a bit flipped in each block that `damaged` lists.
fn fixture(spec: ArraySpec, damaged: &[usize]) -> (Fixture, Vec<u8>) {
    // Half noise, which a codec keeps as it is and the test can find, and half zeros.
    let rows: Vec<u8> =
        (0..8).flat_map(|row| [noise(ROW / 2, row), vec![0; ROW / 2]].concat()).collect();
    let spec = spec.shape(&[8, ROW as u64]).single_chunk().blocks(&[2, ROW as u64]);
    let Fixture { store, dir } = Fixture::with(spec, |x| x.write(.., &rows));
    let path = store.path().to_owned();
    store.close().unwrap();
    let mut file = std::fs::read(&path).unwrap();
    for block in damaged {
        let mark = &rows[block * 2 * ROW..][100..116];
        let at = file.windows(mark.len()).position(|window| window == mark).unwrap();
        file[at] ^= 1;
    }
    std::fs::write(&path, file).unwrap();
    (Fixture { store: Store::open(path).unwrap(), dir }, rows)
}

/// zstd may entropy-code the noise, which then cannot be found in the file.
fn specs() -> impl Iterator<Item = ArraySpec> {
    CODECS[..2].iter().map(|&codec| ArraySpec::new::<u8>(&[]).codec(codec))
}

#[test]
fn a_read_touches_only_the_blocks_that_hold_its_elements() {
    for spec in specs() {
        let (fixture, rows) = fixture(spec, &[0, 1, 3]);
        let x = fixture.x();
        assert_eq!(x.read::<u8>(&[4..6]).unwrap(), rows[4 * ROW..6 * ROW]);
        assert_eq!(x.take::<u8>(&[5, 5]).unwrap(), rows[5 * ROW..6 * ROW].repeat(2));
        assert_eq!(kind(x.read_row_raw_into(3, &mut [0; ROW])), Some(Corruption));
        assert_eq!(x.scan().flatten().count(), 1);
        let message = x.take::<u8>(&[4, 6]).unwrap_err().to_string();
        assert!(message.contains("array \"x\": block [3, 0]"), "{message}");
    }
}

#[test]
fn a_change_that_meets_a_damaged_block_leaves_the_transaction_as_it_was() {
    for spec in specs() {
        let (fixture, rows) = fixture(spec.clone(), &[3]);
        let source = fixture.x();
        fixture.change(|x| {
            assert_eq!(kind(x.fill(&[0..7], 1u8)), Some(Corruption));
            assert_eq!(kind(x.write_row_raw(7, &[1; ROW])), Some(Corruption));
            assert_eq!(kind(x.resize(&[8, 5])), Some(Corruption));
            assert_eq!(kind(x.append_array(&source)), Some(Corruption));
            Ok(())
        });
        assert_eq!(fixture.x().shape(), [8, ROW as u64]);
        assert_eq!(fixture.x().read::<u8>(&[0..6]).unwrap(), rows[..6 * ROW]);
    }
}

#[test]
fn a_damaged_block_can_be_overwritten_whole_or_cut_away() {
    for spec in specs() {
        let (fixture, rows) = fixture(spec, &[0, 3]);
        fixture.change(|x| x.write(&[0..2], &rows[..2 * ROW]));
        fixture.change(|x| x.resize(&[6, ROW as u64]));
        assert_eq!(fixture.x().read::<u8>(..).unwrap(), rows[..6 * ROW]);
        fixture.store.check().unwrap();
    }
}

/// Flips a bit of `mark` in the file, under the open handle.
pub(crate) fn damage(store: &Store, mark: &[u8]) {
    use std::io::{Seek, SeekFrom, Write};
    let bytes = std::fs::read(store.path()).unwrap();
    let at = bytes.windows(mark.len()).position(|window| window == mark).unwrap();
    let mut file = std::fs::File::options().write(true).open(store.path()).unwrap();
    file.seek(SeekFrom::Start(at as u64)).unwrap();
    file.write_all(&[mark[0] ^ 1]).unwrap();
}

#[test]
fn a_block_that_was_damaged_after_it_was_read_gets_no_new_checksum() {
    for spec in specs() {
        let (fixture, rows) = fixture(spec, &[]);
        assert_eq!(fixture.x().read::<u8>(..).unwrap(), rows);
        damage(&fixture.store, &rows[100..116]);
        let mut txn = fixture.store.write().unwrap();
        let mut x = txn.array("x").unwrap();
        assert_eq!(kind(x.fill(&[1..2, 0..1], 1u8)), Some(Corruption));
        assert_eq!(kind(x.write_row_raw(1, &[1; ROW])), Some(Corruption));
        assert_eq!(kind(x.resize(&[1, ROW as u64])), Some(Corruption));
    }
}

#[test]
fn a_batch_of_elements_keeps_its_order_and_names_a_damaged_one() {
    for &codec in &CODECS[..2] {
        // Enough for several threads, with unwritten elements in between.
        let elements: Vec<_> = (0..90).map(|i| noise(i % 3 * 60_000, i as u64)).collect();
        let spec = ArraySpec::with_dtype(DType::Bytes, &[0]).codec(codec);
        let fixture = Fixture::with(spec, |x| x.append_bytes(&elements));
        fixture.store.sync().unwrap();
        assert!(fixture.x().read_bytes(..).unwrap() == elements);
        assert_eq!(fixture.x().storage().unwrap().decoded_bytes, 30 * 180_000);
        assert_eq!(fixture.x().end_within(0, 1_000_000).unwrap(), 17);

        damage(&fixture.store, &elements[70][100..116]);
        let x = Store::open(fixture.store.path()).unwrap().read().unwrap().array("x").unwrap();
        assert!(x.read_bytes(&[0..70]).unwrap() == elements[..70]);
        let message = x.read_bytes(..).unwrap_err().to_string();
        assert_eq!(message.matches("block [70]").count(), 1, "{message}");
    }
}
