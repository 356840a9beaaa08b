"""Which files of Parquet or Arrow make up which records, and in what order."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from chunkwell._errors import CorruptionError, UnsupportedError
from chunkwell._formats.job import ImportJob

_SPLIT = re.compile(r"(train|test|validation|valid|val|dev)(?![a-z])")


@dataclass
class Shard:
    path: str
    partition: dict[str, Any] = field(default_factory=dict)
    """The columns that the names of its folders hold, as in `year=2024/part-0.parquet`."""


@dataclass
class Split:
    """What becomes one set of records."""

    shards: list[Shard] = field(default_factory=list)
    attrs: dict[str, Any] = field(default_factory=dict)


def splits_of(job: ImportJob) -> dict[str, Split]:
    """The records to make, by their paths."""
    splits: dict[str, Split] = {}
    named = [next(filter(None, map(_SPLIT.match, it.parts)), None) for it in job.within]
    is_divided = job.name is None and all(named) and len({it and it[1] for it in named}) > 1
    for path, within, match in zip(job.paths, job.within, named, strict=True):
        folder, name = Path(path), match[1] if match and is_divided else job.default_name
        name = name if job.name is None else job.name
        if (folder / "dataset_dict.json").is_file():
            for split in _listed(job, folder / "dataset_dict.json", "splits"):
                member = _member(folder, split)
                _add_saved(job, member, splits.setdefault(f"{job.name or ''}/{split}", Split()))
        elif folder.is_dir():
            _add_saved(job, folder, splits.setdefault(name, Split()))
        else:
            splits.setdefault(name, Split()).shards.append(Shard(path, _partition(within)))
    for split in splits.values():
        _find_numbers([shard.partition for shard in split.shards])
    return {name.strip("/"): split for name, split in splits.items()}


def _add_saved(job: ImportJob, folder: Path, split: Split) -> None:
    """Adds what Hugging Face's `save_to_disk` wrote, in the order of its index."""
    for entry in _listed(job, folder / "state.json", "_data_files"):
        name = entry.get("filename") if isinstance(entry, dict) else entry
        split.shards.append(Shard(str(_member(folder, name))))
    if _read(job, folder / "state.json").get("_indices_data_files"):
        raise UnsupportedError("its rows have a separate order; load it and save it again")
    split.attrs.setdefault("dataset_info", _read(job, folder / "dataset_info.json"))


def _read(job: ImportJob, path: Path) -> dict[str, Any]:
    job.current = str(path)
    try:
        contents = json.loads(path.read_bytes())
    except ValueError as error:
        raise CorruptionError(f"it is not JSON: {error}") from None
    if not isinstance(contents, dict):
        raise CorruptionError("it is not a JSON object")
    return contents


def _listed(job: ImportJob, path: Path, key: str) -> list[Any]:
    entries = _read(job, path).get(key)
    if not isinstance(entries, list):
        raise CorruptionError(f'it has no list "{key}"')
    return entries


def _member(folder: Path, name: Any) -> Path:
    if not isinstance(name, str) or name in ("", "..") or Path(name).name != name:
        raise CorruptionError(f"it lists {name!r}, which is not a name in its own folder")
    return folder / name


def _partition(within: Path) -> dict[str, Any]:
    pairs = [part.split("=", 1) for part in within.parts[:-1] if "=" in part]
    return {
        unquote(key): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
        for key, value in pairs
    }


def _find_numbers(partitions: list[dict[str, Any]]) -> None:
    """A column holds integers if each of its values is the plain spelling of one."""
    for key in {key for partition in partitions for key in partition}:
        given = [partition for partition in partitions if partition.get(key) is not None]
        if all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", partition[key]) for partition in given):
            for partition in given:
                partition[key] = int(partition[key])
