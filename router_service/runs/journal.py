"""A durable run's writes to the store. No side effect starts before the write that records it has returned."""

import asyncio
import secrets
import time
from collections.abc import Callable, Coroutine, Sequence
from contextlib import suppress
from typing import Any

from sqlalchemy import Connection

from expert_sdk.v1 import run_pb2 as pb
from expert_sdk.v1.run_pb2 import Answer
from router_service.errors import StoreDown
from router_service.runs import approvals, records
from router_service.runs.run import Run
from router_service.runs.steps import Problem
from router_service.settings import Settings
from router_service.store import runs as stored
from router_service.store.callers import key_of
from router_service.store.database import Database

Write = Callable[[Connection], None]

_NOT_ON_RECORD = (
    "This end could not be stored, so another router may yet do what is left. "
    "Read the run again before repeating any of it."
)


class TakenOver(Exception):
    """Another router owns the run now."""


class Repeated(Exception):
    """Another run holds this request id."""

    def __init__(self, run_id: str) -> None:
        self.run_id = run_id


def new_fence() -> str:
    return secrets.token_hex(8)


def renewal_due(settings: Settings) -> float:
    return time.time() + settings.heartbeat_seconds


class Journal:
    def __init__(
        self, run: Run, database: Database, fence: str | None = None, digest: str | None = None
    ) -> None:
        """`fence` is given for a run that has been claimed from the store, and `digest` for a new request id."""
        self.fence = fence or new_fence()
        self.is_open = self.may_be_stored = fence is not None
        self.lost = False
        self.is_closed = False
        self._run = run
        self._database = database
        self._digest = digest
        self._saved_steps: dict[str, int] = {}
        self._one_at_a_time = asyncio.Lock()
        self._writes: set[asyncio.Task[None]] = set()
        self._unbegun: asyncio.Task[None] | None = None

    async def save(self) -> None:
        """Stores the running run as it stands."""
        # A write outlives a cancelled waiter, so that the next one cannot overtake it.
        await asyncio.shield(self.save_soon())

    def save_soon(self) -> asyncio.Task[None]:
        """A write stores the run as it stands when its turn comes, so one that still waits will do."""
        self._unbegun = self._unbegun or self._start(self._write(last=False))
        return self._unbegun

    async def close(self, also: Write | None) -> None:
        """Stores the run as ended, paused, or free for any router to take up, and `also` with it."""
        await asyncio.shield(self._start(self._write(last=True, also=also)))

    async def abandon(self) -> None:
        async with self._one_at_a_time:
            await self._database.write(stored.abandon, self._run.id, self.fence)

    def answer_to_give(self) -> Answer:
        """Until its end is stored, a run can be taken over, so nobody can promise that a step stays undone."""
        answer = self._run.answer
        if self.is_closed or not (self.may_be_stored and records.has_ended(answer)):
            return answer
        hedged = records.copy_of(answer)
        if skipped := [step for step in hedged.steps if step.status == pb.STEP_STATUS_SKIPPED]:
            hedged.text += f"\n\n{_NOT_ON_RECORD}"
        for step in skipped:
            step.status, step.problem = pb.STEP_STATUS_UNKNOWN, f"{step.problem} {_NOT_ON_RECORD}"
        return hedged

    def mark_lost(self) -> None:
        self.lost = True
        self._run.stop(Problem.STOPPING)

    def _start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        write = asyncio.create_task(work)
        self._writes.add(write)
        write.add_done_callback(self._forget)
        return write

    def _forget(self, write: asyncio.Task[None]) -> None:
        self._writes.discard(write)
        with suppress(asyncio.CancelledError, StoreDown, TakenOver, Repeated):
            write.result()

    async def _write(self, last: bool, also: Write | None = None) -> None:
        async with self._one_at_a_time:
            if not last:
                self._unbegun = None
            if self.lost:
                raise TakenOver
            running = self._run.answer.status == pb.STATUS_RUNNING
            steps = {step.id: step.SerializeToString() for step in self._run.steps} if running else {}
            changed = [
                {"run_id": self._run.id, "id": id, "position": position, "step": step}
                for position, (id, step) in enumerate(steps.items())
                if self._saved_steps.get(id) != hash(step)
            ]
            dropped = self._saved_steps.keys() - steps.keys() if running else set()
            if not (last or (running and (changed or dropped or not self.is_open))):
                return
            self._database.require_up()
            self.may_be_stored = True
            first = None if self.is_open else self._first_columns()
            if not await self._database.write(
                self._store, first, self._columns(last), changed, dropped, also
            ):
                self.mark_lost()
                raise TakenOver
            self.is_open, self.is_closed = True, last
            self._saved_steps = {id: hash(step) for id, step in steps.items()}

    def _store(
        self,
        connection: Connection,
        first: stored.Columns | None,
        columns: stored.Columns,
        steps: Sequence[stored.Columns],
        dropped: set[str],
        also: Write | None,
    ) -> bool:
        id = self._run.id
        in_the_way = stored.open_run(connection, {**first, **columns}, steps) if first else id
        if in_the_way not in (None, id):
            raise Repeated(str(in_the_way))
        if in_the_way and not stored.save(connection, id, self.fence, columns, steps):
            return False
        if dropped:
            stored.drop_steps(connection, id, dropped)
        if also:
            also(connection)
        return True

    def _first_columns(self) -> dict[str, Any]:
        request = self._run.request
        return records.identity(self._run.answer) | {
            "inputs": records.Inputs.of(self._run).encode(),
            "fence": self.fence,
            "request_key": key_of(self._run.caller.name, request.request_id) if request.request_id else None,
            "request_digest": self._digest,
        }

    def _columns(self, last: bool) -> dict[str, Any]:
        run, answer, now = self._run, self._run.answer, time.time()
        columns = records.standing(answer)
        if answer.status == pb.STATUS_RUNNING:
            heading = Answer(
                **{field.name: value for field, value in answer.ListFields() if field.name != "steps"}
            )
            due = stored.AT_ONCE if last else renewal_due(run.settings)
            return columns | {"answer": heading.SerializeToString(), "due": due}
        if answer.status == pb.STATUS_AWAITING_APPROVAL:
            notice = {"notify_due": now if run.settings.webhook_url else None, "notify_tries": 0}
            return (
                columns
                | notice
                | {"answer": answer.SerializeToString(), "due": approvals.next_expiry(answer)}
            )
        return columns | records.at_end(run, now) | {"due": None, "notify_due": None}
