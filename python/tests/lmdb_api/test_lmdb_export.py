"""`export --format lmdb` writes what py-lmdb reads, or nothing."""

import os
import resource
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from test_lmdb_switch import INSTALL, SWITCH, environment, output, run

import chunkwell as cw
import chunkwell.lmdb
from chunkwell.convert import export, import_

real = pytest.importorskip("lmdb")

COMMAND = ["-m", "chunkwell"]
TABLES = {
    None: {b"\0": b"", b"a": b"1", b"m" * 511: b"2", b"\xff": bytes(range(256)) * 100},
    "empty": {},
    "line\nbreak/": {b"k": b"v"},
    "n" * 511: {b"k": b"w"},
    "bücher": {b"%05d" % i: b"%d" % i for i in range(40_000)},
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def fill(store, tables):
    with store.write() as txn:
        for name, entries in tables.items():
            (txn if name is None else txn.create_table(name)).update(entries)


def read(path, names=()):
    """What py-lmdb finds in the main database and in those of `names`."""
    options = {"subdir": os.path.isdir(path), "readonly": True, "lock": False}
    with real.open(os.fsencode(path), max_dbs=len(names), **options) as env:
        databases = {name: env.open_db(name.encode(), create=False) for name in names}
        with env.begin() as txn:
            found = {name: dict(txn.cursor(db)) for name, db in ({None: None} | databases).items()}
    for name in names:
        del found[None][name.encode()]
    return found


def test_tables_become_databases_and_come_back(store):
    fill(store, TABLES)
    summary = export(store, "out", format="lmdb")
    names = list(TABLES)[1:]
    assert read("out", names) == TABLES
    assert os.listdir("out") == ["data.mdb"]
    entries = [entry for table in TABLES.values() for entry in table.items()]
    assert (summary.entries, summary.skipped) == (len(entries), [])
    assert summary.bytes == sum(len(key) + len(value) for key, value in entries)
    import_("out", "back.cw")
    with cw.open("back.cw") as back:
        tables = {None: back} | {name: back.table(name) for name in back.table_names()}
        assert {name: dict(table.items()) for name, table in tables.items()} == TABLES


def test_a_name_that_is_not_text_comes_back_as_it_was():
    with chunkwell.lmdb.open("store") as env:
        env.open_db(b"\xff\xfe")
    export("store", "out.lmdb")
    with real.open("out.lmdb", max_dbs=1) as env:
        assert list(env.begin().cursor().iternext(values=False)) == [b"\xff\xfe"]
        assert env.open_db(b"\xff\xfe", create=False)


@pytest.mark.parametrize("entries", [{}, {b"k": b"v"}])
@pytest.mark.parametrize("name", ["out.lmdb", "out.mdb", "OUT.MDB"])
def test_the_extension_chooses_a_folder_or_a_file(store, name, entries):
    store.update(entries)
    export(store, name)
    assert set(os.listdir()) == {"data.cw", name}
    assert os.path.isdir(name) == (name == "out.lmdb")
    assert read(name) == {None: entries}
    with pytest.raises(FileExistsError):
        export(store, name)


def test_the_folder_of_the_destination_may_have_any_name(store):
    os.mkdir(folder := os.fsdecode(b"\xff"))
    export(store, f"{folder}/out.lmdb")
    assert read(f"{folder}/out.lmdb") == {None: {}}


def test_the_command_takes_a_tag_and_a_table(store):
    fill(store, {None: {b"": b"not for LMDB"}, "/train/": {b"k": b"old"}})
    store.create_array("x", data=np.arange(3))
    store.tag("v1")
    store.table("/train/")[b"k"] = b"new"
    line = [*COMMAND, "export", "data.cw", "out", "--format", "lmdb", "--name"]
    assert "absent" in run(*line, "absent").stderr
    assert "exported 1 key" in run(*line, "/train/", "--tag", "v1").stderr
    assert read("out") == {None: {b"k": b"old"}}


def test_the_map_grows_and_memory_does_not(store):
    with store.write() as txn:
        for i in range(256):
            txn[b"%03d" % i] = bytes([i]) * (1 << 20)
    source = """if True:
        import chunkwell as cw
        def anonymous():
            return int(open("/proc/self/status").read().split("RssAnon:")[1].split()[0]) << 10
        before, seen = anonymous(), []
        cw.convert.export("data.cw", "out.mdb", progress=lambda *at: seen.append((at, anonymous())))
        print(*seen[-1][0], max(used for _, used in seen) - before)
    """
    done, total, growth = map(int, output("-c", source).split())
    assert done == total == 256 * (3 + (1 << 20))
    assert growth < total // 2
    with real.open("out.mdb", subdir=False, readonly=True, lock=False) as env, env.begin() as txn:
        assert [(key, value[-1], len(value)) for key, value in txn.cursor()] == [
            (b"%03d" % i, i, 1 << 20) for i in range(256)
        ]
    os.remove("out.mdb")
    store.clear()


@pytest.mark.parametrize(
    ("tables", "words"),
    [
        ({None: {b"": b"v"}}, "the empty key"),
        ({"t": {b"": b"v"}}, 'table "t".*the empty key'),
        ({"t": {b"\x1b" + b"k" * 511: b""}}, r'table "t".*"\\.*kkk.*512 bytes.*511'),
        ({None: {b"t": b"v"}, "t": {}}, 'table "t": the main table has a key of that name'),
        ({"": {}}, 'table "": .*1 to 511 bytes'),
        ({"n" * 512: {}}, 'table "nnn.*1 to 511 bytes'),
        ({"a\0b": {}}, 'table "a.*b": .*zero byte'),
    ],
)
def test_keys_and_names_that_lmdb_cannot_hold_are_refused(store, tables, words):
    fill(store, tables)
    with pytest.raises(cw.Error, match=words):
        export(store, "out.lmdb")
    assert os.listdir() == ["data.cw"]


@pytest.mark.parametrize(
    ("add", "words"),
    [
        (lambda store: store.create_array("a/x", data=np.arange(3)), 'the array "a/x"'),
        (lambda store: store.create_records("train", {"x": np.arange(3)}), 'the records "train"'),
        (lambda store: store.arrays.create_group("g"), 'the group "g"'),
        (lambda store: store.attrs.update(by="me"), "the store's attributes"),
    ],
)
def test_what_is_not_a_table_is_refused(store, add, words):
    store[b"k"] = b"v"
    add(store)
    with pytest.raises(cw.UnsupportedError, match=words):
        export(store, "out.lmdb")
    assert os.listdir() == ["data.cw"]


@pytest.mark.parametrize("name", ["out.lmdb", "out.mdb"])
def test_an_export_that_is_stopped_or_cannot_write_leaves_nothing(store, name):
    store[b"k"] = bytes(1 << 20)

    def stop(done, total):
        if done:
            raise InterruptedError

    with pytest.raises(InterruptedError):
        export(store, name, progress=stop)
    done = subprocess.run(
        [sys.executable, *COMMAND, "export", "data.cw", name],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 19, 1 << 19)),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1 and f"{name}: py-lmdb cannot write it" in done.stderr
    assert os.listdir() == ["data.cw"]


