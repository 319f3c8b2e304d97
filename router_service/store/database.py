"""Runs queries in threads, a transaction each, and turns every database failure into StoreDown."""

import asyncio
import logging
import os
import sqlite3
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, Concatenate, ParamSpec, TypeVar

from sqlalchemy import URL, Connection, Engine, Insert, Table, create_engine, event, exc, make_url
from sqlalchemy.dialects import postgresql, sqlite

from router_service.errors import SetupError, StoreDown

log = logging.getLogger(__name__)

P = ParamSpec("P")
T = TypeVar("T")

WAIT_SECONDS = 5
_POSTGRES_CONNECTIONS = 8
POSTGRES_TIMEOUTS = {"connect_timeout": 3, "tcp_user_timeout": 10_000, "keepalives_idle": 10}


class Database:
    def __init__(self, url: str) -> None:
        self.url = _parse(url)
        self.is_sqlite = self.url.drivername == "sqlite"
        self.is_up = True
        if self.is_sqlite:
            self.engine = _sqlite_engine(self.url)
            # SQLite has one writer at a time, and a queue is fairer than its busy-waiting.
            self._writers = ThreadPoolExecutor(1, "store-write")
            self._readers = ThreadPoolExecutor(2, "store-read")
        else:
            self.engine = _postgres_engine(self.url)
            self._writers = self._readers = ThreadPoolExecutor(_POSTGRES_CONNECTIONS, "store")

    def __str__(self) -> str:
        return self.url.set(query={}).render_as_string(hide_password=True)

    async def read(
        self, query: Callable[Concatenate[Connection, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        return await self._in_thread(
            self._readers, lambda: self.transact(lambda c: query(c, *args, **kwargs), False)
        )

    async def write(
        self, query: Callable[Concatenate[Connection, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """After StoreDown the write may still have happened."""
        return await self._in_thread(
            self._writers, lambda: self.transact(lambda c: query(c, *args, **kwargs), True)
        )

    def transact(self, query: Callable[[Connection], T], writes: bool) -> T:
        """Blocks."""
        try:
            with self.engine.begin() as connection:
                if self.is_sqlite:
                    # A reader that turns into a writer fails at once, where IMMEDIATE waits its turn.
                    connection.exec_driver_sql("BEGIN IMMEDIATE" if writes else "BEGIN")
                result = query(connection)
        except (exc.DBAPIError, exc.TimeoutError) as error:
            raise self._outage(str(getattr(error, "orig", error)).partition("\n")[0]) from None
        if not self.is_up and writes:
            self.is_up = True
            log.info("The store is back.")
        return result

    def close(self) -> None:
        for threads in (self._writers, self._readers):
            threads.shutdown(wait=False, cancel_futures=True)
        self.engine.dispose()

    async def _in_thread(self, threads: ThreadPoolExecutor, work: Callable[[], T]) -> T:
        try:
            async with asyncio.timeout(WAIT_SECONDS):
                return await asyncio.get_running_loop().run_in_executor(threads, work)
        except TimeoutError:
            raise self._outage(f"no reply in {WAIT_SECONDS} s") from None

    def _outage(self, cause: str) -> StoreDown:
        if self.is_up:
            self.is_up = False
            log.error("The store is down (%s). Requests that do not need it go on.", cause)
        return StoreDown("The router's store is down, and this call needs it. Try again shortly.")


def upsert(connection: Connection, table: Table, *replaced: str) -> Insert:
    """An insert that, when the row exists, replaces the named columns or else does nothing."""
    return _upsert(connection.dialect.name, table, replaced)


@cache
def _upsert(dialect: str, table: Table, replaced: tuple[str, ...]) -> Insert:
    insert = sqlite.insert(table) if dialect == "sqlite" else postgresql.insert(table)
    if not replaced:
        return insert.on_conflict_do_nothing()
    values = {column: insert.excluded[column] for column in replaced}
    return insert.on_conflict_do_update(index_elements=list(table.primary_key), set_=values)


def _parse(text: str) -> URL:
    try:
        url = make_url(text)
    except (exc.ArgumentError, ValueError):
        url = URL.create("")
    if url.drivername == "sqlite" and url.database not in (None, "", ":memory:"):
        return url
    if url.drivername in ("postgresql", "postgres"):
        return url.set(drivername="postgresql")
    raise SetupError("Bad setting store: write sqlite:///FILE or postgresql://USER:PASSWORD@HOST/DATABASE.")


def _sqlite_engine(url: URL) -> Engine:
    try:
        # It holds callers' text and instances' secrets, so only its owner may read it.
        os.close(os.open(str(url.database), os.O_CREAT | os.O_RDWR, 0o600))
    except OSError as error:
        raise SetupError(f"Cannot open the store {url.database}: {error.strerror}.") from None
    engine = create_engine(url, connect_args={"timeout": WAIT_SECONDS}, hide_parameters=True)

    @event.listens_for(engine, "connect")
    def prepare(connection: sqlite3.Connection, _: Any) -> None:
        connection.isolation_level = None
        connection.execute("PRAGMA journal_mode = WAL")
        connection.execute("PRAGMA journal_size_limit = 16777216")
        connection.execute("PRAGMA secure_delete = ON")

    return engine


def _postgres_engine(url: URL) -> Engine:
    engine = create_engine(
        url.set(drivername="postgresql+psycopg"),
        connect_args={name: value for name, value in POSTGRES_TIMEOUTS.items() if name not in url.query},
        pool_size=_POSTGRES_CONNECTIONS,
        pool_pre_ping=True,
        pool_timeout=WAIT_SECONDS,
        hide_parameters=True,
    )

    @event.listens_for(engine, "connect")
    def prepare(connection: Any, _: Any) -> None:
        # A router that freezes inside a transaction must not hold its locks against the others.
        connection.execute(f"SET idle_in_transaction_session_timeout = '{WAIT_SECONDS}s'")
        connection.commit()

    return engine
