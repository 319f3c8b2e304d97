"""A durable run's writes to the store. No side effect starts before the write that records it has returned."""

import asyncio
import secrets
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from sqlalchemy import Connection

from expert_sdk.v1 import run_pb2 as pb
from expert_sdk.v1.run_pb2 import Answer
from router_service.errors import StoreDown
from router_service.runs import approvals, records
from router_service.runs.run import Run
from router_service.runs.steps import Problem
from router_service.store import runs as stored
from router_service.store.callers import key_of
from router_service.store.database import Database


class TakenOver(Exception):
    """Another router owns the run now."""


class Repeated(Exception):
    """Another run holds this request id."""

    def __init__(self, run_id: str) -> None:
        self.run_id = run_id


def new_fence() -> str:
    return secrets.token_hex(8)


class Journal:
    def __init__(self, run: Run, database: Database, fence: str | None = None) -> None:
        """`fence` is given for a run that has been claimed from the store."""
        self.fence = fence or new_fence()
        self.is_open = fence is not None
        self.lost = False
        self._run = run
        self._database = database
        self._saved_steps: dict[str, int] = {}
        self._one_at_a_time = asyncio.Lock()
        self._writes: set[asyncio.Task[None]] = set()

    async def save(self, release: bool = False) -> None:
        """Stores the run as it stands. With `release`, any router may then take it at once."""
        # A write outlives a cancelled waiter, so that the next one cannot overtake it.
        await asyncio.shield(self._start(release))

    def save_soon(self) -> None:
        self._start(release=False)

    async def abandon(self) -> None:
        async with self._one_at_a_time:
            await self._database.write(stored.abandon, self._run.id, self.fence)

    def mark_lost(self) -> None:
        self.lost = True
        self._run.stop(Problem.STOPPING)

    def _start(self, release: bool) -> asyncio.Task[None]:
        write = asyncio.create_task(self._write(release))
        self._writes.add(write)
        write.add_done_callback(self._forget)
        return write

    def _forget(self, write: asyncio.Task[None]) -> None:
        self._writes.discard(write)
        with suppress(asyncio.CancelledError, StoreDown, TakenOver, Repeated):
            write.result()

    async def _write(self, release: bool) -> None:
        async with self._one_at_a_time:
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
            if running and self.is_open and not (changed or dropped or release):
                return
            first = None if self.is_open else self._first_columns()
            if not await self._database.write(self._store, first, self._columns(release), changed, dropped):
                self.mark_lost()
                raise TakenOver
            self.is_open = True
            self._saved_steps = {id: hash(step) for id, step in steps.items()}

    def _store(
        self,
        connection: Connection,
        first: stored.Columns | None,
        columns: stored.Columns,
        steps: Sequence[stored.Columns],
        dropped: set[str],
    ) -> bool:
        if first:
            in_the_way = stored.open_run(connection, {**first, **columns}, steps)
            if in_the_way is None:
                return True
            if in_the_way != self._run.id:
                raise Repeated(in_the_way)
        owned = stored.save(connection, self._run.id, self.fence, columns, steps)
        if owned and dropped:
            stored.drop_steps(connection, self._run.id, dropped)
        return owned

    def _first_columns(self) -> dict[str, Any]:
        request = self._run.request
        return records.identity(self._run.answer) | {
            "inputs": records.Inputs.of(self._run).encode(),
            "fence": self.fence,
            "request_key": key_of(self._run.caller.name, request.request_id) if request.request_id else None,
            "request_digest": records.request_digest(request) if request.request_id else None,
        }

    def _columns(self, release: bool) -> dict[str, Any]:
        run, answer, now = self._run, self._run.answer, time.time()
        columns = records.standing(answer)
        if answer.status == pb.STATUS_RUNNING:
            heading = Answer(
                **{field.name: value for field, value in answer.ListFields() if field.name != "steps"}
            )
            due = now if release else now + run.settings.lease_seconds
            return columns | {"answer": heading.SerializeToString(), "due": due}
        if answer.status == pb.STATUS_AWAITING_APPROVAL:
            notice = {"notify_due": now if run.settings.webhook_url else None, "notify_tries": 0}
            return (
                columns
                | notice
                | {"answer": answer.SerializeToString(), "due": approvals.next_expiry(answer)}
            )
        return columns | records.at_end(run, now) | {"due": None, "notify_due": None}
