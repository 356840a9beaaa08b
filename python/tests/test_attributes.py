"""Attributes one at a time: their cost, their atomicity and their limit."""

import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import chunkwell as cw


def test_single_attributes_never_go_through_the_text_of_all(store, monkeypatch):
    lengths, loads, dumps = [], json.loads, json.dumps
    monkeypatch.setattr(json, "loads", lambda text: lengths.append(len(text)) or loads(text))
    monkeypatch.setattr(json, "dumps", lambda it: lengths.append(len(dumps(it))) or dumps(it))
    with store.write() as txn:
        for i in range(300):
            txn.attrs[f"class {len(txn.attrs)}"] = i
        del txn.attrs["class 0"]
    assert all(store.attrs[f"class {i}"] == i for i in range(1, 300)) and max(lengths) < 30


def test_attributes_act_as_a_dict(store):
    attrs, odd = store.attrs, 'é"\\\udc80'
    attrs.update({"b": 1, odd: 2, "a": 3})
    attrs["b"] = [4]
    assert list(attrs.items()) == [("b", [4]), (odd, 2), ("a", 3)] and 1 not in attrs
    assert (attrs.setdefault("a", 0), attrs.setdefault("c", 5), attrs.pop(odd)) == (3, 5, 2)
    assert (attrs.pop(odd, None), attrs.popitem(), attrs) == (None, ("b", [4]), {"a": 3, "c": 5})
    for call in (attrs.pop, attrs.__delitem__, attrs.__getitem__):
        with pytest.raises(cw.NotFoundError):
            call("b")


def test_attributes_may_be_nested_128_deep(store):
    value = 0
    for _ in range(127):
        value = [value]
    store.attrs["deep"] = value
    with pytest.raises(cw.InvalidError, match="128"):
        store.attrs["deep"] = [value]
    assert store.attrs["deep"] == value


def test_threads_that_share_a_transaction_change_attributes_and_append_atomically(store):
    def pause(*_):
        time.sleep(1e-6)
        return pause

    def work(n):
        sys.settrace(pause)
        txn.attrs[f"own {n}"] = n
        x.append([[n, n]] * 3)
        return txn.attrs.setdefault("first", n), txn.attrs.pop("prize", 0)

    with store.write() as txn, ThreadPoolExecutor(4) as pool:
        x = txn.create_array("x", (0, 2), "i4")
        txn.attrs["prize"] = 1
        firsts, prizes = zip(*pool.map(work, range(4)), strict=True)
        assert len(set(firsts)) == sum(prizes) == 1 and len(txn.attrs) == 5
        assert sorted(map(tuple, np.reshape(x, (4, 6)))) == [(n,) * 6 for n in range(4)]
