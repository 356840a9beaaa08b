"""Zarr that is zipped, structured or filtered imports as zarr-python reads it."""

import base64
import json
import os
import shutil
import zipfile
from pathlib import Path

import anndata
import numcodecs
import numpy as np
import pytest
import zarr
from specimens import FIXED, assert_same, specimen
from zarr import codecs

import chunkwell as cw
from chunkwell.convert import import_

SAMPLES = Path(os.environ.get("CHUNKWELL_SAMPLES", "samples")) / "imports"

pytestmark = pytest.mark.filterwarnings("ignore", "error::chunkwell.Warning")


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def assert_imported(store, path, expected):
    if expected.dtype.names is None:
        assert_same(store.arrays[path][...], expected)
    for name in expected.dtype.names or []:
        assert_imported(store, f"{path}/{name}", expected[name])


def write_v2(chunk, **metadata):
    os.mkdir("x")
    defaults = {"zarr_format": 2, "order": "C", "compressor": None, "filters": None}
    Path("x/.zarray").write_text(json.dumps({**defaults, "fill_value": None, **metadata}))
    Path("x/0").write_bytes(chunk)


def test_a_public_zip_of_anndata(store):
    path = SAMPLES / "zarr-zip" / "adata-0.7.8.zarr.zip"
    if not path.exists():
        pytest.skip(f"there is no sample {path.name}; set CHUNKWELL_SAMPLES")
    import_(path, store)
    root = zarr.open_group(zarr.storage.ZipStore(path), mode="r")
    arrays = {name: it for name, it in root.members(None) if isinstance(it, zarr.Array)}
    assert len(arrays) == 83
    for name, array in arrays.items():
        assert_imported(store, name, np.asarray(array[...]))


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
@pytest.mark.parametrize("layout", [{"zarr_format": 2}, {}, {"shards": (4, 10, 2)}], ids=str)
def test_a_zip_store_with_rewritten_files(store, method, layout):
    data, version = specimen("i4"), layout.get("zarr_format", 3)
    with zarr.storage.ZipStore("in.zip", mode="w", compression=method) as archive:
        root = zarr.create_group(archive, zarr_format=version)
        x = root.create_array("g/x", data=data + 1, chunks=(2, 5, 2), shards=layout.get("shards"))
        x[:] = data
        x.attrs["unit"] = "m"
    import_("in.zip", store)
    assert_same(store.arrays["g/x"][:], data)
    assert store.arrays["g/x"].attrs["unit"] == "m"


