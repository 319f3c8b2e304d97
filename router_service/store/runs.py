"""Runs: summaries of all, and the journal of durable ones.

A running run belongs to whoever holds its fence, a random value that changes with the owner. Every write
by an owner presents it, so a router that was frozen and has lost the run can change nothing.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Connection, bindparam, delete, func, select, update

from expert_sdk.v1.admin_pb2 import ListRunsRequest
from expert_sdk.v1.run_pb2 import STATUS_RUNNING, Answer, Step
from router_service.store.database import upsert
from router_service.store.tables import runs, steps, threads

Columns = Mapping[str, Any]

_DELETES_A_BATCH = 5_000
_OWNED = update(runs).where(runs.c.id == bindparam("run"), runs.c.fence == bindparam("held"))
_DROP_STEPS = delete(steps).where(steps.c.run_id == bindparam("run"))
_RUN = select(runs).where(runs.c.id == bindparam("run"))
_STEPS = select(steps.c.step).where(steps.c.run_id == bindparam("run")).order_by(steps.c.position)


class StoredRun(NamedTuple):
    answer: Answer
    inputs: bytes | None
    request_digest: str | None
    due: float | None
    cancel_wanted: bool
    takeovers: int


def add_summaries(connection: Connection, rows: Sequence[Columns]) -> None:
    connection.execute(upsert(connection, runs), rows)


def open_run(connection: Connection, row: Columns, step_rows: Sequence[Columns]) -> str | None:
    """None if it was added. Else the id of the run in its way: itself, or the one that holds its request id."""
    if connection.execute(upsert(connection, runs).returning(runs.c.id), row).first():
        _save_steps(connection, step_rows)
        return None
    holder = select(runs.c.id).where(runs.c.request_key == row["request_key"])
    return str(connection.execute(holder).scalar_one() if row["request_key"] else row["id"])


def save(connection: Connection, id: str, fence: str, row: Columns, step_rows: Sequence[Columns]) -> bool:
    """False if the run has another owner now."""
    if not connection.execute(_OWNED, {"run": id, "held": fence, **row}).rowcount:
        return False
    if row["status"] == STATUS_RUNNING:
        _save_steps(connection, step_rows)
    else:
        connection.execute(_DROP_STEPS, {"run": id})
    return True


def _save_steps(connection: Connection, rows: Sequence[Columns]) -> None:
    if rows:
        connection.execute(upsert(connection, steps, "position", "step"), rows)


def drop_steps(connection: Connection, id: str, step_ids: Collection[str]) -> None:
    connection.execute(_DROP_STEPS.where(steps.c.id.in_(step_ids)), {"run": id})


def abandon(connection: Connection, id: str, fence: str) -> None:
    """For a run that the caller was told had not been taken."""
    if connection.execute(delete(runs).where(runs.c.id == id, runs.c.fence == fence)).rowcount:
        connection.execute(_DROP_STEPS, {"run": id})


def load(connection: Connection, id: str, lock: bool = False) -> StoredRun | None:
    row = connection.execute(_RUN.with_for_update() if lock else _RUN, {"run": id}).first()
    if row is None:
        return None
    answer = Answer.FromString(row.answer or row.summary)
    if row.status == STATUS_RUNNING and not answer.steps:
        answer.steps.extend(map(Step.FromString, connection.scalars(_STEPS, {"run": id})))
        if not (lock or answer.steps):
            # On PostgreSQL the run may have ended between the two reads, taking its step rows with it.
            return load(connection, id, lock=True)
    return StoredRun(
        answer, row.inputs, row.request_digest, row.due, bool(row.cancel_wanted), row.takeovers or 0
    )


def change(connection: Connection, id: str, how: Callable[[StoredRun], Columns | None]) -> StoredRun | None:
    """Under the row's lock, so that of simultaneous changes each sees the one before. `how` may edit the answer."""
    stored = load(connection, id, lock=True)
    if stored and (columns := how(stored)):
        connection.execute(update(runs).where(runs.c.id == id).values(**columns))
    return stored


