"""Limits on requests in flight.

Queues are short in both length and time: past capacity, a quick refusal is worth more than a late answer.
gRPC's own limit is not used, as it would refuse heartbeats and health checks too.
"""

import asyncio
from collections import deque
from contextlib import suppress

from router_service.access.identity import Identity
from router_service.errors import Overloaded, Stopping

_WAIT_SECONDS = 0.1


class Slots:
    """`async with` takes one of `limit` slots, in order of arrival, or raises Overloaded."""

    def __init__(self, limit: int, what: str) -> None:
        self.taken = 0
        self._limit = limit
        self._refusal = f"{what} has {limit:,} requests in flight, which is its limit. Try again shortly."
        self._queue: deque[asyncio.Future[None]] = deque()

    @property
    def waiting(self) -> int:
        return len(self._queue)

    async def __aenter__(self) -> None:
        if self.taken < self._limit:
            self.taken += 1
            return
        if len(self._queue) >= max(1, self._limit // 4):
            raise Overloaded(self._refusal)
        turn = asyncio.get_running_loop().create_future()
        self._queue.append(turn)
        try:
            async with asyncio.timeout(_WAIT_SECONDS):
                await turn
        except (TimeoutError, asyncio.CancelledError) as interruption:
            if turn.done() and not turn.cancelled():
                self._release()
            with suppress(ValueError):
                self._queue.remove(turn)
            if isinstance(interruption, TimeoutError):
                raise Overloaded(self._refusal) from None
            raise

    async def __aexit__(self, *_: object) -> None:
        self._release()

    def _release(self) -> None:
        while self._queue:
            if not (turn := self._queue.popleft()).done():
                turn.set_result(None)
                return
        self.taken -= 1


class Admission:
    """The router's limit, each caller's, and a smaller one on supervised runs that keeps room for the low tier."""

    def __init__(self, max_in_flight: int, several_callers: bool) -> None:
        self.stopping = False
        self.total = Slots(max_in_flight, "The router")
        self.supervised = Slots(max_in_flight // 2, "The supervisor (medium and high tiers)")
        self._default_quota = max(1, max_in_flight * 3 // 4) if several_callers else max_in_flight
        self._quotas: dict[str, Slots] = {}

    @property
    def waiting(self) -> int:
        return sum(slots.waiting for slots in (self.total, self.supervised, *self._quotas.values()))

    def quota(self, caller: Identity) -> Slots:
        if self.stopping:
            raise Stopping("This router is stopping. Nothing was started: send the request again.")
        if caller.name not in self._quotas:
            limit = caller.max_in_flight or self._default_quota
            self._quotas[caller.name] = Slots(limit, f"The caller {caller.name}")
        return self._quotas[caller.name]
