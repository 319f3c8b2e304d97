"""What replicas share about experts: leases, cards, operators' controls and lessons."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sqlalchemy import Connection, bindparam, delete, func, select, update

from expert_sdk.v1.admin_pb2 import Lesson
from router_service.errors import BadRequest, NotFound
from router_service.store import revisions
from router_service.store.database import take_turns, upsert
from router_service.store.tables import cards, controls, leases, lessons, rollouts, seconds_of

MAX_LESSONS = 10_000
_LEFT_SECONDS = 60


class LeaseRow(NamedTuple):
    instance_id: str
    fingerprint: str
    heartbeat: bytes
    ips: str
    since: float
    seen: float


class CardRow(NamedTuple):
    name: str
    version: str
    card: bytes
    since: float
    seen: float


class StoredLeases(NamedTuple):
    seen: dict[str, float]  # when each live lease was last renewed
    left: set[str]
    unknown: list[LeaseRow]


class Control(NamedTuple):
    enabled: bool = True
    requires_approval: bool = False


@dataclass
class LeaseChanges:
    """What one replica has learnt since it last wrote."""

    registered: list[LeaseRow] = field(default_factory=list)
    cards: list[CardRow] = field(default_factory=list)
    renewed: dict[str, float] = field(default_factory=dict)
    left: set[str] = field(default_factory=set)
    expired: dict[str, float] = field(default_factory=dict)


_RENEW = update(leases).where(leases.c.instance_id == bindparam("id")).values(seen=bindparam("at"))
_EXPIRE = delete(leases).where(leases.c.instance_id == bindparam("id"), leases.c.seen == bindparam("at"))
# The row stays for a while, so that a replica which heard a beat just before does not bring the lease back.
_LEAVE = update(leases).values(fingerprint="", heartbeat=b"")
_BEATS = select(leases.c.instance_id, leases.c.fingerprint, leases.c.seen)


def write_leases(connection: Connection, changes: LeaseChanges) -> None:
    take_turns(connection, "registry")
    if changes.left:
        connection.execute(_LEAVE.where(leases.c.instance_id.in_(changes.left)))
    for statement, times in ((_EXPIRE, changes.expired), (_RENEW, changes.renewed)):
        if times:
            connection.execute(statement, [{"id": id, "at": at} for id, at in times.items()])
    if changes.registered:
        replace = upsert(connection, leases, *LeaseRow._fields[1:])
        connection.execute(replace, [row._asdict() for row in changes.registered])
    if changes.cards:
        revisions.bump(connection, "cards")
        connection.execute(
            upsert(connection, cards, "card", "since", "seen"), [row._asdict() for row in changes.cards]
        )


def read_leases(connection: Connection, known: Mapping[str, str]) -> StoredLeases:
    """Only leases whose fingerprint is not the known one are read in full."""
    beats = connection.execute(_BEATS).all()
    found = StoredLeases(
        {id: seen for id, fingerprint, seen in beats if fingerprint},
        {id for id, fingerprint, _ in beats if not fingerprint},
        [],
    )
    if unknown := [id for id, fingerprint, _ in beats if fingerprint not in ("", known.get(id))]:
        rows = connection.execute(select(leases).where(leases.c.instance_id.in_(unknown)))
        found.unknown.extend(LeaseRow(*row) for row in rows)
    return found


def read_cards(connection: Connection) -> list[CardRow]:
    return [CardRow(*row) for row in connection.execute(select(cards))]


def drop_old(
    connection: Connection, live: Collection[tuple[str, str]], now: float, forget_before: float
) -> None:
    """Forgets cards that have not been `live` since `forget_before`, and instances that have left."""
    take_turns(connection, "registry")
    connection.execute(delete(leases).where(leases.c.fingerprint == "", leases.c.seen < now - _LEFT_SECONDS))
    if live:
        touch = update(cards).where(cards.c.name == bindparam("n"), cards.c.version == bindparam("v"))
        connection.execute(touch.values(seen=now), [{"n": name, "v": version} for name, version in live])
    if connection.execute(delete(cards).where(cards.c.seen < forget_before)).rowcount:
        connection.execute(delete(rollouts).where(rollouts.c.expert.not_in(select(cards.c.name))))
        revisions.bump(connection, "cards")


def remove_expert(connection: Connection, name: str) -> None:
    take_turns(connection, "registry")
    revisions.bump(connection, "cards")
    connection.execute(delete(cards).where(cards.c.name == name))
    connection.execute(delete(rollouts).where(rollouts.c.expert == name))


def read_controls(connection: Connection) -> dict[str, Control]:
    return {
        name: Control(enabled is not False, bool(requires_approval))
        for name, enabled, requires_approval in connection.execute(select(controls))
    }


def set_controls(connection: Connection, name: str, values: Mapping[str, Any]) -> None:
    revisions.bump(connection, "controls")
    connection.execute(upsert(connection, controls, *values), {"name": name, **values})


def read_lessons(connection: Connection) -> Sequence[Lesson]:
    rows = connection.scalars(select(lessons.c.lesson).order_by(lessons.c.created, lessons.c.id))
    return [Lesson.FromString(row) for row in rows]


def add_lesson(connection: Connection, lesson: Lesson) -> None:
    revisions.bump(connection, "lessons")
    others = connection.execute(select(func.count()).where(lessons.c.id != lesson.id)).scalar_one()
    if others >= MAX_LESSONS:
        raise BadRequest(
            f"The router holds {MAX_LESSONS:,} lessons, which is its limit. Move some into cards."
        )
    created = seconds_of(lesson.create_time)
    row = {"id": lesson.id, "lesson": lesson.SerializeToString(), "created": created}
    connection.execute(upsert(connection, lessons, "lesson", "created"), row)


def remove_lesson(connection: Connection, id: str) -> None:
    revisions.bump(connection, "lessons")
    if not connection.execute(delete(lessons).where(lessons.c.id == id)).rowcount:
        raise NotFound(f"id: there is no lesson {id}. `expert-router teach --list` shows them.")