def renew(connection: Connection, fences: Collection[str], due: float) -> dict[str, bool]:
    """Extends the leases held under these fences. Returns those still held, and whether each is to be cancelled."""
    held = update(runs).where(runs.c.status == STATUS_RUNNING, runs.c.fence.in_(fences)).values(due=due)
    return {
        fence: bool(cancel)
        for fence, cancel in connection.execute(held.returning(runs.c.fence, runs.c.cancel_wanted))
    }


def overdue(connection: Connection, now: float, most: int) -> Sequence[str]:
    """Runs whose owner has gone quiet, or whose approval has expired."""
    return connection.scalars(
        select(runs.c.id).where(runs.c.due < now).order_by(runs.c.due).limit(most)
    ).all()


def claim_notifications(
    connection: Connection, now: float, retry_at: float, most: int
) -> Sequence[tuple[str, int]]:
    """Paused runs whose webhook is due, with their tries so far. They fall due again at `retry_at`."""
    due = runs.c.notify_due < now
    claim = update(runs).where(due, runs.c.id.in_(select(runs.c.id).where(due).limit(most)))
    claim = claim.values(notify_due=retry_at, notify_tries=runs.c.notify_tries + 1)
    return [(id, tries) for id, tries in connection.execute(claim.returning(runs.c.id, runs.c.notify_tries))]


def reschedule_notification(connection: Connection, id: str, claimed_until: float, due: float | None) -> None:
    """Does nothing if the run has been resumed, or has paused anew, since the claim."""
    connection.execute(
        update(runs).where(runs.c.id == id, runs.c.notify_due == claimed_until).values(notify_due=due)
    )


def search(connection: Connection, wanted: ListRunsRequest, limit: int) -> list[Answer]:
    query = select(runs.c.summary).order_by(runs.c.started.desc()).limit(limit)
    for field in ("status", "tier", "caller", "route_reason"):
        if value := getattr(wanted, field):
            query = query.where(runs.c[field] == value)
    if wanted.expert:
        # Not LIKE, which ignores case on SQLite alone.
        query = query.where(func.replace(runs.c.experts, f" {wanted.expert} ", "") != runs.c.experts)
    if wanted.HasField("since"):
        query = query.where(runs.c.started >= wanted.since.ToNanoseconds() / 1e9)
    if wanted.HasField("before"):
        query = query.where(runs.c.started < wanted.before.ToNanoseconds() / 1e9)
    return [Answer.FromString(summary) for summary in connection.scalars(query)]


def retention_cutoff(connection: Connection, not_before: float, most: int) -> float:
    """The start time before which ended runs go: by age, or so that `most` remain."""
    last_kept = connection.scalar(
        select(runs.c.started).order_by(runs.c.started.desc()).offset(most - 1).limit(1)
    )
    return max(not_before, last_kept or 0.0)


def drop_old(connection: Connection, now: float, started_before: float) -> bool:
    """One batch. Running and paused runs are spared, and so is text until its time. True if more is left."""
    expired = select(runs.c.id).where(runs.c.text_expires < now).limit(_DELETES_A_BATCH)
    no_text = dict.fromkeys(("answer", "inputs", "text_expires", "request_key", "request_digest"))
    stripped = connection.execute(update(runs).where(runs.c.id.in_(expired)).values(no_text)).rowcount
    ended = runs.c.due.is_(None) & runs.c.text_expires.is_(None)
    old = select(runs.c.id).where(runs.c.started < started_before, ended).limit(_DELETES_A_BATCH)
    deleted = connection.execute(delete(runs).where(runs.c.id.in_(old))).rowcount
    return _DELETES_A_BATCH in (stripped, deleted)


def add_thread(connection: Connection, run_id: str) -> None:
    connection.execute(upsert(connection, threads), {"run_id": run_id})


def ended_threads(connection: Connection) -> Sequence[str]:
    alive = select(runs.c.id).where(runs.c.due.is_not(None))
    return connection.scalars(select(threads.c.run_id).where(threads.c.run_id.not_in(alive))).all()


def drop_thread(connection: Connection, run_id: str) -> None:
    connection.execute(delete(threads).where(threads.c.run_id == run_id))
