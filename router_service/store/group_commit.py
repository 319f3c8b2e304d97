"""SQLite has one writer, and each commit waits for the disk. So writes that queue up share a commit."""

from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future
from typing import Any, NamedTuple, Protocol, TypeVar

from sqlalchemy import Connection

from router_service.errors import StoreDown

T = TypeVar("T")

_LARGEST_GROUP = 64


class Transact(Protocol):
    def __call__(self, query: Callable[[Connection], T], writes: bool, deadline: float) -> T: ...


class _Write(NamedTuple):
    query: Callable[[Connection], Any]
    deadline: float
    outcome: Future[Any]


class GroupCommit:
    def __init__(self, writer: Executor, transact: Transact) -> None:
        """`writer` must have one thread."""
        self._writer = writer
        self._transact = transact
        self._waiting: deque[_Write] = deque()

    def submit(self, query: Callable[[Connection], T], deadline: float) -> Future[T]:
        outcome: Future[T] = Future()
        self._waiting.append(_Write(query, deadline, outcome))
        self._writer.submit(self._commit_waiting)
        return outcome

    def _commit_waiting(self) -> None:
        taken = [self._waiting.popleft() for _ in range(min(len(self._waiting), _LARGEST_GROUP))]
        if group := [write for write in taken if write.outcome.set_running_or_notify_cancel()]:
            self._commit(group)

    def _commit(self, group: Sequence[_Write]) -> None:
        try:
            results = self._transact(
                lambda connection: [write.query(connection) for write in group], True, group[0].deadline
            )
        except Exception as error:
            for write in group:
                if len(group) == 1 or isinstance(error, StoreDown):
                    write.outcome.set_exception(error)
                else:
                    self._commit([write])  # One of them refused, and took the others back with it.
        else:
            for write, result in zip(group, results, strict=True):
                write.outcome.set_result(result)
