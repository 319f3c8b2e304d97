"""Runs: summaries of all, and the journal of durable ones.

A running run belongs to whoever holds its fence, a random value that changes with the owner. Every write
by an owner presents it, so a router that was frozen and has lost the run can change nothing.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Connection, Update, bindparam, delete, func, select, update

from expert_sdk.v1.admin_pb2 import ListRunsRequest
from expert_sdk.v1.run_pb2 import STATUS_AWAITING_APPROVAL, STATUS_RUNNING, Answer, Step
from router_service.store.database import take_turns, upsert
from router_service.store.tables import runs, seconds_of, steps, threads

Columns = Mapping[str, Any]

AT_ONCE = 0.0  # as a run's `due`: any router may take it up without waiting

_DELETES_A_BATCH = 2_000
_MOST_OVERDUE = 10_000
_RUNS_A_SEARCH = 20_000
_FIRST_PAUSE_SECONDS = 600
_COUNTED = {"preserve_rowcount": True}
_OWNED = update(runs).where(runs.c.id == bindparam("run"), runs.c.fence == bindparam("held"))
_DROP_STEPS = delete(steps).where(steps.c.run_id == bindparam("run"))
_RUN = select(runs).where(runs.c.id == bindparam("run"))
_OVERDUE = (
    select(runs.c.id, runs.c.due, runs.c.status)
    .where(runs.c.due < bindparam("now"))
    .order_by(runs.c.due)
    .limit(_MOST_OVERDUE)
)
_STEPS = select(steps.c.step).where(steps.c.run_id == bindparam("run")).order_by(steps.c.position)


class StoredRun(NamedTuple):
    answer: Answer
    inputs: bytes | None
    request_digest: str | None
    due: float | None
    cancel_wanted: bool
    takeovers: int


class Overdue(NamedTuple):
    id: str
    due: float
    status: int


def add_summaries(connection: Connection, rows: Sequence[Columns]) -> None:
    connection.execute(upsert(connection, runs), rows)


def open_run(connection: Connection, row: Columns, step_rows: Sequence[Columns]) -> str | None:
    """None if it was added. Else the id of the run in its way: itself, or the one that holds its request id."""
    while not connection.execute(upsert(connection, runs), row, execution_options=_COUNTED).rowcount:
        same = runs.c.request_key == row["request_key"] if row["request_key"] else runs.c.id == row["id"]
        holder = select(runs.c.id).where(same)
        if in_the_way := connection.scalar(holder):  # Else it has been withdrawn just now.
            return str(in_the_way)
    _save_steps(connection, step_rows)
    return None


def save(connection: Connection, id: str, fence: str, row: Columns, step_rows: Sequence[Columns]) -> bool:
    """False if the run has another owner now."""
    if not connection.execute(_OWNED, {"run": id, "held": fence, **row}).rowcount:
        return False
    if row["status"] == STATUS_RUNNING:
        _save_steps(connection, step_rows)
    else:
        connection.execute(_DROP_STEPS, {"run": id})
    if row["status"] == STATUS_AWAITING_APPROVAL:
        connection.execute(_end_pause_if_cancelled(id))
    return True


def want_cancel(connection: Connection, id: str) -> None:
    """Its owner learns of it when it renews. A paused run has none, so it falls due."""
    connection.execute(update(runs).where(runs.c.id == id).values(cancel_wanted=True))
    connection.execute(_end_pause_if_cancelled(id))


def _end_pause_if_cancelled(id: str) -> Update:
    cancelled = (runs.c.id == id, runs.c.status == STATUS_AWAITING_APPROVAL, runs.c.cancel_wanted)
    return update(runs).where(*cancelled).values(due=AT_ONCE, notify_due=None)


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


def claim(connection: Connection, id: str, how: Callable[[StoredRun], Columns | None]) -> StoredRun | None:
    """Under the row's lock, so that of simultaneous claims each sees the one before.

    `how` may edit the answer. It returns the new columns, with the whole answer among them, or None.
    """
    stored = load(connection, id, lock=True)
    if stored and (columns := how(stored)):
        connection.execute(update(runs).where(runs.c.id == id).values(**columns))
        connection.execute(_DROP_STEPS, {"run": id})
    return stored


def renew(connection: Connection, fences: Collection[str], due: float) -> dict[str, bool]:
    """Extends the leases held under these fences. Returns those still held, and whether each is to be cancelled."""
    owned = (runs.c.status == STATUS_RUNNING, runs.c.due != AT_ONCE, runs.c.fence.in_(fences))
    held = update(runs).where(*owned).values(due=due)
    return {
        fence: bool(cancel)
        for fence, cancel in connection.execute(held.returning(runs.c.fence, runs.c.cancel_wanted))
    }


def overdue(connection: Connection, now: float) -> list[Overdue]:
    """Runs whose owner has missed a renewal or let go, or whose wait for approval is over."""
    return [Overdue(*row) for row in connection.execute(_OVERDUE, {"now": now})]


def claim_notifications(
    connection: Connection, now: float, retry_at: float, most: int
) -> Sequence[tuple[str, int]]:
    """Paused runs whose webhook is due, with their tries so far. They fall due again at `retry_at`."""
    take_turns(connection, "notifications")
    due = runs.c.notify_due < now
    claim = update(runs).where(due, runs.c.id.in_(select(runs.c.id).where(due).limit(most)))
    claim = claim.values(notify_due=retry_at, notify_tries=runs.c.notify_tries + 1)
    return [(id, tries) for id, tries in connection.execute(claim.returning(runs.c.id, runs.c.notify_tries))]


def reschedule_notification(connection: Connection, id: str, claimed_until: float, due: float | None) -> None:
    """Does nothing if the run has been resumed, or has paused anew, since the claim."""
    connection.execute(
        update(runs).where(runs.c.id == id, runs.c.notify_due == claimed_until).values(notify_due=due)
    )


def search(
    connection: Connection, wanted: ListRunsRequest, before: float, limit: int
) -> tuple[list[Answer], float | None]:
    """Newest first, among one stretch of runs. Also gives the `before` of the next stretch, if there is one.

    Only time and status have an index, as each index slows the writing of every run. One query over all runs
    could outlast a transaction's time, and be taken for an outage.
    """
    query = select(runs.c.started).where(runs.c.started < before).order_by(runs.c.started.desc())
    if wanted.status:
        query = query.where(runs.c.status == wanted.status)
    since = seconds_of(wanted.since)
    filters = [
        runs.c[field] == value
        for field in ("tier", "caller", "route_reason")
        if (value := getattr(wanted, field))
    ]
    if wanted.expert:
        # Not LIKE, which ignores case on SQLite alone.
        filters.append(func.replace(runs.c.experts, f" {wanted.expert} ", "") != runs.c.experts)
    oldest = query.where(runs.c.started >= since).offset(_RUNS_A_SEARCH - 1).limit(1)
    edge = connection.scalar(oldest) if filters else None
    query = query.with_only_columns(runs.c.summary).where(runs.c.started >= (edge or since), *filters)
    return [Answer.FromString(summary) for summary in connection.scalars(query.limit(limit))], edge


def retention_cutoff(connection: Connection, not_before: float, most: int) -> float:
    """The start time before which ended runs go: by age, or so that `most` remain."""
    last_kept = connection.scalar(
        select(runs.c.started).order_by(runs.c.started.desc()).offset(most - 1).limit(1)
    )
    return max(not_before, last_kept or 0.0)


def drop_old(connection: Connection, now: float, started_before: float) -> bool:
    """One batch. Running and paused runs are spared, and so is text until its time. True if more is left."""
    take_turns(connection, "retention")
    expired = select(runs.c.id).where(runs.c.text_expires < now).limit(_DELETES_A_BATCH)
    no_text = dict.fromkeys(("answer", "inputs", "text_expires", "request_key", "request_digest"))
    stripped = connection.execute(update(runs).where(runs.c.id.in_(expired)).values(no_text)).rowcount
    ended = runs.c.due.is_(None) & runs.c.text_expires.is_(None)
    old = select(runs.c.id).where(runs.c.started < started_before, ended).limit(_DELETES_A_BATCH)
    deleted = connection.execute(delete(runs).where(runs.c.id.in_(old))).rowcount
    return _DELETES_A_BATCH in (stripped, deleted)


def add_thread(connection: Connection, run_id: str, now: float) -> None:
    connection.execute(upsert(connection, threads), {"run_id": run_id, "created": now})


def ended_threads(connection: Connection, now: float) -> Sequence[str]:
    """A run that is pausing for the first time has its thread a moment before it has its row."""
    not_new = runs.c.id.is_not(None) | (threads.c.created < now - _FIRST_PAUSE_SECONDS)
    with_runs = select(threads.c.run_id).outerjoin(runs, runs.c.id == threads.c.run_id)
    return connection.scalars(with_runs.where(runs.c.due.is_(None), not_new)).all()


def drop_thread(connection: Connection, run_id: str) -> None:
    connection.execute(delete(threads).where(threads.c.run_id == run_id))
