"""Imports an HDF5 file through h5py: groups, attributes, and datasets as arrays or records."""

import json
import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import h5py
import numpy as np

from chunkwell import _dtypes
from chunkwell._attributes import to_json
from chunkwell._errors import Error, ExistsError, UnsupportedError
from chunkwell._formats.hdf5_links import SkippedError, Targets, walk
from chunkwell._formats.job import ImportJob
from chunkwell._lazy import Lazy
from chunkwell._native import SLAB_BYTES, Tree, escape_name
from chunkwell._ragged import Ragged
from chunkwell._record_writer import Creator

MAX_UNWRITTEN = 1 << 24
"""The most elements never written that a dataset may have, if each must be stored all the same."""
ENUM = "hdf5_enum"
"""The attribute that holds the names of an enum's values."""

_COMPRESSIONS = {"gzip", "lzf", "szip", "unknown"}


class _NotTextError(Exception):
    """The strings of the member that the argument names are not UTF-8."""


def import_(job: ImportJob) -> Iterator[int]:
    """Copies the file's root group to the group `job.name`, or to the store's root."""
    with suppress(ImportError):
        import hdf5plugin  # noqa: F401 (it registers Blosc, Zstandard and other filters)
    with h5py.File(job.paths[0], "r") as file:
        for _, node in walk(file, lambda path, reason: None):
            job.total += node.id.get_storage_size() if isinstance(node, h5py.Dataset) else 0
            yield 0
        targets = Targets(file)
        for inner, node in walk(file, job.skip):
            path = f"{job.name or ''}/{inner}".strip("/")
            if isinstance(node, h5py.Group):
                job.txn.arrays.create_group(path)
            else:
                try:
                    _check(node)
                except SkippedError as reason:
                    if not job.skip_unsupported:
                        hint = "--skip-unsupported leaves it out"
                        raise UnsupportedError(f"the dataset {inner!r}: {reason}; {hint}") from None
                    job.skip(inner, str(reason))
                    yield node.id.get_storage_size()
                    continue
                yield from _Copy(job, node, path, targets).run()
            _copy_attributes(job, node, inner, path, targets)
            yield 0


def _check(dataset: Any) -> None:
    """Refuses a dataset that could not be kept exactly."""
    try:
        dtype = dataset.dtype
    except (TypeError, ValueError) as error:
        raise SkippedError(f"h5py does not support its type: {error}") from None
    _check_type(dtype)
    properties = dataset.id.get_create_plist()
    for code, flags, _, name in map(properties.get_filter, range(properties.get_nfilters())):
        if not h5py.h5z.filter_avail(code) and dataset.id.get_storage_size():
            known_as = name.decode(errors="replace") or code
            is_needed = not flags & h5py.h5z.FLAG_OPTIONAL or not _is_readable(dataset)
            if is_needed:
                raise SkippedError(f"h5py lacks its filter {known_as!r}; try installing hdf5plugin")
    if (dtype.base.hasobject or dtype.base.names) and dataset.shape:
        stored = dataset.size if dataset.id.get_storage_size() else 0
        if dataset.chunks:
            stored = dataset.id.get_num_chunks() * math.prod(dataset.chunks)
        if dataset.size - stored > MAX_UNWRITTEN:
            raise SkippedError(f"more than {MAX_UNWRITTEN:,} of its elements were never written")


def _is_readable(dataset: Any) -> bool:
    """Whether the first stored chunk can be read. A filter that is optional may not have run."""
    try:
        dataset[dataset.id.get_chunk_info(0).chunk_offset]
    except OSError:
        return False
    return True


def _check_type(dtype: np.dtype[Any]) -> None:
    dtype = dtype.base
    for name in dtype.names or ():
        _check_type(dtype[name])
    if isinstance(element := h5py.check_vlen_dtype(dtype), np.dtype):
        _check_type(element)
    if h5py.check_ref_dtype(dtype) is h5py.RegionReference:
        raise SkippedError("it holds references to regions")
    if _dtypes.is_extended(dtype):
        raise SkippedError(f"there is no stored type for {dtype}")


