"""Sends an expert's text. A write costs far more than a piece, so pieces that come during one share the next.

The limit on an answer's size bounds what can wait here.
"""

import asyncio
import io
import threading
from collections.abc import Awaitable, Callable

from expert_sdk.v1.expert_pb2 import ExecuteResponse

# At four bytes a character, a message stays under 1 MiB.
_MESSAGE_CHARS = 250_000


class Outbox:
    def __init__(self, write: Callable[[ExecuteResponse], Awaitable[None]]) -> None:
        self._write = write
        self._loop = asyncio.get_running_loop()
        self._loop_thread = threading.get_ident()
        self._lock = threading.Lock()
        self._waiting = io.StringIO()
        self._sending = False
        self._closed = False
        self._sender: asyncio.Task[None] | None = None

    def put(self, piece: str) -> None:
        """From any thread. Never waits."""
        with self._lock:
            if self._closed:
                return
            self._waiting.write(piece)
            if self._sending:
                return
            self._sending = True
        if threading.get_ident() == self._loop_thread:
            self._start_sender()
        else:
            self._loop.call_soon_threadsafe(self._start_sender)

    async def finish(self, last_text: str = "") -> None:
        """Returns when everything is written. Nothing more is taken."""
        self._closed = True
        if self._sender:
            await self._sender
        await self._send(self._waiting.getvalue() + last_text)

    def abandon(self) -> None:
        self._closed = True
        if self._sender and not self._sender.cancel() and not self._sender.cancelled():
            # A write fails when the caller has gone, which asyncio need not report.
            self._sender.exception()

    def _start_sender(self) -> None:
        if not self._closed:
            self._sender = self._loop.create_task(self._send_waiting())

    async def _send_waiting(self) -> None:
        while True:
            with self._lock:
                text, self._waiting = self._waiting.getvalue(), io.StringIO()
                self._sending = bool(text)
            if not text:
                return
            await self._send(text)

    async def _send(self, text: str) -> None:
        for start in range(0, len(text), _MESSAGE_CHARS):
            await self._write(ExecuteResponse(text=text[start : start + _MESSAGE_CHARS]))
