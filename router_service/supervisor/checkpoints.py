"""LangGraph's own checkpointer on the router's database."""

import asyncio
import sqlite3
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any, Self

from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

from router_service.errors import StoreDown
from router_service.store import runs as stored
from router_service.store.database import WAIT_SECONDS, Database, postgres_timeouts
from router_service.store.migrate import cannot_open, setup_lock


class Checkpoints:
    def __init__(self, database: Database, saver: BaseCheckpointSaver[Any], failure: type[Exception]) -> None:
        self.saver = saver
        self._database = database
        self._failure = failure

    @classmethod
    @asynccontextmanager
    async def open(cls, database: Database) -> AsyncIterator[Self]:
        async with AsyncExitStack() as stack:
            saver, failure = await (_sqlite if database.is_sqlite else _postgres)(database, stack)
            lock = setup_lock(database)
            await asyncio.to_thread(lock.__enter__)
            try:
                await saver.setup()
            except failure as error:
                raise cannot_open(database, error) from None
            finally:
                await asyncio.to_thread(lock.__exit__, None, None, None)
            yield cls(database, saver, failure)

    @asynccontextmanager
    async def thread(self, run_id: str, afresh: bool) -> AsyncIterator[None]:
        await self._database.write(stored.add_thread, run_id, time.time())
        async with self._as_store_down():
            if afresh:
                await self.saver.adelete_thread(run_id)
            yield

    async def drop_ended(self) -> None:
        for run_id in await self._database.read(stored.ended_threads, time.time()):
            async with self._as_store_down():
                await self.saver.adelete_thread(run_id)
            await self._database.write(stored.drop_thread, run_id)

    @asynccontextmanager
    async def _as_store_down(self) -> AsyncIterator[None]:
        try:
            yield
        except self._failure:
            raise StoreDown(
                "The router's store is down, so the run's checkpoint could not be used."
            ) from None


def _serializer() -> JsonPlusSerializer:
    """By default, loading a checkpoint imports and calls whatever it names."""
    return JsonPlusSerializer(allowed_msgpack_modules=None)


async def _sqlite(database: Database, stack: AsyncExitStack) -> tuple[Any, type[Exception]]:
    import aiosqlite
    from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

    # Autocommit, or a write that is cancelled before its commit would keep the whole store locked.
    connecting = aiosqlite.connect(str(database.url.database), timeout=WAIT_SECONDS, isolation_level=None)
    return AsyncSqliteSaver(await stack.enter_async_context(connecting), serde=_serializer()), sqlite3.Error


async def _postgres(database: Database, stack: AsyncExitStack) -> tuple[Any, type[Exception]]:
    import psycopg
    from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
    from psycopg.rows import dict_row
    from psycopg_pool import AsyncConnectionPool

    pool: Any = AsyncConnectionPool(
        database.url.render_as_string(hide_password=False),
        kwargs={"autocommit": True, "row_factory": dict_row, **postgres_timeouts(database.url)},
        min_size=0,
        max_size=4,
        timeout=WAIT_SECONDS,
        reconnect_timeout=WAIT_SECONDS,
        check=AsyncConnectionPool.check_connection,
        open=False,
    )
    return AsyncPostgresSaver(await stack.enter_async_context(pool), serde=_serializer()), psycopg.Error
