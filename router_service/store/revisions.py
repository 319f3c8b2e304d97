"""Counters that tell replicas which shared state has changed."""

from typing import Literal

from sqlalchemy import Connection, select, update

from router_service.store.database import upsert
from router_service.store.tables import revisions

Topic = Literal["cards", "controls", "lessons", "preferences", "feedback"]

_ALL = select(revisions.c.topic, revisions.c.revision)


def bump(connection: Connection, topic: Topic) -> None:
    """Also locks the topic until the transaction ends."""
    connection.execute(upsert(connection, revisions), {"topic": topic, "revision": 0})
    connection.execute(
        update(revisions).where(revisions.c.topic == topic).values(revision=revisions.c.revision + 1)
    )


def current(connection: Connection) -> dict[str, int]:
    return dict(connection.execute(_ALL).all())
