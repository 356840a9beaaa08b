"""Drives py-lmdb and `chunkwell.lmdb` with the same calls, and compares results and exceptions."""

import itertools
import os
import shutil
import tempfile

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule

import chunkwell.lmdb as ours

theirs = pytest.importorskip("lmdb")

# Few and short, so that LMDB's tree stays one page: across pages, where its cursor goes after a
# failed search depends on where the pages happen to split.
KEYS = st.sampled_from([b"a", b"a\0", b"ab", b"b", b"c", b"m", b"y", b"\xff", b"k" * 511])
ANY_KEY = st.one_of(*[KEYS] * 8, KEYS.map(bytearray), st.sampled_from([b"", "text", None, 7]))
VALUES = st.one_of(st.binary(max_size=6), st.sampled_from([3000, 40_000]).map(bytes))
ANY_VALUE = st.one_of(*[VALUES] * 8, VALUES.map(memoryview), st.sampled_from(["text", None]))
FLAG = st.sampled_from([True, False, None, 1, 0])
NAMES = [b"d", b"labels", b"z\xfe"]
DATABASE = st.sampled_from([None, None, *NAMES])
SLOT = st.integers(0, 1)
MOVES = ["first", "last", "next", "prev", "next_dup", "prev_dup", "next_nodup", "prev_nodup"]
REFUSED = ["first_dup", "last_dup", "count"]
ITERATORS = [f"iter{way}{kind}" for way in ("next", "prev") for kind in ("", "_dup", "_nodup")]


class Side:
    """One library's objects."""

    def __init__(self, module, path):
        self.module, self.path = module, path
        self.open()

    def open(self, **options):
        self.env = self.module.open(self.path, map_size=1 << 28, max_dbs=8, sync=False, **options)
        self.txn, self.cursors, self.iterator, self.dbs = None, {}, None, {}

    def outcome(self, call):
        try:
            return plain(call(self))
        except (TypeError, ValueError, OverflowError, StopIteration) as error:
            return next(c.__name__ for c in type(error).__mro__ if c.__module__ == "builtins")
        except self.module.Error as error:
            return type(error).__name__, error.code


def plain(result):
    """What can be compared of a result. The record of a database is each library's own."""
    if isinstance(result, list | tuple):
        return type(result)(map(plain, result))
    if isinstance(result, bytes | memoryview):
        return type(result).__name__, "record" if len(result) == 48 else bytes(result)
    return result


class Comparison(RuleBasedStateMachine):
    """The calls that read."""

    def __init__(self):
        super().__init__()
        self.folder = tempfile.mkdtemp()
        self.sides = [Side(m, os.path.join(self.folder, m.__name__)) for m in (theirs, ours)]
        self.is_live = self.writes = False
        self.names = set()

    def teardown(self):
        for side in self.sides:
            side.env.close()
        shutil.rmtree(self.folder)

    def both(self, call):
        expected, actual = (side.outcome(call) for side in self.sides)
        assert actual == expected
        return actual

    @initialize(records=st.dictionaries(KEYS, VALUES), names=st.sets(st.sampled_from(NAMES)))
    def fill(self, records, names):
        for side in self.sides:
            for name in [None, *names]:
                db = side.env.open_db(name)
                with side.env.begin(db, write=True) as txn:
                    txn.cursor().putmulti(records.items())
        self.prepare()
        self.begin(None, True, False)

    def prepare(self):
        """Runs once both sides are filled."""

    def db(self, side, name):
        return side.dbs.get(name)

    @precondition(lambda self: not self.is_live)
    @rule(name=DATABASE, write=st.sampled_from([True, True, False]), buffers=st.booleans())
    def begin(self, name, write, buffers):
        self.is_live, self.writes = True, write
        self.names = set(self.sides[0].env.dbs())
        self.both(lambda s: s.env.dbs())
        for side in self.sides:
            side.dbs = {name: side.env.open_db(name, create=False) for name in self.names}
            side.txn = side.env.begin(self.db(side, name), None, write, buffers)
            side.cursors = {slot: side.txn.cursor() for slot in (0, 1)}
            side.iterator = side.cursors[0].iternext_dup()
        self.default, self.has_grown = name, False

    @rule(how=st.sampled_from(["commit", "abort", "exit"]), really=st.integers(0, 3))
    def end(self, how, really):
        if really == 0:
            leave = {"exit": lambda s: s.txn.__exit__(None, None, None)}
            self.both(leave.get(how, lambda s: getattr(s.txn, how)()))
            self.is_live = False
            self.both(lambda s: s.env.stat()["entries"])

    def on_txn(self, method, name, *args):
        return self.both(lambda s: getattr(s.txn, method)(*args, db=self.db(s, name)))

    def on_cursor(self, slot, method, *args):
        return self.both(lambda s: getattr(s.cursors[slot], method)(*args))

    def after_delete(self):
        # LMDB's cursor can miss the last key if the key it stood on was the last when it got there.
        for slot in (0, 1):
            if self.has_grown:
                self.on_cursor(slot, "key")

    @rule(key=ANY_KEY | st.sampled_from(NAMES), name=DATABASE)
    def get(self, key, name):
        self.on_txn("get", name, key, "default")
        self.both(lambda s: s.txn.stat(self.db(s, name))["entries"])

    @rule(slot=SLOT, name=DATABASE)
    def open_cursor(self, slot, name):
        def call(side):
            side.cursors[slot] = side.txn.cursor(self.db(side, name))

        self.both(call)

    @rule(slot=SLOT, methods=st.lists(st.sampled_from(MOVES * 4 + REFUSED), min_size=1, max_size=4))
    def move(self, slot, methods):
        for method in methods:
            self.on_cursor(slot, method)
            self.on_cursor(slot, "item")

    @rule(slot=SLOT, method=st.sampled_from(["set_key", "set_range", "get"]), key=ANY_KEY)
    def seek(self, slot, method, key):
        self.on_cursor(slot, method, key)

    @rule(slot=SLOT, method=st.sampled_from(["key", "value", "item"]))
    def look(self, slot, method):
        self.on_cursor(slot, method)

    @rule(slot=SLOT, keys=st.lists(KEYS | st.just(b""), max_size=4), values=FLAG)
    def getmulti(self, slot, keys, values):
        self.on_cursor(slot, "getmulti", keys, False, None, False, values)

    @rule(slot=SLOT, method=st.sampled_from(ITERATORS), keys=FLAG, values=FLAG)
    def start_iterating(self, slot, method, keys, values):
        def call(side):
            side.iterator = getattr(side.cursors[slot], method)(keys, values)

        self.both(call)

    @rule(count=st.sampled_from([1, 1, 2, 20]))
    def iterate(self, count):
        self.both(lambda s: list(itertools.islice(s.iterator, count)))

    @rule(slot=SLOT, key=KEYS | st.just(b""), reverse=st.booleans())
    def iterate_from(self, slot, key, reverse):
        self.both(lambda s: list(s.cursors[slot]._iter_from(key, reverse)))


