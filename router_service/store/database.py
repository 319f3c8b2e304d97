"""Runs queries in threads, a transaction each, and turns every database failure into StoreDown."""

import asyncio
import logging
import math
import socket
import sqlite3
import time
import zlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import cache
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar
from weakref import WeakSet

from sqlalchemy import URL, Connection, Engine, Insert, Table, create_engine, event, exc, make_url
from sqlalchemy.dialects import postgresql, sqlite

from router_service.errors import SetupError, StoreDown
from router_service.store.group_commit import GroupCommit
from router_service.store.tables import revisions

log = logging.getLogger(__name__)

P = ParamSpec("P")
T = TypeVar("T")

WAIT_SECONDS = 5
_POSTGRES_CONNECTIONS = 8
_POSTGRES_TIMEOUTS = {"connect_timeout": 3, "tcp_user_timeout": 10_000, "keepalives_idle": 10}
_DEADLOCK = "40P01"
_DOWN = "The router's store is down, and this call needs it. Try again shortly."
_TOO_SLOW = f"no reply in {WAIT_SECONDS} s"


class Database:
    def __init__(self, url: str) -> None:
        self.url = _parse(url)
        self.is_sqlite = self.url.drivername == "sqlite"
        self.is_up = True
        self._connections: WeakSet[Any] = WeakSet()  # to PostgreSQL
        if self.is_sqlite:
            self.engine = _sqlite_engine(self.url)
            # SQLite has one writer at a time, and a queue is fairer than its busy-waiting.
            self._writers = ThreadPoolExecutor(1, "store-write")
            self._readers = ThreadPoolExecutor(2, "store-read")
            self._group_commit = GroupCommit(self._writers, self.transact)
        else:
            self.engine = _postgres_engine(self.url)
            event.listen(self.engine, "connect", lambda connection, _: self._connections.add(connection))
            self._writers = self._readers = ThreadPoolExecutor(_POSTGRES_CONNECTIONS, "store")

    def __str__(self) -> str:
        return self.url.set(query={}).render_as_string(hide_password=True)

    async def read(
        self, query: Callable[Concatenate[Connection, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Tried even while the store is down, since a full disk can still be read."""
        return await self._in_thread(lambda connection: query(connection, *args, **kwargs), writes=False)

    async def write(
        self, query: Callable[Concatenate[Connection, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """`query` may be rolled back and run again.

        After StoreDown the write may still have happened, but it cannot land on top of a later one.
        """
        self.require_up()
        return await self._in_thread(lambda connection: query(connection, *args, **kwargs), writes=True)

    def require_up(self) -> None:
        if not self.is_up:
            raise StoreDown(_DOWN)

    async def probe(self) -> None:
        """The only write that is tried during an outage, and the only way out of one. Raises StoreDown."""
        if not self.is_up:
            await self._in_thread(_change_something, writes=True)
            self.is_up = True
            log.info("The store is back.")

    async def erase_deleted(self) -> None:
        """SQLite zeroes what is deleted, but its write-ahead log holds copies until it is emptied."""
        if self.is_sqlite:
            await asyncio.get_running_loop().run_in_executor(self._writers, self._empty_log)

    def transact(self, query: Callable[[Connection], T], writes: bool, deadline: float = math.inf) -> T:
        """Blocks."""
        try:
            with self.engine.begin() as connection:
                if self.is_sqlite:
                    # A reader that turns into a writer fails at once, where IMMEDIATE waits its turn.
                    connection.exec_driver_sql("BEGIN IMMEDIATE" if writes else "BEGIN")
                result = query(connection)
                if time.monotonic() > deadline:
                    # Its caller has moved on, so it must not commit. Nor is it news of an outage, which may be over.
                    raise StoreDown(_DOWN)
                return result
        except (exc.IntegrityError, exc.DataError):
            raise  # One query's fault, which must not stop the others.
        except (exc.DBAPIError, exc.TimeoutError) as error:
            if getattr(getattr(error, "orig", None), "sqlstate", None) == _DEADLOCK:
                return self.transact(query, writes, deadline)
            raise self._outage(cause_of(error)) from None

    def close(self) -> None:
        self.is_up = False  # So that a query which is cut short is not logged as an outage.
        for threads in (self._writers, self._readers):
            threads.shutdown(wait=False, cancel_futures=True)
        self.engine.dispose()
        # Those still open are in use. A thread that waits for a hung server would keep the process from ending.
        for connection in list(self._connections):
            with (
                suppress(OSError, connection.Error),
                socket.socket(fileno=socket.dup(connection.fileno())) as line,
            ):
                line.shutdown(socket.SHUT_RDWR)

    async def _in_thread(self, query: Callable[[Connection], T], writes: bool) -> T:
        deadline = time.monotonic() + WAIT_SECONDS
        if writes and self.is_sqlite:
            outcome = self._group_commit.submit(query, deadline)
        else:
            outcome = (self._writers if writes else self._readers).submit(
                self.transact, query, writes, deadline
            )
        try:
            async with asyncio.timeout(WAIT_SECONDS):
                return await asyncio.wrap_future(outcome)
        except TimeoutError:
            raise self._outage(_TOO_SLOW) from None

    def _empty_log(self) -> None:
        try:
            # It gives way to a long reader, such as a backup, rather than hold up the writes behind it.
            with closing(sqlite3.connect(str(self.url.database), timeout=0.1)) as connection:
                connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        except sqlite3.Error as error:
            log.debug("The store's log was not emptied: %s", error)

    def _outage(self, cause: str) -> StoreDown:
        if self.is_up:
            self.is_up = False
            log.error("The store is down (%s). Requests that do not need it go on.", cause)
        return StoreDown(_DOWN)


def cause_of(error: Exception) -> str:
    """The driver's first line, without the statement."""
    return str(getattr(error, "orig", error)).partition("\n")[0]


def postgres_timeouts(url: URL) -> dict[str, int]:
    return {name: value for name, value in _POSTGRES_TIMEOUTS.items() if name not in url.query}


def take_turns(connection: Connection, job: str) -> None:
    """For transactions that change many rows in no common order, and could deadlock between replicas."""
    if connection.dialect.name != "sqlite":
        connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({zlib.crc32(job.encode())})")


def _change_something(connection: Connection) -> None:
    """A transaction that changes nothing succeeds even on a full disk."""
    connection.execute(
        upsert(connection, revisions, "revision"), {"topic": "probe", "revision": time.time_ns()}
    )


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
    if "@" in (url.host or ""):  # The rest of the password would be shown as the host.
        raise SetupError("Bad setting store: write an @ in the password as %40.")
    if url.drivername in ("postgresql", "postgres"):
        return url.set(drivername="postgresql")
    raise SetupError("Bad setting store: write sqlite:///FILE or postgresql://USER:PASSWORD@HOST/DATABASE.")


def _sqlite_engine(url: URL) -> Engine:
    try:
        # It holds callers' text and instances' secrets, so only its owner may read it.
        Path(str(url.database)).touch(0o600)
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
        connect_args=postgres_timeouts(url),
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
