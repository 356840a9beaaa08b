"""Importing HDF5, checked against what h5py reads."""

import os
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import chunkwell as cw
from chunkwell import convert

h5py = pytest.importorskip("h5py")
pytestmark = pytest.mark.filterwarnings("ignore:skipped")


@pytest.fixture
def file(tmp_path):
    with h5py.File(tmp_path / "data.h5", "w") as opened:
        yield opened


def imported(file, store, **options):
    """The reason for each thing that was left out."""
    path = file.filename
    file.close()
    return dict(convert.import_(path, store, **options).skipped)


def plain(value):
    """Strings compare as their bytes, as h5py reads them."""
    if isinstance(value, np.ndarray | np.generic | cw.Ragged):
        return plain(value.tolist())
    if isinstance(value, list):
        return [plain(item) for item in value]
    return value.encode() if isinstance(value, str) else value


def assert_equal(store, path, values):
    if values.dtype.names:
        for name in values.dtype.names:
            assert_equal(store, f"{path}/{name}", values[name])
        return
    array = store.arrays[path]
    assert plain(array[...]) == plain(values), path
    if values.dtype.kind not in "OS":
        assert array.dtype == values.dtype.newbyteorder("="), path


def assert_all_equal(path, store):
    def check(name, node):
        if isinstance(node, h5py.Dataset):
            assert_equal(store, name, node[...])
        stored = store.arrays.attrs(name)
        assert all(plain(stored[key]) == plain(value) for key, value in node.attrs.items())

    with h5py.File(path) as file:
        file.visititems(check)


def test_datasets_of_every_type_read_back_as_h5py_reads_them(file, store):
    text, words = h5py.string_dtype(), np.array([["é", ""], ["a", "b"]], object)
    lists = np.fromiter([np.arange(n, dtype="u2") for n in (3, 0, 1, 1)], object)
    member = [("id", ">i4"), ("box", "f4", 2), ("name", text), ("raw", text), ("at", "u1,S2")]
    compound = np.zeros(3, [*member, ("list", h5py.vlen_dtype("u2"))])
    compound["id"], compound["list"] = [1, 2, 3], lists[:3]
    compound["name"], compound["raw"] = "é", [b"a", b"b", b"\xff"]
    file["compound"], file["g/grid"], file["g/one"] = (
        compound,
        np.ones((2, 3), "f4,i1"),
        np.ones((), "f4,i1"),
    )
    file.create_dataset(
        "g/h/zipped", data=np.arange(35.0).reshape(7, 5), chunks=(2, 3), compression="gzip"
    )
    for name, values in {"big": np.arange(3, dtype=">u8"), "bool": [True], "complex": [1j]}.items():
        file[name] = values
    file["scalar"], file["said"], file["fixed"] = np.float16(2), "é", np.array([b"a", b"bc"])
    file["opaque"], file["no rows"] = np.void(b"\0\1"), np.zeros((0, 3))
    file.create_dataset("words", data=words, dtype=text)
    file.create_dataset("line", data=words[0], dtype=text)
    file.create_dataset("binary", data=[b"a"] * 20 + [b"\xff"], dtype=h5py.string_dtype("ascii"))
    file.create_dataset("lists", data=lists, dtype=h5py.vlen_dtype("u2"))
    file.create_dataset("square", data=lists.reshape(2, 2), dtype=h5py.vlen_dtype("u2"))
    file.create_dataset("vectors", (2,), np.dtype("(3,)i2"))[1] = [1, 2, 3]
    file.create_dataset("no records", (0,), compound.dtype)
    file.create_group("empty").attrs.update(a=1, b="é", c=np.eye(2), d=np.bytes_("x"), e=["p", "q"])
    path = file.filename
    assert imported(file, store) == {}
    assert_all_equal(path, store)
    assert store.records("compound").columns == list(compound.dtype.names)
    assert store.records("compound")[2]["name"] == store.arrays["said"][()] == "é"
    assert (store.arrays["lists"].shape, store.arrays["lists"].dtype) == ((4, None), "u2")
    zipped = store.arrays["g/h/zipped"]
    assert (zipped.chunks, zipped.codec[:4], store.arrays["big"].codec) == ((2, 3), "zstd", None)


