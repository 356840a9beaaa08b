"""Damage, a vanished file and tight limits cost no commit in silence."""

import os
import sys

import numpy as np
import pytest

import chunkwell as cw


def flip_a_bit(path, marker):
    with open(path, "r+b") as file:
        file.seek(file.read().index(marker))
        file.write(bytes([marker[0] ^ 1]))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "data.cw"


def test_damaged_old_attributes_leave_later_deferred_commits_standing(path, run_python):
    with cw.open(path, "x") as store:
        store.attrs["history"] = "long ago " * 600
    run_python("""
        import os, chunkwell
        store = chunkwell.open("data.cw", "r+")
        store.create_table("later")["key"] = b"value"
        os._exit(0)
    """)
    flip_a_bit(path, b"long ago")
    with cw.open(path) as store:
        assert store.table("later")["key"] == b"value"


@pytest.mark.parametrize("call", [cw.Store.sync, cw.Store.close])
def test_a_handle_hears_that_another_process_rolled_its_commits_back(path, run_python, call):
    store = cw.open(path, "x")
    store["key"] = b"doomed" + bytes(3000)
    flip_a_bit(path, b"doomed")
    run_python("""
        import chunkwell
        with chunkwell.open("data.cw", "r+") as store:
            store["other"] = b"value"
    """)
    with pytest.raises(cw.CorruptionError, match="some were this handle's"):
        call(store)


@pytest.mark.skipif(sys.platform == "win32", reason="an open file cannot be replaced")
@pytest.mark.parametrize("is_replaced", [False, True])
def test_a_commit_to_a_file_that_is_gone_fails(path, is_replaced):
    with cw.open(path, "x") as store:
        if is_replaced:
            store.copy_to(path.with_name("copy.cw"))
            os.replace(path.with_name("copy.cw"), path)
        else:
            path.unlink()
        with pytest.raises(cw.Error, match="deleted or replaced"):
            store["key"] = b"value"


@pytest.mark.parametrize("codec", [None, "lz4"])
def test_bytes_damaged_after_they_were_read_are_not_written_again_as_sound(path, codec):
    noise = np.random.default_rng(0).integers(1, 256, 4000, dtype="u1")
    with cw.open(path, "x") as store:
        store["key"] = b"in a leaf"
        array = store.create_array("noise", data=noise, codec=codec)
        store.sync()
        assert store["key"] == b"in a leaf" and (array[:] == noise).all()
        flip_a_bit(path, b"in a leaf")
        flip_a_bit(path, noise[2000:2016].tobytes())
        with pytest.raises(cw.CorruptionError):
            store["neighbour"] = b"value"
        with pytest.raises(cw.CorruptionError):
            array[0] = 0


@pytest.mark.skipif(sys.platform != "linux", reason="reads its size from /proc")
def test_the_maps_that_views_keep_fit_a_limited_address_space(run_python):
    printed = run_python("""
        import resource, chunkwell
        store = chunkwell.open("data.cw", "x")
        pages = int(open("/proc/self/statm").read().split()[0])
        limit = pages * resource.getpagesize() + (400 << 20)
        resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
        views = []
        for number in range(64):
            store[str(number)] = bytes([number]) * (1 << 20)
            views.append(store.view(str(number)))
        print(sum(view[0] for view in views))
    """)
    assert int(printed) == sum(range(64))
