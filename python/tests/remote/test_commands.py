"""The commands, the conversions and the manual's page, with addresses."""

import contextlib
import json
import os
import select
import signal
import subprocess
import sys

import manual
import numpy as np
import pytest

import chunkwell as cw

from .stores import KEYS, LARGE, ROWS, cache_files, disk_use, values, write_table

COMMAND = [sys.executable, "-m", "chunkwell"]


@pytest.fixture
def command(tmp_path):
    def run(*arguments, status=0):
        line = [*COMMAND, *map(str, arguments)]
        done = subprocess.run(line, capture_output=True, cwd=tmp_path, input=b"", timeout=120)
        assert done.returncode == status, done.stderr
        return done.stderr.decode() if status else done.stdout

    return run


@pytest.mark.parametrize(
    "line",
    [
        "ls {} --long",
        "head {}",
        "head {} --table other --tag v1",
        "get {} 0007",
        "get {} large --table other",
        "get {} small --table other --tag v1",
        "check {} --json",
        "tag {} --json",
        "diff {} v1 --details",
        "export {} - --format mdb-dump",
    ],
)
def test_a_command_prints_what_it_does_for_the_file(s3, command, local, line):
    s3.export()
    remote, expected = (
        command(*line.format(store).split()).replace(str(store).encode(), b"STORE")
        for store in (s3.url(), local)
    )
    assert remote == expected != b""


def test_info_with_storage_options(s3, command, local):
    options = [f"--storage-option={key}={value}" for key, value in s3.options.items()]
    remote = json.loads(command("info", s3.url(), "--json", *options))
    assert remote["arrays"] == json.loads(command("info", local, "--json"))["arrays"]
    assert b"hush" not in command("info", s3.url(), *options)


def test_commands_that_make_local_files(web, command, tmp_path):
    web.server.put("few.cw", write_table(tmp_path / "few.cw", count=5))
    command("copy", web.url(), "copy.cw")
    command("merge", "merged.cw", web.url(), web.url("few.cw"))
    for name in ("copy.cw", "merged.cw"):
        with cw.open(tmp_path / name) as store:
            assert store.get_many(KEYS) == values() and store.records("train")[9]["label"] == 9
    command("unpack", web.url("few.cw"), "files")
    assert [path.read_bytes() for path in sorted((tmp_path / "files").iterdir())] == values()[:5]
    command("export", web.url(), "rows.npy", "--name", "rows")
    assert np.array_equal(np.load(tmp_path / "rows.npy"), ROWS)


def test_lmdb(web, command, tmp_path):
    import lmdb

    command("export", web.url(), "other.lmdb", "--name", "other", "--tag", "v1")
    with lmdb.open(str(tmp_path / "other.lmdb")) as env, env.begin() as txn:
        assert dict(txn.cursor()) == {b"empty": b"", b"large": LARGE, b"small": b"old"}


def test_parquet_and_zarr(s3, command, tmp_path):
    import pyarrow.parquet
    import zarr

    from chunkwell.zarr import ChunkwellStore, view

    options = [f"--storage-option={key}={value}" for key, value in s3.options.items()]
    command("export", s3.url(), "train.parquet", "--name", "train", *options)
    assert pyarrow.parquet.read_table(tmp_path / "train.parquet")["label"][399].as_py() == 399
    s3.export()
    cw.convert.export(s3.url(), tmp_path / "rows.zarr", name="rows")
    assert np.array_equal(zarr.open_array(tmp_path / "rows.zarr")[...], ROWS)
    assert np.array_equal(zarr.open_group(view(s3.open()), mode="r")["rows"][7], ROWS[7])
    with contextlib.closing(ChunkwellStore(tmp_path / "zarr.cw")) as target:
        zarr.create_array(target, data=ROWS)
    s3.server.put("zarr.cw", tmp_path / "zarr.cw")
    remote = ChunkwellStore(s3.url("zarr.cw"), read_only=True)
    assert np.array_equal(zarr.open_array(remote, mode="r")[...], ROWS)


@pytest.mark.parametrize(
    "line",
    [
        "put {} key",
        "rm {} 0001",
        "compact {}",
        "tag {} v2",
        "restore {} v1",
        "pack home {}",
        "import rows.npy {}",
        "copy few.cw {}",
        "merge {} few.cw",
        "export few.cw {} --format mdb-dump",
        "unpack few.cw {}",
    ],
)
def test_a_command_that_writes_says_to_upload(web, command, tmp_path, line):
    write_table(tmp_path / "few.cw", count=2), np.save(tmp_path / "rows.npy", ROWS[0])
    said = command(*line.format(web.url("sample.cw?token=hush")).split(), status=1)
    assert "upload" in said and "hush" not in said
    assert not (tmp_path / "http:").exists()


def test_errors_name_their_cause(web, command, dead_end):
    assert "404" in command("info", web.url("missing.cw?token=hush"), status=1)
    assert "refused" in command("ls", web.url("password/sample.cw"), status=1)
    hasty = "--storage-option=retry_timeout=0"
    said = command("check", f"{dead_end}/a.cw?token=hush", hasty, status=1)
    assert "cannot reach" in said and "hush" not in said


def test_the_cache_is_shown_and_cleared(web, command, cache):
    assert json.loads(command("cache", "--json"))["objects"] == [] and not cache.exists()
    command("check", web.url("sample.cw?token=hush"))
    (cache / "notes.txt").write_text("mine")
    with web.open("no-etag/sample.cw") as store:
        shown = command("cache").decode()
        assert web.url() in shown and str(cache) in shown and "hush" not in shown
        listed = json.loads(command("cache", "--json"))["objects"]
        assert [it["address"] for it in listed] == [web.url(), web.url("no-etag/sample.cw")]
        assert 0.99 < sum(it["cached_bytes"] for it in listed) / disk_use(cache) <= 1
        command("cache", "--clear")
        assert len(cache_files(cache)) == 1 and store[KEYS[9]] == values()[9]
    command("cache", "--clear")
    assert not cache_files(cache) and (cache / "notes.txt").read_text() == "mine"


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
@pytest.mark.parametrize("sound_requests", [0, 3])
def test_ctrl_c_stops_a_command_that_waits(web, tmp_path, sound_requests):
    web.proxy.inject(*[None] * sound_requests, then="stall")
    line = [*COMMAND, "copy", web.url(), "copy.cw", "--storage-option=read_timeout=10min"]
    with subprocess.Popen(line, cwd=tmp_path, stderr=subprocess.PIPE) as job:
        web.proxy.wait_for(lambda request: request.fault == "stall")
        job.send_signal(signal.SIGINT)
        has_answered = select.select([job.stderr], [], [], 30)[0]
        if not has_answered:
            job.kill()
    assert has_answered and job.returncode == 1
    assert {path.name for path in tmp_path.iterdir()} <= {"cache", "home"}


@pytest.mark.parametrize("page", list(filter(manual.needs_a_server, manual.PAGES)))
def test_the_examples_of_a_page_with_addresses_run(s3, tmp_path, page):
    """The stores that it writes before its first address are moved to the bucket."""
    examples = manual.examples(page)
    first = next(i for i, example in enumerate(examples) if "://" in example.code)
    assert all("://" not in it.code.replace(f"{s3.root}/", "") for it in examples)
    manual.run(examples[:first], tmp_path)
    for path in tmp_path.glob("*.cw"):
        s3.server.put(path.name, path)
        path.unlink()
    s3.export()
    manual.run(examples[first:], tmp_path)
    assert s3.fetched() > 0
