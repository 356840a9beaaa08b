"""zarr's own tests of a store: its fixed suite and its two state machines."""

import os

import pytest
from hypothesis import HealthCheck, settings
from hypothesis.stateful import run_state_machine_as_test
from zarr.core.buffer import cpu
from zarr.testing.stateful import ZarrHierarchyStateMachine, ZarrStoreStateMachine
from zarr.testing.store import StoreTests

import chunkwell as cw
from chunkwell.zarr import ChunkwellStore

LONG = os.environ.get("CHUNKWELL_LONG") == "1"


class TestMainTable(StoreTests[ChunkwellStore, cpu.Buffer]):
    store_cls = ChunkwellStore
    buffer_cls = cpu.Buffer
    table = None

    def table_of(self, native):
        return native if self.table is None else native.create_table(self.table)

    async def set(self, store, key, value):
        with cw.open(store.path, "r+") as native:
            self.table_of(native)[key] = value.to_bytes()

    async def get(self, store, key):
        with cw.open(store.path, "r+") as native:
            return self.buffer_cls.from_bytes(self.table_of(native)[key])

    @pytest.fixture
    def store_kwargs(self, tmp_path):
        ChunkwellStore(tmp_path / "zarr.cw", table=self.table).close()
        return {"path": tmp_path / "zarr.cw", "table": self.table}

    def test_store_repr(self, store):
        assert eval(repr(store)) == store

    def test_store_supports_writes(self, store):
        assert store.supports_writes

    def test_store_supports_listing(self, store):
        assert store.supports_listing


class TestNamedTable(TestMainTable):
    table = "zarr"


@pytest.mark.filterwarnings("ignore:The data type:FutureWarning")
@pytest.mark.parametrize(
    ("machine", "examples"), [(ZarrStoreStateMachine, 15), (ZarrHierarchyStateMachine, 6)]
)
def test_a_state_machine_finds_no_difference_from_its_model(tmp_path, machine, examples):
    chosen = settings(
        max_examples=examples * (20 if LONG else 1),
        stateful_step_count=50 if LONG else 20,
        suppress_health_check=list(HealthCheck),
    )
    with ChunkwellStore(tmp_path / "zarr.cw") as store:
        run_state_machine_as_test(lambda: machine(store), settings=chosen)
    with cw.open(store.path) as native:
        assert native.check()["commit"] > examples
