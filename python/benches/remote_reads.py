"""N1 to N4: stores on a web server that delays each reply, beside a download and webdataset."""

import contextlib
import http.client
import io
import multiprocessing
import os
import random
import shutil
import sys
import tarfile
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from multiprocessing.managers import BaseManager
from pathlib import Path
from typing import Any
from unittest import mock
from urllib.parse import urlsplit

import numpy as np
from compaction import MB, watch
from harness import Bench, Contender, Measured, Row
from lmdb_gets import IMAGE_BYTES

import chunkwell as cw

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from remote.proxy import Proxy
from remote.servers import Nginx, confined, free_port

DELAY, WORKERS, BATCH, SHARDS = 0.03, 4, 64, 32
NOISE = random.Random(0).randbytes(IMAGE_BYTES)
warnings.filterwarnings("ignore", "This DataLoader will create")


class Proxies(BaseManager):
    """Runs the proxies in a process of their own."""


Proxies.register("Proxy", Proxy)


class Network:
    """nginx's folder, and the proxies in front of it."""

    def __init__(self, bench: Bench, nginx: Nginx, proxies: Any) -> None:
        self.bench, self.www, self.scratch = bench, nginx.folder / "www", bench.folder / "scratch"
        self._port, self._proxies = nginx.port, proxies

    def proxy(self) -> Any:
        proxy = self._proxies.Proxy(self._port)
        proxy.shape(DELAY)
        return proxy

    def empty_the_cache(self) -> None:
        shutil.rmtree(self.scratch, ignore_errors=True)
        self.scratch.mkdir()

    def compare(self, id: str, work: str, ways: dict[str, Callable[[str], Any]]) -> list[Row]:
        """The time, megabytes and requests of each way, from an empty cache."""
        proxies = {name: self.proxy() for name in ways}

        def contender(name: str) -> Contender:
            url = proxies[name].address()
            return Contender(lambda _: ways[name](url), self.empty_the_cache, operations=1)

        timed = self.bench.compare(id, work, {name: contender(name) for name in ways})
        sent = {name: [it.sent for it in proxy.take()] for name, proxy in proxies.items()}

        def counted(what: str, unit: str, count: Callable[[list[int]], float]) -> Row:
            means = {name: count(it) / self.bench.rounds for name, it in sent.items()}
            return figures(id, f"The same: {what}", unit, means)

        return [
            timed,
            counted("bytes fetched", "MB", lambda each: sum(each) / MB),
            counted("requests", "requests", len),
        ]


def figures(id: str, work: str, unit: str, values: dict[str, float]) -> Row:
    return Row(id, work, {name: Measured([it], [0]) for name, it in values.items()}, unit=unit)


@contextlib.contextmanager
def network(bench: Bench, most_rounds: int = 3) -> Iterator[Network]:
    bench = replace(bench, rounds=min(bench.rounds, most_rounds))
    environment = confined(os.environ, bench.folder, f"http://127.0.0.1:{free_port()}")
    environment["CHUNKWELL_CACHE_DIR"] = str(bench.folder.absolute() / "scratch")
    with (
        mock.patch.dict(os.environ, environment, clear=True),
        Nginx(bench.folder.absolute()) as nginx,
        Proxies(ctx=multiprocessing.get_context("spawn")) as proxies,
    ):
        yield Network(bench, nginx, proxies)


def image(number: int) -> bytes:
    return number.to_bytes(8, "little") + NOISE[8:]


def write_images(path: Path, numbers: range) -> None:
    with cw.open(path, "x") as store:
        store.create_records("train", ({"image": image(i), "label": i} for i in numbers))


def write_tars(folder: Path, each: int) -> None:
    for shard in range(SHARDS):
        with tarfile.open(folder / f"{shard:02}.tar", "w", format=tarfile.USTAR_FORMAT) as tar:
            for i in range(shard * each, (shard + 1) * each):
                for field, content in (("image", image(i)), ("label", b"%d" % i)):
                    member = tarfile.TarInfo(f"{i}.{field}")
                    member.size = len(content)
                    tar.addfile(member, io.BytesIO(content))


