"""Counts this router's runs by interval, and writes the counts behind for any replica's dashboard to read."""

import asyncio
import secrets
import time
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from router_service.runs.run import Run
from router_service.service import counting
from router_service.service.counting import Counts
from router_service.store import statistics as stored
from router_service.store.database import Database

WRITE_SECONDS = 5


class Window(NamedTuple):
    """A stretch of time up to now, as intervals of one width in seconds."""

    width: int
    intervals: int

    def starts(self, now: float) -> range:
        last = int(now) // self.width * self.width
        return range(last - (self.intervals - 1) * self.width, last + 1, self.width)


WINDOWS = {"15m": Window(10, 90), "1h": Window(60, 60), "24h": Window(900, 96), "7d": Window(7_200, 84)}
_FINEST = WINDOWS["15m"].width


class Statistics:
    def __init__(self, database: Database, clock: Callable[[], float] = time.time) -> None:
        self.on_latency: Callable[[str, float], None] | None = None
        self._database = database
        self._clock = clock
        self._writer = secrets.token_hex(8)
        # A run is counted here alone. It reaches the totals and each window's interval later, with the others.
        self._fresh = counting.no_counts()
        self._fresh_start = 0
        self._totals = counting.no_counts()
        self._intervals: defaultdict[tuple[Window, int], Counts] = defaultdict(counting.no_counts)
        self._unwritten: set[tuple[Window, int]] = set()
        self._revision = 0
        self._one_at_a_time = asyncio.Lock()

    def observe(self, run: Run) -> None:
        # Never backwards: an interval that has been let go would be written again with its last few runs only.
        if (start := int(self._clock()) // _FINEST * _FINEST) > self._fresh_start:
            self._fold()
            self._fresh_start = start
        seconds = counting.count(run, self._fresh)
        if self.on_latency and seconds is not None:
            self.on_latency(counting.TIERS[run.answer.tier], seconds)

    def note_refusal(self, code: str) -> None:
        self._totals[f"refusals {code}"] += 1

    def totals(self) -> Counts:
        """This router's, since it started."""
        self._fold()
        return self._totals

    async def write(self) -> None:
        """Raises StoreDown. What was not written is kept for the next time."""
        async with self._one_at_a_time:
            self._fold()
            self._let_go()
            if not self._unwritten:
                return
            self._database.require_up()
            self._revision += 1
            writing, self._unwritten = self._unwritten, set()
            rows = [
                stored.row(window.width, start, self._writer, self._revision, self._intervals[window, start])
                for window, start in writing
            ]
            try:
                await self._database.write(stored.save, rows)
            except BaseException:
                self._unwritten |= writing
                raise

    async def expire(self) -> None:
        now = self._clock()
        await self._database.write(
            stored.drop_old, {window.width: window.starts(now)[0] for window in WINDOWS.values()}
        )

    def _fold(self) -> None:
        if not self._fresh:
            return
        counting.add(self._totals, self._fresh)
        for window in WINDOWS.values():
            interval = window, window.starts(self._fresh_start)[-1]
            counting.add(self._intervals[interval], self._fresh)
            self._unwritten.add(interval)
        self._fresh.clear()

    def _let_go(self) -> None:
        """Of past intervals that are written, or that an outage has kept waiting until nobody would see them."""
        for window, start in list(self._intervals):
            shown = window.starts(self._fresh_start)
            if start < shown[0 if (window, start) in self._unwritten else -1]:
                del self._intervals[window, start]
                self._unwritten.discard((window, start))
