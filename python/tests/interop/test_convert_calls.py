"""Merge, pack and unpack as calls, and what all conversions share: progress, Ctrl-C, refusals."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import chunkwell as cw
from chunkwell.convert import Summary, export, import_, merge, pack, unpack


@pytest.fixture
def shards(tmp_path):
    paths = [tmp_path / f"{number}.cw" for number in range(3)]
    for number, path in enumerate(paths):
        with cw.open(path, "x") as shard:
            shard.update({f"own/{number}": b"", "same": b"v"})
            shard.create_array("x", data=np.full((number + 1, 2), number))
    return paths


def test_merge_unites_tables_and_concatenates_in_the_order_given(shards, tmp_path):
    with cw.open(shards[2]) as last:
        merge(tmp_path / "all.cw", iter([last, str(shards[0]), os.fsencode(shards[1])]))
    with cw.open(tmp_path / "all.cw") as merged:
        assert list(merged) == [b"own/0", b"own/1", b"own/2", b"same"]
        assert merged.arrays["x"][:, 0].tolist() == [2, 2, 2, 0, 1, 1]


def test_a_clash_is_an_error_unless_a_rule_is_chosen(shards, tmp_path):
    with cw.open(shards[2], "r+") as last:
        last["same"] = b"other"
    with pytest.raises(cw.ExistsError, match="same"):
        merge(tmp_path / "keep", shards)
    for rule, value in (("keep", b"v"), ("replace", b"other")):
        merge(tmp_path / rule, shards, on_conflict=rule)
        assert cw.open(tmp_path / rule)["same"] == value


def test_merge_refuses_bad_arguments(shards, store, tmp_path):
    new = tmp_path / "new.cw"
    with pytest.raises(FileExistsError):
        merge(shards[0], shards[1:])
    with pytest.raises(FileNotFoundError, match="absent"):
        merge(new, [shards[0], tmp_path / "absent"])
    with pytest.raises(cw.InvalidError, match="no store"):
        merge(new, [])
    with pytest.raises(cw.InvalidError, match="newest"):
        merge(new, shards, on_conflict="newest")
    with pytest.raises(cw.WrongTypeError, match="list"):
        merge(new, str(shards[0]))
    with pytest.raises(cw.WrongTypeError, match="Snapshot"):
        merge(new, [store.read()])
    assert not new.exists()


def test_unpack_undoes_pack(store, tmp_path):
    (tmp_path / "in/sub").mkdir(parents=True)
    (tmp_path / "in/sub/é.txt").write_bytes(b"text")
    assert pack(tmp_path / "in", store, table="files", prefix="p/") == Summary(1, 0, 4, [])
    store.table("files").update({"p/../../out": b"", "q": b""})
    with pytest.warns(UserWarning, match="skipped 'p/../../out'"):
        unpack(store, tmp_path / "back", table="files", prefix="p/")
    assert os.listdir(tmp_path / "back") == ["p"]
    assert (tmp_path / "back/p/sub/é.txt").read_bytes() == b"text"
    with pytest.raises(FileExistsError):
        unpack(store, tmp_path / "back", table="files")
    assert unpack(store, tmp_path / "back", table="files", prefix="q", overwrite=True).entries == 1


@pytest.fixture(params=["import", "export", "merge", "pack"])
def convert(request, shards, tmp_path):
    """A conversion that takes a `progress` and creates `tmp_path / "out"`."""
    (tmp_path / "in").mkdir()
    np.save(tmp_path / "in/x.npy", np.arange(1000))
    out = tmp_path / "out"
    return {
        "import": lambda progress: import_(tmp_path / "in/x.npy", out, progress=progress),
        "export": lambda progress: export(shards[1], out, progress=progress),
        "merge": lambda progress: merge(out, shards, progress=progress),
        "pack": lambda progress: pack(tmp_path / "in", out, progress=progress),
    }[request.param]


@pytest.mark.filterwarnings("ignore:skipped")
def test_progress_ends_at_the_total_in_the_calling_thread(convert):
    calls = []
    convert(lambda done, total: calls.append((done, total, threading.get_ident())))
    assert calls == sorted(calls)
    assert calls[-1][0] == calls[-1][1] > 0
    assert {thread for _, _, thread in calls} == {threading.get_ident()}


def test_an_exception_from_progress_undoes_the_work(convert, tmp_path):
    before = sorted(tmp_path.iterdir())
    with pytest.raises(ZeroDivisionError):
        convert(lambda done, total: done and 1 / 0)
    assert sorted(tmp_path.iterdir()) == before


def test_ctrl_c_stops_an_import_that_would_never_end(store, tmp_path):
    np.save(tmp_path / "x.npy", [1])
    with ThreadPoolExecutor(1) as other, other.submit(store.write).result():
        threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]).start()
        with pytest.raises(KeyboardInterrupt):
            import_(tmp_path / "x.npy", store)
    assert not store.arrays


def test_an_import_that_cannot_write_says_why(store, tmp_path):
    np.save(tmp_path / "x.npy", [1])
    with store.write() as txn:
        for target in (store, store.path):
            with pytest.raises(cw.TransactionError, match="wait for itself"):
                import_(tmp_path / "x.npy", target)
        with pytest.raises(cw.WrongTypeError, match="Transaction"):
            import_(tmp_path / "x.npy", txn)
    with cw.open(store.path) as reader, pytest.raises(cw.ReadOnlyError):
        import_(tmp_path / "x.npy", reader)
    assert not store.arrays


def test_a_merge_warns_of_a_source_that_was_rolled_back(store, tmp_path):
    store["lost"] = b"marker".ljust(5000)
    killed = tmp_path / "killed.cw"
    killed.write_bytes(store.path.read_bytes().replace(b"marker", b"Marker"))
    with pytest.warns(cw.RollbackWarning, match="killed.cw"):
        assert merge(tmp_path / "all.cw", [killed]).entries == 0
