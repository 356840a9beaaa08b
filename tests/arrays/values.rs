//! Every dtype and fill value comes back bit for bit, at every rank, under every codec.

use chunkwell::array::{ArraySpec, Codec, Complex, DType, Element, MAX_RANK, TimeUnit, bf16, f16};
use chunkwell::array::{Select, Selection};
use chunkwell::{ErrorKind, Store};

use crate::{CODECS, Fixture, counting, kind, noise};

#[test]
fn every_fixed_dtype_keeps_its_name_and_bits() {
    let names = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 bfloat16 float32 \
        float64 complex64 complex128 datetime64 datetime64[ns] timedelta64[10s] S5 U3 V7";
    let fixture = Fixture::new();
    for name in names.split_whitespace() {
        let dtype: DType = name.parse().unwrap();
        let item = dtype.item_size().unwrap();
        let bytes = noise(10 * item, 1).repeat(30);
        for (&codec, shuffle) in CODECS.iter().flat_map(|codec| [(codec, false), (codec, true)]) {
            let path = format!("{name}/{codec}/{shuffle}");
            let spec =
                ArraySpec::with_dtype(dtype, &[0]).chunks(&[128]).codec(codec).shuffle(shuffle);
            let mut txn = fixture.store.write().unwrap();
            txn.create_array(&path, spec).unwrap().append_raw(&bytes).unwrap();
            txn.commit().unwrap();
            let array = fixture.store.read().unwrap().array(&path).unwrap();
            assert_eq!((array.dtype().to_string().as_str(), array.codec()), (name, codec));
            assert_eq!(array.read_raw(..).unwrap(), bytes, "{path}");
        }
    }
}

#[test]
fn short_dtype_names_parse_and_nonsense_does_not() {
    assert_eq!("<f4".parse::<DType>().unwrap(), DType::F32);
    assert_eq!("|b1".parse::<DType>().unwrap(), DType::Bool);
    assert_eq!("<m8[25us]".parse::<DType>().unwrap(), DType::TimeDelta(TimeUnit::Microsecond, 25));
    for name in ["", ">f4", "f3", "S0", "U-1", "M8[0s]", "M8[s", "M8[5]", "M8[2generic]", "O", "é"]
    {
        assert_eq!(kind(name.parse::<DType>()), Some(ErrorKind::Unsupported), "{name}");
    }
    assert_eq!("zstd".parse::<Codec>().unwrap(), Codec::Zstd(3));
    assert_eq!(kind("gzip".parse::<Codec>()), Some(ErrorKind::Unsupported));
}

#[test]
fn rust_types_round_trip() {
    fn check<T: Element + PartialEq + std::fmt::Debug>(items: &[T]) {
        let x = Fixture::with(ArraySpec::new::<T>(&[0]), |x| x.append(items)).x();
        assert_eq!(x.read::<T>(..).unwrap(), items);
        assert_eq!(x.view::<T>(..).unwrap(), items);
    }
    check(&[true, false, true]);
    check(&[f16::MAX, f16::from_f32(-0.5)]);
    check(&[bf16::MAX, bf16::MIN_POSITIVE]);
    check(&[Complex::new(1.0f32, -2.0)]);
    check(&[Complex::new(1e300f64, -2.0)]);
    check(&[i8::MIN, i8::MAX]);
}

#[test]
fn datetimes_are_read_and_written_as_i64() {
    let spec = ArraySpec::with_dtype(DType::DateTime(TimeUnit::Day, 1), &[2]).fill_value(i64::MIN);
    let fixture = Fixture::with(spec, |x| x.write(&[0..1], &[19_000i64]));
    assert_eq!(fixture.x().read::<i64>(..).unwrap(), [19_000, i64::MIN]);
}

#[test]
fn a_byte_that_is_no_bool_reads_as_true_and_is_not_borrowed() {
    let x = Fixture::with(ArraySpec::new::<bool>(&[2]), |x| x.write_raw(.., &[2, 0])).x();
    assert_eq!(x.read::<bool>(..).unwrap(), [true, false]);
    assert_eq!(kind(x.view::<bool>(..)), Some(ErrorKind::Unsupported));
}

#[test]
fn values_that_only_compare_equal_to_the_fill_keep_their_bits() {
    let payload = f64::from_bits(f64::NAN.to_bits() | 0x1234);
    for (fill, value) in [(0.0, -0.0), (f64::NAN, payload), (payload, f64::NAN)] {
        let spec = ArraySpec::new::<f64>(&[4]).blocks(&[2]).fill_value(fill);
        let read = Fixture::with(spec, |x| x.fill(&[0..2], value)).x().read::<f64>(..).unwrap();
        let bits: Vec<u64> = read.into_iter().map(f64::to_bits).collect();
        assert_eq!(bits, [value, value, fill, fill].map(f64::to_bits));
    }
    let x = Fixture::with(ArraySpec::new::<u64>(&[2]).fill_value(u64::MAX), |_| Ok(())).x();
    assert_eq!(x.read::<u64>(..).unwrap(), [u64::MAX; 2]);
    assert_eq!(x.view::<u64>(..).unwrap(), [u64::MAX; 2]);
}

