"""The module's names, the environment's calls and its refusals, beside py-lmdb's."""

import asyncio
import os
import pickle
import re
import stat
import subprocess
import sys
import weakref
from pathlib import Path

import numpy as np
import pytest

import chunkwell
import chunkwell.lmdb as lmdb
import chunkwell.lmdb.aio

real = pytest.importorskip("lmdb")


def outcome(module, call, folder):
    folder.mkdir()
    try:
        return call(module, str(folder))
    except module.Error as error:
        return type(error).__name__, error.code
    except Exception as error:
        return next(c for c in type(error).__mro__ if c.__module__ == "builtins")


def closed(env):
    env.close()
    return env


def junk(path):
    Path(path, "data.mdb").write_bytes(b"junk" * 9000)
    return path


def after_writes(m, path):
    env, ids = m.open(path, max_dbs=1), []
    for key in (b"a", None, b"b"):
        with env.begin(write=True) as txn:
            ids.append((txn.id(), key and txn.put(key, b"v"), txn.stat()))
        ids.append((env.begin().id(), env.info()["last_txnid"], env.stat()))
    return ids


def drop_everything(m, path):
    env = m.open(path, max_dbs=1)
    env.open_db(b"d")
    with env.begin(write=True) as txn:
        txn.put(b"k", b"v")
        txn.drop(env.open_db(txn=txn))
    return env.dbs(), env.stat()["entries"]


def use_dropped(m, path):
    env = m.open(path, max_dbs=1)
    db = env.open_db(b"d")
    with env.begin(write=True) as txn:
        txn.drop(db)
    return env.begin().get(b"k", db=db)


def name_and_key(m, path, key_first):
    env = m.open(path, max_dbs=1)
    txn = env.begin(write=True)
    steps = [lambda: env.open_db(b"d", txn), lambda: txn.put(b"d", b"v")]
    return [step() for step in steps[:: -1 if key_first else 1]]


def resize_while_writing(m, path):
    env = m.open(path)
    with env.begin(write=True):
        env.set_mapsize(1 << 30)


def new_then(path, m, **options):
    m.open(path).close()
    return m.open(path, **options)


FLAGS = ["metasync", "sync", "map_async", "readahead", "writemap", "meminit", "lock"]
NUMBERS = ["map_size", "mode", "max_readers", "max_dbs", "max_spare_txns", "lib_version"]
ENVIRONMENT_CALLS = ["begin", "dbs", "flags", "info", "lib_version", "max_key_size", "max_readers"]
ENVIRONMENT_CALLS += ["open_db", "path", "reader_check", "readers", "stat", "sync", "close"]
CALLS = [
    lambda m, p: (m.version(), m.version(True), m.version(subpatch=True, lib_version=1)),
    lambda m, p: m.version(lib_version=2),
    lambda m, p: (m.enable_drop_gil(), m.open is m.Environment, m.__version__),
    lambda m, p: m.open(),
    lambda m, p: m.open(None),
    lambda m, p: m.open(7),
    lambda m, p: m.open(p, nonsense=1),
    lambda m, p: m.open(p, max_readers=0),
    lambda m, p: m.open(p, lib_version=2),
    lambda m, p: m.open(p + "/a/b"),
    lambda m, p: m.open(p + "/a", create=False),
    lambda m, p: m.open(p + "/a", readonly=True),
    lambda m, p: m.open(p, readonly=True),
    lambda m, p: m.open(p, subdir=False),
    lambda m, p: m.open(junk(p)),
    lambda m, p: m.open(p, create=False).stat(),
    lambda m, p: m.open(os.fsencode(p)).path() == p,
    lambda m, p: m.open(p, 1 << 25, True, False, False, False, True, 0o700).flags(),
    lambda m, p: m.open(p, *[None] * 16).flags(),
    lambda m, p: [
        stat.S_IMODE(os.stat(m.open(p + "/a", mode=0o750).path() + f).st_mode)
        for f in ["/data.mdb"]
    ],
    lambda m, p: [m.open(p, lib_version=1).lib_version()],
    lambda m, p: {
        k: v for k, v in m.open(p, 1 << 33, max_readers=9).info().items() if "m" in k[:1]
    },
    lambda m, p: m.open(p, 0).info()["map_size"],
    lambda m, p: (m.open(p, lock=False).readers(), m.open(p + "/b").reader_check()),
    lambda m, p: m.open(p).set_mapsize(-1),
    lambda m, p: new_then(p, m, readonly=True).begin(write=True),
    lambda m, p: new_then(p, m, readonly=True).sync(),
    lambda m, p: new_then(p, m, readonly=True, max_dbs=1).open_db(b"d"),
    lambda m, p: new_then(p, m, readonly=True, writemap=True).flags(),
    lambda m, p: m.open(p, max_dbs=1).open_db(b"d").flags(),
    lambda m, p: m.open(p, max_dbs=1).open_db(b"d", create=False),
    lambda m, p: m.open(p, max_dbs=1).open_db("d"),
    lambda m, p: m.open(p, max_dbs=1).open_db(b""),
    lambda m, p: m.open(p, max_dbs=1).open_db(b"d" * 2000),
    lambda m, p: m.open(p).open_db(None, dupsort=True),
    lambda m, p: m.open(p).open_db(txn=7),
    lambda m, p: m.open(p).begin(db=7),
    lambda m, p: m.open(p).begin(m.open(p + "/b").open_db()),
    lambda m, p: (env := m.open(p)).begin(parent=env.begin()),
    lambda m, p: m.open(p).begin().get(),
    lambda m, p: m.open(p).begin().get(b"k" * 5000, 3),
    lambda m, p: m.open(p).begin(write=True).delete(b"k" * 5000),
    lambda m, p: m.open(p).begin(write=True).put(b"k" * 5000, b"v"),
    lambda m, p: m.open(p).begin(write=True).put(),
    lambda m, p: m.open(p).begin(write=True).put(key=b"k", value=np.arange(3.0)),
    lambda m, p: m.open(p).begin(write=True).cursor().putmulti([[b"k", b"v"]]),
    lambda m, p: m.open(p).begin(write=True).drop(None),
    lambda m, p: m.open(p).begin().cursor().set_range(b"k" * 5000),
    lambda m, p: m.open(p).begin().cursor().getmulti([], dupfixed_bytes=4),
    lambda m, p: m.open(p).begin().cursor().getmulti([], dupdata=True, values=False),
    lambda m, p: m.open(p).begin().cursor().set_key_dup(b"k", b"v"),
    lambda m, p: m.Cursor((env := m.open(p)).open_db(), m.Transaction(env)).first(),
    lambda m, p: closed(m.open(p).begin().cursor()).first(),
    lambda m, p: (env := m.open(p)).copy(p + "/b", txn=env.begin()),
    lambda m, p: m.open(p).copy(p + "/missing"),
    lambda m, p: m.open(p).copy(p),
    lambda m, p: m.open(p).copyfd(999),
    after_writes,
    drop_everything,
    use_dropped,
    resize_while_writing,
    lambda m, p: name_and_key(m, p, True),
    lambda m, p: name_and_key(m, p, False),
    *[lambda m, p, f=f, v=v: m.open(p, **{f: v}).flags() for f in FLAGS for v in (0, 2)],
    *[lambda m, p, n=n, v=v: m.open(p, **{n: v}) for n in NUMBERS for v in (-2, 1 << 64, "1")],
    *[lambda m, p, c=c: getattr(closed(m.open(p)), c)() for c in ENVIRONMENT_CALLS],
]


