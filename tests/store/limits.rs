//! The smallest and largest keys, values and ranges.

use std::io::{self, Read};
use std::ops::Bound::Excluded;

use chunkwell::ErrorKind;
use chunkwell::limits::{MAX_KEY_LEN, MAX_NAME_LEN};

use crate::support::{Fixture, bytes, key};

#[test]
fn an_oversized_key_name_or_value_is_refused_and_the_transaction_goes_on() {
    let fixture = Fixture::new();
    let (longest, too_long) = (vec![b'k'; MAX_KEY_LEN], vec![b'k'; MAX_KEY_LEN + 1]);
    fixture.commit(|txn| {
        for error in [
            txn.put(&too_long, "v"),
            txn.put(&too_long, bytes(1, 9000)),
            txn.put_reader(&too_long, 1, &b"v"[..]),
        ] {
            let error = error.unwrap_err();
            assert_eq!(error.kind(), ErrorKind::TooLarge);
            assert!(
                error.to_string().contains("1025 bytes") && error.to_string().contains("1024"),
                "{error}"
            );
        }
        assert_eq!(
            txn.create_table(&"n".repeat(MAX_NAME_LEN + 1)).unwrap_err().kind(),
            ErrorKind::TooLarge
        );
        assert_eq!(
            txn.put_reader("endless", u64::MAX, io::repeat(0)).unwrap_err().kind(),
            ErrorKind::TooLarge
        );
        txn.put(&longest, "v").unwrap();
        txn.create_table(&"n".repeat(MAX_NAME_LEN)).unwrap();
        assert!(!txn.delete(&too_long).unwrap());
    });
    let snapshot = fixture.store.read().unwrap();
    assert_eq!((snapshot.len(), snapshot.get(&longest).unwrap()), (1, Some(&b"v"[..])));
    assert_eq!(snapshot.get(&too_long).unwrap(), None);
}

#[test]
fn empty_keys_values_and_names_are_ordinary() {
    let fixture = Fixture::new();
    fixture.commit(|txn| {
        txn.put("", "of the empty key").unwrap();
        txn.put("empty", "").unwrap();
        txn.create_table("").unwrap().put_reader("", 0, io::empty()).unwrap();
    });
    let snapshot = fixture.store.read().unwrap();
    let entries: Vec<_> = snapshot.iter().map(Result::unwrap).collect();
    assert_eq!(entries, [(&b""[..], &b"of the empty key"[..]), (b"empty", b"")]);
    assert_eq!(snapshot.table("").unwrap().get("").unwrap(), Some(&b""[..]));
}

/// Each 64 KiB starts with its own offset, so that an offset cut to 32 bits shows.
struct Numbered(u64);

impl Read for Numbered {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let within = (self.0 % 65_536) as usize;
        let len = out.len().min(65_536 - within);
        out[..len].fill(0xaa);
        let label = (self.0 - within as u64).to_le_bytes();
        out[..len]
            .iter_mut()
            .zip(label.iter().skip(within))
            .for_each(|(byte, label)| *byte = *label);
        self.0 += len as u64;
        Ok(len)
    }
}

#[test]
fn values_and_files_reach_past_four_gigabytes() {
    const LEN: u64 = (1 << 32) + 100_001;
    let fixture = Fixture::new();
    fixture.commit(|txn| {
        txn.put_reader("huge", LEN, Numbered(0)).unwrap();
        txn.put("later", bytes(5, 70_000)).unwrap();
    });
    let snapshot = fixture.store.read().unwrap();
    assert_eq!(snapshot.value_len("huge").unwrap(), Some(LEN));
    for start in [0, (1 << 31) - 50_000, (1 << 32) - 50_000, LEN - 100_000] {
        let (mut expected, mut copy) = (vec![0; 100_000], vec![0; 100_000]);
        Numbered(start).read_exact(&mut expected).unwrap();
        snapshot.find("huge").unwrap().unwrap().read_into(start, &mut copy).unwrap();
        assert!(
            copy == expected
                && snapshot.get_part("huge", start..start + 100_000).unwrap().unwrap() == expected
        );
    }
    let whole = snapshot.get("huge").unwrap().unwrap();
    assert_eq!(whole.len() as u64, LEN);
    assert!(
        (0..)
            .step_by(65_536)
            .zip(whole.chunks(65_536))
            .all(|(offset, part): (u64, _)| part[..8] == offset.to_le_bytes())
    );
    assert!(snapshot.get("later").unwrap().unwrap() == bytes(5, 70_000));
}

#[test]
fn reversed_and_empty_ranges_hold_nothing() {
    let fixture = Fixture::new();
    fixture.commit(|txn| {
        (0..500).for_each(|i| txn.put(key(i), "v").unwrap());
        assert_eq!(txn.range(key(400)..key(100)).count(), 0);
        assert_eq!(txn.range(key(400)..=key(399)).rev().count(), 0);
        assert_eq!(txn.range((Excluded(key(5)), Excluded(key(5)))).count(), 0);
        assert_eq!(txn.delete_range(key(400)..key(100)).unwrap(), 0);
        assert_eq!(txn.delete_range(key(5)..key(5)).unwrap(), 0);
        assert_eq!(txn.delete_range(.."").unwrap(), 0);
        assert_eq!(txn.len(), 500);
    });
}

#[test]
fn a_copy_beyond_the_end_of_a_value_is_refused() {
    let fixture = Fixture::new();
    fixture.commit(|txn| txn.put("k", "12345").unwrap());
    let snapshot = fixture.store.read().unwrap();
    for offset in [3, u64::MAX] {
        assert_eq!(
            snapshot.find("k").unwrap().unwrap().read_into(offset, &mut [0; 3]).unwrap_err().kind(),
            ErrorKind::OutOfBounds
        );
    }
}
