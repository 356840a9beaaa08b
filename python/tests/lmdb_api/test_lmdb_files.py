"""Files that LMDB wrote are read in place, exactly, and never changed."""

import hashlib
import os
import pickle
import random
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import chunkwell
import chunkwell.lmdb as lmdb

real = pytest.importorskip("lmdb")

SAMPLES = Path(os.environ.get("CHUNKWELL_SAMPLES", Path(__file__).parents[4] / "shared/samples"))
# SHA-256 over each record's key and value, each after its length in 8 bytes.
DIGESTS = {
    "basicsr-lq": "4e284ca3e47808af289a43e57b672f76e94909a2c636350d89c4b812ea2d2e42",
    "mmengine-demo": "d0541dbe3544735b96b53a79dd33157bfe92fe938d759210b998f68e551d5ef3",
    "mmocr-imgs": "27549d13a5e7b20986485c72c438fc9f53cd875aa435b84f254be1f1a7e347d5",
    "mmocr-label": "2766db9ce1d3505a58d30c633c2af20a36bf39e98dea009596cde9ae0d0ffba2",
    "rkv-64": "f5e7143ec4fbe8d8349daab427f33d20b79589b3cd95e1c781136dddebaf0412",
    "matsciml-materials-project/data.lmdb": (
        "d4bb99675c83218a0130650d2829147d4c037e0316d3993570b57ab81c7cc7bd"
    ),
}
NO_READERS = {"num_readers": 0, "map_addr": 0}
both_formats = pytest.mark.parametrize("lib_version", [0, 1])


def sample(name):
    path = SAMPLES / "lmdb" / name
    if not path.exists():
        pytest.skip(f"there is no sample {name}; set CHUNKWELL_SAMPLES")
    return lmdb.open(path, subdir=path.is_dir(), readonly=True, lock=False)


def write(path, records, **options):
    with real.open(str(path), 1 << 30, **options) as env, env.begin(write=True) as txn:
        txn.cursor().putmulti(records.items())


def on_disk(folder):
    return {f.name: (f.read_bytes(), f.stat().st_mtime_ns) for f in folder.iterdir()}


def run_command(*arguments):
    return subprocess.run(
        [sys.executable, "-m", "chunkwell", *arguments], capture_output=True, text=True
    )


@pytest.mark.parametrize("name", DIGESTS)
def test_samples_match_their_digests(name):
    digest = hashlib.sha256()
    with sample(name).begin() as txn:
        for key, value in txn.cursor():
            assert txn.get(key) == value
            for part in (key, value):
                digest.update(len(part).to_bytes(8, "little") + part)
    assert digest.hexdigest() == DIGESTS[name]


def test_a_file_from_a_32_bit_machine_matches_its_twin():
    narrow, wide = (
        list(env.begin(env.open_db(b"subdb")).cursor()) for env in map(sample, ["rkv-32", "rkv-64"])
    )
    assert narrow == wide and len(wide) == 50


