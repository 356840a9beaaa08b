"""Ragged arrays, packed text and nulls."""

import pickle
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import chunkwell as cw
from chunkwell import convert

ROWS = [[1, 2, 3], [4], [], [5, 6]]


@pytest.fixture
def tokens(store):
    array = store.create_array("tokens", shape=(0, None), dtype="u2")
    array.append(ROWS)
    return array


def test_rows_come_back_as_arrays_and_batches_as_ragged(tokens):
    assert (tokens.shape, tokens.ndim, len(tokens), tokens.size) == ((4, None), 2, 4, 6)
    assert (tokens[0].dtype, tokens[-1].tolist(), tokens[2].shape) == ("u2", [5, 6], (0,))
    batch = tokens[[1, 0]]
    assert isinstance(batch, cw.Ragged) and len(batch) == 2
    assert (batch.values.tolist(), batch.offsets.tolist()) == ([4, 1, 2, 3], [0, 1, 4])
    assert batch[-1].tolist() == [1, 2, 3] and batch.values.flags.writeable
    assert [row.tolist() for row in tokens] == ROWS
    assert [row.tolist() for row in reversed(tokens)] == ROWS[::-1]
    assert "(4, None)" in repr(tokens)


@pytest.mark.parametrize(
    "key",
    [
        np.s_[:],
        np.s_[1:3],
        np.s_[::-2],
        np.s_[3:1],
        np.s_[9:],
        [],
        [3, -1, 0],
        np.array([2, 0], "i1"),
        np.array([True, False, False, True]),
        range(1, 3),
    ],
    ids=str,
)
def test_an_array_and_its_batches_select_rows_as_numpy_does(tokens, key):
    expected = [ROWS[i] for i in np.arange(4)[key]]
    assert tokens[key].tolist() == tokens[:][key].tolist() == tokens[key, :].tolist() == expected


def test_a_part_of_one_row_is_read_and_written(tokens):
    tokens[0, 1:] = 9
    assert (tokens[0, ::-1].tolist(), tokens[0, 0]) == ([9, 9, 1], 1)
    for key in [np.s_[:, 0], np.s_[0, 0, 0], 4, [0, -5], [[0]], np.array([True]), 0.5]:
        with pytest.raises(IndexError):
            tokens[key]


def test_rows_change_their_length_and_the_array_its_number_of_rows(tokens):
    tokens[0] = [7]
    tokens[[3, 2]] = [range(5000), np.array([8.0])]
    tokens.resize(3)
    tokens.resize((4, None))
    assert tokens[...].tolist() == [[7], [4], [8], []]
    for shape in [(4, 2), (3,), (3, None, None)]:
        with pytest.raises(cw.InvalidError, match="first axis"):
            tokens.resize(shape)
    with pytest.raises(cw.InvalidError, match="first axis"):
        tokens.resize(3, 2)
    assert len(tokens) == 4
    with pytest.raises(cw.WrongTypeError, match="must be an integer"):
        tokens.resize((None, None))
    with pytest.raises(cw.InvalidError, match="1 rows to 2"):
        tokens[:2] = [[1]]


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ([70000], "row 300"),
        (np.array([-1]), "row 300.*range"),
        ([0.5], "row 300.*fraction"),
        (["a"], "row 300"),
        ([[1]], "row 300 has shape"),
        (5, "row 300.*put it in a list"),
        (None, "row 300 is None"),
        ([1, None], "row 300"),
        (np.ma.array([1, 2], mask=[0, 1]), "row 300.*missing"),
    ],
    ids=str,
)
def test_a_row_that_would_change_is_refused_and_nothing_is_stored(store, tokens, bad, message):
    with store.write() as txn:
        with pytest.raises((cw.InvalidError, cw.WrongTypeError), match=message):
            txn.arrays["tokens"].append([[1]] * 300 + [bad])
        txn.arrays["tokens"].append([[9]])
    assert tokens[:].tolist() == [*ROWS, [9]]


def test_a_refused_creation_leaves_what_was_there(store, tokens):
    with store.write() as txn:
        for path in ["tokens", "new/group/x"]:
            with pytest.raises(cw.InvalidError):
                txn.create_array(path, (0, None), "u1", data=[[1], [256]], overwrite=True)
    assert (list(store.arrays), store.arrays.groups()) == (["tokens"], [])
    assert tokens[:].tolist() == ROWS


def test_rows_come_from_generators_batches_and_other_arrays(store, tokens):
    def reusing():
        row = np.zeros(2, "u2")
        for i in range(600):
            row[:] = i
            yield row

    more = store.create_array("more", data=tokens)
    more.append(reusing())
    more.append(tokens[[3]])
    more.append(np.ones((2, 3), "i8"))
    more.append(more)
    expected = [*ROWS, *([i, i] for i in range(600)), [5, 6], [1, 1, 1], [1, 1, 1]]
    assert (more.dtype, more[:].tolist()) == ("u2", expected * 2)


