"""Limits on requests in flight.

Queues are short in both length and time: past capacity, a quick refusal is worth more than a late answer.
gRPC's own limit is not used, as it would refuse heartbeats and health checks too.
"""

import asyncio
import time
from contextlib import AbstractAsyncContextManager, nullcontext

from router_service.access.identity import Identity
from router_service.access.line import Line
from router_service.access.pacing import Pacing
from router_service.errors import Overloaded, Stopping

WAIT_SECONDS = 0.1
_NO_QUOTA = nullcontext()


class Slots:
    """`async with` takes one of `limit` slots, in order of arrival, or raises Overloaded."""

    def __init__(self, limit: int, what: str) -> None:
        self.taken = 0
        self._limit = limit
        self._longest_line = max(1, limit // 4)
        self._refusal = (
            f"{what} is at its limit of {limit:,} in flight. Nothing was started: try again shortly."
        )
        self._line = Line(pass_on=self._release)

    @property
    def waiting(self) -> int:
        return len(self._line)

    def check_room(self) -> None:
        """Raises Overloaded if there is not even a place to wait."""
        if self.taken == self._limit and len(self._line) >= self._longest_line:
            raise Overloaded(self._refusal)

    async def __aenter__(self) -> None:
        if self.taken < self._limit:
            self.taken += 1
            return
        self.check_room()
        if not await self._line.wait(WAIT_SECONDS):
            raise Overloaded(self._refusal)

    async def __aexit__(self, *_: object) -> None:
        self._release()

    def _release(self) -> None:
        # A slot is handed straight to the next in line, so that a newcomer cannot take it first.
        if not self._line.wake_one():
            self.taken -= 1


class Admission:
    """The router's limit, each caller's, and a smaller one on supervised runs that keeps room for the low tier."""

    def __init__(self, max_in_flight: int, several_callers: bool) -> None:
        self.stopping = False
        self.last_arrival = float("-inf")
        self.total = Slots(max_in_flight, "The router")
        self.supervised = Slots(max_in_flight // 2, "The supervisor (medium and high tiers)")
        self.pacing = Pacing()
        self._default_quota = max_in_flight * 3 // 4 if several_callers else None
        self._quotas: dict[str, Slots] = {}

    @property
    def waiting(self) -> int:
        slots = (self.total, self.supervised, *self._quotas.values())
        return self.pacing.waiting + sum(each.waiting for each in slots)

    @property
    def is_busy(self) -> bool:
        return bool(self.total.taken or self.pacing.waiting)

    async def lull(self, seconds: float, at_most: float) -> None:
        """Returns once no caller has arrived for that long."""
        give_up = time.monotonic() + at_most
        while (left := min(self.last_arrival + seconds, give_up) - time.monotonic()) > 0:  # noqa: ASYNC110
            await asyncio.sleep(left)

    def check_room(self, caller: Identity, time_left: float | None) -> None:
        """Raises what entering would raise at once, so that an edge can refuse before it has spent anything."""
        if quota := self._quotas.get(caller.name):
            quota.check_room()
        self.total.check_room()
        self.pacing.check_room(caller.name, time_left)

    def quota(self, caller: Identity) -> AbstractAsyncContextManager[None]:
        if self.stopping:
            raise Stopping("This router is stopping. Nothing was started: send the request again.")
        if not (limit := caller.max_in_flight or self._default_quota):
            return _NO_QUOTA
        if caller.name not in self._quotas:
            self._quotas[caller.name] = Slots(limit, f"The caller {caller.name}")
        return self._quotas[caller.name]
