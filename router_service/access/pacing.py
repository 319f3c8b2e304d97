"""Shares the event loop between reading new calls and working on them, when there is not enough for both.

gRPC hands over one call for each turn of the loop. A router that worked on each at once would leave the excess
unseen in gRPC's backlog, until every call had waited out its deadline. So under load calls are read first, and
then worked on in batches. That shows the queue, so that what cannot be served in time is refused at once. Work
done in batches also finds its code in the CPU's caches. Callers take turns to fill a batch, so that one caller's
flood is refused and the others are served.
"""

import asyncio
import time

from router_service.access.line import Line
from router_service.errors import Overloaded

BATCH = 32
BURST_SECONDS = 5.0
STANDING_WAIT_SECONDS = 0.25
_BUSY_SHARE = 0.85
_BUSY_SECONDS = 0.05
# Reading stops here, so that refusing a flood leaves most of the CPU for the requests that are taken.
_CALLS_A_READING = 3 * BATCH
_READING_SECONDS = 0.12  # room for that many calls, besides the rest of the work on the last batch
# Signs that no call is left to read. Other threads' work hides the first.
_IDLE_SHARE = 0.25
_LOOKS_WITHOUT_A_CALL = 5
_REFUSAL = (
    "The router has more requests than its CPU can serve in time. Nothing was started: try again shortly."
)


def longest_wait(queued_for: float, time_left: float | None) -> float:
    """A burst may queue. A queue that has not emptied for a while is overload, and is kept short."""
    allowed = 2 * BURST_SECONDS if queued_for < BURST_SECONDS else STANDING_WAIT_SECONDS
    return allowed if time_left is None else min(allowed, time_left / 2)


class Load:
    """The share of a core that the process has used since this was made."""

    def __init__(self) -> None:
        self.since, self._cpu = time.monotonic(), time.process_time()

    def share(self) -> float:
        return (time.process_time() - self._cpu) / max(time.monotonic() - self.since, 1e-6)


class Pacing:
    def __init__(self) -> None:
        self._lines: dict[str, Line] = {}  # by caller, the next to be served first
        self._batches: asyncio.Task[None] | None = None
        self._load = Load()
        self._busy = False
        self._calls = 0
        self._queued_since = 0.0
        self._seconds_each = 0.002

    @property
    def waiting(self) -> int:
        return sum(map(len, self._lines.values()))

    def check_room(self, caller: str, time_left: float | None) -> None:
        self._calls += 1
        place = len(self._lines.get(caller, ())) + 1
        ahead = sum(min(len(line), place) for line in self._lines.values())
        if (beyond_next_batch := ahead - BATCH) > 0:
            queued_for = time.monotonic() - self._queued_since
            if beyond_next_batch * self._seconds_each > longest_wait(queued_for, time_left):
                raise Overloaded(_REFUSAL)

    async def turn(self, caller: str, in_flight: int, time_left: float) -> None:
        """Returns at once unless the CPU is busy and other requests are under way."""
        if not self._batches:
            if time.monotonic() - self._load.since > _BUSY_SECONDS:
                self._busy, self._load = self._load.share() > _BUSY_SHARE, Load()
            if not (self._busy and in_flight):
                return
            self._queued_since = time.monotonic()
            self._batches = asyncio.create_task(self._let_in_batches())
        if caller not in self._lines:
            self._lines[caller] = Line(pass_on=lambda: None)
        # Its place was judged on arrival, but other callers may have taken turns since.
        if not await self._lines[caller].wait(max(time_left / 2, 2 * _READING_SECONDS)):
            raise Overloaded(_REFUSAL)

    async def end_turn(self) -> None:
        """Lets the rest of the batch use the classifier before this request's dispatch takes the CPU's caches."""
        if self._batches:
            await asyncio.sleep(0)

    async def _let_in_batches(self) -> None:
        try:
            while self.waiting:
                began = time.monotonic()
                await self._read_calls(began + _READING_SECONDS, self._calls + _CALLS_A_READING)
                count = sum(self._wake_next() for _ in range(BATCH))
                await asyncio.sleep(0)
                if count == BATCH:
                    self._seconds_each += 0.2 * ((time.monotonic() - began) / BATCH - self._seconds_each)
        finally:
            self._batches = None

    def _wake_next(self) -> bool:
        while self._lines:
            line = self._lines.pop(caller := next(iter(self._lines)))
            if line.wake_one():
                self._lines[caller] = line
                return True
        return False

    async def _read_calls(self, until: float, last_call: int) -> None:
        """Leaves the loop to gRPC, and looks each millisecond whether it has run out of calls."""
        fruitless = 0
        while time.monotonic() < until and self._calls < last_call and fruitless < _LOOKS_WITHOUT_A_CALL:
            load, calls = Load(), self._calls
            await asyncio.sleep(0.001)
            if load.share() < _IDLE_SHARE:
                return
            fruitless = fruitless + 1 if self._calls == calls else 0
