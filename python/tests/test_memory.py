"""Running out of memory is an exception that the program survives."""

import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="limits the address space")


def test_a_call_that_needs_too_much_raises(run_python):
    printed = run_python("""
        import itertools, resource, signal
        import chunkwell as cw
        from chunkwell import lmdb

        store = cw.open("data.cw", "x")
        store.update(long=bytes(40 << 20), short=bytes(1000), tiny=b"ab")
        store.create_table("t").update((b"%0400d" % i, b"ab") for i in range(100_000))
        env = lmdb.open("data.cw", readonly=True)
        txn, many, key = env.begin(), [b"tiny"] * 2_000_000, bytearray(20 << 20)
        table, positions = store.table("t"), [0] * 100_000
        cursor = txn.cursor(env.open_db(b"t"))
        assert len(table) == 100_000
        calls = {
            "value": lambda: store["long"],
            "part": lambda: store.get_part("long", 1, -1),
            "values": lambda: store.get_many(["short"] * 100_000),
            "keys": lambda: store.get_many(many),
            "endless keys": lambda: store.get_many(itertools.repeat("tiny")),
            "key": lambda: store.get(key),
            "entries": lambda: table.nth_many(positions),
            "scan": lambda: list(table.items()),
            "key scan": lambda: list(table),
            "lmdb value": lambda: txn.get(b"long"),
            "lmdb values": lambda: txn.get_many([b"short"] * 100_000),
            "lmdb keys": lambda: txn.get_many(many),
            "lmdb getmulti": lambda: txn.cursor().getmulti(many[:500_000]),
            "lmdb scan": lambda: list(cursor),
        }
        with open("/proc/self/statm") as sizes:
            limit = int(sizes.read().split()[0]) * resource.getpagesize() + (30 << 20)
        resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
        signal.alarm(60)  # A panic without memory can hang.
        for name, call in calls.items():
            try:
                call()
                print(name, "fits")
            except (MemoryError, lmdb.MemoryError):
                pass
        store["after"] = b"v"
        print(store["after"])
    """)
    assert printed == "b'v'\n"