def churn(env, dbs, rng):
    """Inserts, overwrites and deletes over many commits. Long keys make the trees deep."""
    models = {name: {} for name in dbs}
    for _ in range(12):
        with env.begin(write=True) as txn:
            for name, model in models.items():
                for _ in range(300):
                    key = b"%05d" % rng.randrange(4000) + b"." * rng.choice([0, 1, 300, 401])
                    model[key] = rng.randbytes(rng.choice([0, 1, 9, 90, 900, 2100, 9000, 40_000]))
                    txn.put(key, model[key], db=dbs[name])
                for key in rng.sample(sorted(model), len(model) // 8):
                    del model[key]
                    txn.delete(key, db=dbs[name])
    return models


def assert_reads_back(env, models, rng):
    for name, model in models.items():
        txn, keys = env.begin(env.open_db(name)), sorted(model)
        records = [(key, model[key]) for key in keys]
        assert list(txn.cursor())[: len(keys)] == records
        assert list(txn.cursor().iterprev())[::-1][: len(keys)] == records
        asked = rng.sample(keys, 200) + [key + b"!" for key in keys[:50]]
        assert txn.get_many(asked) == [txn.get(k) for k in asked] == [model.get(k) for k in asked]
        cursor = txn.cursor()
        for index in rng.sample(range(1, len(keys)), 200):
            assert cursor.set_range(keys[index - 1] + b"\0") and cursor.item() == records[index]
            assert cursor.prev() and cursor.item() == records[index - 1]


@both_formats
def test_deep_churned_files_read_back_in_place_and_after_import(tmp_path, lib_version):
    rng, old = random.Random(lib_version), str(tmp_path / "old")
    with real.open(old, 1 << 30, max_dbs=2, sync=False, lib_version=lib_version) as env:
        dbs = {name: env.open_db(name) for name in (None, b"labels")}
        models = churn(env, dbs, rng)
        stats = {name: env.begin().stat(db) for name, db in dbs.items()}
        facts = env.lib_version(), env.max_key_size(), env.dbs(), env.info() | NO_READERS
    assert stats[None]["depth"] >= 4

    env = lmdb.open(old, 1 << 30, readonly=True)
    assert (env.lib_version(), env.max_key_size(), env.dbs(), env.info()) == facts
    assert {name: env.begin().stat(env.open_db(name)) for name in stats} == stats
    assert_reads_back(env, models, rng)

    assert run_command("import", old, str(tmp_path / "new.cw")).returncode == 0
    env = lmdb.open(tmp_path / "new.cw")
    assert (env.dbs(), env.stat()["entries"]) == ([b"labels"], stats[None]["entries"])
    assert_reads_back(env, models, rng)


@pytest.mark.parametrize("readonly", [False, True])
def test_nothing_on_disk_changes_and_a_write_says_how_to_convert(tmp_path, readonly):
    old = tmp_path / "it's $old"
    write(old, {b"k": b"v"})
    (old / "lock.mdb").unlink()
    before = on_disk(old)
    with lmdb.open(old, readonly=readonly, map_size=1 << 40) as env:
        assert env.begin(write=not readonly).get(b"k") == b"v"
        for change in [
            lambda: env.begin(write=True).put(b"k", b"w"),
            lambda: env.begin(write=True).delete(b"k"),
            lambda: env.begin(write=True).cursor().putmulti([(b"a", b"b")]),
            lambda: env.begin(write=True).drop(env.open_db()),
            lambda: env.open_db(b"new"),
        ]:
            with pytest.raises(lmdb.ReadonlyError, match="chunkwell import") as refusal:
                change()
    assert on_disk(old) == before

    _, *arguments = shlex.split(str(refusal.value).split("`")[1])
    assert run_command(*arguments).returncode == 0
    with lmdb.open(arguments[-1]).begin(write=True) as txn:
        assert txn.replace(b"k", b"w") == b"v"


def test_keys_beyond_the_limit_are_served_but_not_imported(tmp_path):
    key = b"long-" + b"k" * 1500
    write(tmp_path / "old", {key: b"v"}, lib_version=1)
    txn = lmdb.open(tmp_path / "old").begin()
    assert txn.get(key) == b"v" and list(txn.cursor()) == [(key, b"v")]
    result = run_command("import", str(tmp_path / "old"), str(tmp_path / "new.cw"))
    assert result.returncode == 1 and "long-kkk" in result.stderr and "1505" in result.stderr
    assert os.listdir(tmp_path) == ["old"]


@both_formats
@pytest.mark.parametrize("option", ["dupsort", "integerkey", "reverse_key"])
def test_an_unsupported_database_is_refused_by_name_and_the_others_open(
    tmp_path, lib_version, option
):
    with real.open(str(tmp_path), max_dbs=2, lib_version=lib_version) as env:
        env.open_db(b"odd", **{option: True})
        env.open_db(b"plain")
    env = lmdb.open(tmp_path)
    with pytest.raises(lmdb.IncompatibleError, match=f'"odd".*{option}'):
        env.open_db(b"odd")
    assert env.begin().stat(env.open_db(b"plain"))["entries"] == 0


@both_formats
def test_a_cut_or_damaged_file_raises(tmp_path, lib_version):
    write(tmp_path, {b"%d" % i: b"v" * 50_000 for i in range(9)}, lib_version=lib_version)
    file = tmp_path / "data.mdb"
    whole = file.read_bytes()
    for length in [100, 5000, len(whole) // 2, len(whole) - 1]:
        file.write_bytes(whole[:length])
        with pytest.raises(lmdb.CorruptedError, match="cut short"):
            lmdb.open(tmp_path)
    file.write_bytes(whole[: 3 * 4096] + bytes(len(whole) - 3 * 4096))
    for buffers in (False, True):
        with pytest.raises(chunkwell.CorruptionError, match=r"data\.mdb"):
            lmdb.open(tmp_path).begin(buffers=buffers).get(b"5")


def test_a_commit_between_transactions_is_seen(tmp_path):
    write(tmp_path, {b"k": b"1"})
    env = lmdb.open(tmp_path)
    assert env.begin().get(b"k") == b"1"
    for size in range(1, 5):
        write(tmp_path, {b"k": b"2" * 50_000 * size})
        assert env.begin().get(b"k") == b"2" * 50_000 * size


def test_copies_and_pickles_of_an_lmdb_file(tmp_path):
    write(tmp_path / "old", {b"k": b"v" * 9000})
    env = lmdb.open(tmp_path / "old")
    assert pickle.loads(pickle.dumps(env.begin())).get(b"k") == b"v" * 9000
    (tmp_path / "copy").mkdir()
    env.copy(tmp_path / "copy")
    with pytest.raises(lmdb.Error, match="exists"):
        env.copy(tmp_path / "copy")
    with open(tmp_path / "piped", "wb") as out:
        env.copyfd(out.fileno())
    assert os.listdir(tmp_path / "copy") == ["data.mdb"]
    for path in (tmp_path / "copy/data.mdb", tmp_path / "piped"):
        with real.open(str(path), subdir=False) as copy:
            assert copy.begin().get(b"k") == b"v" * 9000
