"""Short queues in front of experts that are at their max_concurrency."""

import asyncio
from collections import deque
from contextlib import suppress

from router_service.registry.snapshot import Expert, Key

_SHORTEST = 8


class Queues:
    def __init__(self) -> None:
        self._queues: dict[Key, deque[asyncio.Future[None]]] = {}

    @property
    def waiting(self) -> int:
        return sum(map(len, self._queues.values()))

    async def wait(self, expert: Expert, seconds: float, again: bool) -> bool:
        """False if the queue is full or the time ran out. One that waits `again` keeps its place at the front."""
        queue = self._queues.get(expert.key) or deque()
        if not again and len(queue) >= max(_SHORTEST, expert.card.max_concurrency * len(expert.leases)):
            return False
        self._queues[expert.key] = queue
        turn = asyncio.get_running_loop().create_future()
        (queue.appendleft if again else queue.append)(turn)
        try:
            async with asyncio.timeout(seconds):
                await turn
        except (TimeoutError, asyncio.CancelledError) as interruption:
            with suppress(ValueError):
                queue.remove(turn)
            if turn.done() and not turn.cancelled():
                self.wake_one(expert)
            if isinstance(interruption, TimeoutError):
                return False
            raise
        finally:
            if not queue and self._queues.get(expert.key) is queue:
                del self._queues[expert.key]
        return True

    def wake_one(self, expert: Expert) -> None:
        queue = self._queues.get(expert.key)
        while queue:
            if not (turn := queue.popleft()).done():
                turn.set_result(None)
                return