def label_of(sample: dict[str, Any]) -> int:
    """Stands in for decoding. Only the label leaves a worker."""
    label = int(sample["label"])
    assert len(sample["image"]) == IMAGE_BYTES and sample["image"].endswith(NOISE[-64:])
    assert int.from_bytes(sample["image"][:8], "little") == label
    return label


def by_workers(data: Any, count: int, sampler: cw.Sampler | None = None) -> None:
    from torch.utils.data import DataLoader

    options = {"num_workers": WORKERS, "multiprocessing_context": "fork", "collate_fn": list}
    batches = DataLoader(data, BATCH, sampler=sampler, **options)
    assert sorted(label for batch in batches for label in batch) == list(range(count))


def epoch(data: cw.Dataset, on_threads: bool = False, **order: Any) -> None:
    sampler = cw.Sampler(data, **order)
    if on_threads:
        batches = cw.Loader(data, BATCH, sampler, threads=WORKERS)
        assert [label for batch in batches for label in batch] == list(sampler)
    else:
        by_workers(data, len(data), sampler)


def epoch_of_store(url: str | Path, on_threads: bool = False, seed: int = 0) -> None:
    with cw.open(url) as store:
        epoch(cw.Dataset(store.records("train"), label_of), on_threads, seed=seed)


def epoch_of_tars(url: str, count: int) -> None:
    import webdataset

    shards = webdataset.WebDataset(f"{url}/{{00..{SHARDS - 1}}}.tar", shardshuffle=SHARDS)
    by_workers(shards.shuffle(1000).map(label_of), count)


def download(net: Network, names: list[str], threads: int, part: int, url: str) -> None:
    """Ranges into files, as the services' own tools do it. Nothing is verified or synced."""
    sizes = {name: (net.www / name).stat().st_size for name in names}
    parts = iter([(name, at) for name in names for at in range(0, sizes[name], part)])

    def fetch(_: int) -> None:
        buffer = memoryview(bytearray(1 << 20))
        with contextlib.closing(http.client.HTTPConnection(urlsplit(url).netloc)) as link:
            for name, at in parts:
                link.request("GET", f"/{name}", headers={"Range": f"bytes={at}-{at + part - 1}"})
                reply, file = (
                    link.getresponse(),
                    os.open(net.scratch / name, os.O_WRONLY | os.O_CREAT),
                )
                while count := reply.readinto(buffer):
                    at += os.pwrite(file, buffer[:count], at)
                os.close(file)

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(fetch, range(threads)))
    assert {name: (net.scratch / name).stat().st_size for name in names} == sizes


def peers(net: Network, names: list[str], each: int) -> dict[str, Callable[[str], Any]]:
    import webdataset  # noqa: F401 (slow, so it is done before the clock starts)

    write_tars(net.www, each)
    return {
        "plain download, 16 x 8 MiB": partial(download, net, names, 16, 8 << 20),
        "plain download, 32 x 4 MiB": partial(download, net, names, 32, 4 << 20),
        "webdataset, tar shards": partial(epoch_of_tars, count=each * SHARDS),
    }


def against_a_download(rows: list[Row], seconds: float, size: float) -> list[Row]:
    rows[0].at_most("time over a download's", 1 / rows[0].ratio("plain"), seconds)
    rows[1].at_most("over a download's", 1 / rows[1].ratio("plain"), size)
    return rows


def one_value(bench: Bench) -> Iterator[Row]:
    count = bench.scaled(1_000_000)
    wanted = count * 2 // 3

    def get(url: str) -> None:
        with cw.open(f"{url}/table.cw") as store:
            assert store[b"image-%09d" % wanted] == b"%0200d" % wanted

    def row(url: str) -> None:
        with cw.open(f"{url}/records.cw") as store:
            assert store.records("train")[wanted] == {"text": f"{wanted:0200}", "label": wanted}

    with network(bench) as net:
        with cw.open(net.www / "table.cw", "x") as store:
            store.update((b"image-%09d" % i, b"%0200d" % i) for i in range(count))
        with cw.open(net.www / "records.cw", "x") as store:
            texts = [f"{i:0200}" for i in range(count)]
            store.create_records("train", {"text": texts, "label": np.arange(count)})
        work = f"Open a remote table of {count:,} values, and get one"
        rows = net.compare("N1", work, {"chunkwell": get, "chunkwell, a row of records": row})
    yield rows[0]
    yield rows[1].at_most("MB", rows[1].measured["chunkwell"].seconds, 1)
    yield rows[2].at_most("requests", rows[2].measured["chunkwell"].seconds, 7)


