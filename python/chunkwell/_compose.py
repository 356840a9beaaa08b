"""Datasets that are made of other datasets, or of many files."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, ValuesView
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Literal, NamedTuple

from chunkwell import _forms, _recipe
from chunkwell._access import natural
from chunkwell._array import Array
from chunkwell._dataset import Dataset, composed, join
from chunkwell._dataset_arguments import check_transform, weights_of
from chunkwell._errors import (
    InvalidError,
    RollbackWarning,
    SamplingWarning,
    UnsupportedError,
    WrongTypeError,
    warn,
)
from chunkwell._forms import Fields, Form, Forms, Shape
from chunkwell._native import Samples, is_address, without_secrets
from chunkwell._paths import path_text
from chunkwell._recipe import Recipe
from chunkwell._remote import Remote, StorageOptions, remote_of
from chunkwell._sources import KeyChoice, Keys, choose, table_shape
from chunkwell._store import PathLike
from chunkwell._table import Key

# Opening a remote shard is a few requests, one after another.
_SHARDS_AT_ONCE = 16


def concat(datasets: Iterable[Dataset]) -> Dataset:
    """The samples of several datasets, one after another. Each keeps its own transform.

    In the place of a dataset, it and `mix` also take whatever `Dataset` takes.
    """
    return join(_listed(datasets), _recipe.concat)


def mix(
    datasets: Iterable[Dataset],
    weights: Sequence[float] | None = None,
    length: int | None = None,
    seed: int = 0,
) -> Dataset:
    """A weighted mixture of `length` samples an epoch, to which each dataset gives its exact share.

    Weights are relative, and equal unless given. The length is by default that of all the datasets
    that have weight. Each is drawn in a shuffled order and used up before any of its samples
    repeats, and the next epoch goes on from there. Give the mixture to a `Sampler`, which tells it
    the epoch. The order is the same in every release.
    """
    parts = _listed(datasets)
    shares = [1.0] * len(parts) if weights is None else weights_of("weights", weights)
    if len(shares) != len(parts):
        raise InvalidError(f"there are {len(parts)} datasets but {len(shares)} weights")
    length = None if length is None else natural("length", length)
    seed = natural("seed", seed, bits=64)
    mixed = join(parts, lambda recipes: Recipe("mix", shares, length, seed, *recipes))
    counts = zip(shares, mixed._samples.counts() or (), strict=True)
    if unused := [at for at, (share, count) in enumerate(counts) if share and length != 0 == count]:
        warn(
            SamplingWarning,
            f"source {unused[0]} of this mixture is never drawn from: its share of "
            f"{len(mixed):,} samples rounds to none; raise its weight or the length",
        )
    return mixed


def windows(
    array: Array | Dataset,
    size: int,
    stride: int | None = None,
    *,
    transform: Callable[[Any], Any] | None = None,
) -> Dataset:
    """Runs of consecutive rows: item `i` is `array[i * stride : i * stride + size]`.

    `stride` is `size` unless given. Rows at the end that fill no whole window are left out. `array`
    may be a dataset of arrays' rows, such as `shards(..., array=...)`, and a window then goes on
    from one into the next. `transform` takes a window.
    """
    size = natural("size", size, 1)
    stride = size if stride is None else natural("stride", stride, 1)
    check_transform(transform)
    if not isinstance(array, Array | Dataset):
        raise WrongTypeError(f"windows need an array of a store, not {type(array).__name__}")
    rows, forms = (array if isinstance(array, Dataset) else Dataset(array))._as_part()
    if forms.has_transform or forms.shape != 0:
        raise InvalidError("windows need plain rows; give them the transform, and only one array")
    recipe = Recipe("windows", rows, size, stride)
    if 0 < len(rows.samples) < size:
        message = f"a window of {size:,} rows is longer than all {len(rows.samples):,}"
        warn(SamplingWarning, f"this dataset is empty: {message}")
    return composed(recipe, Forms([Form(0, False, (transform,))], {}, forms.has_bfloat16), [])


def _listed(datasets: Any) -> list[Dataset]:
    if not isinstance(datasets, Sequence | Iterator | ValuesView):
        raise WrongTypeError(f"expected a list of datasets, not {type(datasets).__name__}")
    if not (parts := [it if isinstance(it, Dataset) else Dataset(it) for it in datasets]):
        raise InvalidError("the list of datasets is empty")
    return parts


class Content(NamedTuple):
    """What is read of each shard, and how it is opened."""

    records: str | None
    columns: list[str] | None
    arrays: list[str]
    table: str | None
    keys: list[Keys]
    verify: str
    locks: bool
    io: str
    tag: str | None
    remote: Remote


def shards(
    paths: PathLike | Iterable[PathLike],
    *,
    records: str | None = None,
    table: str | None = None,
    array: str | Sequence[str] | Mapping[Any, str] | None = None,
    transform: Callable[..., Any] | None = None,
    columns: Sequence[str] | None = None,
    prefix: Key | None = None,
    keys: KeyChoice | None = None,
    tag: str | None = None,
    verify: Literal["once", "always", "never"] = "once",
    locks: bool = True,
    io: Literal["auto", "cached", "direct"] = "auto",
    storage_options: StorageOptions | None = None,
    cache_dir: PathLike | None = None,
    cache_size: int | str | None = None,
) -> Dataset:
    """The samples of many stores or LMDB files, one after another, each as it is now.

    `paths` is a list, which keeps its order, or a pattern such as "train-*.cw" or
    "train-{000..127}.cw", whose files are sorted with numbers as numbers. It reads the `records`,
    `array` or `table` of that name in each, or else the main table; `array` may be a tuple or a
    dict of names. `columns` selects from records. The rest is as for `Dataset` and `open`.

    The stores may be remote. Wildcards need a bucket, since a web server lists no files.

    Only as many files stay open as the limit on descriptors has room for.
    """
    check_transform(transform)
    if sum(name is not None for name in (records, table, array)) > 1:
        raise InvalidError("give only one of records, table and array")
    is_table = records is None and array is None
    if not is_table and (prefix is not None or keys is not None):
        raise InvalidError("a prefix and keys select from a table")
    if columns is not None and records is None:
        raise InvalidError("columns select from records")
    choices, names = choose(prefix, keys) if is_table else ([], None)
    arrays, shape = ([], table_shape(names)) if array is None else _arrays(array)
    columns = [columns] if isinstance(columns, str) else None if columns is None else list(columns)
    given = (*arrays, *(columns or ()), *(it for it in (records, table, tag) if it is not None))
    if not all(isinstance(name, str) for name in given) or columns == []:
        raise WrongTypeError("records, table, array, columns and tag take names, which are text")
    remote = remote_of(storage_options, cache_dir, cache_size)
    content = Content(
        records, columns, arrays, table, choices, verify, bool(locks), io, tag, remote
    )

    form = Form(shape, is_table and names is None, (transform,))
    found = _shards(_paths(paths, remote), content, form)
    if not (filled := [shard for shard in found if len(shard[0].samples)]):
        remedy = "; name their records, array or table" if is_table and table is None else ""
        warn(SamplingWarning, f"this dataset is empty: no shard has any such samples{remedy}")
    first = (filled or found)[0]
    recipes, each = zip(first, *(_like(first, shard) for shard in filled[1:]), strict=True)
    forms, rises = _forms.joined(each)
    return composed(_recipe.concat(list(map(Recipe.labelled, recipes, rises))), forms, [])


def _shards(paths: list[str], content: Content, form: Form) -> list[tuple[Recipe, Forms]]:
    # The first is opened alone, so that a wrong address or key is reported at once.
    first = _shard(paths[0], content, form)
    if not is_address(paths[0]):
        return [first, *(_shard(path, content, form) for path in paths[1:])]
    pool = ThreadPoolExecutor(_SHARDS_AT_ONCE, "chunkwell-open")
    try:
        rest = list(pool.map(lambda path: _shard(path, content, form), paths[1:]))
    except BaseException:
        pool.shutdown(wait=False, cancel_futures=True)
        raise
    pool.shutdown()
    return [first, *rest]


def _shard(path: str, content: Content, form: Form) -> tuple[Recipe, Forms]:
    samples, known, fields, rolled_back = Samples.shard(path, content, None)
    if rolled_back:
        message = "commits that had not been synced are damaged, so an earlier one is read"
        warn(RollbackWarning, f"{without_secrets(path)!r}: {message}")
    if content.records is not None:
        form = form._replace(shape=_forms.of_fields(fields))
    recipe = Recipe("shard", path, content, known, made=samples)
    return recipe, _forms.single(form, samples.kinds() or ())


def _like(first: tuple[Recipe, Forms], shard: tuple[Recipe, Forms]) -> tuple[Recipe, Forms]:
    """A shard with its columns in the order of the first. It must have the same."""
    wanted, shape = first[1].shape, shard[1].shape
    if wanted == shape or not (isinstance(wanted, Fields) and isinstance(shape, Fields)):
        return shard
    path, content, _ = shard[0].arguments
    if odd := _names(wanted) ^ _names(shape):
        name, paths = min(odd), [without_secrets(it) for it in (first[0].arguments[0], path)]
        has, lacks = paths if name in _names(wanted) else paths[::-1]
        raise InvalidError(
            f"{has!r} has the column {'/'.join(name)!r}, which {lacks!r} lacks; "
            "choose those that all shards have with columns="
        )
    if wanted.names == shape.names or content.columns is not None:
        return shard
    return _shard(path, content._replace(columns=list(wanted.names)), shard[1].each[0])


def _arrays(array: Any) -> tuple[list[Any], Shape]:
    if isinstance(array, Mapping) and array:
        return list(array.values()), table_shape(tuple(array))
    if isinstance(array, tuple | list) and array:
        return list(array), tuple(range(len(array)))
    return [array], 0


def _paths(paths: Any, remote: Remote) -> list[str]:
    is_one = isinstance(paths, str | bytes | os.PathLike) or not isinstance(paths, Iterable)
    if isinstance(paths, set | frozenset):
        raise WrongTypeError("a set of paths has no order; give a list")
    if not (given := [path_text(path) for path in ([paths] if is_one else paths)]):
        raise InvalidError("the list of shards is empty")
    for path in given:
        if "://" in path and not (is_address(path) or os.path.lexists(path)):
            scheme = path.partition(":")[0]
            raise UnsupportedError(
                f"an address starts with s3, gs, az, http or https, not {scheme}"
            )
    found = Samples.expand(given[0], remote) if is_one else given
    return [path if is_address(path) else str(Path(path).absolute()) for path in found]


def _names(shape: Shape) -> set[tuple[Any, ...]]:
    if not isinstance(shape, Fields):
        return set()
    fields = zip(shape.names, shape.shapes, strict=True)
    return {(name, *rest) for name, inner in fields for rest in {(), *_names(inner)}}
