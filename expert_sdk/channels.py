"""The channel to the router, replaced when certificates change without cutting off calls under way."""

import threading
import time
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from grpc import StatusCode

from expert_sdk.errors import RouterError

Channel = TypeVar("Channel")

_YOUNGEST_TO_REPLACE_SECONDS = 0.5


class Line(Generic[Channel]):
    """One channel and the calls on it."""

    def __init__(self, channel: Channel, stamp: object) -> None:
        self.channel = channel
        self.stamp = stamp
        self.calls = 0
        self.opened = time.monotonic()
        self.refused = False
        self._stubs: dict[type, Any] = {}

    def method(self, stub: type, name: str) -> Any:
        if stub not in self._stubs:
            self._stubs[stub] = stub(self.channel)
        return getattr(self._stubs[stub], name)


class Channels(Generic[Channel]):
    """Safe across threads. It hands channels back to be closed, as only the owner knows whether to await."""

    def __init__(self, open_channel: Callable[[], Channel], stamp: Callable[[], object]) -> None:
        self._open_channel = open_channel
        self._stamp = stamp
        # Reentrant, as garbage collection can end an abandoned stream while the lock is held.
        self._lock = threading.RLock()
        self._lines: list[Line[Channel]] = []
        self._closed = False

    def check_open(self) -> None:
        if self._closed:
            raise RouterError(StatusCode.CANCELLED, "The client is closed.")

    def take(self) -> Line[Channel]:
        stamp = self._stamp()
        with self._lock:
            self.check_open()
            if not self._lines or _is_stale(self._lines[-1], stamp):
                self._lines.append(Line(self._open_channel(), stamp))
            line = self._lines[-1]
            line.calls += 1
            return line

    def give_back(self, line: Line[Channel]) -> list[Channel]:
        """The replaced channels that no call uses any more."""
        with self._lock:
            line.calls -= 1
            idle = [old for old in self._lines[:-1] if not old.calls]
            if idle:
                self._lines = [kept for kept in self._lines if kept not in idle]
            return [old.channel for old in idle]

    def close(self) -> list[Channel]:
        with self._lock:
            lines, self._lines, self._closed = self._lines, [], True
            return [line.channel for line in lines]


def _is_stale(line: Line[Channel], stamp: object) -> bool:
    # A new channel looks the name up again and is balanced afresh, so it gets away from a stopping router.
    escape = line.refused and time.monotonic() - line.opened > _YOUNGEST_TO_REPLACE_SECONDS
    return escape or line.stamp != stamp
