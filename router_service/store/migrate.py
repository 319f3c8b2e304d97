"""Brings a store up to today's schema, however many routers start at once."""

import fcntl
import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import exc, inspect

from router_service.errors import SetupError
from router_service.store.database import Database, cause_of

LATEST = "0001"
MIGRATIONS = Path(__file__).parent / "migrations"
_LOCK_KEY = 0x4558_5052


def migrate(database: Database) -> None:
    """Blocks."""
    try:
        with setup_lock(database), database.engine.begin() as connection:
            if database.is_sqlite:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            else:
                connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
            has_version = inspect(connection).has_table("expert_router_version")
            query = "SELECT version_num FROM expert_router_version"
            version = connection.exec_driver_sql(query).scalar() if has_version else None
            if version == LATEST:
                return
            if version and version > LATEST:
                raise SetupError(
                    f"The store {database} was written by a newer Expert Router (format {version}; "
                    f"this one knows up to {LATEST}). Upgrade the router, or give it another store."
                )
            # Alembic takes half a second to import, which most starts can save.
            from alembic import command
            from alembic.config import Config

            config = Config(attributes={"connection": connection})
            config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
            command.upgrade(config, LATEST)
    except (exc.DBAPIError, sqlite3.Error) as error:
        raise cannot_open(database, error) from None


def cannot_open(database: Database, error: Exception) -> SetupError:
    return SetupError(f"Cannot open the store {database}: {cause_of(error)}")


@contextmanager
def setup_lock(database: Database) -> Iterator[None]:
    """Held by one router at a time."""
    if database.is_sqlite:
        # Its folder, because closing any handle on the database itself drops SQLite's own locks.
        folder = os.open(Path(str(database.url.database)).resolve().parent, os.O_RDONLY)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX)
            yield
        finally:
            os.close(folder)
        return
    with database.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        # Polled, because LangGraph builds indexes concurrently, which waits for any session blocked on a lock.
        while not connection.exec_driver_sql(f"SELECT pg_try_advisory_lock({_LOCK_KEY})").scalar():
            time.sleep(0.05)
        try:
            yield
        finally:
            connection.exec_driver_sql(f"SELECT pg_advisory_unlock({_LOCK_KEY})")
