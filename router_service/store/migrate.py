"""Brings a store up to today's schema, however many routers start at once."""

import fcntl
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import exc, inspect

from router_service.errors import SetupError
from router_service.store.database import Database

LATEST = "0001"
MIGRATIONS = Path(__file__).parent / "migrations"
_LOCK_KEY = 0x4558_5052


def migrate(database: Database) -> None:
    """Blocks."""
    try:
        with setup_lock(database), database.engine.begin() as connection:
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

            if database.is_sqlite:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            config = Config(attributes={"connection": connection})
            config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
            command.upgrade(config, LATEST)
    except (exc.DBAPIError, sqlite3.Error) as error:
        cause = str(getattr(error, "orig", error)).partition("\n")[0]
        raise SetupError(f"Cannot open the store {database}: {cause}") from None


@contextmanager
def setup_lock(database: Database) -> Iterator[None]:
    """Held by one router at a time."""
    if database.is_sqlite:
        # Not the database itself: closing any handle on that drops SQLite's own locks.
        with open(f"{database.url.database}-setup", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield
        return
    with database.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        # Polled, because LangGraph builds indexes concurrently, which waits for any session blocked on a lock.
        while not connection.exec_driver_sql(f"SELECT pg_try_advisory_lock({_LOCK_KEY})").scalar():
            time.sleep(0.05)
        try:
            yield
        finally:
            connection.exec_driver_sql(f"SELECT pg_advisory_unlock({_LOCK_KEY})")
