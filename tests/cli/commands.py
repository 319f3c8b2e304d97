"""Runs the command: in this process, which is quick, or as one of its own, where pipes and signals matter."""

import fcntl
import json
import os
import pty
import re
import struct
import subprocess
import termios
import threading
from contextlib import suppress
from types import SimpleNamespace
from unittest.mock import patch

import pytest
from typer.testing import CliRunner

from router_service.cli.main import main
from tests.support.processes import COMMAND, clean_environment
from tests.support.waiting import wait_until


def ask_until(gate):
    """A request whose answer stops after "Sunny, " until this file exists."""
    return ["ask", "hello", "--expert=weather", "--timeout=30", "--data", json.dumps(str(gate))]


def _checked(status, stdout, stderr, expected):
    done = SimpleNamespace(stdout=stdout.decode(), stderr=stderr.decode())
    assert status == expected, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done


class Cli:
    def __init__(self, address):
        self.address = address
        self.env = clean_environment(
            {"EXPERT_ROUTER_ADDRESS": address, "TERM": "xterm", "LOGNAME": "operator-one"}
        )

    def __call__(self, *arguments, status=0, stdin=b""):
        with (
            patch.dict(os.environ, self.env, clear=True),
            patch("sys.argv", ["expert-router", *map(os.fsdecode, arguments)]),
            CliRunner().isolation(input=stdin) as (stdout, stderr, _),
        ):
            with pytest.raises(SystemExit) as ending:
                main()
            return _checked(ending.value.code or 0, stdout.getvalue(), stderr.getvalue(), status)

    def piped(self, *arguments, status=0):
        with self.start(*arguments) as process:
            stdout, stderr = process.communicate()
        return _checked(process.returncode, stdout, stderr, status)

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--json", **options).stdout)

    def error(self, *arguments, **options):
        done = self(*arguments, status=1, **options)
        assert done.stdout == ""
        [line] = done.stderr.splitlines()
        return line

    def start(self, *arguments, stdout=subprocess.PIPE):
        return subprocess.Popen([*COMMAND, *arguments], stdout=stdout, stderr=subprocess.PIPE, env=self.env)

    def in_terminal(self, *arguments):
        """All that it writes to a terminal of 24 rows of 80 columns."""
        ours, theirs = pty.openpty()
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
        with self.start(*arguments, stdout=theirs) as process, open(ours, "rb", buffering=0) as terminal:
            os.close(theirs)
            written = b""
            with suppress(OSError):  # How Linux ends a terminal's output.
                while piece := terminal.read(4096):
                    written += piece
            process.communicate()
        return written.decode().replace("\r\n", "\n")


class Dev:
    """`expert-router dev` on free ports. Entering waits until it is ready."""

    def __init__(self, *arguments, cwd=None, **variables):
        self.output = ""
        self.process = subprocess.Popen(
            [*COMMAND, "dev", "--listen=127.0.0.1:0", "--http=127.0.0.1:0", *map(str, arguments)],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            env=clean_environment(variables),
            cwd=cwd,
        )
        self._reader = threading.Thread(target=self._read)
        self._reader.start()

    def __enter__(self):
        try:
            self.address = self.wait_for(r"Expert Router is listening on (\S+)\n")[1]
            self.wait_for(r"\| Ready\.")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.wait()

    def wait(self):
        self._reader.join()
        return self.process.wait()

    def wait_for(self, pattern):
        wait_until(lambda: re.search(pattern, self.output) or not self._reader.is_alive(), 120)
        found = re.search(pattern, self.output)
        assert found, self.output
        return found

    def _read(self):
        with self.process.stdout as lines:
            for line in lines:
                self.output += line