#[test]
fn text_of_any_length_round_trips() {
    let long = "très long ".repeat(200_000);
    let labels = ["cat", "", "猫\0🐈", &long, "?"];
    for &codec in CODECS {
        let spec = ArraySpec::with_dtype(DType::Text, &[1]).codec(codec).fill_bytes(b"?");
        let x = Fixture::with(spec, |x| x.append_bytes(&labels)).x();
        assert_eq!(x.read_text(&[1..6]).unwrap(), labels);
        let rows = [Select::List(&[3, 0, 3])];
        assert_eq!(x.read_text(Selection::axes(&rows)).unwrap(), [labels[2], "?", labels[2]]);
        let storage = x.storage().unwrap();
        assert_eq!(storage.decoded_bytes as usize, labels[..4].concat().len());
        assert_eq!(storage.ratio().unwrap() > 10.0, codec != Codec::None);
    }
}

#[test]
fn incompressible_data_round_trips_and_does_not_grow() {
    let bytes = noise(1 << 20, 2);
    for &codec in CODECS {
        let spec = ArraySpec::new::<u32>(&[0]).codec(codec).shuffle(true);
        let x = Fixture::with(spec, |x| x.append_raw(&bytes)).x();
        assert!(x.read_raw(..).unwrap() == bytes);
        assert_eq!(x.storage().unwrap().stored_bytes, 1 << 20);

        let images: Vec<&[u8]> = bytes.chunks(110_000).collect();
        let spec = ArraySpec::with_dtype(DType::Bytes, &[0]).codec(codec);
        assert!(
            Fixture::with(spec, |x| x.append_bytes(&images)).x().read_bytes(..).unwrap() == images
        );
    }
}

#[test]
fn shuffling_helps_smooth_numbers() {
    let stored = |shuffle| {
        let spec = ArraySpec::new::<u32>(&[0]).codec(Codec::Lz4).shuffle(shuffle);
        Fixture::with(spec, |x| x.append(&counting(50_000))).x().storage().unwrap().stored_bytes
    };
    assert!(stored(true) * 10 < stored(false));
}

#[test]
fn an_array_without_axes_holds_one_element() {
    let fixture = Fixture::with(ArraySpec::new::<i16>(&[]).fill_value(-1i16), |_| Ok(()));
    assert_eq!(fixture.x().read::<i16>(&[]).unwrap(), [-1]);
    fixture.change(|x| x.write(.., &[7i16]));
    assert_eq!(fixture.x().view::<i16>(..).unwrap(), [7]);
    assert_eq!(kind(fixture.x().take::<i16>(&[0])), Some(ErrorKind::OutOfBounds));
}

#[test]
fn empty_axes_give_empty_results() {
    let x =
        Fixture::with(ArraySpec::new::<u8>(&[3, 0]).single_chunk(), |x| x.write::<u8>(.., &[])).x();
    assert_eq!((x.len(), x.element_count()), (3, 0));
    assert!(x.take::<u8>(&[2, 2]).unwrap().is_empty());
    assert!(x.view_row_raw(2).unwrap().is_empty());
    assert_eq!(kind(x.take::<u8>(&[3])), Some(ErrorKind::OutOfBounds));
}

#[test]
fn the_highest_rank_works() {
    let mut shape = [1; MAX_RANK];
    (shape[0], shape[15], shape[31]) = (2, 3, 2);
    let spec = ArraySpec::new::<u32>(&shape).blocks(&[1; MAX_RANK]);
    let x = Fixture::with(spec, |x| x.write(.., &counting(12))).x();
    assert_eq!(x.take::<u32>(&[1]).unwrap(), [7, 8, 9, 10, 11, 12]);
}

#[test]
fn the_description_survives_reopening_and_makes_a_like_array() {
    let spec = ArraySpec::new::<f32>(&[10, 20]).chunks(&[5, 20]).blocks(&[1, 10]).codec(Codec::Lz4);
    let spec = spec.shuffle(true).fill_value(0.5f32).dimension_names([Some("時間"), None]);
    let Fixture { store, dir } = Fixture::with(spec, |_| Ok(()));
    store.close().unwrap();
    let x = Store::open(dir.path().join("arrays.cw")).unwrap().read().unwrap().array("x").unwrap();
    for x in [Fixture::with(x.spec(), |_| Ok(())).x(), x] {
        assert_eq!([x.shape(), x.chunks(), x.blocks()], [[10, 20], [5, 20], [1, 10]]);
        assert_eq!((x.codec(), x.shuffle()), (Codec::Lz4, true));
        assert_eq!(x.fill_bytes(), 0.5f32.to_le_bytes());
        assert_eq!(x.dimension_names(), [Some("時間".to_owned()), None]);
    }
}
