"""The stores that the tests read, and the places that they read them from."""

import functools
import os
import random
import subprocess
import sys
import tempfile
import textwrap
import traceback
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import chunkwell as cw

from .proxy import Proxy
from .servers import KEY_ID, Minio, Nginx

MB = 1 << 20
COUNT, VALUE_BYTES = 400, 20_000
KEYS = [b"%04d" % i for i in range(COUNT)]
ROWS = np.random.default_rng(0).integers(1 << 16, size=(COUNT, 1000), dtype="u2")
LARGE = random.Random(0).randbytes(2 * MB)


@functools.cache
def values(seed=0):
    return [random.Random(seed * COUNT + i).randbytes(VALUE_BYTES) for i in range(COUNT)]


def record(i):
    return {"image": values()[i][:2000], "label": i, "text": f"né {i}" if i % 3 else None}


def write_table(path, seed=0, count=COUNT):
    with cw.open(path, "x") as store:
        store.update(zip(KEYS[:count], values(seed), strict=False))
    return path


def write_sample(path):
    """12 MB with one of everything. Two thirds are the main table."""
    with cw.open(write_table(path), "r+") as store:
        store.create_table("other").update({"large": LARGE, "small": b"old", "empty": b""})
        store.create_array("rows", data=ROWS, attrs={"unit": "K"})
        store.create_array("packed", data=ROWS % 7, codec="zstd")
        ragged = [{"tokens": ROWS[i, : i % 50]} for i in range(COUNT)]
        store.create_records("documents", ragged)
        store.create_records("train", map(record, range(COUNT)))
        store.tag("v1", message="as delivered")
        store.table("other")["small"] = b"new"
    return path


@dataclass
class Site:
    """A server behind a proxy."""

    server: Minio | Nginx
    proxy: Proxy
    root: str
    options: dict[str, str]

    def url(self, key="sample.cw"):
        return f"{self.root}/{key}"

    def open(self, key="sample.cw", *mode, options=(), **more):
        return cw.open(self.url(key), *mode, storage_options=self.options | dict(options), **more)

    def export(self):
        """Puts the endpoint and keys where AWS's tools look, until the test ends."""
        if self.options:
            os.environ["AWS_ENDPOINT_URL"] = self.proxy.url
            os.environ["AWS_ACCESS_KEY_ID"] = KEY_ID
            os.environ["AWS_SECRET_ACCESS_KEY"] = self.server.secret

    def fetched(self):
        """The bytes that were sent since the proxy was last asked."""
        return sum(request.sent for request in self.proxy.take())

    def settle(self):
        """Waits for requests that were made ahead of need, and forgets all."""
        self.proxy.wait_until_idle()
        self.proxy.take()


def cache_files(cache):
    return sorted(cache.glob("objects-*/*.cwcache"))


def disk_use(folder):
    return sum(path.stat().st_blocks * 512 for path in folder.rglob("*") if path.is_file())


def all_that_is_said(error):
    return "".join([*traceback.format_exception(error, limit=0), repr(error), repr(vars(error))])


def script(folder, source, *args):
    """The command of a script that has this module's names."""
    start = f"import sys; sys.path.insert(0, {str(Path(__file__).parents[1])!r})\n"
    with tempfile.NamedTemporaryFile("w", suffix=".py", dir=folder, delete=False) as file:
        file.write(f"{start}from remote.stores import *\n{textwrap.dedent(source)}")
    return [sys.executable, file.name, *map(str, args)]


def start(folder, source, *args):
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    return subprocess.Popen(script(folder, source, *args), cwd=folder, text=True, **pipes)


def finish(process):
    """What a script prints from here on. It must succeed."""
    try:
        printed, _ = process.communicate(timeout=240)
    finally:
        process.kill()
    assert process.returncode == 0
    return printed


def run(folder, source, *args):
    return finish(start(folder, source, *args))
