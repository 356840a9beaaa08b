import contextlib
import os
import socket
from unittest import mock

import pytest

from . import stores
from .proxy import Proxy
from .servers import Minio, Nginx, confined, find
from .stores import Site


@pytest.fixture(scope="session")
def dead_end():
    """An address on loopback that refuses every connection."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{holder.getsockname()[1]}"


@pytest.fixture(autouse=True)
def cache(tmp_path, dead_end):
    """The test's own cache folder. It also cuts the test off from any account and other host."""
    (tmp_path / "home").mkdir()
    environment = confined(os.environ, tmp_path / "home", dead_end)
    environment["CHUNKWELL_CACHE_DIR"] = str(tmp_path / "cache")
    with mock.patch.dict(os.environ, environment, clear=True):
        yield tmp_path / "cache"


@pytest.fixture(scope="session")
def local(tmp_path_factory):
    """The file that both servers have as sample.cw."""
    return stores.write_sample(tmp_path_factory.mktemp("local") / "sample.cw")


def serve(kind, local, tmp_path_factory):
    name = kind.__name__.lower()
    if find(name) is None:
        pytest.skip(f"{name} is not installed; see python/scripts/servers")
    with kind(tmp_path_factory.mktemp(name)) as server:
        server.put("sample.cw", local)
        yield server


@pytest.fixture(scope="session")
def minio(local, tmp_path_factory):
    yield from serve(Minio, local, tmp_path_factory)


@pytest.fixture(scope="session")
def nginx(local, tmp_path_factory):
    yield from serve(Nginx, local, tmp_path_factory)


@pytest.fixture
def web(nginx):
    with contextlib.closing(Proxy(nginx.port)) as proxy:
        yield Site(nginx, proxy, proxy.url, {})


@pytest.fixture
def s3(minio):
    with contextlib.closing(Proxy(minio.port)) as proxy:
        yield Site(minio, proxy, "s3://datasets", minio.options(proxy.url))


@pytest.fixture(params=["web", "s3"])
def site(request):
    return request.getfixturevalue(request.param)
