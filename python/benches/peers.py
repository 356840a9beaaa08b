"""One way to create, reopen, flush and grow an array, for Chunkwell and each peer.

Every library gets the same durability: data is handed to the kernel, and only `sync` waits for the
disk. Chunkwell also does so by itself after 128 MiB.
"""

import os
import shutil
from pathlib import Path
from typing import Any

import blosc2
import h5py
import hdf5plugin
import tensorstore
import zarr

import chunkwell as cw

Shape = tuple[int, ...]


class Library:
    """An array in a folder of its own. `array` is the library's own object."""

    name: str
    array: Any

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        folder.mkdir(parents=True)

    def create(self, shape: Shape, dtype: Any, chunks: Shape, zstd: bool, name: str = "A") -> None:
        raise NotImplementedError

    def lookup(self) -> Any:
        """The array, found by its name."""
        raise NotImplementedError

    def read(self, key: Any) -> Any:
        return self.array[key]

    def resize(self, shape: Shape) -> None:
        self.array.resize(shape)

    def append(self, rows: Any) -> None:
        length, *others = self.array.shape
        self.resize((length + len(rows), *others))
        self.array[length:] = rows

    def flush(self) -> None:
        """Hands what the library still holds to the kernel."""

    def sync(self) -> None:
        """Waits for the disk. One call for all files is the quickest way for those with many."""
        os.sync()

    def for_reading(self) -> None:
        """Reopens the array in the way that the library reads fastest."""

    def delete(self) -> None:
        shutil.rmtree(self.folder / "A")

    def close(self) -> None:
        shutil.rmtree(self.folder)

    def files(self) -> list[Path]:
        return [path for path in self.folder.rglob("*") if path.is_file()]

    def file_bytes(self) -> int:
        return sum(path.stat().st_size for path in self.files())

    def warm_up(self) -> None:
        """Reads the files, in case the system has dropped some of their pages."""
        for path in self.files():
            with path.open("rb", buffering=0) as file:
                while file.read(1 << 20):
                    pass


class Chunkwell(Library):
    name = "chunkwell"

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.store = cw.open(folder / "data.cw", "x")

    def create(self, shape: Shape, dtype: Any, chunks: Shape, zstd: bool, name: str = "A") -> None:
        codec = "zstd:3" if zstd else None
        self.array = self.store.create_array(name, shape, dtype, chunks=chunks, codec=codec)

    def lookup(self) -> Any:
        return self.store.arrays["A"]

    def append(self, rows: Any) -> None:
        self.array.append(rows)

    def sync(self) -> None:
        self.store.sync()

    def delete(self) -> None:
        del self.store.arrays["A"]

    def close(self) -> None:
        self.store.close()
        super().close()

    def for_reading(self) -> None:
        self.store.close()
        self.store = cw.open(self.store.path)
        self.array = self.lookup()


class Zarr(Library):
    name = "zarr"

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.group = zarr.open_group(folder, mode="w")

    def create(self, shape: Shape, dtype: Any, chunks: Shape, zstd: bool, name: str = "A") -> None:
        codecs = [zarr.codecs.ZstdCodec(level=3)] if zstd else None
        self.array = self.group.create_array(
            name, shape=shape, dtype=dtype, chunks=chunks, compressors=codecs
        )

    def lookup(self) -> Any:
        return self.group["A"]

    def delete(self) -> None:
        del self.group["A"]


class TensorStore(Library):
    name = "tensorstore"

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.context = tensorstore.Context({"file_io_sync": False})

    def spec(self, name: str) -> dict[str, Any]:
        return {"driver": "zarr3", "kvstore": {"driver": "file", "path": f"{self.folder / name}/"}}

    def create(self, shape: Shape, dtype: Any, chunks: Shape, zstd: bool, name: str = "A") -> None:
        metadata = {
            "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": chunks}},
            "codecs": [{"name": "bytes", "configuration": {"endian": "little"}}]
            + [{"name": "zstd", "configuration": {"level": 3}}] * zstd,
        }
        spec = {**self.spec(name), "metadata": metadata}
        opening = tensorstore.open(
            spec, shape=shape, dtype=dtype, create=True, context=self.context
        )
        self.array = opening.result()

    def lookup(self) -> Any:
        return tensorstore.open(self.spec("A"), context=self.context).result()

    def read(self, key: Any) -> Any:
        return self.array[key].read().result()

    def resize(self, shape: Shape) -> None:
        self.array = self.array.resize(exclusive_max=shape).result()


class H5py(Library):
    name = "h5py"

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.file = h5py.File(folder / "data.h5", "w", libver="latest")

    def create(self, shape: Shape, dtype: Any, chunks: Shape, zstd: bool, name: str = "A") -> None:
        options: dict[str, Any] = dict(hdf5plugin.Zstd(clevel=3)) if zstd else {}
        # One raw chunk is best stored as no chunks at all.
        if zstd or chunks != shape:
            options |= {"chunks": chunks, "maxshape": (None, *shape[1:])}
        self.array = self.file.create_dataset(name, shape, dtype, **options)

    def lookup(self) -> Any:
        return self.file["A"]

    def flush(self) -> None:
        self.file.flush()

    def for_reading(self) -> None:
        # A chunk cache would make HDF5 read a whole raw chunk for each row.
        self.file.close()
        self.file = h5py.File(self.folder / "data.h5", "r", rdcc_nbytes=0)
        self.array = self.lookup()

    def delete(self) -> None:
        self.array = None
        del self.file["A"]

    def close(self) -> None:
        self.file.close()
        super().close()


class Blosc2(Library):
    name = "blosc2"

    def __init__(self, folder: Path, block_rows: int | None = None) -> None:
        super().__init__(folder)
        self.block_rows = block_rows

    def create(self, shape: Shape, dtype: Any, chunks: Shape, zstd: bool, name: str = "A") -> None:
        # Blosc2's level 2 is zstd's 3. Its shuffle makes the benchmark's data larger and slower.
        cparams = {"codec": blosc2.Codec.ZSTD, "clevel": 2 if zstd else 0, "filters": []}
        blocks = self.block_rows and (min(self.block_rows, chunks[0]), *chunks[1:])
        path = str(self.folder / name)
        self.array = blosc2.zeros(
            shape, dtype, chunks=chunks, blocks=blocks, cparams=cparams, urlpath=path
        )

    def create_from(self, data: Any, chunks: Shape) -> None:
        path = str(self.folder / "A")
        self.array = blosc2.asarray(data, chunks=chunks, cparams={"clevel": 0}, urlpath=path)

    def for_reading(self) -> None:
        self.array = blosc2.open(str(self.folder / "A"), mode="r", mmap_mode="r")

    def lookup(self) -> Any:
        return blosc2.open(str(self.folder / "A"), mode="r")

    def delete(self) -> None:
        (self.folder / "A").unlink()


LIBRARIES: tuple[type[Library], ...] = (Chunkwell, Zarr, TensorStore, H5py, Blosc2)
