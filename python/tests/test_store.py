"""Stores and tables as mappings, and their errors."""

import array
import errno
import os
from collections.abc import MutableMapping

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import chunkwell as cw


def test_modes(tmp_path):
    path = tmp_path / "data.cw"
    for mode in ("r", "r+"):
        with pytest.raises(FileNotFoundError, match=r"data\.cw") as caught:
            cw.open(path, mode)
        assert isinstance(caught.value, cw.Error)
    assert not path.exists()
    with cw.open(path, "a") as store:
        store["k"] = b"v"
        store.create_table("t")
        store.create_array("x", data=[1])
    with pytest.raises(FileExistsError):
        cw.open(path, "x")
    for mode in ("r", "r+", "a"):
        with cw.open(os.fsencode(path), mode) as store:
            assert (store["k"], store.read_only, store.path) == (b"v", mode == "r", path)
    before = cw.open(path).read()
    with cw.open(path, "w") as store:
        assert (len(store), store.table_names(), list(store.arrays)) == (0, [], [])
    assert before["k"] == b"v"


def test_bad_arguments_create_nothing(tmp_path):
    with pytest.raises(ValueError, match="mode"):
        cw.open(tmp_path / "a", "rw")
    with pytest.raises(ValueError, match="verify"):
        cw.open(tmp_path / "a", "a", verify="often")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("mode", ["r", "a", "w"])
def test_another_kind_of_file_is_refused_and_kept(tmp_path, mode):
    path = tmp_path / "notes.txt"
    path.write_bytes(b"precious " * 9000)
    with pytest.raises(cw.NotAStoreError):
        cw.open(path, mode)
    assert path.read_bytes() == b"precious " * 9000


def test_os_errors_keep_their_number(store):
    with pytest.raises(cw.StorageError) as caught:
        cw.open(store.path / "below", "a")
    assert caught.value.errno == errno.ENOTDIR


@pytest.fixture(params=["store", "table", "transaction"])
def table(request, store):
    if request.param == "transaction":
        with store.write() as txn:
            yield txn.create_table("t")
    else:
        yield store if request.param == "store" else store.create_table("t")


def test_mapping(table):
    assert isinstance(table, MutableMapping)
    assert table and len(table) == 0 and table != {} and table in {table}
    table.update({"b": b"2", b"a": b"1"}, c=b"3")
    table[""] = b""
    assert dict(table) == {b"": b"", b"a": b"1", b"b": b"2", b"c": b"3"}
    assert list(reversed(table)) == [b"c", b"b", b"a", b""]
    assert (table.get("a"), table.get("z"), table.get("z", 5), table.get("")) == (
        b"1",
        None,
        5,
        b"",
    )
    assert table[bytearray(b"a")] == table[memoryview(b"a")] == table[np.str_("a")] == b"1"
    assert table.get_many(iter(["c", b"z", "", "c"])) == [b"3", None, b"", b"3"]
    assert (table.pop("a"), table.pop("a", None), table.popitem()) == (b"1", None, (b"", b""))
    assert (table.setdefault("b", b"x"), table.setdefault("é", b"x")) == (b"2", b"x")
    assert "é".encode() in table and (b"b", b"2") in table.items() and b"3" in table.values()
    for call in (table.__getitem__, table.__delitem__, table.pop, table.view, table.value_len):
        with pytest.raises(KeyError) as caught:
            call("z")
        assert isinstance(caught.value, cw.Error) and caught.value.args == ("z",)
    table.clear()
    with pytest.raises(KeyError):
        table.popitem()


def test_positions(table):
    table.update((f"{i:03}", bytes([i])) for i in range(200))
    assert table.nth(np.int32(5)) == (b"005", b"\5") and table.nth(-1)[0] == b"199"
    assert table.nth_many(np.array([7, -200, 7], "i2")) == [table.nth(i) for i in (7, 0, 7)]
    assert table.nth_many(range(200)) == list(table.items())
    assert (table.rank("005"), table.rank("0055"), table.rank("x")) == (5, 6, 200)
    for index in (200, -201, 10**30):
        with pytest.raises(cw.IndexingError):
            table.nth(index)
        with pytest.raises(cw.IndexingError):
            table.nth_many([0, index])


