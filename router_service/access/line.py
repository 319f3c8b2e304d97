"""A line of tasks that wait for room, in order of arrival."""

import asyncio
from collections import deque
from collections.abc import Callable
from contextlib import suppress


class Line:
    """`pass_on` is called for a task that was given its turn but left before it could take it."""

    def __init__(self, pass_on: Callable[[], object]) -> None:
        self._pass_on = pass_on
        self._turns: deque[asyncio.Future[None]] = deque()

    def __len__(self) -> int:
        return len(self._turns)

    async def wait(self, seconds: float, at_front: bool = False) -> bool:
        """False if the time ran out."""
        turn = asyncio.get_running_loop().create_future()
        (self._turns.appendleft if at_front else self._turns.append)(turn)
        try:
            async with asyncio.timeout(seconds):
                await turn
        except (TimeoutError, asyncio.CancelledError) as interruption:
            if turn.cancelled():
                with suppress(ValueError):
                    self._turns.remove(turn)
            else:
                self._pass_on()
            if isinstance(interruption, TimeoutError):
                return False
            raise
        return True

    def wake_one(self) -> bool:
        """False if nobody is waiting."""
        while self._turns:
            if not (turn := self._turns.popleft()).done():
                turn.set_result(None)
                return True
        return False
