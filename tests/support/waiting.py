"""Waiting on conditions rather than on time, so that tests pass on a loaded machine."""

import asyncio
import inspect
import time


def wait_until(condition, seconds=30):
    """Returns the first true value of `condition()`."""
    until = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < until, f"Still not so after {seconds} s: {_source(condition)}"
        time.sleep(0.02)
    return value


async def eventually(condition, seconds=30):
    """The same on an event loop. The condition may be async."""
    until = time.monotonic() + seconds
    while True:
        value = condition()
        if value := await value if inspect.isawaitable(value) else value:
            return value
        assert time.monotonic() < until, f"Still not so after {seconds} s: {_source(condition)}"
        await asyncio.sleep(0.02)


def _source(condition):
    return inspect.getsource(condition).strip() if inspect.isfunction(condition) else condition
