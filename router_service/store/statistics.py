"""Each router's counts for each interval. A router writes only its own rows, so a write can be repeated."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from sqlalchemy import Connection, delete, func, select

from expert_sdk.v1.run_pb2 import STATUS_AWAITING_APPROVAL
from router_service.store.database import take_turns, upsert
from router_service.store.tables import runs, statistics


def row(width: int, start: int, writer: str, revision: int, counts: Mapping[str, float]) -> dict[str, Any]:
    encoded = json.dumps(counts, separators=(",", ":")).encode()
    return {"width": width, "start": start, "writer": writer, "revision": revision, "counts": encoded}


def save(connection: Connection, rows: Sequence[Mapping[str, Any]]) -> None:
    connection.execute(upsert(connection, statistics, "revision", "counts"), rows)


def revisions(connection: Connection, width: int, since: int) -> dict[int, int]:
    """By start, a number that changes whenever any router's counts for that interval do."""
    query = select(statistics.c.start, func.sum(statistics.c.revision)).group_by(statistics.c.start)
    found = connection.execute(query.where(statistics.c.width == width, statistics.c.start >= since))
    return {start: int(revision) for start, revision in found}


def read(
    connection: Connection, width: int, starts: Collection[int]
) -> Iterator[tuple[int, dict[str, float]]]:
    query = select(statistics.c.start, statistics.c.counts)
    for start, counts in connection.execute(
        query.where(statistics.c.width == width, statistics.c.start.in_(starts))
    ):
        yield start, json.loads(counts)


def drop_old(connection: Connection, first_starts: Mapping[int, int]) -> None:
    take_turns(connection, "statistics")
    for width, first in first_starts.items():
        connection.execute(delete(statistics).where(statistics.c.width == width, statistics.c.start < first))


def paused_runs(connection: Connection) -> int:
    return connection.scalar(select(func.count()).where(runs.c.status == STATUS_AWAITING_APPROVAL)) or 0
