"""The API of py-lmdb's `lmdb.aio`: the same calls as coroutines, which run in an executor.

A transaction's calls, and those of its cursors, run one at a time in the order they were made.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Coroutine, Generator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager, nullcontext
from functools import partial
from typing import Any, ClassVar, Generic, Self, TypeVar

from chunkwell.lmdb import Environment

__all__ = ["AsyncCursor", "AsyncEnvironment", "AsyncTransaction", "wrap"]

_P = TypeVar("_P", bound="_Proxy")


class _Proxy:
    """Offers each method of an object as a coroutine, except those named in `_IMMEDIATE`."""

    _IMMEDIATE: ClassVar[frozenset[str]]

    def __init__(
        self, target: Any, executor: Executor | None, turn: AbstractAsyncContextManager[Any]
    ) -> None:
        self._target, self._executor, self._turn = target, executor, turn

    async def _run(self, call: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        async with self._turn:
            work = partial(call, *args, **kwargs)
            return await asyncio.get_running_loop().run_in_executor(self._executor, work)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        found = getattr(self._target, name)
        if name in self._IMMEDIATE or not callable(found):
            return found
        if name.startswith("iter"):
            return partial(self._run, lambda *args, **kwargs: list(found(*args, **kwargs)))
        return partial(self._run, found)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *failure: object) -> None:
        await self._run(self._target.__exit__, *failure)


class _Opening(Generic[_P]):
    """What `begin` and `cursor` return: it can be awaited, or entered with `async with`."""

    def __init__(self, opening: Coroutine[Any, Any, _P]) -> None:
        self._opening = opening

    def __await__(self) -> Generator[Any, None, _P]:
        return self._opening.__await__()

    async def __aenter__(self) -> _P:
        self._opened = await self._opening
        return self._opened

    async def __aexit__(self, *failure: object) -> None:
        await self._opened.__aexit__(*failure)


class AsyncCursor(_Proxy):
    """A cursor. `key`, `value` and `item` are plain calls; `iternext` and its kin give lists."""

    _IMMEDIATE = frozenset({"key", "value", "item"})


class AsyncTransaction(_Proxy):
    """A transaction. `id` is a plain call."""

    _IMMEDIATE = frozenset({"id"})

    def cursor(self, *args: Any, **kwargs: Any) -> _Opening[AsyncCursor]:
        """As `Transaction.cursor`."""

        async def opening() -> AsyncCursor:
            cursor = await self._run(self._target.cursor, *args, **kwargs)
            return AsyncCursor(cursor, self._executor, self._turn)

        return _Opening(opening())


class AsyncEnvironment(_Proxy):
    """An environment. The calls that only repeat its options are plain calls."""

    _IMMEDIATE = frozenset({"path", "lib_version", "max_key_size", "max_readers", "flags"})

    def __init__(self, env: Environment, executor: Executor | None = None) -> None:
        super().__init__(env, executor, nullcontext())

    def begin(
        self, db: Any = None, parent: Any = None, write: bool = False, buffers: bool = False
    ) -> _Opening[AsyncTransaction]:
        """As `Environment.begin`."""

        async def opening() -> AsyncTransaction:
            # A writer gets a thread of its own, which ends with it. In a shared pool, writers that
            # wait could take every thread from the one that they wait for.
            executor = ThreadPoolExecutor(1) if write else self._executor
            begin = partial(self._target.begin, db, parent, write, buffers)
            txn = await asyncio.get_running_loop().run_in_executor(executor, begin)
            return AsyncTransaction(txn, executor, asyncio.Lock())

        return _Opening(opening())


def wrap(env: Environment, executor: Executor | None = None) -> AsyncEnvironment:
    """`env` for use in coroutines. Reads run in `executor`, by default the event loop's."""
    return AsyncEnvironment(env, executor)
