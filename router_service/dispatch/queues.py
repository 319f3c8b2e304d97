"""Short queues in front of experts that are at their max_concurrency."""

import asyncio
from collections import Counter
from functools import partial

from router_service.access.line import Line
from router_service.registry.snapshot import Expert, Key

SHORTEST = 8


class Queues:
    """A turn is only a chance to pick again. It goes down the line until somebody finds no room.

    So all who wait hear of it when their expert has gone, or has gained an instance.
    """

    def __init__(self) -> None:
        self._lines: dict[Key, Line] = {}
        self._passing: dict[Key, asyncio.Handle] = {}
        self._pausing: Counter[Key] = Counter()

    @property
    def waiting(self) -> int:
        return sum(map(len, self._lines.values())) + self._pausing.total()

    async def wait(self, expert: Expert, seconds: float, again: bool) -> bool:
        """False if the queue is full or the time ran out. One that waits `again` keeps its place at the front."""
        key = expert.key
        if key not in self._lines:
            self._lines[key] = Line(pass_on=partial(self.wake_one, expert))
        line = self._lines[key]
        if again:
            self._stop_passing(key)
        elif len(line) >= _places(expert):
            return False
        try:
            woken = await line.wait(seconds, at_front=again)
        finally:
            if not line and self._lines.get(key) is line:
                del self._lines[key]
        if woken and line and key not in self._passing:
            self._passing[key] = asyncio.get_running_loop().call_soon(self._pass_on, expert)
        return woken

    async def pause(self, expert: Expert, seconds: float) -> bool:
        """For room that other replicas have taken, whose return nothing here announces. False if too many wait."""
        key = expert.key
        if self._pausing[key] >= _places(expert):
            return False
        self._pausing[key] += 1
        try:
            await asyncio.sleep(seconds)
        finally:
            self._pausing[key] -= 1
            if not self._pausing[key]:
                del self._pausing[key]
        return True

    def wake_one(self, expert: Expert) -> None:
        if line := self._lines.get(expert.key):
            line.wake_one()

    def _pass_on(self, expert: Expert) -> None:
        del self._passing[expert.key]
        self.wake_one(expert)

    def _stop_passing(self, key: Key) -> None:
        if passing := self._passing.pop(key, None):
            passing.cancel()


def _places(expert: Expert) -> int:
    return max(SHORTEST, expert.card.max_concurrency * len(expert.leases))
