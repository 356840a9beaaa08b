//! Resizing, and appending one array to another.

use chunkwell::array::{ArraySpec, Codec, DType};
use chunkwell::{Error, ErrorKind};

use crate::{CODECS, Fixture, counting, kind};

#[test]
fn data_that_was_cut_away_never_returns() {
    for &codec in CODECS {
        let by_chunks = ArraySpec::new::<u32>(&[4, 6]).chunks(&[2, 3]).codec(codec);
        for spec in [by_chunks.clone().blocks(&[2, 3]), by_chunks] {
            for (between, sum) in [([1, 1], 1), ([1, 9], 6), ([7, 2], 8), ([0, 6], 0)] {
                let fixture = Fixture::with(spec.clone(), |x| x.fill(.., 1u32));
                fixture.change(|x| x.resize(&between));
                fixture.change(|x| x.resize(&[4, 6]));
                assert_eq!(fixture.x().read::<u32>(..).unwrap().iter().sum::<u32>(), sum);
            }
        }
    }
}

#[test]
fn an_array_is_appended_whatever_its_blocks_codec_and_fill() {
    let spec = |rows| ArraySpec::new::<u32>(&[rows, 6]).blocks(&[4, 3]).fill_value(7u32);
    for written_rows in [1, 30] {
        let source = Fixture::with(spec(30), |x| {
            x.write(&[0..written_rows], &counting(written_rows as u32 * 6))
        });
        let added = source.x().read::<u32>(..).unwrap();
        for spec in [
            spec(8),
            spec(5),
            spec(8).codec(Codec::Lz4),
            spec(8).blocks(&[3, 6]),
            spec(8).fill_value(0u32),
        ] {
            let dest = Fixture::with(spec, |x| {
                x.fill(.., 9u32)?;
                x.append_array(&source.x())
            });
            let all = dest.x().read::<u32>(..).unwrap();
            let (own, rest) = all.split_at(all.len() - added.len());
            assert!(!own.is_empty() && own.iter().all(|&n| n == 9));
            assert_eq!(rest, added);
            dest.store.check().unwrap();
        }
    }
}

#[test]
fn text_arrays_are_appended_with_their_own_fill() {
    let spec = ArraySpec::with_dtype(DType::Text, &[1]);
    let source = Fixture::with(spec.clone().fill_bytes(b"?"), |x| x.append_bytes(&["a", ""])).x();
    for (spec, first) in [(source.spec().shape(&[1]), "?"), (spec.codec(Codec::Lz4), "")] {
        let dest = Fixture::with(spec, |x| x.append_array(&source));
        assert_eq!(dest.x().read_text(..).unwrap(), [first, "?", "a", ""]);
    }
}

#[cfg(feature = "zstd")]
#[test]
fn blocks_that_line_up_are_not_encoded_again() {
    let spec = |level| ArraySpec::new::<u32>(&[0]).codec(Codec::Zstd(level));
    let squares: Vec<u32> = (0..20_000).map(|n| n * n % 1009).collect();
    let source = Fixture::with(spec(9), |x| x.append(&squares)).x();
    let copied = Fixture::with(spec(-50), |x| x.append_array(&source)).x();
    let encoded = Fixture::with(spec(-50), |x| x.append(&squares)).x();
    assert_eq!(copied.storage().unwrap(), source.storage().unwrap());
    assert_ne!(encoded.storage().unwrap(), source.storage().unwrap());
}

#[test]
fn an_array_that_is_refused_or_stopped_adds_nothing() {
    let spec = ArraySpec::new::<u32>(&[0, 2]).blocks(&[2, 2]);
    let source = Fixture::with(spec.clone(), |x| x.append(&counting(40))).x();
    let other = |spec| Fixture::with(spec, |_| Ok(())).x();
    for own in [counting(2), counting(4)] {
        let dest = Fixture::with(spec.clone(), |x| {
            x.append(&own)?;
            let mut stop = |_| Err(Error::new(ErrorKind::Interrupted, "stop"));
            assert_eq!(kind(x.append_array_with(&source, &mut stop)), Some(ErrorKind::Interrupted));
            let floats = other(ArraySpec::new::<f32>(&[1, 2]));
            assert_eq!(kind(x.append_array(&floats)), Some(ErrorKind::TypeMismatch));
            let wider = other(ArraySpec::new::<u32>(&[1, 3]));
            assert_eq!(kind(x.append_array(&wider)), Some(ErrorKind::InvalidInput));
            assert_eq!(x.element_count(), own.len() as u64);
            x.resize(&[30, 2])
        });
        assert_eq!(dest.x().read::<u32>(..).unwrap().iter().sum::<u32>(), own.iter().sum::<u32>());
    }
}
