"""Tags: the mapping, everything that reads at one, and pickles of those."""

import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime

import numpy as np
import pytest

import chunkwell as cw
from chunkwell import convert

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


def write_version(store, number):
    with store.write() as txn:
        txn["key"] = bytes([number]) * 5000
        txn.create_table("table")["key"] = bytes([number])
        txn.create_array("x", data=np.full((8, 1000), number), overwrite=True)
        txn.create_records("rows", {"text": [str(number)] * 8}, overwrite=True)
        txn.attrs["version"] = number


def churn(store):
    for number in range(100, 106):
        write_version(store, number)


def parts_of(root):
    x, rows = root.arrays["x"], root.records("rows")
    return root, root.table("table"), x, rows, cw.Dataset(x), root.attrs


def versions_in(parts):
    root, table, x, rows, data, attrs = parts
    found = root["key"][-1], table["key"][0], x[7, -1], rows[3]["text"], data[2][0]
    return {int(number) for number in (*found, attrs["version"])}


@pytest.fixture
def tagged(store):
    for number in (1, 2):
        write_version(store, number)
        store.tag(f"v{number}")
    churn(store)
    return store


@pytest.fixture(params=["open", "read"])
def at_tag(request, tagged):
    if request.param == "read":
        return lambda name: tagged.read(tag=name)
    return lambda name: cw.open(tagged.path, tag=name)


def test_tags_are_a_mapping_in_the_order_that_they_were_made(store):
    store["key"], began = b"value", datetime.now(UTC)
    with store.read() as snap:
        named = snap.id, snap.commit_number
    tag = store.tag("z", message="naïve \x1b[2J")
    assert (tag.name, tag.message, tag.dead) == ("z", "naïve \x1b[2J", False)
    assert (tag.id, tag.commit) == named and began <= tag.time <= datetime.now(UTC)
    assert store.stats()["unsynced_bytes"] == 0

    other = store.tag("a")
    assert list(store.tags.items()) == [("z", tag), ("a", other)] and len(store.tags) == 2
    assert store.read(tag="z").id == tag.id != other.id and "\x1b" not in repr(tag)
    assert pickle.loads(pickle.dumps(store.tags)) == {"z": tag, "a": other}
    del store.tags["z"]
    assert "z" not in store.tags and 1 not in store.tags and store.tags.get("a") == other
    assert repr(store.tags) == "<chunkwell.Tags ['a']>"


def test_mistakes_are_named_and_change_nothing(tagged):
    commit = tagged.read().id
    for error, words, call in [
        (cw.NotFoundError, '"v1", "v2"', lambda: tagged.tags["v3"]),
        (cw.NotFoundError, '"v1", "v2"', lambda: tagged.tags.__delitem__("v3")),
        (cw.NotFoundError, '"v1", "v2"', lambda: tagged.read(tag="")),
        (cw.NotFoundError, '"v1", "v2"', lambda: cw.open(tagged.path, tag="v3")),
        (cw.ExistsError, '"v1", "v2"', lambda: tagged.tag("v1")),
        (cw.InvalidError, "empty", lambda: tagged.tag("")),
        (cw.InvalidError, "limit is 1000", lambda: tagged.tag("é" * 501)),
        (cw.InvalidError, "limit is 16384", lambda: tagged.tag("v3", "m" * 16385)),
        (cw.InvalidError, "mode must be 'r'", lambda: cw.open(tagged.path, "w", tag="v1")),
        (cw.WrongTypeError, "name must be a str", lambda: tagged.tag(3)),
        (cw.WrongTypeError, "name must be a str", lambda: tagged.read(tag=0)),
        (cw.WrongTypeError, "message must be a str", lambda: tagged.tag("v3", b"text")),
        (cw.ReadOnlyError, "read-only", lambda: cw.open(tagged.path).tag("v3")),
        (cw.PathNotFoundError, "absent", lambda: cw.open(f"{tagged.path}-absent", tag="v1")),
    ]:
        with pytest.raises(error, match=words):
            call()
    with tagged.write(), pytest.raises(cw.TransactionError):
        tagged.tag("inside")
    assert tagged.read().id == commit


def test_everything_reads_at_a_tag_and_nothing_writes(tagged, at_tag):
    with at_tag("v1") as old:
        parts = parts_of(old)
        del tagged.tags["v1"]
        churn(tagged)
        assert versions_in(parts) == {1} and old.read_only
        assert [np.sum(batch) for batch in cw.Loader(parts[4], 8)] == [8000]
        with pytest.raises(cw.ReadOnlyError):
            old["key"] = b""
        with pytest.raises(cw.ReadOnlyError):
            old.arrays["x"][0] = 0
    with pytest.raises(cw.ClosedError):
        parts[2][0]


