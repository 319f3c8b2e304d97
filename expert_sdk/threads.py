"""Threads for blocking experts.

The standard pool queues work behind its size, and holds the process open for a function that never
returns. This one starts a thread whenever none is idle, and its threads do not outlive the process.
"""

import contextvars
import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from expert_sdk.result import Busy

MAX_THREADS = 1_000
_IDLE_SECONDS = 60

_Job = tuple[Callable[[], Any], contextvars.Context, Future[Any]]


class Threads:
    def __init__(self, limit: int = MAX_THREADS) -> None:
        self._limit = limit
        self._room = threading.Semaphore(limit)
        self._idle = threading.Semaphore(0)
        self._jobs: queue.SimpleQueue[_Job] = queue.SimpleQueue()

    def start(self, function: Callable[[], Any]) -> Future[Any]:
        """Runs it at once with the caller's context variables, or raises Busy."""
        if not self._idle.acquire(blocking=False):
            if not self._room.acquire(blocking=False):
                raise Busy(f"All {self._limit:,} threads are in use.")
            try:
                threading.Thread(target=self._work, name="expert", daemon=True).start()
            except RuntimeError:
                self._room.release()
                raise Busy("The system has no more threads.") from None
        future: Future[Any] = Future()
        future.set_running_or_notify_cancel()
        self._jobs.put((function, contextvars.copy_context(), future))
        return future

    def _work(self) -> None:
        while True:
            try:
                self._do(*self._jobs.get(timeout=_IDLE_SECONDS))
            except queue.Empty:
                if self._idle.acquire(blocking=False):
                    self._room.release()
                    return

    def _do(self, function: Callable[[], Any], context: contextvars.Context, future: Future[Any]) -> None:
        try:
            try:
                value = context.run(function)
            finally:
                self._idle.release()
        except StopIteration as error:
            # An asyncio future cannot hold this one, and its waiter would hang.
            failure = RuntimeError("The function raised StopIteration.")
            failure.__cause__ = error
            future.set_exception(failure)
        except BaseException as error:
            future.set_exception(error)
        else:
            future.set_result(value)
