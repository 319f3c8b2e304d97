"""What callers leave with the router: conversations, preferences and feedback."""

import hashlib
from collections.abc import Collection, Mapping

from sqlalchemy import Connection, bindparam, delete, func, select, update

from expert_sdk.v1.expert_pb2 import Turn
from expert_sdk.wire import MAX_TURNS
from router_service.errors import BadRequest
from router_service.store import revisions
from router_service.store.database import take_turns, upsert
from router_service.store.tables import feedback, preferences, turns

MAX_PREFERENCES = 50
_TICK_SECONDS = 1e-6

_THIS_CONVERSATION = turns.c.conversation == bindparam("key")
_LAST_TURNS = select(turns.c.turn).where(_THIS_CONVERSATION).order_by(turns.c.created.desc()).limit(MAX_TURNS)
_FRESH_TURNS = _LAST_TURNS.where(turns.c.created >= bindparam("since"))
_TRIM = delete(turns).where(
    _THIS_CONVERSATION, turns.c.run_id.not_in(_LAST_TURNS.with_only_columns(turns.c.run_id))
)


def key_of(caller: str, id: str) -> str:
    """One caller's id never meets another's, and the id itself, which may name a person, is not stored."""
    return hashlib.sha256(f"{caller}\n{id}".encode()).hexdigest()


def read_turns(connection: Connection, key: str, since: float) -> list[Turn]:
    newest_first = connection.scalars(_FRESH_TURNS, {"key": key, "since": since}).all()
    return [Turn.FromString(turn) for turn in reversed(newest_first)]


def add_turn(connection: Connection, key: str, run_id: str, turn: Turn, now: float) -> None:
    row = {"conversation": key, "run_id": run_id, "turn": turn.SerializeToString(), "created": now}
    connection.execute(upsert(connection, turns, "turn", "created"), row)
    connection.execute(_TRIM, {"key": key})


def renew_turn(connection: Connection, key: str, run_id: str, turn: Turn, now: float, since: float) -> None:
    """For a run that answers again. Its turn is dated now, and so are those after it, to keep the order."""
    take_turns(connection, "turns")
    fresh = connection.scalars(_FRESH_TURNS.with_only_columns(turns.c.run_id), {"key": key, "since": since})
    ids = list(fresh)[::-1]
    # A turn that has expired or been trimmed is placed by its run's id, which begins with the time.
    later = ids[ids.index(run_id) + 1 :] if run_id in ids else [id for id in ids if id > run_id]
    for ticks, id in enumerate(later, 1):
        moment = now + ticks * _TICK_SECONDS
        row = (turns.c.conversation == key, turns.c.run_id == id, turns.c.created < moment)
        connection.execute(update(turns).where(*row).values(created=moment))
    add_turn(connection, key, run_id, turn, now)


def read_preferences(connection: Connection, owner: str) -> dict[str, str]:
    rows = connection.execute(
        select(preferences.c.name, preferences.c.value).where(preferences.c.owner == owner)
    )
    return {name: value.decode() for name, value in rows}


def update_preferences(
    connection: Connection, owner: str, values: Mapping[str, str], remove: Collection[str]
) -> dict[str, str]:
    revisions.bump(connection, "preferences")
    connection.execute(
        delete(preferences).where(preferences.c.owner == owner, preferences.c.name.in_(remove))
    )
    if values:
        rows = [{"owner": owner, "name": name, "value": value.encode()} for name, value in values.items()]
        connection.execute(upsert(connection, preferences, "value"), rows)
    stored = read_preferences(connection, owner)
    if len(stored) > MAX_PREFERENCES:
        raise BadRequest(
            f"values would give the user {len(stored)} preferences; the limit is {MAX_PREFERENCES}."
        )
    return stored


def add_feedback(
    connection: Connection, run_id: str, experts: Collection[str], score: float, now: float
) -> None:
    take_turns(connection, "feedback")
    revisions.bump(connection, "feedback")
    rows = [{"run_id": run_id, "expert": expert, "score": score, "created": now} for expert in experts]
    connection.execute(upsert(connection, feedback, "score", "created"), rows)


def feedback_totals(connection: Connection, since: float) -> dict[str, tuple[int, float]]:
    """For each expert, how many scores it has and their sum."""
    totals = select(feedback.c.expert, func.count(), func.sum(feedback.c.score)).where(
        feedback.c.created >= since
    )
    return {
        expert: (count, total)
        for expert, count, total in connection.execute(totals.group_by(feedback.c.expert))
    }


def drop_old(connection: Connection, turns_before: float, feedback_before: float) -> None:
    take_turns(connection, "feedback")
    connection.execute(delete(turns).where(turns.c.created < turns_before))
    if connection.execute(delete(feedback).where(feedback.c.created < feedback_before)).rowcount:
        revisions.bump(connection, "feedback")