class OnAStore(Comparison):
    """Adds the calls that write. `ours` works on a store."""

    @rule(key=ANY_KEY, value=ANY_VALUE, flags=st.tuples(FLAG, FLAG, FLAG), name=DATABASE)
    def put(self, key, value, flags, name):
        self.has_grown = True
        self.on_txn("put", name, key, value, *flags)

    @rule(key=ANY_KEY, value=ANY_VALUE, name=DATABASE)
    def replace(self, key, value, name):
        self.has_grown = True
        self.on_txn("replace", name, key, value)

    @rule(method=st.sampled_from(["delete", "pop"]), key=ANY_KEY, name=DATABASE)
    def delete(self, method, key, name):
        self.on_txn(method, name, key)
        self.after_delete()

    @rule(slot=SLOT, key=ANY_KEY, value=ANY_VALUE, flags=st.tuples(FLAG, FLAG, FLAG))
    def cursor_put(self, slot, key, value, flags):
        self.has_grown = True
        self.on_cursor(slot, "put", key, value, *flags)

    @rule(slot=SLOT, key=ANY_KEY, value=ANY_VALUE)
    def cursor_replace(self, slot, key, value):
        self.has_grown = True
        self.on_cursor(slot, "replace", key, value)

    @rule(
        slot=SLOT,
        items=st.lists(st.tuples(ANY_KEY, VALUES), max_size=4),
        flags=st.tuples(FLAG, FLAG, FLAG),
    )
    def putmulti(self, slot, items, flags):
        self.has_grown = True
        self.on_cursor(slot, "putmulti", items, *flags)

    @rule(slot=SLOT, key=ANY_KEY)
    def cursor_pop(self, slot, key):
        self.on_cursor(slot, "pop", key)
        self.after_delete()

    @rule(slot=SLOT)
    def cursor_delete(self, slot):
        # Deleting a database's name makes LMDB's whole transaction fail, and only the call here.
        if self.on_cursor(slot, "key") not in [
            (kind, n) for n in NAMES for kind in ("bytes", "memoryview")
        ]:
            self.on_cursor(slot, "delete")
            self.after_delete()

    @precondition(lambda self: self.is_live)
    @rule(name=st.sampled_from(NAMES), create=st.booleans())
    def open_db(self, name, create):
        def call(side):
            side.dbs[name] = side.env.open_db(name, side.txn, create=create)

        if self.writes:
            self.has_grown = True
            self.both(call)
            # py-lmdb's cursors do not look again after this change, as they do after any other.
            self.both(lambda s: s.txn.delete(b"absent"))

    @precondition(lambda self: self.is_live)
    @rule(name=st.sampled_from(NAMES), delete=st.booleans())
    def drop(self, name, delete):
        # py-lmdb closes the database's cursors even if it then refuses.
        delete &= self.writes
        # LMDB gives a dropped database's handle to the next one that is opened.
        if name in self.sides[0].dbs and not (delete and name == self.default):
            if self.both(lambda s: s.txn.drop(s.dbs[name], delete)) is None and delete:
                for side in self.sides:
                    del side.dbs[name]
            self.after_delete()

    @precondition(lambda self: not self.is_live)
    @rule()
    def reopen(self):
        for side in self.sides:
            side.env.close()
        self.both(lambda s: s.env.begin())
        self.both(lambda s: s.txn.get(b"a"))
        for side in self.sides:
            side.open()
        self.begin(None, True, False)


class OnAnLmdbFile(Comparison):
    """Reads alone. `ours` works on a copy of py-lmdb's file."""

    def prepare(self):
        reference, side = self.sides
        side.env.close()
        os.remove(os.path.join(side.path, "data.mdb"))
        reference.env.copy(side.path)
        side.open()


EFFORT = settings(
    max_examples=3000 if os.environ.get("CHUNKWELL_LONG") == "1" else 60,
    stateful_step_count=60,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
TestOnAStore = OnAStore.TestCase
TestOnAStore.settings = EFFORT
TestOnAnLmdbFile = OnAnLmdbFile.TestCase
TestOnAnLmdbFile.settings = settings(EFFORT, max_examples=EFFORT.max_examples // 3)