def two_epochs(bench: Bench) -> Iterator[Row]:
    each = bench.scaled(280, 2)
    with network(bench) as net:
        write_images(net.www / "train.cw", range(each * SHARDS))

        def download_first(url: str) -> None:
            download(net, ["train.cw"], 16, 8 << 20, url)
            epoch_of_store(net.scratch / "train.cw")

        ways = {
            "chunkwell": lambda url: epoch_of_store(f"{url}/train.cw"),
            "chunkwell, Loader": lambda url: epoch_of_store(f"{url}/train.cw", on_threads=True),
            **peers(net, ["train.cw"], each),
            "plain download, then a local epoch": download_first,
        }
        work = f"First shuffled epoch of {each * SHARDS:,} remote images of 110 KB, 4 workers"
        yield from against_a_download(net.compare("N2", work, ways), 1.2, 1.1)
        yield from second_epoch(net)


def second_epoch(net: Network) -> Iterator[Row]:
    proxy = net.proxy()
    url, path = f"{proxy.address()}/train.cw", net.www / "train.cw"
    net.empty_the_cache()
    epoch_of_store(url)
    proxy.wait_until_idle(), proxy.take()
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as new_process:
        new_process.submit(epoch_of_store, url, True, 1).result()
    to_open, *later = (request.sent for request in proxy.take())

    stores = {}

    def contender(name: str, source: str | Path) -> Contender:
        def reopen() -> None:
            """A new handle has verified and mapped nothing."""
            stores[name] = cw.open(source).records("train")

        def run(_: int) -> None:
            epoch(cw.Dataset(stores.pop(name), label_of), seed=time.time_ns())

        return Contender(run, reopen, operations=1)

    sources = {"chunkwell": url, "chunkwell, a local file": path}
    contenders = {name: contender(name, source) for name, source in sources.items()}
    row = net.bench.compare("N3", "A later epoch of those images, once open", contenders)
    row.at_least("speed over a local file's", row.ratio("chunkwell, a local"), 0.9)
    row.at_most("KiB to open in a new process", to_open / 1024, 64)
    yield row.at_most("requests after that", len(later), 0)


def beyond_the_cache(bench: Bench) -> Iterator[Row]:
    each, names = bench.scaled(280, 2), [f"{shard:02}.cw" for shard in range(SHARDS)]
    with network(bench, most_rounds=1) as net:
        for shard, name in enumerate(names):
            write_images(net.www / name, range(shard * each, (shard + 1) * each))
        limit = sum((net.www / name).stat().st_size for name in names) // 4

        def ours(url: str, on_threads: bool = False, window: int = 4) -> None:
            urls = [f"{url}/{name}" for name in names]
            data = cw.shards(urls, records="train", transform=label_of, cache_size=limit)
            epoch(data, on_threads, block_size=each, window=window)

        ways = {
            "chunkwell": ours,
            "chunkwell, Loader": partial(ours, on_threads=True),
            "chunkwell, Loader, 1 at a time": partial(ours, on_threads=True, window=1),
        }
        work = f"An epoch of those images in {SHARDS} shards, 4 at a time, with a cache for 8"
        rows = net.compare("N4", work, ways | peers(net, names, each))
        net.empty_the_cache()
        _, peak, _ = watch(net.scratch, partial(ours, net.proxy().address()))
    rows[1].at_most("the cache's peak over its limit", peak / limit, 1)
    yield from against_a_download(rows, 1.5, 1.5)
