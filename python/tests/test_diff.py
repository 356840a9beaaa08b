"""Comparing versions, going back to one, and copying them."""

import pickle

import numpy as np
import pytest

import chunkwell as cw
from chunkwell import Change


@pytest.fixture
def versions(tmp_path):
    """A store with the tags "v1" and "v2"."""
    with cw.open(tmp_path / "data.cw", "x") as store:
        store["cat"], store["eel"] = b"meow", b""
        store.create_array("y", data=np.arange(100_000), codec="zstd")
        store.tag("v1", "as collected")
        with store.write() as txn:
            txn["cat"] = b"purr"
            del txn["eel"]
            txn.create_table("names")["0"] = b"cat"
            txn.arrays["y"][[7, 8, 9, 50_000]] = [0, 0, 9, 0]
            txn.arrays["y"].append([1, 2])
            txn.arrays["y"].attrs["fixed"] = True
            txn.attrs["version"] = 2
        store.tag("v2")
        yield store


def test_changes_come_in_order(versions):
    assert list(versions.diff("v1", "v2")) == [
        Change("changed", "key", key=b"cat"),
        Change("removed", "key", key=b"eel"),
        Change("added", "table", table="names"),
        Change("added", "key", table="names", key=b"0"),
        Change("changed", "rows", array="y", rows=range(7, 9)),
        Change("changed", "rows", array="y", rows=range(50_000, 50_001)),
        Change("added", "rows", array="y", rows=range(100_000, 100_002)),
        Change("added", "attribute", group="", attribute="version"),
        Change("added", "attribute", array="y", attribute="fixed"),
    ]


def test_a_version_is_a_tag_a_snapshot_or_the_newest_commit(versions):
    snapshot = versions.read()
    versions["dog"] = b"woof"
    added = Change("added", "key", key=b"dog")
    for old in ["v2", versions.tags["v2"], snapshot]:
        assert list(versions.diff(old)) == list(versions.diff(old, None)) == [added]
    assert [change.change for change in versions.diff(None, "v2")] == ["removed"]
    assert (
        repr(pickle.loads(pickle.dumps(added))) == "Change(change='added', kind='key', key=b'dog')"
    )


def test_bad_versions_are_refused_at_the_call(versions):
    with pytest.raises(cw.NotFoundError, match=r"v1.*v2"):
        versions.diff("v1", "v3")
    with pytest.raises(cw.WrongTypeError, match="tag"):
        versions.diff(1)
    with pytest.raises(cw.WrongTypeError, match="tag"):
        versions.restore(None)
    tag = versions.tags["v1"]
    del versions.tags["v1"]
    versions.tag("v1")
    with pytest.raises(cw.ExpiredError, match="no longer"):
        versions.restore(tag)


def test_a_comparison_keeps_its_commits_while_the_store_changes(versions):
    versions.update({f"{number:05}": b"new" for number in range(3000)})
    changes = versions.diff("v2")
    del versions.tags["v2"]
    for change in (first := next(changes), *changes):
        del versions[change.key]
    assert (first.key, list(versions)) == (b"00000", [b"cat"])


def test_records_differ_by_column(tmp_path):
    with cw.open(tmp_path / "data.cw", "x") as store:
        rows = [{"text": f"sample {n}", "tokens": list(range(n % 7 + 1))} for n in range(5000)]
        train = store.create_records("train", rows)
        store.tag("v1")
        train["text"][1234] = "much longer than before " * 300
        train["tokens"][4321] = [5]
        found = [(change.array, change.rows) for change in store.diff("v1")]
        assert found == [("train/text", range(1234, 1235)), ("train/tokens", range(4321, 4322))]


def test_restore_goes_back_and_forth(versions):
    y, snapshot = versions.arrays["y"], versions.read()
    assert len(y) == 100_002
    versions.restore("v1")
    assert dict(versions) == {b"cat": b"meow", b"eel": b""}
    assert np.array_equal(y[:], np.arange(100_000))
    assert (versions.table_names(), dict(y.attrs), list(versions.tags)) == ([], {}, ["v1", "v2"])
    versions.restore(snapshot)
    assert list(versions.diff("v2")) == []
    versions.check()
    with cw.open(versions.path) as reader, pytest.raises(cw.ReadOnlyError):
        reader.restore("v1")


def test_a_copy_keeps_tags_unless_told_not_to(versions, tmp_path):
    versions.copy_to(tmp_path / "all.cw")
    versions.copy_to(tmp_path / "newest.cw", tags=False)
    with cw.open(tmp_path / "all.cw") as copy, cw.open(tmp_path / "newest.cw") as newest:
        assert list(copy.diff("v1", "v2")) == list(versions.diff("v1", "v2"))
        assert (copy.tags["v1"].time, copy.tags["v1"].message) == (
            versions.tags["v1"].time,
            "as collected",
        )
        assert list(versions.diff(newest.read())) == []
        assert (newest.stats()["tags"], newest.stats()["tag_bytes"]) == (0, 0)
        assert copy.stats()["tags"] == 2
        assert copy.stats()["tag_bytes"] > 0


def test_the_first_release_writes_only_a_copy_without_tags(versions, tmp_path, run_released):
    versions.copy_to(tmp_path / "all.cw")
    versions.copy_to(tmp_path / "newest.cw", tags=False)
    program = """
import sys, chunkwell as cw
tagged, plain = sys.argv[1:]
assert cw.open(tagged)["cat"] == b"purr"
try:
    cw.open(tagged, "r+")["dog"] = b"woof"
except cw.Error:
    with cw.open(plain, "r+") as store:
        store["dog"] = b"woof"
        store.check()
"""
    run_released(program, tmp_path / "all.cw", tmp_path / "newest.cw")
    with cw.open(tmp_path / "all.cw") as tagged, cw.open(tmp_path / "newest.cw") as plain:
        assert list(tagged.diff(None, plain.read())) == [Change("added", "key", key=b"dog")]


def test_dead_tags_are_left_out_of_a_copy_with_a_warning(versions, tmp_path, run_released):
    program = "import sys, chunkwell as cw; cw.open(sys.argv[1]).copy_to(sys.argv[2])"
    run_released(program, versions.path, tmp_path / "old.cw")
    with cw.open(tmp_path / "old.cw") as old, pytest.warns(cw.TagWarning, match=r"copied.*dead"):
        old.copy_to(tmp_path / "new.cw")
    with cw.open(tmp_path / "new.cw") as new:
        assert (list(new.tags), list(versions.diff(new.read()))) == ([], [])
