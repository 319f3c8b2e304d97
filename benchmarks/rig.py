"""Starts the processes of a benchmark on loopback. What is measured gets one core, and all else the others."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import psutil

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent
CORES = sorted(os.sched_getaffinity(0))
MEASURED_CORES, OTHER_CORES = CORES[-1:], CORES[:-1] or CORES
READY = "is listening on"


@dataclass
class Server:
    address: str
    process: psutil.Process
    output: Path
    ready_seconds: float

    def cpu_seconds(self) -> float:
        return sum(self.process.cpu_times()[:2])

    def megabytes(self) -> float:
        return self.process.memory_info().rss / 1e6


class Rig(ExitStack):
    """Stops what it started on leaving."""

    def __enter__(self):
        super().__enter__()
        os.sched_setaffinity(0, OTHER_CORES)
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self._started = 0
        return self

    def start(self, command, env=None, measured=False) -> Server:
        """Returns when the program has printed its address."""
        self._started += 1
        output = self.folder / f"{self._started}.log"
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("EXPERT_ROUTER_", "OTEL_"))
        }
        began = time.perf_counter()
        os.sched_setaffinity(0, MEASURED_CORES if measured else OTHER_CORES)  # The child inherits it.
        with output.open("w") as log:
            process = subprocess.Popen(
                [str(word) for word in command],
                env=inherited | {"PYTHONPATH": f"{ROOT}{os.pathsep}{HERE}"} | (env or {}),
                cwd=self.folder,
                stdout=log,
                stderr=log,
            )
        os.sched_setaffinity(0, OTHER_CORES)
        self.callback(process.wait)
        self.callback(process.terminate)
        while "\n" not in (rest := output.read_text().partition(READY)[2]):
            if process.poll() is not None or time.perf_counter() - began > 300:
                sys.exit(f"{command} did not start:\n{output.read_text()}")
            time.sleep(0.01)
        return Server(rest.split()[0], psutil.Process(process.pid), output, time.perf_counter() - began)

    def collector(self) -> Server:
        return self.start([sys.executable, HERE / "collector.py"])

    def router(self, collector: Server, *arguments, env=None) -> Server:
        """With default settings, exporting its spans."""
        exporting = {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://{collector.address}"}
        command = [sys.executable, "-m", "router_service", "serve", "--listen", "127.0.0.1:0", *arguments]
        return self.start(command, exporting | (env or {}), measured=True)

    def experts(self, router: Server, cards: list[dict]) -> Server:
        """Instant experts on the SDK. Its ready_seconds run until they are routable."""
        file = self.folder / f"cards-{self._started}.json"
        file.write_text(json.dumps(cards))
        return self.start(
            [sys.executable, HERE / "instant_experts.py", file], {"EXPERT_ROUTER_ADDRESS": router.address}
        )


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def peer_python() -> Path:
    """The peers' own environment, made on first use."""
    folder, requirements = ROOT / ".tools" / "peers", HERE / "peers" / "requirements.txt"
    python, uv = folder / "bin" / "python", [sys.executable, "-m", "uv", "--quiet"]
    if not python.exists():
        subprocess.run([*uv, "venv", "--python", sys.executable, folder], check=True)
    subprocess.run(
        [*uv, "pip", "install", "--python", python, "--compile-bytecode", "-r", requirements], check=True
    )
    return python
