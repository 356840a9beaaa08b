//! What the public API cannot reach: stored bytes that pass their checksums but make no sense,
//! the exact bytes of the format, and the amount of work that a call plans.

use super::cache::{CACHE_BYTES, Cache};
use super::plan::Plan;
use super::{ArraySpec, Codec, DType, Select, Selection, descriptor};
use crate::{ErrorKind, Result, Store};

/// Reads all of an array that is made of the given descriptor and one stored value.
fn read_stored(descriptor: &[u8], key: &[u8], value: &[u8]) -> Result<Vec<u8>> {
    let dir = tempfile::tempdir().unwrap();
    let store = Store::create(dir.path().join("arrays.cw"))?;
    let mut txn = store.write()?;
    txn.forge_array("x", descriptor, &[(key, value)])?;
    let x = txn.read_array("x")?;
    x.storage()?;
    if x.row_bytes().is_some() { x.read_raw(..) } else { Ok(x.read_bytes(..)?.concat()) }
}

fn describe(spec: ArraySpec) -> Vec<u8> {
    descriptor::encode(&spec.into_layout("x").unwrap())
}

#[test]
fn the_descriptor_has_the_documented_bytes() {
    let spec = ArraySpec::new::<u16>(&[5]).chunks(&[4]).blocks(&[2]).fill_value(0x0102u16);
    let spec = spec.codec(Codec::Lz4).shuffle(true).dimension_names([Some("t")]);
    let expected = b"\x01\x01\x05\0\0\0\0\0\0\0\x04\0\0\0\0\0\0\0\x02\0\0\0\0\0\0\0\
        \x06\0\0\0uint16\x02\0\0\0\x02\x01\x02\x07\0\0\0shuffle\x03\0\0\0lz4\x01\x01\x01\0\0\0t";
    assert_eq!(describe(spec), expected);
    let read = read_stored(expected, &1u64.to_be_bytes(), &[1, 2, 3, 4]).unwrap();
    assert_eq!(read, [2, 1, 2, 1, 1, 2, 3, 4, 2, 1]);
    for len in 0..expected.len() {
        let error = descriptor::decode("x", &expected[..len]).err().unwrap();
        assert_eq!(error.kind(), ErrorKind::Corruption);
    }
    let newer = [&[3], &expected[1..]].concat();
    assert_eq!(descriptor::decode("x", &newer).err().unwrap().kind(), ErrorKind::Unsupported);
}

#[test]
fn so_has_that_of_a_packed_array() {
    let spec = ArraySpec::ragged(DType::U8, 5, &[None]).chunks(&[4, 3]).nullable(true);
    let lengths = [5_u64, 0, 4, 3, 1, 1].map(u64::to_le_bytes);
    let rest = b"\x05\0\0\0uint8\x01\0\0\0\0\0\0\x02\0\0\0\x01";
    assert_eq!(describe(spec), [&[2, 2], lengths.as_flattened(), rest].concat());
}

#[test]
fn a_block_of_the_wrong_size_or_place_is_corruption() {
    let numbers = || ArraySpec::new::<u8>(&[64]).blocks(&[64]);
    let text = || ArraySpec::with_dtype(DType::Text, &[1]).codec(Codec::Lz4);
    let short = lz4_flex::block::compress(&[1; 63]);
    let long = lz4_flex::block::compress(&[1; 65]);
    for (spec, key, value) in [
        (numbers(), &[0; 8][..], &[1; 63][..]),
        (numbers(), &[0; 8], &[1; 65]),
        (numbers(), &[1; 8], &[1; 64]),
        (numbers(), &[0; 7], &[1; 64]),
        (numbers().codec(Codec::Lz4), &[0; 8], &short),
        (numbers().codec(Codec::Lz4), &[0; 8], &long),
        (text(), &[0; 8], &[]),
        (text(), &[0; 8], &[2, 0]),
        (text(), &[0; 8], &[1, 0xff, 0xff, 0xff, 0xff, 0]),
    ] {
        let error = read_stored(&describe(spec), key, value).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Corruption, "{error}");
    }
}

#[cfg(feature = "zstd")]
#[test]
fn a_zstd_frame_need_not_state_its_size() {
    let mut compressor = zstd::bulk::Compressor::new(1).unwrap();
    compressor.set_parameter(zstd::zstd_safe::CParameter::ContentSizeFlag(false)).unwrap();
    let frame = compressor.compress(&[7; 640]).unwrap();
    assert_eq!(zstd::zstd_safe::get_frame_content_size(&frame).ok(), Some(None));
    let spec = ArraySpec::new::<u8>(&[640]).blocks(&[640]).codec(Codec::Zstd(1));
    assert_eq!(read_stored(&describe(spec), &[0; 8], &frame).unwrap(), [7; 640]);
}

#[test]
fn a_plan_visits_each_touched_block_once() {
    let spec = ArraySpec::new::<f32>(&[200_000, 256]).single_chunk();
    let layout = spec.into_layout("x").unwrap();
    let blocks = |axes: &[Select<'_>]| Plan::new(&layout, Selection::axes(axes)).unwrap().blocks;
    assert_eq!(blocks(&[Select::Index(77_777)]), 1);
    assert_eq!(blocks(&[Select::List(&[9000, 3, 9001, 3, 9000, 0])]), 2);
    assert_eq!(blocks(&[Select::Step { start: 199_999, step: -1000, count: 200 }]), 200);
}

#[test]
fn small_work_starts_no_thread() {
    for codec in [Codec::None, Codec::Lz4, Codec::Zstd(3)] {
        assert_eq!(codec.threads_for(256 << 10), 1);
        let cores = std::thread::available_parallelism().unwrap().get();
        assert_eq!(codec.threads_for(1 << 40), cores);
    }
}

#[test]
fn users_of_the_cache_share_its_budget_but_not_their_blocks() {
    let dir = tempfile::tempdir().unwrap();
    let store = Store::create(dir.path().join("arrays.cw")).unwrap();
    let mut txn = store.write().unwrap();
    txn.put("blob", [0; 8192]).unwrap();
    txn.commit().unwrap();
    let id = store.read().unwrap().find("blob").unwrap().unwrap().identity().unwrap();

    let users: Vec<Cache> = (0..8).map(|_| Cache::default()).collect();
    for user in &users {
        assert!(user.get(id).is_none());
        user.insert(id, vec![0; CACHE_BYTES / 4]);
    }
    assert!((1..4).contains(&users.iter().filter_map(|user| user.get(id)).count()));
}

#[test]
fn slabs_hold_whole_cells_and_end_with_the_shape() {
    let cut = |cell: &[u64], budget| -> Vec<_> {
        super::slabs_of_cells(&[5, 6], cell, 2, budget).collect()
    };
    assert_eq!(cut(&[2, 9], 59), [[0..4, 0..6], [4..5, 0..6]]);
    assert_eq!(cut(&[3, 4], 1), [[0..3, 0..4], [0..3, 4..6], [3..5, 0..4], [3..5, 4..6]]);
}