def test_rows_are_ragged_along_several_axes(store):
    images = store.create_array("images", shape=(0, None, None, 3), dtype="u1", codec="lz4")
    rows = [np.arange(h * w * 3).reshape(h, w, 3) % 251 for h, w in [(2, 1), (0, 4), (90, 70)]]
    images.append(rows)
    assert [row.shape for row in images[:]] == [row.shape for row in rows]
    assert all(map(np.array_equal, images, rows))
    padded = images[:2].padded(7)
    assert padded.shape == (2, 2, 4, 3)
    assert np.array_equal(padded[0, :, :1], rows[0]) and (padded[1] == 7).all()
    with pytest.raises(cw.InvalidError, match=r"shape \(2, 2, 4\)"):
        images.append([np.zeros((2, 2, 4))])


def test_padding_follows_the_ragged_axis_and_cuts_nothing_unasked(store, tokens):
    batch = tokens[:2]
    assert batch.padded().tolist() == [[1, 2, 3], [4, 0, 0]]
    assert batch.padded(value=9, length=4).tolist() == [[1, 2, 3, 9], [4, 9, 9, 9]]
    assert batch.padded(length=2, truncate=True).tolist() == [[1, 2], [4, 0]]
    assert tokens[[]].padded().shape == (0, 0)
    for refused in [{"length": 2}, {"value": 0.5}, {"length": -1}]:
        with pytest.raises(cw.InvalidError):
            batch.padded(**refused)
    mels = store.create_array("mels", (None, 2, None), data=[np.ones((2, 1)), np.ones((2, 3))])
    assert mels[:].padded(length=5).sum(1).tolist() == [[2, 0, 0, 0, 0], [2, 2, 2, 0, 0]]


def test_a_view_is_read_only_and_outlives_a_change(store, tokens):
    tokens.append([np.arange(70000) % 9])
    short, long = tokens.view[0], tokens.view[4]
    tokens[[0, 4]] = [[0], [0]]
    assert (short.tolist(), long.shape, short.flags.writeable) == ([1, 2, 3], (70000,), False)
    with store.write() as txn:
        assert not txn.arrays["tokens"].view[1].flags.writeable
    blobs = store.create_array("blobs", data=[b"abc", None], packed=True)
    assert (bytes(blobs.view[0]), blobs.view[1]) == (b"abc", None)
    for view, key in [
        (tokens.view, slice(2)),
        (store.create_array("t", data=["a"], packed=True).view, 0),
    ]:
        with pytest.raises(cw.UnsupportedError):
            view[key]


def test_arrays_and_batches_pickle(tokens):
    tokens.attrs["vocabulary"] = 7
    copy = pickle.loads(pickle.dumps(tokens))
    assert (copy[:], copy.attrs["vocabulary"]) == (pickle.loads(pickle.dumps(tokens[:])), 7)
    assert tokens[:2] != tokens[2:]


@pytest.mark.parametrize(
    "parts",
    [
        ([1], [0, 2]),
        ([1], [1, 1]),
        ([1, 2], [0, 2, 1, 2]),
        ([[1]], [0, 1]),
        ([1], [0.0, 1.0]),
        ([], []),
    ],
)
def test_a_batch_whose_parts_do_not_fit_is_refused(parts):
    with pytest.raises(cw.InvalidError):
        cw.Ragged(*parts)


@pytest.mark.parametrize("codec", [None, "zstd"])
def test_packed_text_and_bytes_keep_nulls_apart_from_empty_ones(store, codec):
    for rows in [["a", None, "", "é\0" * 9000], [b"a\0", None, b"", bytes(range(256)) * 200]]:
        x = store.create_array("x", data=rows, packed=True, codec=codec, overwrite=True)
        assert x[:].tolist() == list(x) == [x[i] for i in range(4)] == rows
        x[0], x[1:3] = None, rows[0]
        x.append(rows[2])
        assert x[[4, 0, 1, 2]].tolist() == [rows[2], None, rows[0], rows[0]]
        assert x[:].dtype == x.dtype
        with pytest.raises(cw.WrongTypeError, match="row 1 is int"):
            x.append([rows[0], 1])


def test_a_null_among_numbers_never_becomes_a_value(store):
    big = 2**60 + 1
    x = store.create_array("x", data=[big, None], packed=True)
    x.append(np.ma.array([3, 4], mask=[1, 0]))
    x.append(5)
    assert (x.dtype, x[0], x[1]) == ("i8", big, None)
    assert np.ma.isMaskedArray(x[:1]) and x[:].tolist() == list(x) == [big, None, None, 4, 5]
    assert (x == 0).tolist() == [False, None, None, False, False]
    with pytest.raises(cw.InvalidError, match="nulls"):
        np.asarray(x)
    assert np.asarray(store.create_array("whole", data=[1], packed=True)).tolist() == [1]
    assert store.create_array("copy", data=x)[:].tolist() == x[:].tolist()


def test_rows_of_a_fixed_shape_may_be_null(store):
    x = store.create_array("x", data=[[1, 2], None, [3, 4]], packed=True)
    x[2, 0] = 7
    x[0] = 0
    assert (x.shape, x[1], x[:, 0].tolist()) == ((3, 2), None, [0, None, 7])
    assert store.create_array("big", data=[[2**63 + 1], [1, 2]], packed=True)[0] == 2**63 + 1
    ragged = store.create_array("ragged", data=[[1], None, []], packed=True)
    assert ragged[:].tolist() == [[1], None, []]
    assert ragged[:].padded(9).tolist() == [[1], [None], [9]]