def test_enums_references_labels_and_null_datasets_keep_their_meaning(file, store):
    x = file.create_dataset("g/x", data=[1, 0], dtype=h5py.enum_dtype({"cat": 0, "dog": 1}, "u1"))
    x.dims[0].label = "sample"
    file["null"] = h5py.Empty("i2")
    file.create_dataset("to", data=[x.ref, h5py.Reference()], dtype=h5py.ref_dtype)
    file.attrs.update(to=x.ref, none=h5py.Empty("f4"), pair=np.ones((), "i1,f4"), nan=np.nan)
    file.attrs.update(
        region=x.regionref[:1], complex=1j, raw=np.void(b"\xff"), long=np.longdouble(1)
    )
    assert imported(file, store, name="in").keys() == {"@region", "@complex", "@raw", "@long"}
    x, attrs = store.arrays["in/g/x"], store.arrays.attrs("in").asdict()
    assert (x.attrs["hdf5_enum"], x.dimension_names) == ({"cat": 0, "dog": 1}, ("sample",))
    assert (store.arrays["in/null"].shape, store.arrays["in/to"][:].tolist()) == (
        (0,),
        ["/g/x", None],
    )
    assert np.isnan(attrs.pop("nan"))
    assert attrs == {"to": "/g/x", "none": None, "pair": {"f0": 1, "f1": 1.0}}


def test_scalars_of_every_type_and_dimension_scales(file, store):
    file.create_dataset("list", (), h5py.vlen_dtype("i2"))[()] = np.int16([1, 2])
    file.create_dataset("binary", data=b"\xff", dtype=h5py.string_dtype("ascii"))
    file["pair"] = np.array(("é", [1, 2]), [("a/b", h5py.string_dtype()), ("box", "u1", 2)])
    file["when"] = np.array([5], "M8[s]").astype(h5py.opaque_dtype("M8[s]"))
    x = file.create_dataset("x", data=np.ones((1, 2)), maxshape=(None, 2), chunks=(64, 2))
    file["when"].make_scale("time")
    x.dims[0].attach_scale(file["when"])
    assert imported(file, store) == {}
    read = {name: plain(array[...]) for name, array in store.arrays.items() if name != "when"}
    expected = {"list": [1, 2], "binary": b"\xff", "pair/a%2Fb": "é".encode(), "pair/box": [1, 2]}
    assert read == expected | {"x": [[1, 1]]}
    when = store.arrays["when"]
    assert (when[0], when.attrs["NAME"]) == (np.datetime64(5, "s"), "time")
    assert when.attrs["REFERENCE_LIST"] == [{"dataset": "/x", "dimension": 0}]
    assert store.arrays["x"].attrs["DIMENSION_LIST"] == [["/when"], []]


def test_links_are_followed_only_within_the_file(file, store, tmp_path):
    with h5py.File(tmp_path / "other.h5", "w") as other:
        other["secret"] = [1]
    (tmp_path / "raw").write_bytes(b"\1")
    file["g/x"] = file[".."] = file[b"\xe9%"] = [7]
    file["hard"], file["g/up"], file["type"] = file["g/x"], file["/"], np.dtype("i4")
    soft = {
        "soft": "/g",
        "g/near": "./x",
        "dangling": "/g/x/y",
        "loop": "/loop",
        "via": "/out/secret",
    }
    for name, target in soft.items():
        file[name] = h5py.SoftLink(target)
    file["out"] = h5py.ExternalLink(str(tmp_path / "other.h5"), "/")
    file.create_dataset("stored outside", (1,), "u1", external=str(tmp_path / "raw"))
    layout = h5py.VirtualLayout((1,), "i8")
    layout[:] = h5py.VirtualSource(str(tmp_path / "other.h5"), "secret", (1,))
    file.create_virtual_dataset("virtual", layout)

    skipped = imported(file, store)
    reasons = {"dangling": "nowhere", "loop": "loops", "g/up": "lies in", "soft/up": "lies in"}
    reasons |= dict.fromkeys(["out", "via", "stored outside"], "another file")
    reasons |= {"virtual": "virtual", "type": "named type"}
    assert skipped.keys() == reasons.keys()
    assert all(reason in skipped[name] for name, reason in reasons.items())
    names = ["%2E%2E", "%E9%25", "g/near", "g/x", "hard", "soft/near", "soft/x"]
    assert {name: it[...].tolist() for name, it in store.arrays.items()} == {
        name: [7] for name in names
    }


