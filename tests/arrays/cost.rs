//! The bytes that a change writes follow the bytes it touches, not the size of the chunk or array.

use chunkwell::Result;
use chunkwell::array::{ArrayMut, ArraySpec, Codec, DType};

use crate::{CODECS, Fixture, noise};

/// A few nodes of the array's tree and of the catalog, and the log of free space.
const OVERHEAD: u64 = 32 << 10;
const BLOCK: u64 = 16 << 10;

/// What one commit of `change` writes to the file.
fn written(fixture: &Fixture, change: impl FnOnce(&mut ArrayMut<'_>) -> Result<()>) -> u64 {
    fixture.store.sync().unwrap();
    fixture.change(change);
    let bytes = fixture.store.stats().unwrap().unsynced_bytes;
    assert!(bytes > 0);
    bytes
}

#[test]
fn a_row_of_one_huge_chunk_costs_one_block() {
    for &codec in CODECS {
        let spec = ArraySpec::new::<f32>(&[20_000, 100]).single_chunk().codec(codec);
        let fixture = Fixture::with(spec, |x| x.write_raw(.., &noise(8_000_000, 1)));
        assert!(written(&fixture, |x| x.write(&[777..778], &[1f32; 100])) <= BLOCK + OVERHEAD);
    }
}

#[test]
fn a_block_that_is_changed_many_times_is_written_once() {
    let fixture = Fixture::with(ArraySpec::new::<u32>(&[0]).codec(Codec::Lz4), |_| Ok(()));
    let rows = noise(BLOCK as usize, 1);
    let bytes = written(&fixture, |x| rows.chunks(4).try_for_each(|row| x.append_raw(row)));
    assert!(bytes <= BLOCK + OVERHEAD);
}

#[test]
fn appending_and_resizing_cost_the_same_at_any_length() {
    for chunks in [100, 20_000] {
        let spec = ArraySpec::new::<u8>(&[0, 1024]).chunks(&[1, 1024]);
        let fixture = Fixture::with(spec, |x| x.append(&vec![1u8; chunks as usize * 1024]));
        assert!(written(&fixture, |x| x.append(&[2u8; 1024])) <= OVERHEAD);
        assert!(written(&fixture, |x| x.resize(&[chunks - 1, 1024])) <= OVERHEAD);
        assert!(written(&fixture, |x| x.resize(&[chunks << 20, 1 << 20])) <= OVERHEAD / 2);
        assert_eq!(fixture.x().storage().unwrap().blocks, chunks - 1);
    }
}

#[test]
fn a_variable_length_element_costs_its_own_bytes() {
    let images: Vec<Vec<u8>> = (0..50).map(|seed| noise(100_000, seed)).collect();
    let fixture =
        Fixture::with(ArraySpec::with_dtype(DType::Bytes, &[0]), |x| x.append_bytes(&images));
    assert!(written(&fixture, |x| x.write_bytes(&[7..8], &[b"tiny"])) <= OVERHEAD);
}

#[test]
fn blocks_stay_small_but_not_tiny_whatever_the_chunks() {
    let shape = [100_000, 300, 300];
    for chunks in [[1, 1, 1], [1, 300, 300], [100_000, 1, 1], [997, 293, 7], [1 << 60; 3], shape] {
        let spec = ArraySpec::new::<f32>(&shape).chunks(&chunks).codec(Codec::Lz4);
        let x = Fixture::with(spec, |_| Ok(())).x();
        let bytes = x.blocks().iter().product::<u64>() * 4;
        assert!((512..=BLOCK).contains(&bytes), "{chunks:?} gave {:?}", x.blocks());
        assert_eq!(x.chunks(), chunks);
    }
}

#[test]
fn a_transaction_may_change_more_blocks_than_it_keeps_in_memory() {
    let spec = ArraySpec::new::<u8>(&[20, 8 << 20]).blocks(&[1, 8 << 20]).codec(Codec::Lz4);
    let fixture = Fixture::with(spec, |x| {
        x.fill(&[0..20, 0..1], 1u8)?;
        // Blocks that are still in memory count at their full size.
        assert!(x.storage()?.stored_bytes <= 128 << 20);
        x.fill(&[0..1, 1..2], 2u8)
    });
    let expected = [&[1, 2][..], &[1, 0].repeat(19)].concat();
    assert_eq!(fixture.x().read::<u8>(&[0..20, 0..2]).unwrap(), expected);
}
