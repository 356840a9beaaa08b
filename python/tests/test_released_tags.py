"""What version 0.1.0 does with a store that has tags, and what becomes of them."""

import os
import subprocess
import sys
import warnings

import pytest

import chunkwell as cw

OLD_WRITES = """
    import sys, chunkwell as cw
    store = cw.open(sys.argv[1], "r+")
    print(store["key"][:3].decode(), store.check()["entries"], end=" ")
    try:
        store["by the release"] = b""
        print("written")
    except cw.UnsupportedError:
        print("refused")
"""

# Its handle is open before today's command makes the first tag, and it then commits so often.
OLD_WRITES_ON = """
    import os, subprocess, sys, chunkwell as cw
    with cw.open("data.cw", "r+") as store:
        tag = [sys.executable, "-m", "chunkwell", "tag", "data.cw", "v1"]
        subprocess.run(tag, env=os.environ | {"PYTHONPATH": sys.argv[1]}, check=True)
        for number in range(int(sys.argv[2])):
            with store.write() as txn:
                txn["key"] = b"new" * 5000 + bytes([number])
"""


@pytest.fixture
def path(tmp_path):
    with cw.open(tmp_path / "data.cw", "x") as store:
        store["key"] = b"old" * 5000
    return store.path


def command(*args):
    line = [sys.executable, "-m", "chunkwell", *map(str, args)]
    return subprocess.run(line, capture_output=True, text=True)


def churn(path):
    with warnings.catch_warnings(action="ignore"), cw.open(path, "r+") as store:
        for number in range(6):
            with store.write() as txn:
                txn["key"] = bytes([number]) * 15000


def test_it_writes_a_store_until_the_first_tag_and_reads_it_after(path, run_released):
    assert run_released(OLD_WRITES, path) == "old 1 written\n"
    with cw.open(path, "r+") as store:
        store.tag("v1", "a message that is too long for a leaf " * 100)
        store["key"] = b"new"
        before = path.read_bytes()
        assert run_released(OLD_WRITES, path) == "new 2 refused\n"
        assert path.read_bytes() == before

        del store.tags["v1"]
        assert run_released(OLD_WRITES, path) == "new 2 refused\n"
        store.copy_to(path.with_name("copy.cw"))
    assert run_released(OLD_WRITES, "copy.cw") == "new 2 written\n"


def test_its_copy_has_dead_tags_which_lead_nowhere_and_are_named(path, run_released):
    with cw.open(path, "r+") as store:
        store.tag("v1", "kept")
        store["key"] = b"new"
    run_released("import chunkwell as cw; cw.open('data.cw').copy_to('copy.cw')")
    copy = path.with_name("copy.cw")
    checked = command("check", copy)
    assert checked.returncode == 1 and 'tag "v1" is dead' in checked.stdout
    assert command("tag", copy).stdout.split()[:2] == ["v1", "dead"]
    assert 'tag "v1" is dead' in command("copy", copy, path.with_name("again.cw")).stderr
    assert not cw.open(path.with_name("again.cw")).tags

    churn(copy)
    with cw.open(copy, "r+") as store:
        assert store.tags["v1"].dead and store.tags["v1"].message == "kept"
        with pytest.warns(cw.TagWarning, match="dead"):
            assert store.check()["dead_tags"] == ["v1"]
        for read in (store.read, lambda tag: cw.open(copy, tag=tag)):
            with pytest.raises(cw.ExpiredError, match="dead"):
                read(tag="v1")
        del store.tags["v1"]
        store["key"] = b"new"
    assert command("check", copy).returncode == 0
    assert run_released(OLD_WRITES, copy) == "new 1 written\n"


def test_a_tag_that_its_open_handle_has_not_harmed_is_verified_and_kept(path, run_released):
    run_released(OLD_WRITES_ON, os.environ.get("PYTHONPATH", ""), 1)
    for _ in range(2):
        with pytest.warns(cw.TagWarning, match="0.1.0 has written"):
            store = cw.open(path)
        with pytest.warns(cw.TagWarning, match="0.1.0 has written"):
            assert store.check()["tags"] == 1
        assert store.read(tag="v1")["key"] == b"old" * 5000
        assert "0.1.0 has written" in command("ls", path).stderr
        store.close()
        churn(path)

    assert command("copy", path, path.with_name("copy.cw")).returncode == 0
    with warnings.catch_warnings(action="error"):
        assert cw.open(path.with_name("copy.cw"), tag="v1")["key"] == b"old" * 5000


@pytest.mark.filterwarnings("ignore::chunkwell.TagWarning")
def test_a_tag_that_its_open_handle_has_harmed_is_refused(path, run_released):
    run_released(OLD_WRITES_ON, os.environ.get("PYTHONPATH", ""), 6)
    for _ in range(2):
        with pytest.raises(cw.CorruptionError, match=r"harmed by version 0\.1\.0"):
            cw.open(path, tag="v1")
        checked = command("check", path)
        assert checked.returncode == 1 and 'tag "v1"' in checked.stdout
        churn(path)
    saved = command("copy", "--salvage", path, path.with_name("saved.cw"))
    assert saved.returncode == 1 and 'tag "v1"' in saved.stdout
    assert command("tag", path, "v1", "--delete").returncode == 0
    checked = command("check", path)
    assert (checked.returncode, checked.stderr) == (0, "")