def test_json_holds_python_values(store):
    values = [{"a": [1, "b"]}, ["x", "y"], {1: Decimal("1.50")}, None, "text"]
    x = store.create_array("x", dtype="json", data=values)
    x[4] = [2**70]
    assert x[:].tolist() == list(x) == [*values[:4], [2**70]]


@pytest.mark.parametrize("dtype", ["f2", "bfloat16", "c16", "bool", "M8[s]", "S3"])
def test_every_fixed_type_can_be_ragged(store, dtype):
    x = store.create_array("x", (0, None), dtype, codec="zstd", shuffle=True)
    row = np.array([1, 0, 1]).astype(x.dtype)
    x.append([row, row[:1], []])
    assert x[:].values.tobytes() == row.tobytes() + row[:1].tobytes()


def test_merge_joins_packed_arrays_and_promotes_plain_ones(tmp_path):
    for name, rows, labels in [("a", ROWS, [1]), ("b", [[9]], [None, 2])]:
        with cw.open(tmp_path / name, "x") as part:
            part.create_array("tokens", (0, None), "u2", data=rows)
            part.create_array("labels", data=labels, packed=None in labels)
    convert.merge(tmp_path / "all", [tmp_path / "a", tmp_path / "b"])
    with cw.open(tmp_path / "all") as joined:
        assert joined.arrays["tokens"][:].tolist() == [*ROWS, [9]]
        assert joined.arrays["labels"][:].tolist() == [1, None, 2]


@pytest.mark.parametrize("suffix", ["zarr", "npy"])
@pytest.mark.parametrize("data", [ROWS, [1, None], ["a", None]], ids=str)
def test_an_export_that_cannot_hold_the_rows_refuses(store, tmp_path, data, suffix):
    store.create_array("odd", data=data, packed=True)
    with pytest.raises(cw.Error, match='"odd"'):
        convert.export(store, tmp_path / f"out.{suffix}")
    assert not (tmp_path / f"out.{suffix}").exists()


def test_the_first_release_refuses_them_by_name_and_keeps_them_in_a_copy(
    store, tokens, run_released, tmp_path
):
    tokens.append([np.arange(9000)])
    store.create_array("titles", data=["a", None], packed=True, codec="zstd")
    store.create_array("plain", data=["a"])
    store.sync()
    printed = run_released(
        """
        import sys, chunkwell as cw
        with cw.open(sys.argv[1], "r+") as store:
            for name in ("tokens", "titles"):
                try:
                    store.arrays[name]
                except cw.UnsupportedError as error:
                    print(error)
            store.arrays["plain"].append(["b"])
            store.check()
            store.copy_to("copy.cw")
        """,
        store.path,
    )
    assert 'array "tokens"' in printed and 'array "titles"' in printed
    for path in (store.path, tmp_path / "copy.cw"):
        with cw.open(path) as kept:
            assert kept.arrays["tokens"][:].tolist() == [*ROWS, list(range(9000))]
            assert kept.arrays["tokens"].view[0].tolist() == ROWS[0]
            assert list(kept.arrays["titles"]) + list(kept.arrays["plain"]) == ["a", None, "a", "b"]


def test_salvage_keeps_the_blocks_around_a_damaged_one(tmp_path):
    rows = [np.random.default_rng(i).integers(0, 256, 1000, "u1") for i in range(12)]
    with cw.open(path := tmp_path / "data.cw", "x") as store:
        store.create_array("x", data=cw.Ragged.from_rows(rows))
    path.write_bytes(path.read_bytes().replace(rows[5].tobytes(), bytes(1000)))
    with cw.open(path) as store, pytest.raises(cw.CorruptionError, match="rows 4 to 7"):
        store.arrays["x"][4]
    command = [sys.executable, "-m", "chunkwell", "copy", "--salvage", path, tmp_path / "saved.cw"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert 'array "x"' in done.stdout + done.stderr
    with cw.open(tmp_path / "saved.cw") as saved:
        assert saved.arrays["x"][:] == cw.Ragged.from_rows([*rows[:4], *[[]] * 4, *rows[8:]])


rows = st.lists(st.integers(0, 255), max_size=4) | st.integers(900, 2300).map(lambda n: [n % 7] * n)
steps = st.lists(st.tuples(st.integers(0, 40), st.lists(st.none() | rows, max_size=6)), max_size=8)


@settings(max_examples=40)
@given(steps)
def test_a_ragged_array_is_a_list(store, steps):
    x, model = store.create_array("x", (0, None), "u1", packed=True, overwrite=True), []
    for at, new in steps:
        if at + len(new) <= len(model):
            x[at : at + len(new)] = model[at : at + len(new)] = new
        elif at % 4:
            x.append(new)
            model += new
        else:
            x.resize(at)
            model = (model + [[]] * at)[:at]
        assert x[:].tolist() == model
