"""Writes ended runs behind, in batches, so that no request waits for the store."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from router_service.errors import StoreDown
from router_service.runs import records
from router_service.runs.journal import Repeated, TakenOver
from router_service.runs.run import Run
from router_service.store import runs as stored
from router_service.store.database import Database

log = logging.getLogger(__name__)

FLUSH_SECONDS = 0.25
_BATCH = 2_000
_MOST_WAITING_BYTES = 64 * 1024 * 1024
_ROW_OVERHEAD_BYTES = 800


class Recorder:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._rows: dict[str, dict[str, Any]] = {}
        self._bytes = 0
        self._dropped = 0
        self._owed: deque[Callable[[], Awaitable[None]]] = deque()
        self._one_at_a_time = asyncio.Lock()

    def add(self, run: Run) -> None:
        if self._bytes > _MOST_WAITING_BYTES:
            self._dropped += 1
            return
        row = records.identity(run.answer) | records.standing(run.answer) | records.at_end(run, time.time())
        self._rows[run.id] = row
        self._bytes += _size(row)

    def unwritten(self, run_id: str) -> bool:
        return run_id in self._rows

    def owe(self, write: Callable[[], Awaitable[None]]) -> None:
        """A journal's last write failed. Until it is made, the store shows a run that somebody should resume."""
        self._owed.append(write)

    async def flush(self) -> None:
        async with self._one_at_a_time:
            while self._owed:
                write = self._owed.popleft()
                try:
                    with suppress(TakenOver, Repeated):
                        await write()
                except (StoreDown, asyncio.CancelledError):
                    self._owed.appendleft(write)
                    raise
            rows = list(self._rows.values())
            for start in range(0, len(rows), _BATCH):
                await self._database.write(stored.add_summaries, rows[start : start + _BATCH])
                for row in rows[start : start + _BATCH]:
                    self._bytes -= _size(self._rows.pop(row["id"]))
            if self._dropped:
                log.warning(
                    "The summaries of %d runs were dropped while the store was down or behind.", self._dropped
                )
                self._dropped = 0


def _size(row: dict[str, Any]) -> int:
    return _ROW_OVERHEAD_BYTES + sum(len(row[column] or b"") for column in ("summary", "answer", "inputs"))