@pytest.mark.parametrize("start", ["", "./", "data.zarr/", "a/b/data.zarr/", "data.zarr\\"])
@pytest.mark.parametrize("is_group", [False, True])
def test_a_folder_as_desktops_zip_it(store, start, is_group):
    zarr.create_array("in", name="x" if is_group else None, data=specimen("u2"), chunks=(4, 4, 4))
    with zipfile.ZipFile("data.zarr.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for path in Path("in").rglob("*"):
            name = start + path.relative_to("in").as_posix()
            if path.is_dir():
                archive.writestr(f"{name}/", "")
                archive.writestr(f"{name}/Thumbs.db", "litter")
            else:
                archive.writestr(name, path.read_bytes())
                archive.writestr(f"__MACOSX/{name}", "litter")
        archive.writestr(".DS_Store", "litter")
    import_("data.zarr.zip", store)
    assert list(store.arrays) == ["x" if is_group else "data"]
    assert_same(store.arrays["x" if is_group else "data"][:], specimen("u2"))


def test_other_members_of_a_zip_are_named(store):
    zarr.create_array("in/data.zarr", name="._x", data=np.arange(3))
    shutil.make_archive("in", "zip", "in")
    with zipfile.ZipFile("in.zip", "a") as archive:
        archive.writestr("README.txt", "")
        archive.writestr("../zarr.json", "{}")
    with pytest.warns(cw.Warning):
        skipped = import_("in.zip", store).skipped
    assert [name for name, _ in skipped] == ["../zarr.json", "README.txt"]
    assert list(store.arrays) == ["._x"]


@pytest.mark.parametrize("options", [{}, {"shards": (100,)}], ids=["chunks", "shards"])
def test_a_damaged_zip_is_refused(store, options):
    data = np.full(100, 77, "u1")
    zarr.create_array("in", data=data, chunks=(50,), compressors=None, **options)
    with zipfile.ZipFile("in.zip", "w") as archive:
        for path in Path("in").rglob("*"):
            archive.write(path)
    sound = Path("in.zip").read_bytes()
    renamed = b"in/c/x".join(sound.rsplit(b"in/c/0", 1))
    for damaged in [sound.replace(b"MMMM", b"MMNM", 1), sound[:-30], renamed]:
        Path("in.zip").write_bytes(damaged)
        with pytest.raises(cw.CorruptionError, match=r"in\.zip"):
            import_("in.zip", store)
    assert not store.arrays


@pytest.mark.parametrize("stub", [b"", b"PK and other bytes"], ids=["plain", "shifted"])
@pytest.mark.parametrize("limit", [zipfile.ZIP64_LIMIT, 60, 0], ids=["zip", "offsets", "zip64"])
def test_a_damaged_name_that_hides_behind_a_later_member(store, monkeypatch, limit, stub):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", limit)
    data = np.arange(1, 101, dtype="u1")
    zarr.create_array("in", data=data, chunks=(50,), compressors=None)
    with zipfile.ZipFile("in.zip", "w") as archive:
        archive.write("in/zarr.json")
        archive.writestr("in/c/1", bytes(50))
        archive.write("in/c/0")
        archive.write("in/c/1")
    sound = stub + Path("in.zip").read_bytes()
    Path("in.zip").write_bytes(b"in/c/1".join(sound.rsplit(b"in/c/0", 1)))
    with pytest.raises(cw.CorruptionError, match='"in/c/1" has two names'):
        import_("in.zip", store)
    Path("in.zip").write_bytes(sound)
    import_("in.zip", store)
    assert_same(store.arrays["in"][:], data)


@pytest.mark.parametrize(
    "layout",
    [
        {"zarr_format": 2},
        {"zarr_format": 2, "order": "F"},
        {},
        {"serializer": codecs.BytesCodec(endian="big"), "shards": (4, 5, 4)},
    ],
    ids=["v2", "v2 Fortran", "v3", "v3 big-endian shards"],
)
def test_a_structured_array_becomes_records(store, layout):
    # In version 2, zarr-python cannot write times among the fields.
    kinds = [it for it in FIXED if "zarr_format" not in layout or np.dtype(it).kind not in "mM"]
    flat = [(f"f{len(kinds) - at}", it) for at, it in enumerate(kinds)]
    dtype = np.dtype([*flat, ("inner", [("y", ">i2"), ("x", "<f8")])])
    data, fill = np.zeros((7, 5, 3), dtype), np.zeros((), dtype)
    for name, it in flat:
        data[name] = specimen(it)
    data["inner"]["y"], fill["inner"] = specimen("i2"), (258, 0.5)
    options = {"chunks": (2, 5, 2), "fill_value": fill[()], "attributes": {"a": 1}, **layout}
    zarr.create_array("r.zarr", shape=data.shape, dtype=dtype, **options)[:3] = data[:3]
    data[3:] = fill
    import_("r.zarr", store)
    assert_imported(store, "r", data)
    records = store.records("r")
    assert records.attrs == {"a": 1}
    assert (len(records), tuple(records.columns)) == (7, dtype.names)
    assert records[6]["inner"]["y"].tolist() == [[258] * 3] * 5


def test_fields_may_have_any_name_axes_of_their_own_and_gaps(store):
    dtype = np.dtype([("a/b", "u1"), ("xy", ">f4", (2,)), ("..", "<i2")], align=True)
    data = np.array([(1, (2, 3), 4), (5, (6, 7), 8)], dtype)
    fill = base64.b64encode(np.array((9, (1, 1), 9), dtype).tobytes()).decode()
    write_v2(data.tobytes(), shape=[3], chunks=[2], dtype=dtype.descr, fill_value=fill)
    import_("x", store)
    found = {name: column.tolist() for name, column in store.records("x")[:].items()}
    assert found == {"a/b": [1, 5, 9], "xy": [[2, 3], [6, 7], [1, 1]], "..": [4, 8, 9]}


@pytest.mark.parametrize("shape", [(), (0,), (1_500_000,)], ids=["scalar", "empty", "huge chunk"])
def test_structured_arrays_of_extreme_shapes(store, shape):
    data = specimen([("a", "<i4"), ("b", "<f8")], shape)
    chunks = tuple(max(it, 1) for it in shape)
    zarr.create_array("r", data=data, chunks=chunks, compressors=None, zarr_format=2)
    import_("r", store)
    assert_imported(store, "r", data)


@pytest.mark.parametrize(
    ("dtype", "cause"),
    [
        ([["a", "|O"]], "pickle"),
        ([["a", "<i4"], ["a", "<i4"]], "two fields"),
        ([["a", [["b", "<i4"]], [2]]], "array of structures"),
        ([["a", "<f8", [1 << 40, 1 << 40]]], "limit"),
        (json.loads('[["a", ' * 33 + '"<i4"' + "]]" * 33), "32 levels"),
        ([], "fields"),
    ],
)
def test_fields_that_cannot_be_kept_are_refused(store, dtype, cause):
    write_v2(b"", shape=[1], chunks=[1], dtype=dtype)
    with pytest.raises(cw.Error, match=cause):
        import_("x", store)


def test_the_ranked_genes_of_anndata(store):
    scores = np.rec.fromarrays([[3.0, 2.0], [5.0, 4.0]], dtype=[("B", "<f4"), ("T", "<f4")])
    anndata.AnnData(np.eye(4, dtype="f4"), uns={"ranks": {"scores": scores}}).write_zarr("in")
    import_("in", store)
    assert_same(store.arrays["X"][:], np.eye(4, dtype="f4"))
    assert store.records("uns/ranks/scores")[1] == {"B": 2, "T": 4}


def scaled(dtype, astype, scale=10, offset=-3.7):
    return "fixedscaleoffset", {"dtype": dtype, "astype": astype, "scale": scale, "offset": offset}


V2 = {"zarr_format": 2}
PAIRS = ["i8 i1", "u2 u2", "i4 f4", "u8 i4", "f8 f4", "f4 f8", "f4 f4", "f2 f2", "f4 i4", "f2 i1"]
FILTERS = [
    *((it[:2], [("delta", {"dtype": it[:2], "astype": it[3:]})]) for it in PAIRS),
    *((it[:2], [scaled(*it.split())]) for it in ["f8 u2", "f4 i2", "f8 f4", "f2 u2", "f4 f2"]),
    ("i4", [scaled("i4", "i2", 0.3, 7)]),
    ("f8", [("quantize", {"digits": 2, "dtype": "f8"})]),
    ("f4", [("bitround", {"keepbits": 5})]),
    ("u2", [("astype", {"encode_dtype": "f8", "decode_dtype": "u2"})]),
    ("f8", [("astype", {"encode_dtype": "f2", "decode_dtype": "f8"})]),
    ("?", [("astype", {"encode_dtype": "i1", "decode_dtype": "?"})]),
    ("?", [("packbits", {})]),
    ("f8", [scaled("f8", "i4"), ("delta", {"dtype": "i4", "astype": "i2"})]),
]
BYTE_CODECS = [
    *((name, {}) for name in ["crc32", "adler32", "fletcher32", "jenkins_lookup3", "shuffle"]),
    ("crc32", {"location": "end"}),
    ("jenkins_lookup3", {"initval": 99}),
]


def values(dtype, shape=(9, 11)):
    numbers = np.random.default_rng(0).random(shape) * 100
    return numbers > 50 if dtype == "?" else numbers.astype(dtype)


def codec(version, name, settings):
    if version == 2:
        return numcodecs.get_codec({"id": name, **settings})
    return {"name": f"numcodecs.{name}", "configuration": settings}


def assert_read_alike(store, data, **options):
    zarr.create_array("x", data=data, **{"chunks": (5, 7), **options})
    import_("x", store)
    assert_same(store.arrays["x"][:], zarr.open_array("x")[:])


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize(("dtype", "filters"), FILTERS, ids=str)
def test_filters_give_the_same_bits(store, version, dtype, filters):
    filters = [codec(version, *it) for it in filters]
    assert_read_alike(store, values(dtype), filters=filters, zarr_format=version)


@pytest.mark.parametrize(
    "options",
    [
        {"filters": [numcodecs.Delta("<i4", ">i2")], "order": "F", **V2},
        {"filters": [numcodecs.AsType("f8", "i4"), numcodecs.Quantize(1, "f8", "f4")], **V2},
        {"filters": [numcodecs.Base64(), numcodecs.Shuffle(2)], **V2},
        {"filters": [codecs.TransposeCodec(order=(1, 0)), codec(3, "delta", {"dtype": "i4"})]},
        {"filters": [codec(3, "delta", {"dtype": "i4"}), codecs.TransposeCodec(order=(1, 0))]},
        {
            "filters": [codec(3, "delta", {"dtype": "i4", "astype": "i2"})],
            "serializer": codecs.BytesCodec(endian="big"),
            "shards": (10, 7),
        },
    ],
    ids=["Fortran", "narrowed", "base64", "after transpose", "before transpose", "in shards"],
)
def test_filters_among_other_codecs(store, options):
    assert_read_alike(store, values("i4"), **options)


def test_a_filter_may_widen_a_large_chunk(store):
    filters = [numcodecs.AsType("f8", "u1"), numcodecs.CRC32()]
    data = values("u1", (300, 300))
    assert_read_alike(store, data, chunks=data.shape, filters=filters, zarr_format=2)


@pytest.mark.parametrize("dtype", ["<U4", ">U3", "|O"])
def test_categories(store, dtype):
    categorize = numcodecs.Categorize(["żółw", "a"], dtype)
    chunk = categorize.encode(np.array(["a", "other", "żółw", "a"], dtype)).tobytes()
    write_v2(chunk, shape=[4], chunks=[4], dtype=dtype, filters=[categorize.get_config()])
    import_("x", store)
    assert store.arrays["x"][:].tolist() == categorize.decode(chunk).tolist()


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize(("name", "settings"), BYTE_CODECS, ids=str)
def test_checksums_are_verified(store, version, name, settings):
    options = {"compressors": codec(version, name, settings), "zarr_format": version}
    for size in [1, 12, 25, 140_001]:
        data = specimen("f8" if name == "shuffle" else "u1", (size,))
        zarr.create_array("x", data=data, chunks=(size,), overwrite=True, **options)
        import_("x", store, name=str(size))
        assert_same(store.arrays[str(size)][:], data)
    if name != "shuffle":
        chunk = Path("x/0" if version == 2 else "x/c/0")
        chunk.write_bytes(chunk.read_bytes()[::-1])
        with pytest.raises(cw.CorruptionError, match=f"{name} checksum"):
            import_("x", store)


@pytest.mark.parametrize("key", ["a b", "/lead", "a//b", "", "..", "x/", "plain/x", "é" * 600])
def test_an_npz_gives_its_keys_back(store, key):
    np.savez("in.npz", **{key: [1, 2], "plain": [3], "%": [4]})
    import_("in.npz", store)
    found = {x.attrs.get("npz_key", path): x[:].tolist() for path, x in store.arrays.items()}
    assert found == {key: [1, 2], "plain": [3], "%": [4]}