@pytest.mark.parametrize("call", CALLS, ids=lambda call: f"line {call.__code__.co_firstlineno}")
def test_a_call_ends_as_in_py_lmdb(tmp_path, call):
    assert outcome(lmdb, call, tmp_path / "ours") == outcome(real, call, tmp_path / "theirs")


def test_every_name_of_py_lmdb_is_there():
    assert sorted(lmdb.__all__) == sorted(real.__all__)
    for name in real.__all__:
        ours, theirs = getattr(lmdb, name), getattr(real, name)
        if isinstance(theirs, type):
            assert issubclass(ours, lmdb.Error) == issubclass(theirs, real.Error)
            assert {n for n in dir(theirs) if not n.startswith("__")} <= set(dir(ours))


def test_the_stubs_match_the_module(tmp_path):
    pytest.importorskip("mypy")
    config = Path(__file__).parents[2] / "pyproject.toml"
    command = [
        sys.executable,
        "-m",
        "mypy.stubtest",
        "--mypy-config-file",
        config,
        "chunkwell.lmdb._core",
    ]
    result = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert result.returncode == 0, result.stdout


def test_an_error_says_what_happened_and_pickles(tmp_path):
    with pytest.raises(chunkwell.Error, match=r"1024.*1025") as caught:
        lmdb.open(tmp_path).begin(write=True).put(b"k" * 1025, b"")
    error = pickle.loads(pickle.dumps(caught.value))
    assert (type(error), error.code, error.reason) == (
        lmdb.BadValsizeError,
        -30781,
        "MDB_BAD_VALSIZE",
    )
    assert error.what == str(error) == str(caught.value)


def test_what_is_left_out_says_so(tmp_path):
    env = lmdb.open(tmp_path)
    for option in ["dupsort", "dupfixed", "integerdup", "integerkey", "reverse_key"]:
        with pytest.raises(lmdb.IncompatibleError, match=f"{option}.* not supported"):
            env.open_db(b"d", **{option: True})
    with env.begin(write=True) as txn, pytest.raises(lmdb.Error, match=r"nested .* not supported"):
        env.begin(parent=txn, write=True)
    assert env.dbs() == []


def test_dropping_the_last_reference_ends_a_transaction_and_an_environment(tmp_path):
    env = lmdb.open(tmp_path)
    txn = env.begin(write=True)
    txn.put(b"k", b"v")
    references = [weakref.ref(env), weakref.ref(txn)]
    del env
    assert txn.env is references[0]() and txn.cursor().txn is txn
    del txn
    assert [reference() for reference in references] == [None, None]
    assert lmdb.open(tmp_path).begin(write=True).get(b"k") is None