KEYS = st.lists(st.sampled_from(b"\0a\xff"), max_size=3).map(bytes)


@given(st.sets(KEYS), st.none() | KEYS, st.none() | KEYS, st.none() | KEYS, st.booleans())
def test_ranges_match_a_sorted_list(table, keys, prefix, start, stop, reverse):
    table.clear()
    table.update((key, key * 2) for key in keys)
    inside = [k for k in keys if k.startswith(prefix or b"") and k >= (start or b"")]
    expected = sorted((k for k in inside if stop is None or k < stop), reverse=reverse)
    span = {"prefix": prefix, "start": start, "stop": stop}
    view = table.keys(**span, reverse=reverse)
    assert list(view) == expected and list(reversed(view)) == expected[::-1]
    assert len(view) == len(expected) and {k for k in keys if k in view} == set(expected)
    assert list(table.values(**span, reverse=reverse)) == [k * 2 for k in expected]
    assert list(table.items(**span, reverse=reverse)) == [(k, k * 2) for k in expected]
    assert table.delete_range(**span) == len(expected)
    assert set(table) == keys - set(expected)


def test_the_longest_keys_are_iterated_and_longer_ones_refused(table):
    keys = [bytes([i]) * 1024 for i in range(9)]
    table.update(dict.fromkeys(keys, b""))
    with pytest.raises(cw.InvalidError, match=r"1,?025"):
        table[b"k" * 1025] = b""
    assert list(table) == keys and b"k" * 1025 not in table


def test_any_buffer_is_a_value(table):
    grid = np.arange(12, dtype=">i4").reshape(3, 4)
    large = np.random.default_rng(0).bytes(3 << 20)
    records = np.ones(2, [("Of", "i2")])
    values = [bytearray(b"ab"), array.array("h", [1]), grid, grid.T, grid[::2], np.float32(1)]
    for value in [*values, np.empty(0), large, bytearray(large), records]:
        table["k"] = value
        assert table["k"] == table.view("k") == memoryview(value).tobytes()
    table["k"] = large
    assert table.get_many(["k", "k"]) == [large, large] and table.value_len("k") == len(large)
    assert table.get_part("k", 70_000, 1 << 40) == large[70_000:]
    assert table.get_part("k", 9, 2) == b"" and table.get_part("k", -9, -2) == large[-9:-2]


def test_wrong_types_are_refused(table):
    for key in (1, np.int64(1), None, ("a",)):
        with pytest.raises(cw.WrongTypeError, match="key"):
            table[key] = b""
    for value in ("text", 1, None, [1], np.array([b"an address"], object)):
        with pytest.raises(cw.WrongTypeError, match="value"):
            table["k"] = value
    with pytest.raises(TypeError, match="one key"):
        table.get_many("abc")
    assert len(table) == 0


def test_update_is_one_commit_or_none(store):
    before = store.read().commit_number
    store.update({"a": b"", "b": b""})
    with pytest.raises(TypeError):
        store.update({"c": b"", "d": "text"})
    assert list(store) == [b"a", b"b"] and store.read().commit_number == before + 1


def test_an_iteration_sees_one_commit(store):
    store.update((f"{i:04}", b"old") for i in range(3000))
    values = iter(store.values())
    store.clear()
    assert list(values) == [b"old"] * 3000


def test_tables(store):
    store["k"] = b"main"
    labels = store.create_table("labels")
    labels["k"] = b"7"
    store.clear()
    assert store.create_table("labels")["k"] == store.table("labels")["k"] == b"7"
    assert store.table_names() == ["labels"] and "'labels'" in repr(labels)
    with pytest.raises(cw.WrongTypeError):
        store.table(None)
    store.drop_table("labels")
    assert "dropped" in repr(labels)
    for call in (store.table, store.drop_table, labels.__getitem__):
        with pytest.raises(cw.NotFoundError, match="labels"):
            call("labels")


