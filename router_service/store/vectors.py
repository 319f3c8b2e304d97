"""Encoded examples, kept so that neither a restart nor another replica encodes them again."""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial

from sqlalchemy import Connection, delete, select, update

from router_service.errors import StoreDown
from router_service.store.database import Database, take_turns, upsert
from router_service.store.tables import vectors

_KEYS_A_QUERY = 5_000
_DAY = 86_400
_UNUSED_SECONDS = 90 * _DAY


class StoredVectors:
    """Blocks. With the store down it finds and keeps nothing, which costs only time."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def get(self, keys: Sequence[str]) -> dict[str, bytes]:
        found: dict[str, bytes] = {}
        with suppress(StoreDown):
            for start in range(0, len(keys) if self._database.is_up else 0, _KEYS_A_QUERY):
                use = partial(_use, keys=keys[start : start + _KEYS_A_QUERY])
                found |= self._database.transact(use, writes=True)
        return found

    def put(self, new: Mapping[str, bytes]) -> None:
        rows = [{"key": key, "vector": new[key], "used": time.time()} for key in sorted(new)]
        if rows and self._database.is_up:
            with suppress(StoreDown):
                self._database.transact(lambda c: c.execute(upsert(c, vectors), rows), writes=True)


def _use(connection: Connection, keys: Sequence[str]) -> dict[str, bytes]:
    take_turns(connection, "vectors")
    now, wanted = time.time(), vectors.c.key.in_(keys)
    connection.execute(update(vectors).where(wanted, vectors.c.used < now - 7 * _DAY).values(used=now))
    return dict(connection.execute(select(vectors.c.key, vectors.c.vector).where(wanted)).all())


def drop_unused(connection: Connection, now: float) -> None:
    take_turns(connection, "vectors")
    connection.execute(delete(vectors).where(vectors.c.used < now - _UNUSED_SECONDS))
