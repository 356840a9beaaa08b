//! A callback can stop every long change.

use chunkwell::array::{ArraySpec, Select, Selection};
use chunkwell::{Error, ErrorKind, ErrorKind::Interrupted, Result};

use crate::{CODECS, Fixture, kind};

fn stop() -> Result<()> {
    Err(Error::new(Interrupted, "stop"))
}

#[test]
fn a_huge_fill_that_is_stopped_before_it_changes_a_block_leaves_the_transaction_usable() {
    let fixture = Fixture::with(ArraySpec::new::<u8>(&[1 << 20, 1 << 20]), |_| Ok(()));
    let mut txn = fixture.store.write().unwrap();
    assert_eq!(
        kind(txn.array("x").unwrap().with_interrupt(&stop).fill(.., 1u8)),
        Some(Interrupted)
    );
    txn.commit().unwrap();
    assert_eq!(fixture.x().storage().unwrap().blocks, 0);
}

#[test]
fn a_write_that_is_stopped_half_way_cannot_be_committed() {
    for &codec in CODECS {
        let spec = ArraySpec::new::<u8>(&[32, 1 << 20]).blocks(&[1, 1 << 20]).codec(codec);
        let fixture = Fixture::with(spec, |_| Ok(()));
        let mut txn = fixture.store.write().unwrap();
        let filled = txn.array("x").unwrap().with_interrupt(&stop).fill(.., 1u8);
        assert_eq!(
            (kind(filled), kind(txn.commit())),
            (Some(Interrupted), Some(ErrorKind::Poisoned))
        );
    }
}

#[test]
fn shrinking_and_sorting_many_indices_can_be_stopped() {
    let fixture = Fixture::with(ArraySpec::new::<u8>(&[9, 9]), |x| x.fill(.., 1u8));
    let mut txn = fixture.store.write().unwrap();
    let mut x = txn.array("x").unwrap().with_interrupt(&stop);
    assert_eq!(kind(x.resize(&[9, 1])), Some(Interrupted));
    let rows: Vec<u64> = (0..2_200_000).map(|i| i % 9).collect();
    let selection = [Select::List(&rows), Select::Index(0)];
    assert_eq!(kind(x.read::<u8>(Selection::axes(&selection))), Some(Interrupted));

    let sorted_in_parts = fixture.x();
    let sorted_in_parts = sorted_in_parts.as_array_ref().with_interrupt(&|| Ok(()));
    assert!(
        sorted_in_parts.read::<u8>(Selection::axes(&selection)).unwrap() == vec![1; rows.len()]
    );
}

#[test]
fn appending_a_huge_sparse_array_of_another_fill_value_can_be_stopped() {
    let spec = |rows| ArraySpec::new::<u8>(&[rows, 1 << 20]).codec(chunkwell::array::Codec::Lz4);
    let source = Fixture::with(spec(1 << 20).fill_value(1u8), |_| Ok(())).x();
    let joined = Fixture::with(spec(1), |x| {
        assert_eq!(kind(x.append_array_with(&source, &mut |_| stop())), Some(Interrupted));
        Ok(())
    });
    assert_eq!((joined.x().len(), joined.x().storage().unwrap().blocks), (1, 0));
}