def test_links_that_multiply_the_file_are_refused(file, store, monkeypatch):
    monkeypatch.setattr("chunkwell._formats.hdf5_links.MAX_REPEATS", 100)
    inner = file.create_group("0")
    for level in range(1, 40):
        outer = file.create_group(str(level))
        outer["a"] = outer["b"] = inner
        inner = outer
    with pytest.raises(cw.InvalidError, match="links repeat too much"):
        imported(file, store)


def test_only_what_was_written_is_copied(file, store):
    file.create_dataset("x", (1 << 40, 4), "i2", chunks=(8, 4), fillvalue=-1)[1 << 30] = 5
    imported(file, store)
    assert store.arrays["x"][(1 << 30) - 1 : (1 << 30) + 2, 0].tolist() == [-1, 5, -1]


@pytest.mark.parametrize("kind", ["regions", "unwritten", "filter"])
def test_a_dataset_that_cannot_be_kept_is_refused_by_name(file, store, kind):
    file["a"], path = [1], file.filename
    if kind == "regions":
        file.create_dataset("bad", (1,), h5py.regionref_dtype)
    elif kind == "unwritten":
        file.create_dataset("bad", (1 << 40,), h5py.string_dtype(), chunks=(8,))
    else:
        bad = file.create_dataset("bad", (4,), "u1", compression=60000, allow_unknown_filter=True)
        bad.id.write_direct_chunk((0,), b"1234")
    with pytest.raises(cw.UnsupportedError, match="the dataset 'bad'"):
        imported(file, store)
    assert list(store.arrays) == []
    assert [it[0] for it in convert.import_(path, store, skip_unsupported=True).skipped] == ["bad"]
    assert list(store.arrays) == ["a"]


def test_damage_names_its_dataset_and_leaves_no_store(file, tmp_path):
    file["a"], path = [1], Path(file.filename)
    chunk = file.create_dataset("b", data=np.arange(99), compression="gzip").id.get_chunk_info(0)
    file.close()
    contents = bytearray(path.read_bytes())
    contents[chunk.byte_offset + 9] ^= 0xFF
    for damaged, said in ((contents, "the dataset '/b'"), (contents[:999], "truncated")):
        path.write_bytes(damaged)
        command = [sys.executable, "-m", "chunkwell", "import", path, tmp_path / "out.cw"]
        done = subprocess.run(command, capture_output=True, text=True)
        assert (done.returncode, os.listdir(tmp_path)) == (1, ["data.h5"])
        assert said in done.stderr, done.stderr


def test_long_rows_take_flat_memory_and_show_progress(file, store):
    images = file.create_dataset("images", (400,), h5py.vlen_dtype("u1"))
    for row in range(400):
        images[row] = np.full(250_000, row % 256, "u1")
    reports = []
    tracemalloc.start()
    try:
        imported(file, store, progress=lambda done, total: reports.append((done, total)))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 50e6
    assert reports[-1][0] == reports[-1][1] > 0
    assert store.arrays["images"][399][-1] == 399 % 256


@pytest.mark.parametrize(
    "name",
    [
        "compound_datasets_earliest",
        "test_compressed_chunked_datasets_earliest",
        "test_file",
        "test_file_ext",
        "test_string_datasets_latest",
    ],
)
def test_public_files_read_back_as_h5py_reads_them(store, name):
    path = Path(os.environ.get("CHUNKWELL_SAMPLES", ""), "imports", "hdf5", f"{name}.hdf5")
    if not path.exists():
        pytest.skip(f"there is no sample {path.name}")
    convert.import_(path, store)
    assert len(store.arrays) > 0
    assert_all_equal(path, store)
