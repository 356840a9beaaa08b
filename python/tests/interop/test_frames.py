"""Records from and to Polars, pandas and Hugging Face datasets."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from polars.testing import assert_frame_equal

import chunkwell as cw


def test_a_polars_frame_comes_back_with_its_types(store):
    sizes = pl.Enum(["s", "m", "l"])
    columns = [
        ([2**63 + 1, 0], pl.UInt64),
        (["a text that is longer than a view", ""], pl.String),
        ([b"\0", b""], pl.Binary),
        (["x", "y"], pl.Categorical),
        (["l", "s"], sizes),
        ([["l"], []], pl.List(sizes)),
        ([None, None], pl.Null),
        ([[], [None]], pl.List(pl.Null)),
        ([[1, 2], []], pl.List(pl.Int32)),
        ([[1, 2], [3, 4]], pl.Array(pl.Float32, 2)),
        ([{"a": 1, "b": ["x"], "c": None}, {"a": None, "b": None, "c": None}], None),
        ([dt.datetime(2020, 1, 2)] * 2, pl.Datetime("ns", "Asia/Tokyo")),
        ([dt.date(2020, 1, 2)] * 2, pl.Date),
        ([dt.time(1, 2, 3)] * 2, pl.Time),
        ([dt.timedelta(1)] * 2, pl.Duration("ms")),
        ([Decimal("1.50")] * 2, pl.Decimal(10, 2)),
    ]
    frame = pl.DataFrame([pl.Series(f"c{i}", [*v, None], t) for i, (v, t) in enumerate(columns)])
    records = store.create_records("r", frame)
    records.append(frame[1:])
    records.append(frame.lazy())
    assert_frame_equal(pl.DataFrame(records), pl.concat([frame, frame[1:], frame]))
    assert_frame_equal(pl.DataFrame(store.create_records("none", frame.lazy().head(0))), frame[:0])


@pytest.mark.parametrize(
    "column", [pl.Series([object()]), pl.Series([[1]], dtype=pl.List(pl.Int128))]
)
def test_types_that_only_polars_has_are_refused(store, column):
    with pytest.raises(cw.UnsupportedError, match="column 'x'"):
        store.create_records("r", pl.DataFrame({"x": column}))


def test_polars_needs_no_pyarrow(run_python):
    script = """
        import sys
        sys.modules["pyarrow"] = None
        import chunkwell as cw, polars as pl
        with cw.open("data.cw", "x") as store:
            print(pl.DataFrame(store.create_records("r", pl.DataFrame({"x": ["a", None]}))).rows())
    """
    assert run_python(script) == "[('a',), (None,)]\n"


def test_a_pandas_frame_comes_back_with_its_index(store):
    frame = pd.DataFrame({
        "score": [0.5, np.nan],
        "big": pd.array([2**53 + 1, None], "Int64"),
        "text": ["a", None],
        "size": pd.Categorical(["l", "s"], ["s", "m", "l"], ordered=True),
        "when": pd.to_datetime(["2020-01-02", None]).tz_localize("Europe/Paris"),
    })  # fmt: skip
    for name, indexed in [
        ("plain", frame),
        ("turned", frame.iloc[[1, 0, 1]]),
        ("named", frame.rename_axis("id")),
    ]:
        pd.testing.assert_frame_equal(
            pa.table(store.create_records(name, indexed)).to_pandas(), indexed
        )
    assert store.records("plain")[1] == {**dict.fromkeys(frame), "size": "s"}
    assert store.records("named")[1]["id"] == 1
    store.records("plain").append(frame.iloc[[1, 0, 1]])
    store.records("turned").append(frame)
    assert len(store.records("plain")) == len(store.records("turned")) == 5


def test_objects_in_a_frame_stay_what_they_are(store):
    columns = {
        "mixed": [1, "a", None],
        "strings": ["a", b"b", None],
        "days": [dt.date(2020, 1, 2), dt.datetime(2020, 1, 2, 3), None],
        "grids": [np.ones((2, 2), "u1"), np.ones((1, 3), "u1"), np.nan],
    }
    records = store.create_records("r", pd.DataFrame(columns))
    assert repr({name: records[name][:2].tolist() for name in columns}) == repr(
        {name: values[:2] for name, values in columns.items()}
    )
    assert records[2] == dict.fromkeys(columns)
    assert pa.table(records)["grids"][1].as_py() == [[1, 1, 1]]
    with pytest.raises(cw.WrongTypeError, match="row 1, column 'x'"):
        store.create_records("bad", pd.DataFrame({"x": [1, object()]}))


@pytest.fixture
def datasets(monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    import datasets

    return datasets


def test_a_hugging_face_dataset_goes_in_as_it_is_ordered(store, datasets):
    features = datasets.Features({
        "id": datasets.Value("int32"),
        "label": datasets.ClassLabel(names=["cat", "dog"]),
        "grid": datasets.Array2D((1, 2), "uint8"),
    })  # fmt: skip
    columns = {"id": range(100), "label": [0, 1] * 50, "grid": [[[i, 1]] for i in range(100)]}
    whole = datasets.Dataset.from_dict(columns, features)
    part = whole.shuffle(0).select(range(3, 60))
    records = store.create_records("r", part.with_format("numpy"))
    assert records["id"][:].tolist() == list(part["id"])
    assert records[0]["grid"].tolist() == part[0]["grid"]
    back = datasets.Dataset(pa.table(records))
    assert (back.features, back[:]) == (features, part[:])
    assert store.create_records("none", whole.select([])).columns == list(features)
    with pytest.warns(cw.Warning, match="without its transform"):
        records.append(whole.with_transform(dict))
    with pytest.raises(cw.WrongTypeError, match="train"):
        store.create_records("both", datasets.DatasetDict(train=whole))


def test_a_streamed_dataset_may_show_its_types_late(store, datasets):
    rows = [{"x": None, "y": []}] * 300 + [{"x": 2**53 + 1, "y": ["a"]}]
    records = store.create_records("r", datasets.IterableDataset.from_generator(lambda: iter(rows)))
    assert pa.table(records).to_pylist() == rows
    assert records["x"].dtype == np.int64
    typed = datasets.Dataset.from_list(rows).to_iterable_dataset()
    assert pa.table(store.create_records("typed", typed)).to_pylist() == rows


def test_images_that_are_only_paths_are_read(store, datasets, tmp_path):
    path, url = tmp_path / "1.png", "memory://2.png"
    path.write_bytes(b"pixels")
    features = datasets.Features({"one": datasets.Image(), "many": [datasets.Image()]})
    columns = {"one": [str(path), None, url], "many": [[], [str(path)], None]}
    dataset = datasets.Dataset.from_dict(columns, features)
    with pytest.warns(cw.Warning, match="'one' names files that are not local"):
        records = store.create_records("r", dataset)
    read = {"bytes": b"pixels", "path": str(path)}
    assert [row["one"] for row in records] == [read, None, {"bytes": None, "path": url}]
    assert records[1]["many"] == [read]
    path.unlink()
    with pytest.raises(FileNotFoundError, match=r"1\.png"):
        store.create_records("gone", dataset)
