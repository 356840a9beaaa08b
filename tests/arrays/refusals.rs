//! A bad argument gets an error of the right kind, and the transaction goes on as it was.

use chunkwell::ErrorKind::{InvalidInput, OutOfBounds, TooLarge, TypeMismatch};
use chunkwell::array::{ArraySpec, Codec, DType, Select, Selection};

use crate::{Fixture, counting, kind};

#[test]
fn a_bad_spec_creates_nothing() {
    let spec = || ArraySpec::new::<f32>(&[4, 4]);
    let fixture = Fixture::new();
    let mut txn = fixture.store.write().unwrap();
    for (spec, expected) in [
        (spec().chunks(&[0, 4]), InvalidInput),
        (spec().chunks(&[4]), InvalidInput),
        (spec().chunks(&[u64::MAX, 4]), InvalidInput),
        (spec().blocks(&[4, 0]), InvalidInput),
        (spec().blocks(&[1 << 40, 1 << 40]), TooLarge),
        (spec().shape(&[1 << 32, 1 << 32]), TooLarge),
        (spec().shape(&[0, u64::MAX]), TooLarge),
        (spec().shape(&[1; 33]), TooLarge),
        (spec().fill_value(1.0f64), TypeMismatch),
        (spec().fill_bytes(&[1]), InvalidInput),
        (spec().dimension_names([Some("x")]), InvalidInput),
        (spec().codec(Codec::Zstd(23)), InvalidInput),
        (ArraySpec::with_dtype(DType::Raw(0), &[1]), InvalidInput),
        (ArraySpec::with_dtype(DType::FixedText(u32::MAX), &[1]), TooLarge),
        (ArraySpec::with_dtype(DType::Text, &[1]).fill_bytes(&[0xff]), InvalidInput),
        (ArraySpec::with_dtype(DType::Text, &[4]).blocks(&[2]), InvalidInput),
    ] {
        assert_eq!(kind(txn.create_array("group/x", spec.clone())), Some(expected), "{spec:?}");
    }
    txn.commit().unwrap();
    assert!(fixture.store.read().unwrap().children("").unwrap().is_empty());
}

#[test]
fn a_bad_call_changes_nothing() {
    let fixture = Fixture::with(ArraySpec::new::<u32>(&[3, 2]).blocks(&[1, 2]), |x| {
        x.write(.., &counting(6))?;
        let step = |start, step, count| Select::Step { start, step, count };
        for (axes, expected) in [
            (&[Select::Index(3)][..], OutOfBounds),
            (&[Select::Range(2..4)], OutOfBounds),
            (&[Select::List(&[0, 1, u64::MAX])], OutOfBounds),
            (&[Select::Mask(&[true])], OutOfBounds),
            (&[step(1, -1, 3)], OutOfBounds),
            (&[step(2, i64::MIN, u64::MAX)], OutOfBounds),
            (&[step(0, 0, 1)], InvalidInput),
            (&[Select::All, Select::All, Select::All], OutOfBounds),
            (&[Select::Points(&[0, 1]), Select::Points(&[0])], InvalidInput),
        ] {
            assert_eq!(kind(x.fill(Selection::axes(axes), 0u32)), Some(expected), "{axes:?}");
            assert_eq!(kind(x.read::<u32>(Selection::axes(axes))), Some(expected), "{axes:?}");
        }
        assert_eq!(kind(x.write(.., &[0f32; 6])), Some(TypeMismatch));
        assert_eq!(kind(x.read::<i32>(..)), Some(TypeMismatch));
        assert_eq!(kind(x.append_bytes(&["a", "b"])), Some(TypeMismatch));
        assert_eq!(kind(x.read_text(..)), Some(TypeMismatch));
        assert_eq!(kind(x.write(.., &[0u32; 5])), Some(InvalidInput));
        assert_eq!(kind(x.read_into(.., &mut [0u32; 7])), Some(InvalidInput));
        assert_eq!(kind(x.write_row_raw(0, &[0; 7])), Some(InvalidInput));
        assert_eq!(kind(x.write_row_raw(3, &[0; 8])), Some(OutOfBounds));
        assert_eq!(kind(x.fill_raw(.., &[0])), Some(InvalidInput));
        assert_eq!(kind(x.append(&[0u32; 3])), Some(InvalidInput));
        assert_eq!(kind(x.append_along(2, &[0u32; 6])), Some(OutOfBounds));
        assert_eq!(kind(x.resize(&[1])), Some(InvalidInput));
        assert_eq!(kind(x.resize(&[1, u64::MAX])), Some(TooLarge));
        Ok(())
    });
    assert_eq!(fixture.x().shape(), [3, 2]);
    assert_eq!(fixture.x().read::<u32>(..).unwrap(), counting(6));
}

#[test]
fn an_append_that_is_refused_leaves_the_shape() {
    let text = Fixture::with(ArraySpec::with_dtype(DType::Text, &[0]), |x| {
        assert_eq!(kind(x.append_bytes(&[&b"fine"[..], b"\xff"])), Some(InvalidInput));
        assert_eq!(kind(x.append_raw(b"a")), Some(TypeMismatch));
        Ok(())
    });
    assert!(text.x().is_empty());
    let full = Fixture::with(ArraySpec::new::<u8>(&[i64::MAX as u64]), |x| {
        assert_eq!(kind(x.append(&[1u8])), Some(TooLarge));
        Ok(())
    });
    assert_eq!(full.x().len(), i64::MAX as u64);
}

#[test]
fn an_error_names_the_file_the_array_and_the_cause() {
    let x = Fixture::with(ArraySpec::new::<f32>(&[3]), |_| Ok(())).x();
    let message = x.take::<f32>(&[5]).unwrap_err().to_string();
    assert!(message.ends_with("arrays.cw: array \"x\": index 5 is outside axis 0, of length 3"));
}

#[cfg(not(feature = "zstd"))]
#[test]
fn zstd_without_its_feature_is_unsupported() {
    let fixture = Fixture::new();
    let spec = ArraySpec::new::<u8>(&[1]).codec(Codec::Zstd(1));
    let refused = kind(fixture.store.write().unwrap().create_array("x", spec));
    assert_eq!(refused, Some(chunkwell::ErrorKind::Unsupported));
}
