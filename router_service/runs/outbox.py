"""Carries a run's events to its caller.

The run never waits for the reader, so a slow one holds up no expert. Pieces of text that pile up are
joined, and as the run keeps that text anyway, the buffer is bounded by the limit on answers.
"""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable

from expert_sdk.v1.run_pb2 import Event, Text

Deliver = Callable[[Event], Awaitable[None]]

_CHARS_A_MESSAGE = 256 * 1024


class Outbox:
    def __init__(self, deliver: Deliver) -> None:
        self._deliver = deliver
        self._queue: deque[Event | tuple[str, list[str]]] = deque()
        self._unsent: dict[str, list[str]] = {}
        self._pump: asyncio.Task[None] | None = None
        self._closed = False

    def put(self, event: Event) -> None:
        self._unsent.clear()  # Later text must follow this event.
        self._enqueue(event)

    def put_text(self, step: str, piece: str) -> None:
        if step in self._unsent:
            self._unsent[step].append(piece)
        else:
            self._unsent[step] = [piece]
            self._enqueue((step, self._unsent[step]))

    async def flush(self) -> None:
        if self._pump:
            await self._pump

    def close(self) -> None:
        self._closed = True
        self._queue.clear()
        if self._pump and not self._pump.cancel() and not self._pump.cancelled():
            self._pump.exception()  # A failed write only means that the caller has gone.

    def _enqueue(self, item: Event | tuple[str, list[str]]) -> None:
        if not self._closed:
            self._queue.append(item)
            self._pump = self._pump or asyncio.create_task(self._send_all())

    async def _send_all(self) -> None:
        while self._queue:
            item = self._queue.popleft()
            if isinstance(item, Event):
                await self._deliver(item)
                continue
            step, pieces = item
            if self._unsent.get(step) is pieces:
                del self._unsent[step]
            text = "".join(pieces)
            for start in range(0, len(text), _CHARS_A_MESSAGE):
                await self._deliver(Event(text=Text(step=step, text=text[start : start + _CHARS_A_MESSAGE])))
        self._pump = None
