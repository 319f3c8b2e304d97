"""Stands in for a container engine, with Linux namespaces: a root folder, a user and a closed network."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path

from tests.support.processes import Process

# The machine's own files stand in for the base image.
_BASE = ["/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc/ld.so.cache", sys.base_prefix]
BASE_PATH = "/python:/usr/bin:/bin"
UNSHARE = shutil.which("unshare")


@dataclass(frozen=True)
class Container:
    command: list
    variables: dict = field(default_factory=dict)
    user: int = 0
    cwd: str = "/"
    read_only: dict = field(default_factory=dict)  # a path inside, and its source
    writable: dict = field(default_factory=dict)

    def running(self, *command, **variables):
        return replace(self, command=list(command or self.command), variables=self.variables | variables)

    def launcher(self, root, writable_root=False):
        """The command that runs it in that folder. It ends in `exec`, so signals reach the program."""
        (root / "python").mkdir(exist_ok=True)
        if not (root / "python/python").is_symlink():
            (root / "python/python").symlink_to(os.path.realpath(sys.executable))
        read_only = {path: path for path in _BASE if os.path.exists(path)} | self.read_only
        writable = {path: path for path in ("/dev", "/proc", "/sys")} | self.writable
        steps = [["mount", "--bind", root, root]]
        # Writable ones first: the machine's Python may be under /tmp.
        for inside, source in (writable | read_only).items():
            target = root / inside.lstrip("/")
            steps.append(["mkdir", "-p", target if Path(source).is_dir() else target.parent])
            steps += [["touch", target]] * Path(source).is_file()
            steps.append(["mount", "--rbind", *["--read-only"] * (inside in read_only), source, target])
        if not writable_root:
            steps.append(["mount", "-o", "remount,bind,ro", root])
        variables = [f"{name}={value}" for name, value in self.variables.items()]
        enter = [
            f"--map-user={self.user}",
            f"--map-group={self.user}",
            f"--root={root}",
            f"--wd={self.cwd}",
        ]
        steps.append(["exec", "env", "-i", *variables, UNSHARE, *enter, *self.command])
        # In a file, as it may hold the machine's credentials for its package index.
        descriptor, script = tempfile.mkstemp(dir=root.parent)
        with os.fdopen(descriptor, "w") as file:
            file.writelines(shlex.join(map(str, step)) + "\n" for step in steps)
        return [UNSHARE, "--map-root-user", "--mount", "sh", "-e", script]


def run(command, **options):
    ended = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=900, **options)
    assert ended.returncode == 0, f"{ended.stdout}\n{ended.stderr}"
    return ended.stdout


class Network:
    """A network namespace with only a loopback device, which holds the pods' addresses. Nothing can leave it."""

    def __init__(self, folder):
        self.folder = folder
        self._numbers = count(2)
        self._hosts = folder / "hosts"
        self._hosts.write_text("127.0.0.1 localhost\n")
        (folder / "resolv.conf").write_text("nameserver 127.0.0.1\n")
        hold = "ip link set lo up && ip address add 10.244.0.1/24 dev lo && echo namespace is up && exec sleep infinity"
        self._holder = [UNSHARE, "--map-root-user", "--net", "sh", "-c", hold]
        self._stopping = ExitStack()

    def __enter__(self):
        holder = self._stopping.enter_context(Process(self.folder, self._holder))
        holder.wait_for("namespace is up")
        self.inside = ["nsenter", f"--target={holder.popen.pid}", "--user", "--net", "--preserve-credentials"]
        return self

    def __exit__(self, *_):
        self._stopping.close()

    def new_address(self):
        return f"10.244.0.{next(self._numbers)}"

    def name(self, name, address):
        """Stands in for DNS. A name may have several addresses."""
        with self._hosts.open("a") as hosts:
            hosts.write(f"{address} {name}\n")

    def new_folder(self):
        return Path(tempfile.mkdtemp(dir=self.folder))

    def start(self, container):
        return self.start_program(self._launcher(container))

    def start_program(self, command, variables=None):
        return self._stopping.enter_context(Process(self.folder, [*self.inside, *command], variables))

    def run(self, container):
        return run([*self.inside, *self._launcher(container)])

    def _launcher(self, container):
        names = {"/etc/hosts": self._hosts, "/etc/resolv.conf": self.folder / "resolv.conf"}
        return replace(container, read_only=container.read_only | names).launcher(self.new_folder())