class _Copy:
    """One dataset, on its way to `path`."""

    def __init__(self, job: ImportJob, dataset: Any, path: str, targets: Targets) -> None:
        self._job, self._dataset, self._path, self._targets = job, dataset, path, targets
        self._codec = job.codec_for(dataset.compression in _COMPRESSIONS or _has_plugin(dataset))
        self._dtype: np.dtype[Any] = dataset.dtype.base
        # A dataset without a dataspace becomes one without rows.
        self._shape = ((0,) if dataset.shape is None else dataset.shape) + dataset.dtype.shape
        self._binary: set[tuple[str, ...]] = set()

    def run(self) -> Iterator[int]:
        """Copies it, and yields its stored bytes bit by bit."""
        size, reported = self._dataset.id.get_storage_size(), 0
        tree = Tree(self._job.txn._source)
        while True:
            try:
                for fraction in self._copy():
                    yield (step := max(int(size * fraction) - reported, 0))
                    reported += step
                break
            except _NotTextError as error:
                self._binary.add(error.args[0])
                tree.drop_group(self._path) or tree.drop_array(self._path)
            except OSError as error:
                if isinstance(error, Error):
                    raise
                raise type(error)(f"the dataset {self._dataset.name!r}: {error}") from error
        if self._dtype.names is not None and self._shape:
            self._job.records[self._path] = self._shape[0]
        else:
            self._job.arrays += 1
        self._name_enums(self._dtype, ())
        yield size - reported

    def _copy(self) -> Iterator[float]:
        if not self._shape:
            whole = np.empty((), self._dtype)
            whole[()] = self._dataset[()]
            self._scalar(self._path, whole, ())
        elif self._dtype.names is not None:
            self._job.txn.create_records(self._path, [], self._codec)
            yield from self._append(Creator(self._job.txn._source, self._path).add)
        elif isinstance(element := h5py.check_vlen_dtype(self._dtype), np.dtype):
            is_ragged = self._is_ragged(self._dtype, len(self._shape))
            form = ((0, None, *element.shape), element.base) if is_ragged else ((0,), "json")
            yield from self._append(self._create(*form).append)
        elif self._dtype.hasobject:
            kind, is_packed = bytes if self._binary else str, len(self._shape) == 1
            yield from self._append(
                self._create((0, *self._shape[1:]), kind, packed=is_packed).append
            )
        else:
            yield from self._plain()

    def _create(self, shape: Any, dtype: Any, **options: Any) -> Any:
        labels = [axis.label or None for axis in self._dataset.dims] if self._dataset.shape else []
        if any(labels):
            options["dimension_names"] = (labels + [None] * len(shape))[: len(shape)]
        return self._job.txn.create_array(self._path, shape, dtype, codec=self._codec, **options)

    def _scalar(self, path: str, value: Any, names: tuple[str, ...]) -> None:
        """Stores a dataset without axes. Each member of a compound is an array in a group."""
        txn = self._job.txn
        for name in value.dtype.names or ():
            self._scalar(f"{path}/{escape_name(name)}", value[name], (*names, name))
        if value.dtype.names is None:
            (data,) = self._converted(value[None], names)
            txn.create_array(path, data="" if data is None else data, codec=self._codec)

    def _plain(self) -> Iterator[float]:
        """Copies the chunks that were written, and leaves the rest to the fill value."""
        dataset, inner = self._dataset, self._dataset.dtype.shape
        chunks = dataset.chunks and dataset.chunks + inner
        fill = None if inner or dataset.shape is None else dataset.fillvalue
        array = self._create(self._shape, self._dtype, chunks=chunks, fill_value=fill)
        if not math.prod(self._shape) or not (dataset.id.get_storage_size() or inner):
            return
        boxes: Any = Lazy(dataset).boxes(array.blocks[: dataset.ndim], dataset.dtype.itemsize)
        count = dataset.size
        if dataset.chunks and not inner:
            grid = math.prod(-(-n // chunk) for n, chunk in zip(dataset.shape, chunks, strict=True))
            if (stored := dataset.id.get_num_chunks()) < grid / 2:
                boxes, count = _stored_boxes(dataset), stored * math.prod(chunks)
        done = 0
        for box in boxes if dataset.ndim else [()]:
            array[box] = values = dataset[box]
            done += values.size // math.prod(inner)
            yield done / count

    def _append(self, append: Callable[[Any], object]) -> Iterator[float]:
        """Copies runs of rows. How long one may be shows only in those before it."""
        start, step, length = 0, 1, self._shape[0]
        chunk = self._dataset.chunks[0] if self._dataset.chunks else 1
        while True:
            if not length:
                rows = np.empty(self._shape, self._dtype)
            else:
                rows = (
                    self._dataset[start : start + step] if self._dataset.ndim else self._dataset[()]
                )
            append(self._converted(rows, ()))
            if (start := start + len(rows)) == length:
                return
            yield start / length
            step = max(min(SLAB_BYTES * len(rows) // (2 * _weight(rows) + 1), 8 * step), 1)
            if step > chunk:
                step -= (start + step) % chunk

    @staticmethod
    def _is_ragged(dtype: np.dtype[Any], ndim: int) -> bool:
        element = h5py.check_vlen_dtype(dtype).base
        return ndim == 1 and not element.hasobject and element.names is None

    def _converted(self, rows: Any, names: tuple[str, ...]) -> Any:
        """What h5py has read, as columns that keep its types."""
        dtype = rows.dtype
        if dtype.names is not None:
            return {name: self._converted(rows[name], (*names, name)) for name in dtype.names}
        if not dtype.hasobject:
            return rows
        declared = self._dtype
        for name in names:
            declared = declared[name].base
        if not isinstance(element := h5py.check_vlen_dtype(declared), np.dtype):
            return self._strings(rows, names)
        if not self._is_ragged(declared, rows.ndim):
            return _plain(rows, self._targets, exact=True)
        native = _dtypes.to_numpy(_dtypes.to_name(element.base))
        values = np.concatenate(
            [np.empty(0, native), *(np.ravel(row) for row in rows)], dtype=native
        )
        return Ragged(values, np.cumsum([0, *(np.size(row) for row in rows)]))

    def _strings(self, rows: Any, names: tuple[str, ...]) -> Any:
        """Strings as text if they all are, and references as the paths of their targets."""
        if names in self._binary:
            return rows
        try:
            targets = self._targets
            items = [it.decode() if type(it) is bytes else _plain(it, targets) for it in rows.flat]
        except UnicodeDecodeError:
            raise _NotTextError(names) from None
        # Only whole rows can be null, so on more axes a reference to nothing is an empty path.
        if None in items and rows.ndim == 1:
            return items
        return np.array([item or "" for item in items], _dtypes.TEXT).reshape(rows.shape)

    def _name_enums(self, dtype: np.dtype[Any], names: tuple[str, ...]) -> None:
        for name in dtype.names or ():
            self._name_enums(dtype[name].base, (*names, name))
        if values := h5py.check_enum_dtype(dtype):
            path = "/".join([self._path, *map(escape_name, names)])
            self._job.txn.arrays.attrs(path)[ENUM] = _plain(values, self._targets)


def _has_plugin(dataset: Any) -> bool:
    properties = dataset.id.get_create_plist()
    return any(properties.get_filter(i)[0] > 255 for i in range(properties.get_nfilters()))


def _stored_boxes(dataset: Any) -> Iterator[tuple[slice, ...]]:
    origins: list[tuple[int, ...]] = []
    dataset.id.chunk_iter(lambda chunk: origins.append(chunk.chunk_offset))
    for origin in origins:
        yield tuple(slice(at, at + n) for at, n in zip(origin, dataset.chunks, strict=True))


def _weight(rows: Any) -> int:
    """About the memory that `rows` take."""
    if rows.dtype.names is not None:
        return sum(_weight(rows[name]) for name in rows.dtype.names)
    if not rows.dtype.hasobject:
        return int(rows.nbytes)
    return sum(
        64 + (len(it) if isinstance(it, bytes) else getattr(it, "nbytes", 0)) for it in rows.flat
    )


def _plain(value: Any, targets: Targets, *, exact: bool = False) -> Any:
    """`value` in Python's own types. With `exact`, arrays of numbers and bytes stay as they are."""
    if isinstance(value, np.ndarray | np.void) and value.dtype.names is not None:
        if isinstance(value, np.ndarray) and value.ndim:
            return [_plain(row, targets, exact=exact) for row in value]
        return {name: _plain(value[name], targets, exact=exact) for name in value.dtype.names}
    if isinstance(value, np.ndarray) and value.dtype.kind in ("O" if exact else "OSV"):
        return _plain(value.tolist(), targets, exact=exact)
    if isinstance(value, list | tuple):
        return [_plain(item, targets, exact=exact) for item in value]
    if isinstance(value, dict):
        return {_plain(key, targets): _plain(item, targets) for key, item in value.items()}
    if isinstance(value, h5py.RegionReference):
        raise SkippedError("it refers to a region")
    if isinstance(value, h5py.Reference):
        return targets.path(value)
    if isinstance(value, h5py.Empty):
        return None
    return value.decode() if isinstance(value, bytes) and not exact else value


def _copy_attributes(job: ImportJob, node: Any, inner: str, path: str, targets: Targets) -> None:
    """An attribute that JSON cannot hold is skipped by name, and never fails the import."""
    attributes = {}
    for key in node.attrs:
        name = key if isinstance(key, str) else key.decode(errors="surrogateescape")
        try:
            value = _plain(node.attrs[key], targets)
            if isinstance(value, np.ndarray | np.generic):
                _check_type(value.dtype)
            attributes.update(json.loads(to_json({name: value})))
        except UnicodeDecodeError:
            job.skip(f"{inner}@{name}", "this attribute holds bytes that are not text")
        except (SkippedError, OSError, TypeError, ValueError, RuntimeError) as error:
            job.skip(f"{inner}@{name}", f"this attribute cannot be kept: {error}")
    if not attributes:
        return
    stored = job.txn.arrays.attrs(path)
    present = stored.asdict() if isinstance(node, h5py.Group) else {}
    for name in present.keys() & attributes.keys():
        if json.dumps(present[name]) != json.dumps(attributes[name]):
            raise ExistsError(
                f"the store's group {'/' + path!r} has another attribute {name!r}; "
                "import under another name"
            )
    stored.update(attributes)
