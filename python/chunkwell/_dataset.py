"""Numbered samples in fixed snapshots."""

import math
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import repeat
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike, NDArray

from chunkwell import _display, _forms, _recipe
from chunkwell._access import natural
from chunkwell._collate import register_bfloat16
from chunkwell._dataset_arguments import check_transform, is_index, positions, unmasked, weights_of
from chunkwell._errors import InvalidError, SamplingWarning, warn
from chunkwell._forms import Fetched, Form, Forms
from chunkwell._outline import item_rows, recipe_rows, recipe_text
from chunkwell._recipe import Recipe
from chunkwell._sources import KeyChoice, Keys, Parts, why_empty
from chunkwell._table import Key, Table

_SAMPLES_PER_STEP = 64
_BYTES_PER_STEP = 16 << 20
_READERS = ("__getitem__", "__getitems__")


class Dataset:
    """The samples of a table, an array or records, or of several of equal length, as they are now.

    Item `i` of a table or an LMDB environment is its `i`-th value in key order, or
    `transform(key, value)`. `prefix` keeps the keys that start with it. `keys` takes a list, or a
    pattern such as "image-%09d" in the order of its numbers; a dict of those makes items dicts.

    Item `i` of an array is its row, and of records or a dict it is a dict. `transform` takes that,
    as it takes the item of another dataset. Item `i` of a tuple is a tuple, or `transform(*that)`.
    A slice, a list of indices or a mask gives a list of items. `a + b` is `concat([a, b])`.

    It holds one snapshot of each store. It survives `fork`, pickle and the closing of its stores,
    and PyTorch's DataLoader reads each of its batches with one batched read for each store.
    """

    transform: Callable[..., Any] | None
    """What makes an item of what was read. Assign another, or define it in a subclass."""
    _has_warned = False

    def __init__(
        self,
        source: Any,
        transform: Callable[..., Any] | None = None,
        *,
        prefix: Key | None = None,
        keys: KeyChoice | None = None,
    ) -> None:
        check_transform(transform)
        if isinstance(source, Dataset):
            if prefix is not None or keys is not None:
                raise InvalidError("keys select from a table; use subset to select from a dataset")
            recipe, forms = source._as_part()
            self._adopt(recipe, forms.transformed(None, replaces=False), source._paired)
        else:
            parts = Parts(source, prefix, keys)
            self._open(parts.each, Form(parts.shape, parts.is_table))
            if self._length == 0:
                warn(SamplingWarning, f"this dataset is empty: {why_empty(parts.each[0], prefix)}")
        if transform is not None or not callable(getattr(type(self), "transform", None)):
            self.transform = transform
        self._check_keys()

    def _open(self, parts: list[Any], form: Form) -> None:
        recipe = Recipe("parts", parts)
        is_paired = sum(keys is not None for _, keys in parts) > 1
        self._adopt(recipe, _forms.single(form, recipe.samples.kinds() or ()), [recipe] * is_paired)

    def _adopt(self, recipe: Recipe, forms: Forms, paired: list[Recipe]) -> None:
        """`paired` are the parts that have several tables, whose keys may turn out to differ."""
        self._recipe, self._paired, self._samples = recipe, paired, recipe.samples
        self._length = len(self._samples)
        self._has_epochs = self._samples.epochs_to_cover() is not None
        self._transformed = forms.transform, forms

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_samples"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if "_recipe" in state:
            self._samples = self._recipe.samples
            return
        # As the first release pickled it.
        parts, prefix = vars(self).pop("_parts"), Keys(state["_prefix"])
        form = Form(0 if state["_single"] else tuple(range(len(parts))), state["_keyed"])
        self._open([(part, prefix if isinstance(part, Table) else None) for part in parts], form)

    def __repr__(self) -> str:
        def describe() -> str:
            items = "".join(f"; {name} {text}" for name, text in item_rows(self._forms))
            return f": {recipe_text(self._recipe)}{items}"

        return _display.line(self._title(), describe)

    def _repr_html_(self) -> str:
        def rows() -> Iterator[_display.Row]:
            yield from recipe_rows(self._recipe)
            yield from item_rows(self._forms)

        return _display.table(self._title(), rows())

    def _title(self) -> str:
        name = "chunkwell.Dataset" if type(self) is Dataset else type(self).__name__
        return name + _display.attempt(lambda: f" of {_display.counted(len(self), 'sample')}", "")

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: SupportsIndex | slice | Sequence[int] | NDArray[Any]) -> Any:
        if type(index) is int or (indices := self._many(index)) is None:
            return self._read((index,))[0]
        # A subclass's `__getitem__` is the caller, and must not be applied twice.
        if self._overrides("__getitem__") or not self._overrides("__getitems__"):
            return self._read(indices, apart=True)
        return self.__getitems__(indices)

    def __getitems__(self, indices: Iterable[SupportsIndex]) -> list[Any]:
        """The items at `indices`, from one batched read for each store. Rows share their memory."""
        if not self._overrides("__getitem__") or self._overrides("__getitems__"):
            return self._read(indices if isinstance(indices, list | np.ndarray) else list(indices))
        try:
            return [self[index] for index in indices]
        except StopIteration as error:
            raise RuntimeError("the dataset's __getitem__ raised StopIteration") from error

    def __iter__(self) -> Iterator[Any]:
        return self._stream(range(len(self)))

    def __reversed__(self) -> Iterator[Any]:
        return self._stream(range(len(self))[::-1])

    def __add__(self, other: "Dataset") -> "Dataset":
        return join([self, other], _recipe.concat) if isinstance(other, Dataset) else NotImplemented

    def subset(self, indices: slice | range | ArrayLike) -> "Dataset":
        """The samples that a slice, a range, a list of indices or a mask selects, in that order."""
        chosen = positions(indices, len(self))
        return self._derived(lambda recipe: recipe.select(chosen))

    def split(self, fractions: Sequence[float], seed: int = 0) -> list["Dataset"]:
        """Shuffle the samples and cut them into parts, so that each is in exactly one.

        `fractions` add up to 1, or are whole numbers that add up to the length. The parts depend
        only on those, the length and the seed, in every release.
        """
        shares, seed = weights_of("fractions", fractions), natural("seed", seed, bits=64)
        are_counts = all(share.is_integer() for share in shares) and sum(shares) == len(self) > 0
        if not (are_counts or math.isclose(sum(shares), 1, rel_tol=1e-6)):
            raise InvalidError(
                f"fractions must add up to 1, or be counts that add up to {len(self)}, "
                f"but they add up to {sum(shares):g}"
            )
        recipe, forms = self._as_part()
        steps = (Recipe("split", recipe, shares, seed, at) for at in range(len(shares)))
        parts = [composed(step, forms, self._paired) for step in steps]
        for at in (at for at, part in enumerate(parts) if shares[at] > 0 and len(part) == 0):
            warn(SamplingWarning, f"part {at} of this split of {len(self):,} samples is empty")
        return parts

    def at_epoch(self, epoch: int) -> "Dataset":
        """This dataset with its mixtures fixed at `epoch`, for evaluation or another sampler."""
        epoch = natural("epoch", epoch, bits=64)
        return self._derived(lambda it: Recipe("epoch", it, epoch) if self._has_epochs else it)

    def _derived(self, step: Callable[[Recipe], Recipe]) -> "Dataset":
        recipe, forms = self._as_part()
        return composed(step(recipe), forms, self._paired)

    def _as_part(self) -> tuple[Recipe, Forms]:
        """What another dataset reads this one by. A subclass that reads for itself is asked to."""
        if not any(map(self._overrides, (*_READERS, "__len__"))):
            return self._recipe, self._forms
        forms = Forms([Form(0, transforms=(None, None), reader=self)], {}, False)
        return Recipe("numbers", len(self)), forms

    @property
    def _forms(self) -> Forms:
        """With the transform that the dataset has now, since a program may assign another."""
        known, forms = self._transformed
        if (transform := self.transform) is not known:
            forms = forms.transformed(transform, replaces=True)
            # A method is made anew each time, and would keep its own dataset alive.
            if "transform" in vars(self):
                self._transformed = transform, forms
        return forms

    def _stream(self, indices: range) -> Iterator[Any]:
        is_plain = not any(map(self._overrides, _READERS))
        while indices:
            size = self._samples.nbytes(indices[0]) if indices[0] < self._length else 0
            count = max(min(_SAMPLES_PER_STEP, _BYTES_PER_STEP // max(size, 1)), 1)
            step, indices = indices[:count], indices[count:]
            yield from self._read(step, apart=True) if is_plain else self.__getitems__(step)

    def _overrides(self, method: str) -> bool:
        kind = type(self)
        return kind is not Dataset and getattr(kind, method) is not getattr(Dataset, method)

    def _many(self, key: Any) -> Any:
        """The indices that `key` stands for, unless it is a single one."""
        if isinstance(key, slice):
            return range(len(self))[key]
        if isinstance(key, range):
            return key
        if not isinstance(key, list) and (getattr(key, "ndim", 0) == 0 or is_index(key)):
            return None
        indices = np.asarray(key)
        return unmasked(indices, len(self)) if indices.dtype == bool else key

    def _read(self, indices: Any, apart: bool = False) -> list[Any]:
        """The items at `indices`. With `apart`, holding one does not hold the others' memory."""
        forms = self._forms
        columns, keys, labels, lacks_epoch = self._samples.read(indices, None, forms.needs_keys)
        if lacks_epoch:
            self._without_epoch()
        if self._paired:
            self._check_keys()
        if apart:
            columns = [_apart(column) for column in columns]
        return self._finish(forms, indices, columns, keys, labels)

    def _finish(
        self, forms: Forms, indices: Any, columns: Any, keys: Any, labels: Any, epoch: Any = None
    ) -> list[Any]:
        if forms.has_bfloat16:
            # PyTorch may have been imported since the array was opened.
            register_bfloat16()
        values = forms.values(columns, labels, len(indices))
        if not forms.has_transform:
            return values
        items: list[Any] = []
        first = forms.functions[0]
        functions = map(forms.functions.__getitem__, labels) if labels else repeat(first)
        try:
            for function, value, key in zip(functions, values, keys or repeat(None), strict=False):
                items.append(function(value, key))
        except StopIteration as error:
            # Passed on as it is, it would look like the end of the epoch.
            sample = self._describe(indices[len(items)], epoch)
            raise RuntimeError(f"the transform of {sample} raised StopIteration") from error
        except Exception as error:
            error.add_note(f"in the transform of {self._describe(indices[len(items)], epoch)}")
            raise
        return items

    def _check_keys(self) -> None:
        for mismatch in filter(None, (part.samples.take_mismatch() for part in self._paired)):
            warn(SamplingWarning, f"tables are paired by position, and {mismatch}")

    def _without_epoch(self) -> None:
        """Notes that samples are read without an epoch, and so in the first."""
        if not self._has_warned and (epochs := self._samples.epochs_to_cover() or 1) > 1:
            self._has_warned = True
            warn(
                SamplingWarning,
                f"this mixture needs {epochs:,} epochs to give every sample of its sources, but "
                "plain indices always read epoch 0; use chunkwell.Sampler(dataset), given the "
                "dataset and not its length, or dataset.at_epoch(epoch)",
            )

    def _describe(self, index: SupportsIndex, epoch: int | None = None) -> str:
        key, row, path = self._samples.locate(index, epoch)
        sample = f"sample {operator.index(index) % self._length}"
        if self._recipe.step == "parts" or path is None:
            return sample if key is None else f"{sample}, key {key!r}"
        return f"{sample}, {f'number {row}' if key is None else f'key {key!r}'} in {str(path)!r}"

    # What follows serves the loader, which reads batches on other threads.

    @property
    def _needs_keys(self) -> bool:
        return self._forms.needs_keys

    @property
    def _has_transform(self) -> bool:
        return self._forms.has_transform

    def _bypassed(self) -> str | None:
        """A method by which a subclass reads for itself, here or in any part."""
        datasets = (self, *self._forms.readers.values())
        names = (name for data in datasets for name in _READERS if data._overrides(name))
        return next(names, "__len__" if len(datasets) > 1 else None)

    def _fetch(self, indices: Any, epoch: int | None = None) -> Fetched:
        """Reads as a loader does. Without `epoch`, each index may carry its own."""
        (_, columns, keys, labels), lacks_epoch = self._samples.fetch(
            indices, epoch, self._needs_keys
        )
        if lacks_epoch:
            self._without_epoch()
        return Fetched(indices, columns, keys, labels, epoch)

    def _items(self, fetched: Fetched, start: int = 0, stop: int | None = None) -> list[Any]:
        """A run of a batch's items, for which it runs the transforms."""
        run, (indices, columns, keys, labels, epoch) = slice(start, stop), fetched
        columns, keys, labels = (
            [it[run] for it in columns],
            keys and keys[run],
            labels and labels[run],
        )
        return self._finish(self._forms, indices[run], columns, keys, labels, epoch)

    def _stacked(self, fetched: Fetched) -> Any:
        """A batch in the shape of one item, or None if it has transforms or parts that differ."""
        forms = self._forms
        if forms.has_transform or forms.shape is None or not self._samples.is_alike():
            return None
        return _forms.stacked(forms.shape, fetched.columns)


def composed(recipe: Recipe, forms: Forms, paired: list[Recipe]) -> Dataset:
    """A dataset that has been made of others."""
    data = object.__new__(Dataset)
    data._adopt(recipe, forms, paired)
    data.transform = forms.transform
    return data


def join(parts: Sequence[Dataset], step: Callable[[list[Recipe]], Recipe]) -> Dataset:
    """One dataset of several, each of which keeps its own form."""
    recipes, each = zip(*(part._as_part() for part in parts), strict=True)
    forms, rises = _forms.joined(each)
    paired = list(dict.fromkeys(recipe for part in parts for recipe in part._paired))
    return composed(step(list(map(Recipe.labelled, recipes, rises))), forms, paired)


def _apart(column: Any) -> Any:
    if getattr(column, "ndim", 0) == 1:
        return column
    return [row.copy() if type(row) is np.ndarray else row for row in column]
