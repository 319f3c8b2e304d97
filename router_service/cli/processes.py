"""Child processes whose output is shown under their names."""

import asyncio
import contextlib
import ctypes
import functools
import os
import signal
import socket
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Self

from router_service.cli.terminal import say

_LONGEST_LINE_BYTES = 1024 * 1024
# More than the 25 s for which the router and experts let calls finish.
_STOP_SECONDS = 30
_PR_SET_PDEATHSIG = 1


def free_address(preferred_port: int = 0) -> str:
    """A loopback address that nobody listens on now."""
    try:
        listener = socket.create_server(("127.0.0.1", preferred_port))
    except OSError:
        listener = socket.create_server(("127.0.0.1", 0))
    with listener:
        return f"127.0.0.1:{listener.getsockname()[1]}"


class Child:
    """A Python process. It has a session of its own, so Ctrl-C reaches only us and we choose the order."""

    def __init__(self, label: str, process: asyncio.subprocess.Process, hear: Callable[[str], None]) -> None:
        self.label = label
        self.process = process
        self._relay = asyncio.create_task(self._relay_output(hear))

    @classmethod
    async def start(
        cls,
        label: str,
        arguments: Sequence[str],
        variables: Mapping[str, str],
        hear: Callable[[str], None] = lambda line: None,
    ) -> Self:
        process = await asyncio.create_subprocess_exec(
            sys.executable,
            *arguments,
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
            env={**os.environ, "PYTHONUNBUFFERED": "1", "PYTHONIOENCODING": "utf-8", **variables},
            start_new_session=True,
            preexec_fn=_stop_with_parent(),
            limit=_LONGEST_LINE_BYTES,
        )
        return cls(label, process, hear)

    @property
    def running(self) -> bool:
        return self.process.returncode is None

    def kill(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            self.process.kill()

    async def stop(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            self.process.terminate()
        try:
            await asyncio.wait_for(self.process.wait(), _STOP_SECONDS)
        except TimeoutError:
            self.kill()
        await self.last_words()

    async def last_words(self) -> None:
        """Waits for the end of its output, which a process that it started may be holding open."""
        await asyncio.wait([self._relay], timeout=1)

    async def _relay_output(self, hear: Callable[[str], None]) -> None:
        output = self.process.stdout
        assert output
        while not output.at_eof():
            try:
                content = await output.readline()
            except ValueError:
                content = b"(part of a very long line is left out)"
            if content:
                line = content.decode(errors="replace").rstrip()
                hear(line)
                show(self.label, line)


def _stop_with_parent() -> Callable[[], object] | None:
    """Linux can stop a child even when we are killed outright."""
    if sys.platform != "linux":
        return None
    return functools.partial(ctypes.CDLL(None).prctl, _PR_SET_PDEATHSIG, int(signal.SIGTERM))


def show(label: str, line: str) -> None:
    # A terminal or pipe that has gone must not keep us from stopping the children.
    with contextlib.suppress(OSError):
        say(f"{label:<12}| {line}")
