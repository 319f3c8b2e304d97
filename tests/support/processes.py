"""Routers and experts as real processes on loopback."""

import json
import os
import signal
import socket
import subprocess
import sys
import uuid
from pathlib import Path

from tests.support.waiting import wait_until

ROOT = Path(__file__).resolve().parents[2]
COMMAND = [sys.executable, "-m", "router_service"]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def clean_environment(extra=None):
    """The developer's own router and collector must not receive a test's traffic."""
    inherited = {
        name: value for name, value in os.environ.items() if not name.startswith(("EXPERT_ROUTER_", "OTEL_"))
    }
    return inherited | {name: str(value) for name, value in (extra or {}).items()}


class Process:
    """Starts on creation, and is killed on leaving `with` if it will not stop. Its output goes to a file."""

    def __init__(self, folder, command, env=None, cwd=None):
        self.log = Path(folder) / f"process-{uuid.uuid4().hex[:6]}.log"
        with self.log.open("w") as log:
            arguments = [str(word) for word in command]
            self.popen = subprocess.Popen(
                arguments, stdout=log, stderr=log, env=clean_environment(env), cwd=cwd or folder
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    @property
    def output(self):
        return self.log.read_text(errors="replace")

    def wait_for(self, text, seconds=90):
        """Returns the rest of the first line that holds the text."""

        def seen():
            ended, output = self.popen.poll() is not None, self.output
            assert text in output or not ended, f"It ended before printing {text!r}:\n{output}"
            return "\n" in output.partition(text)[2]

        wait_until(seen, seconds)
        return self.output.partition(text)[2].splitlines()[0].strip()

    def signal(self, number):
        self.popen.send_signal(number)

    def kill(self):
        self.popen.kill()
        self.popen.wait()

    def stop(self, seconds=40):
        """Returns the exit code after SIGTERM."""
        self.popen.terminate()
        self.signal(signal.SIGCONT)
        try:
            return self.popen.wait(seconds)
        finally:
            self.kill()


class RouterProcess(Process):
    """`expert-router serve` on a free port, with its store in `folder` unless the arguments say otherwise.

    Several can be created first and entered after, so that they start side by side.
    """

    def __init__(self, folder, *arguments, env=None):
        listen = () if "--listen" in arguments else ("--listen", "127.0.0.1:0")
        super().__init__(folder, [*COMMAND, "serve", *listen, *arguments], env)

    def __enter__(self):
        try:
            self.address  # noqa: B018
        except BaseException:
            self.kill()
            raise
        return self

    @property
    def address(self):
        return self.wait_for("Expert Router is listening on")

    @property
    def log_lines(self):
        return [json.loads(line) for line in self.output.splitlines() if line.startswith("{")]


class ExpertProcess(Process):
    """A Python file that calls `serve`, pointed at a router."""

    def __init__(self, folder, file, router, *arguments, env=None):
        super().__init__(
            folder, [sys.executable, file, *arguments], {"EXPERT_ROUTER_ADDRESS": router, **(env or {})}
        )