EXPORT = """
import chunkwell, chunkwell.lmdb
chunkwell.convert.export("data.cw", "first.lmdb")
import lmdb
chunkwell.convert.export("data.cw", "second.lmdb")
import lmdb.aio
assert lmdb is chunkwell.lmdb and lmdb.aio is chunkwell.lmdb.aio
"""


@pytest.mark.parametrize(
    "line",
    [
        ["-c", INSTALL + EXPORT],
        ["-W", "ignore", "-c", f"import lmdb\n{INSTALL}{EXPORT}"],
        [*SWITCH, "-c", EXPORT],
    ],
    ids=["install", "late install", "command"],
)
def test_py_lmdb_writes_it_under_the_switch_too(store, line):
    store[b"k"] = b"v"
    output(*line)
    assert read("first.lmdb") == read("second.lmdb") == {None: {b"k": b"v"}}


@pytest.mark.parametrize("has_folder", [False, True])
@pytest.mark.parametrize("switch", [[], SWITCH])
def test_without_py_lmdb_the_extra_is_named(store, tmp_path, switch, has_folder):
    python = environment(tmp_path / "env", cw, np)
    if has_folder:
        Path("lmdb").mkdir()
    done = run(*switch, *COMMAND, "export", "data.cw", "out.lmdb", python=python)
    assert done.returncode == 1
    assert "out.lmdb: LMDB needs py-lmdb; run `pip install 'chunkwell[lmdb]'`" in done.stderr
    assert set(os.listdir()) <= {"data.cw", "env", "lmdb"}