def test_read_only_handles_and_snapshots_refuse_writes(store):
    store.create_array("x", data=[1])
    for reader in (cw.open(store.path), store.read()):
        with pytest.raises(cw.ReadOnlyError):
            reader["k"] = b""
        with pytest.raises(PermissionError):
            reader.arrays["x"][0] = 2
    assert len(store) == 0


def test_a_closed_store_says_so(store):
    x = store.create_array("x", data=[1])
    assert x[0] == 1 and "0 keys, 0 tables, 1 arrays" in repr(store)
    store.close()
    store.close()
    assert store.closed and store and all("closed" in repr(it) for it in (store, x, store.arrays))
    for call in (store.__len__, store.read, store.write, store.sync, store.check, lambda: x[0]):
        with pytest.raises(ValueError, match="closed"):
            call()


def test_sync_stats_and_copy(store, tmp_path):
    store["k"] = b"v"
    assert store.stats()["durable_commit"] < store.stats()["commit"]
    store.sync()
    store.release()
    assert store.stats()["durable_commit"] == store.stats()["commit"]
    store.copy_to(tmp_path / "copy.cw")
    assert cw.open(tmp_path / "copy.cw").check()["entries"] == 1
    with pytest.raises(FileExistsError):
        store.copy_to(tmp_path / "copy.cw")


def test_damage_raises_on_every_kind_of_read(tmp_path):
    path, value = tmp_path / "data.cw", b"a value to damage" * 1000
    row = np.frombuffer(b"a row to damage!" * 1000, "u1")
    with cw.open(path, "x") as store:
        store["k"] = value
        store.create_array("x", data=row[None])
    path.write_bytes(path.read_bytes().replace(b"to damage", b"to dam4ge"))
    store = cw.open(path)
    x = store.arrays["x"]
    for read in (
        lambda: store["k"],
        lambda: store.view("k"),
        lambda: store.get_many(["k"]),
        lambda: list(store.items()),
        lambda: x[0],
        lambda: x.view[0],
        lambda: x[[0]],
        lambda: cw.Dataset(store)[0],
        lambda: list(cw.Loader(cw.Dataset(x))),
        store.check,
    ):
        with pytest.raises(cw.CorruptionError):
            read()
    assert list(store) == [b"k"]


@pytest.mark.parametrize(
    ("slip", "remedy"),
    [
        (lambda store: cw.Store(store.path), "chunkwell.open"),
        (lambda store: cw.Dataset(store.path), "chunkwell.open"),
        (lambda store: cw.Dataset(store, "prefix/"), "must be a function"),
        (lambda store: cw.open(store.path).update(k=b"v"), "mode 'r\\+' or 'a'"),
        (lambda store: cw.open(store.path.parent / "no" / "such.cw", "a"), "create its folder"),
        (lambda store: cw.open(store.path.parent), "chunkwell pack"),
        (lambda store: store.prefetch("key"), "list of keys"),
        (lambda store: store.arrays.__setitem__("x", [1]), "create_array"),
    ],
)
def test_a_newcomers_slip_is_told_its_remedy(store, slip, remedy):
    with pytest.raises(cw.Error, match=remedy):
        slip(store)


@pytest.mark.parametrize(
    "value",
    [np.str_("cat"), np.array("cat"), np.array(["cat"]), np.ma.array([1, 2], mask=[0, 1])],
    ids=["string", "0-d text", "text", "masked"],
)
def test_a_buffer_that_is_not_what_the_value_shows_warns(store, value):
    with pytest.warns(cw.LossyCastWarning) as caught:
        store["k"] = value
    assert caught[0].filename == __file__ and store["k"] == memoryview(value).tobytes()


def test_a_part_that_is_read_in_pieces(store):
    value = np.arange(17 << 20, dtype="u4").tobytes()
    store["k"] = value
    assert store.get_part("k", 3, -5) == value[3:-5]
