"""The expert's process."""

import asyncio
import contextlib
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence

from expert_sdk.connection import VARIABLES
from router_service.errors import SetupError

_LAST_BYTES = 4_096


class Command:
    """Starts at once. The variables that would lead it to a real router are kept from it."""

    def __init__(self, words: Sequence[str], router: str) -> None:
        variables = {name: value for name, value in os.environ.items() if name not in VARIABLES}
        self._output = tempfile.TemporaryFile()  # noqa: SIM115
        try:
            self._process = subprocess.Popen(
                words,
                stdin=subprocess.DEVNULL,
                stdout=self._output,
                stderr=self._output,
                env=variables | {"EXPERT_ROUTER_ADDRESS": router},
                start_new_session=True,
            )
        except OSError as error:
            self._output.close()
            raise SetupError(f"Cannot run {words[0]}: {error.strerror}.") from None

    @property
    def ending(self) -> str:
        """A sentence, which is empty while it runs."""
        code = self._process.poll()
        if code is None:
            return ""
        return f"It ended with status {code}." if code >= 0 else f"It was ended by signal {-code}."

    async def wait_for(self, condition: Callable[[], object], seconds: float) -> bool:
        """Gives up early if the process ends."""
        until = time.monotonic() + seconds
        while not (condition() or self.ending) and time.monotonic() < until:  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        return bool(condition())

    def terminate(self) -> None:
        """To the command alone, as Kubernetes does. A wrapper must pass it on."""
        self._process.terminate()

    def close(self) -> str:
        """Kills it and whatever it started. Returns the end of what they printed."""
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        with self._output as output:
            output.seek(max(0, output.seek(0, os.SEEK_END) - _LAST_BYTES))
            return output.read().decode(errors="replace")
