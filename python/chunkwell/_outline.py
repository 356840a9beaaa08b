"""What a dataset's repr says. It comes from the recipe, so no file is opened or read."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from chunkwell._array import Array
from chunkwell._display import Row, counted, listed, name_of, quoted
from chunkwell._forms import Fields, Forms
from chunkwell._native import without_secrets
from chunkwell._recipe import Recipe
from chunkwell._records import RecordSet
from chunkwell._sources import Keys, LmdbTable, Part, path_of

_MOST_STEPS = 4
_MOST_PARTS = 4
_MOST_ROWS = 20


def recipe_text(recipe: Recipe) -> str:
    """The last few steps, as far as one that has several inputs or none."""
    texts = []
    for _ in range(_MOST_STEPS):
        text, inputs = _step(recipe)
        texts.append(text)
        if len(inputs) != 1:
            return " of ".join(texts)
        recipe = inputs[0]
    return " of ".join([*texts, "..."])


def recipe_rows(recipe: Recipe) -> Iterator[Row]:
    """The steps as an indented tree, each with its length."""
    rows = _tree(recipe, "")
    yield from islice(rows, _MOST_ROWS)
    if next(rows, None):
        yield "...", ""


def item_rows(forms: Forms) -> Iterator[Row]:
    """The fields that are read, if all parts have the same, and the names of the transforms."""
    if isinstance(forms.shape, Fields):
        yield "fields", listed(forms.shape.names)
    transforms = (it for form in forms.each for it in form.transforms if it is not None)
    if names := list(dict.fromkeys(map(name_of, transforms))):
        yield "transform", listed(names, str)


def _tree(recipe: Recipe, indent: str) -> Iterator[Row]:
    text, inputs = _step(recipe)
    yield counted(len(recipe.samples), "sample"), indent + text
    for inner in inputs[:_MOST_PARTS]:
        yield from _tree(inner, indent + "  ")
    if len(inputs) > _MOST_PARTS:
        yield "...", f"{indent}  {counted(len(inputs) - _MOST_PARTS, 'more dataset')}"


def _step(recipe: Recipe) -> tuple[str, Sequence[Recipe]]:
    """What a step does, and the datasets that it takes."""
    recipe = _unlabelled(recipe)
    call: tuple[Any, ...] = recipe.step, *recipe.arguments
    match call:
        case "parts", parts:
            return _parts_text(parts), ()
        case "shard", *_:
            return f"{_shard_content(recipe)} in {_shard_path(recipe)}", ()
        case "concat", *inputs if _are_shards(shards := list(map(_unlabelled, inputs))):
            ends = f"{_shard_path(shards[0])} to {_shard_path(shards[-1])}"
            return f"{_shard_content(shards[0])} in {len(shards):,} shards, {ends}", ()
        case "concat", *inputs:
            return "concat" + _of_several(inputs), inputs
        case "mix", weights, _, seed, *inputs:
            shares = listed(weights, "{:g}".format)
            return f"mix (weights {shares}; seed {seed}){_of_several(inputs)}", inputs
        case "split", inner, shares, seed, at:
            return f"part {at} of a split ({listed(shares, '{:.12g}'.format)}; seed {seed})", [
                inner
            ]
        case "windows", inner, size, stride:
            return f"windows (size {size}, stride {stride})", [inner]
        case "epoch", inner, epoch:
            return f"epoch {epoch}", [inner]
        case "stride" | "subset", inner, _:
            return "subset", [inner]
    return "the items of a subclass", ()


def _of_several(inputs: Sequence[Recipe]) -> str:
    return f" of {len(inputs):,} datasets" * (len(inputs) > 1)


def _unlabelled(recipe: Recipe) -> Recipe:
    while recipe.step == "label":
        recipe = recipe.arguments[0]
    return recipe


def _parts_text(parts: list[Part]) -> str:
    if len(set(map(path_of, parts))) == 1:
        return f"{listed(parts, _part_text, _MOST_PARTS)} in {quoted(path_of(parts[0]))}"
    return listed(parts, lambda it: f"{_part_text(it)} in {quoted(path_of(it))}", _MOST_PARTS)


def _part_text(part: Part) -> str:
    source, keys = part
    if isinstance(source, Array | RecordSet):
        return f"{'array' if isinstance(source, Array) else 'records'} {quoted(source.name)}"
    return _table_text(None if isinstance(source, LmdbTable) else source.name, keys or Keys())


def _table_text(name: str | None, keys: Keys) -> str:
    table = "the main table" if name is None else f"table {quoted(name)}"
    if keys.listed is not None:
        return f"{counted(len(keys.listed), 'key')} of {table}"
    if keys.pattern is not None:
        return f"keys {quoted(keys.pattern)} of {table}"
    return f"prefix {quoted(keys.prefix)} of {table}" if keys.prefix else table


def _are_shards(recipes: list[Recipe]) -> bool:
    """Whether they are several shards, and all read the same things."""
    if len(recipes) < 2 or any(it.step != "shard" for it in recipes):
        return False
    first = recipes[0]
    # Those of one call share their content, which spares putting it into words.
    others = (it for it in recipes if it.arguments[1] is not first.arguments[1])
    return all(_shard_content(it) == _shard_content(first) for it in others)


def _shard_content(shard: Recipe) -> str:
    content = shard.arguments[1]
    if content.records is not None:
        text = f"records {quoted(content.records)}"
    elif content.arrays:
        text = listed(content.arrays, lambda name: f"array {quoted(name)}", _MOST_PARTS)
    else:
        text = listed(content.keys, lambda keys: _table_text(content.table, keys), _MOST_PARTS)
    return text if content.tag is None else f"{text} at tag {quoted(content.tag)}"


def _shard_path(shard: Recipe) -> str:
    return quoted(without_secrets(shard.arguments[0]))