def test_a_store_at_a_tag_checks_and_copies_that_commit(tagged, tmp_path):
    old = pickle.loads(pickle.dumps(cw.open(tagged.path, tag="v1")))
    assert type(old) is cw.Store and "at tag" not in repr(tagged)
    assert "at tag 'v1'" in repr(old) and list(old.tags) == ["v1", "v2"]
    assert old.read().id == old.tags["v1"].id and old.check()["commit"] == old.tags["v1"].commit
    assert versions_in(parts_of(old.read(tag="v2"))) == {2}
    old.copy_to(tmp_path / "copy.cw")
    assert versions_in(parts_of(cw.open(tmp_path / "copy.cw"))) == {1}
    assert tagged.check()["tags"] == 2 and tagged.check()["tag_bytes"] > 2 * 64_000


def test_emptying_a_store_keeps_its_tags(tagged):
    with cw.open(tagged.path, "w") as emptied:
        assert len(emptied) == len(emptied.arrays) == 0
        churn(emptied)
        assert versions_in(parts_of(emptied.read(tag="v2"))) == {2}


def versions_in_pickle(saved):
    return versions_in(pickle.loads(saved))


@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_a_worker_gets_the_tags_commit_or_an_error_and_never_its_namesake(tagged, method):
    # The worker starts first, so that it inherits no snapshot of the tag.
    with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
        pool.submit(int).result()
        with cw.open(tagged.path, tag="v1") as opened, tagged.read(tag="v1") as snap:
            saved = [pickle.dumps(parts_of(root)) for root in (opened, snap)]
        assert list(pool.map(versions_in_pickle, saved)) == [{1}, {1}]

        with tagged.read(tag="v1"):
            del tagged.tags["v1"]
            tagged.tag("v1")
            churn(tagged)
            assert list(pool.map(versions_in_pickle, saved)) == [{1}, {1}]
        for one in saved:
            with pytest.raises(cw.ExpiredError):
                pool.submit(versions_in_pickle, one).result()


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_a_forked_child_keeps_a_tag_that_its_parent_deletes(tagged, at_tag):
    context, old = multiprocessing.get_context("fork"), at_tag("v1")
    deleted = context.Event()

    def read():
        assert deleted.wait(60) and versions_in(parts_of(old)) == {1}

    child = context.Process(target=read)
    child.start()
    old.close()
    del tagged.tags["v1"]
    churn(tagged)
    deleted.set()
    child.join()
    assert child.exitcode == 0


def test_conversions_read_at_a_tag(tagged, at_tag, tmp_path):
    convert.export(at_tag("v1"), tmp_path / "x.npy", name="x")
    convert.unpack(at_tag("v2"), tmp_path / "files")
    assert np.load(tmp_path / "x.npy").max() == 1 and (tmp_path / "files/key").read_bytes()[0] == 2


def test_merging_never_takes_the_newest_commit_for_a_tag(tagged, tmp_path):
    old, merged = cw.open(tagged.path, tag="v1"), tmp_path / "merged.cw"
    with pytest.raises(cw.InvalidError, match="tag='v1'"):
        convert.merge(merged, [old])
    with pytest.warns(cw.Warning, match="a merge keeps none"):
        convert.merge(merged, [old, tagged.path], tag="v1")
    assert np.array_equal(cw.open(merged).arrays["x"][...], np.ones((16, 1000)))
    del tagged.tags["v1"]
    tagged.tag("v1")
    with pytest.raises(cw.InvalidError):
        convert.merge(tmp_path / "other.cw", [old], tag="v1")


def test_zarr_reads_at_a_tag(tagged, at_tag):
    zarr = pytest.importorskip("zarr", reason="zarr is not installed")
    from chunkwell.zarr import ChunkwellStore, view

    assert zarr.open_array(view(at_tag("v1")), path="x", mode="r")[0, 0] == 1
    newest = ChunkwellStore(tagged, table="zarr")
    array = zarr.create_array(newest, data=np.arange(4))
    tagged.tag("zarr")
    array[:] = 0
    old = ChunkwellStore(tagged.path, table="zarr", tag="zarr")
    del tagged.tags["zarr"]
    assert old.read_only and old != newest and "tag='zarr'" in repr(old)
    old.close()
    for twin in (old, pickle.loads(pickle.dumps(old)), old.with_read_only(True)):
        assert twin == old and zarr.open_array(twin, mode="r")[:].tolist() == [0, 1, 2, 3]
