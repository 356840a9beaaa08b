"""Datasets of records: their items, their shards, and how they are collated."""

import pickle
import tracemalloc

import numpy as np
import pytest

import chunkwell as cw

pytestmark = [
    pytest.mark.filterwarnings("error::chunkwell.Warning"),
    pytest.mark.filterwarnings("ignore:.*(fork|worker processes)"),
]


def row(i):
    return {
        "label": i,
        "id": np.uint64(2**63 + i),
        "image": bytes([i]) * 9000 * i,
        "caption": None if i == 1 else f"caption {i}",
        "score": None if i == 2 else i / 2,
        "tokens": np.arange(i, dtype="u2"),
        "mask": None if i == 3 else np.ones((i + 1, 4 - i, 2), "u1"),
        "tags": ["a"] * i,
        "when": np.datetime64(i, "D"),
        "box": {"corner": np.full(2, i, "f4"), "name": None if i else "first"},
        "source": None if i == 0 else {"page": i},
    }


def same(a, b):
    if isinstance(a, dict):
        return list(a) == list(b) and all(same(a[name], b[name]) for name in a)
    return type(a) is type(b) and np.array_equal(a, b) if hasattr(a, "dtype") else a == b


@pytest.fixture
def train(store):
    return store.create_records("train", map(row, range(4)))


def test_items_are_those_of_the_records(train):
    for records in (train, train.select("source", "box/name"), train["source"]):
        data = cw.Dataset(records)
        for items in (
            data[[3, 0, 2, 1]],
            list(pickle.loads(pickle.dumps(data.subset([3, 0, 2, 1])))),
        ):
            assert all(same(item, records[i]) for item, i in zip(items, [3, 0, 2, 1], strict=True))
    data = cw.Dataset(
        (train["label"], train.select("box")), lambda label, item: item["box"]["corner"] + label
    )
    train.append([row(2)])
    assert len(data) == 4 and data[3].tolist() == [6, 6]


def test_a_loader_gives_what_the_records_give_for_those_rows(train):
    [batch], expected = cw.Loader(cw.Dataset(train), 3, [3, 0, 2]), train[[3, 0, 2]]
    assert [type(batch[name]) for name in batch] == [type(column) for column in expected.values()]
    assert (batch["tokens"], batch["mask"]) == (expected["tokens"], expected["mask"])
    assert batch["score"].tolist() == [1.5, 0, None]
    assert batch["source"].nulls.tolist() == [False, True, False]


@pytest.mark.parametrize("workers", [0, 1])
def test_pytorch_collates_records_whatever_their_columns(train, workers):
    torch = pytest.importorskip("torch", reason="PyTorch is not installed")
    data = cw.Dataset(train)
    loader = torch.utils.data.DataLoader(
        data, batch_sampler=[[1, 0, 2, 3], [1]], num_workers=workers
    )
    batch, single = loader
    assert batch["label"].tolist() == [1, 0, 2, 3] and batch["box"]["corner"].shape == (4, 2)
    assert batch["id"].tolist() == [2**63 + i for i in (1, 0, 2, 3)]
    assert list(batch["image"]) == [row(i)["image"] for i in (1, 0, 2, 3)]
    assert batch["caption"][:2] == [None, "caption 0"] and batch["score"] == [0.5, 0, None, 1.5]
    assert batch["tokens"].padded(9).tolist() == [[0, 9, 9], [9, 9, 9], [0, 1, 9], [0, 1, 2]]
    assert batch["mask"][2].shape == (3, 2, 2) and batch["mask"][3] is None
    assert batch["tags"][:3] == [["a"], [], ["a", "a"]] and batch["when"][1] == row(0)["when"]
    assert batch["source"][:2] == [{"page": 1}, None] and batch["box"]["name"][:2] == [
        None,
        "first",
    ]
    # Rows that happen to be equally long are still ragged, but numbers without a null are stacked.
    assert single["tokens"].tolist() == [[0]] and isinstance(single["tokens"], cw.Ragged)
    assert single["score"].tolist() == [0.5] and single["caption"] == [None]


def test_fields_that_a_transform_assigns_are_collated_as_usual(train):
    torch = pytest.importorskip("torch", reason="PyTorch is not installed")

    def pad(item):
        item["tokens"] = np.pad(item["tokens"], (0, 5 - len(item["tokens"])))
        item.update(image=np.zeros(3), new=1)
        if item["score"] is None:
            item["score"] = -1.0
        return item

    first, second = torch.utils.data.DataLoader(cw.Dataset(train, pad), 2)
    assert first["tokens"].shape == (2, 5) and first["image"].shape == (2, 3)
    assert first["caption"] == ["caption 0", None] and first["new"].tolist() == [1, 1]
    assert second["score"].tolist() == [-1, 1.5]


def test_long_bytes_are_not_held_twice(store):
    data = cw.Dataset(store.create_records("videos", {"video": [bytes(1 << 20)] * 4}))
    tracemalloc.start()
    items = (data + data)[[0, 5, 2]]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert items[1] == {"video": bytes(1 << 20)} and peak < 3.1 * 2**20


def write(folder, *shards):
    for number, rows in enumerate(shards):
        with cw.open(folder / f"{number}.cw", "x") as store:
            store.create_records("train", rows)
    return folder / "*.cw"


def test_shards_may_differ_in_their_nulls_and_lengths(tmp_path):
    rows = [
        {"y": 1, "x": np.ones(2, "u1")},
        {"y": None, "x": np.ones(1, "u1")},
        {"y": 3, "x": np.ones(3, "u1")},
    ]
    data = cw.shards(write(tmp_path, rows[:1], [], rows[1:]), records="train")
    assert [(item["y"], len(item["x"])) for item in data[[2, 0, 1]]] == [(3, 3), (1, 2), (None, 1)]
    mixed, plain = cw.Loader(data, 2, [1, 0, 0, 0])
    assert (mixed["y"].tolist(), plain["y"].tolist()) == ([None, 1], [1, 1])
    assert (mixed["x"].tolist(), plain["x"].tolist()) == ([[1], [1, 1]], [[1, 1]] * 2)
    torch = pytest.importorskip("torch", reason="PyTorch is not installed")
    [batch] = torch.utils.data.DataLoader(data, 3)
    assert batch["y"] == [1, None, 3] and batch["x"].lengths.tolist() == [2, 1, 3]


def test_shards_must_have_the_same_columns_in_any_order(tmp_path):
    pattern = write(tmp_path, [{"a": 1, "b": 2}], [{"b": 4, "a": 3}], [{"a": 5, "b": 6, "c": 7}])
    with pytest.raises(cw.InvalidError, match=r"2\.cw' has the column 'c', which .*0\.cw' lacks"):
        cw.shards(pattern, records="train")
    assert cw.shards(pattern, records="train", columns=["b"])[:] == [{"b": 2}, {"b": 4}, {"b": 6}]
    swapped = cw.shards(tmp_path / "[01].cw", records="train")
    assert swapped[[1, 0]] == [{"a": 3, "b": 4}, {"a": 1, "b": 2}]
    [batch] = cw.Loader(swapped, 2)
    assert {name: column.tolist() for name, column in batch.items()} == {"a": [1, 3], "b": [2, 4]}
