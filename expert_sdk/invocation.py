"""Runs an expert's function, of whichever kind, on one task. The server and the test kit both use this."""

import asyncio
import inspect
import time
from collections.abc import AsyncIterator, Callable, Generator, Iterator
from concurrent.futures import Future
from typing import Any

from expert_sdk import wire
from expert_sdk.declaration import Expert
from expert_sdk.result import Busy, Declined, Result
from expert_sdk.task import Task
from expert_sdk.threads import Threads
from expert_sdk.v1 import expert_pb2

_THREADS = Threads()
# How long a generator that never awaits may keep the event loop.
_TURN_SECONDS = 0.002


class BrokenReply(Exception):
    """The function gave something that cannot be sent. The message holds none of its text."""


class Invocation:
    """`emit` gets each streamed piece, from the event loop or from the function's thread."""

    def __init__(self, expert: Expert[Any], task: Task, emit: Callable[[str], None]) -> None:
        self._expert = expert
        self._task = task
        self._emit = emit
        self._bytes = 0
        self._result: Result | None = None
        self._thread: Future[Any] | None = None

    async def run(self) -> tuple[str, expert_pb2.Result | None]:
        """The text that was not streamed, and the result if there is more than text."""
        try:
            returned = await self._call()
        except asyncio.CancelledError:
            self._task.cancellation.set()
            raise
        except (Busy, Declined) as refusal:
            if self._bytes or self._result:
                raise BrokenReply(
                    f"{type(refusal).__name__} says that nothing started, but text was already sent."
                ) from refusal
            raise
        if isinstance(returned, str) and self._result is None:
            self._count(returned)
            return returned, None
        self._take(returned)
        if self._result is None:
            return "", None
        try:
            message = self._result.to_proto()
        except (TypeError, ValueError) as error:
            raise BrokenReply("The result cannot be sent: it must be Unicode text and plain JSON.") from error
        self._count(self._result.text, message.ByteSize())
        return self._result.text, message

    def after_work(self, callback: Callable[[], object]) -> None:
        """Calls back when the function has really ended. A cancelled blocking one runs on in its thread."""
        if self._thread:
            self._thread.add_done_callback(lambda _: callback())
        else:
            callback()

    async def _call(self) -> Any:
        if self._expert.is_async:
            value = self._expert.function(self._task)
        else:
            self._thread = _THREADS.start(self._call_blocking)
            value = await asyncio.wrap_future(self._thread)
        # Judged by the value, since a lambda or a decorator can hide what kind of function is inside.
        if inspect.isawaitable(value):
            value = await value
        return await self._stream(value) if isinstance(value, AsyncIterator) else value

    def _call_blocking(self) -> Any:
        value = self._expert.function(self._task)
        return self._stream_blocking(value) if isinstance(value, Iterator) else value

    async def _stream(self, pieces: AsyncIterator[Any]) -> Any:
        turn_ends = 0.0
        try:
            async for piece in pieces:
                first = not self._bytes
                self._take(piece)
                if first or time.monotonic() > turn_ends:
                    await asyncio.sleep(0)
                    turn_ends = time.monotonic() + _TURN_SECONDS
        finally:
            if hasattr(pieces, "aclose"):
                await pieces.aclose()

    def _stream_blocking(self, pieces: Iterator[Any]) -> Any:
        try:
            while not self._task.cancelled:
                self._take(next(pieces))
        except StopIteration as end:
            return end.value
        finally:
            if isinstance(pieces, Generator):
                pieces.close()
        return None

    def _take(self, piece: Any) -> None:
        if piece is None:
            return
        if self._result is not None:
            raise BrokenReply("A result must come last, but more followed it.")
        if isinstance(piece, str):
            if piece:
                self._count(piece)
                self._emit(piece)
        elif isinstance(piece, Result):
            self._result = piece
        elif isinstance(piece, dict | list):
            self._result = Result(data=piece)
        else:
            raise BrokenReply(
                f"An expert gives text, a dict, a list or a Result, not {type(piece).__name__}."
            )

    def _count(self, text: str, other_bytes: int = 0) -> None:
        try:
            self._bytes += len(text.encode()) + other_bytes
        except UnicodeEncodeError:
            raise BrokenReply("The text holds a lone surrogate, which is not Unicode text.") from None
        if self._bytes > wire.MAX_EXPERT_ANSWER_BYTES:
            raise BrokenReply(f"The answer is over the limit of {wire.MAX_EXPERT_ANSWER_BYTES >> 20} MiB.")