def test_closing_aborts_the_writer(tmp_path):
    env = lmdb.open(tmp_path)
    txn = env.begin(write=True)
    txn.put(b"k", b"v")
    env.close()
    with pytest.raises(lmdb.Error, match="closed"):
        txn.commit()
    assert lmdb.open(tmp_path).begin(write=True).get(b"k") is None


@pytest.mark.parametrize("subdir", [True, False])
def test_copies_hold_the_newest_commit_or_a_transactions(tmp_path, subdir):
    env = lmdb.open(tmp_path / "a", subdir=subdir)
    db, before = env.open_db(b"d"), env.begin()
    with env.begin(db, write=True) as txn:
        txn.put(b"k", b"v")
    for name, options, expected in [
        ("new", {}, b"v"),
        ("old", {"compact": True, "txn": before}, None),
    ]:
        if subdir:
            (tmp_path / name).mkdir()
        env.copy(tmp_path / name, **options)
        with open(tmp_path / f"{name}.piped", "wb") as out:
            env.copyfd(out.fileno(), **options)
        for copy in (lmdb.open(tmp_path / name, subdir=subdir), lmdb.open(out.name, subdir=False)):
            assert copy.begin(copy.open_db(b"d", create=False)).get(b"k") == expected


def test_cursors_write_and_delete_as_they_move_through_many_pages(tmp_path):
    def run(module, path):
        txn, seen = module.open(str(path), 1 << 28).begin(write=True), []
        txn.cursor().putmulti(((b"%06d" % i, b"v" * (i % 300)) for i in range(6000)), append=True)
        for key, value in txn.cursor():
            seen.append(key)
            if int(key[:6]) % 5 == 0:
                txn.delete(key)
                txn.put(b"-" + key, value)
            elif int(key[:6]) % 7 == 0 and len(key) == 6:
                txn.put(key + b"+", value * 2)
        cursor = txn.cursor()
        cursor.set_range(b"002000")
        while cursor.key() < b"005000":
            seen.append(
                cursor.delete()
                if len(seen) % 3
                else cursor.put(cursor.key(), b"w") and cursor.next()
            )
        return seen, list(txn.cursor().iterprev()), txn.stat()["entries"]

    assert run(lmdb, tmp_path / "ours") == run(real, tmp_path / "theirs")


def test_a_cursor_shows_what_only_a_store_can_hold(tmp_path):
    with chunkwell.open(tmp_path / "a.cw", "w") as store:
        store.update({b"": b"empty", b"t": b"key"})
        store.create_table("t")[b"k"] = b"v"
    env = lmdb.open(tmp_path / "a.cw")
    assert list(env.begin().cursor()) == [(b"", b"empty"), (b"t", b"key")]
    assert env.stat()["entries"] == 2 and env.begin(env.open_db(b"t")).get(b"k") == b"v"


def test_coroutines_share_transactions_and_take_turns_to_write(tmp_path):
    async def add(env):
        async with env.begin(write=True) as txn:
            await txn.put(b"n", b"%d" % (int(await txn.get(b"n", b"0")) + 1))

    async def main():
        async with lmdb.aio.wrap(lmdb.open(tmp_path, sync=False)) as env:
            await asyncio.gather(*[add(env) for _ in range(50)])
            txn = await env.begin(write=True)
            await asyncio.gather(*[txn.put(b"k", b"%d" % i) for i in range(20)])
            await txn.commit()
            async with env.begin() as txn, txn.cursor() as cursor:
                assert await cursor.first() and cursor.key() == b"k" and txn.id() == 51
                assert (await env.stat())["entries"] == 2 and env.path() == str(tmp_path)
                return await cursor.iternext()

    assert asyncio.run(main()) == [(b"k", b"19"), (b"n", b"50")]


def test_the_examples_in_the_manual_run(tmp_path, monkeypatch, run_python):
    manual = (Path(__file__).parents[3] / "docs/lmdb.md").read_text(encoding="utf-8")
    examples = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)
    monkeypatch.chdir(tmp_path)
    with real.open("train") as env, env.begin(write=True) as txn:
        txn.cursor().putmulti((b"image-%09d" % i, b"jpeg") for i in range(300))
    with chunkwell.open("data.cw", "x") as store:
        store.create_table("names")[b"7"] = b"cat"
    assert run_python("\n".join(examples)) == ""
    Path("train.py").write_text("import lmdb; assert lmdb.open('labels').open_db(b'names')")
    switch = re.search(r"^python (.*)", manual, re.MULTILINE)[1]
    subprocess.run([sys.executable, *switch.split()], check=True)
    commands = re.findall(r"^chunkwell ((?:import|export) [^#\n]*)", manual, re.MULTILINE)
    for command in commands:
        subprocess.run([sys.executable, "-m", "chunkwell", *command.split()], check=True)
    assert len(examples) >= 3 and len(commands) == 3
    with real.open("data.lmdb", max_dbs=1) as env:
        assert env.begin(env.open_db(b"names")).get(b"7") == b"cat"
