"""Offers a router ten times what it can take, and reports what happens to requests, memory, heartbeats and health.

    python benchmarks/overload.py [--max-in-flight N] [--expert-ms MS] [--times X] [--seconds S]

The router and the expert are processes of their own. Capacity is measured first, by callers that each wait for
their answer. The flood then arrives on a schedule, whatever comes back, and is timed from when each request was
due. Compare "offered" with what was asked for: this process may not be able to send that much.

By default the limit on requests in flight sets the capacity, and leaves the CPU room for refusing. To see a router
that runs out of CPU first, pass --max-in-flight 4096 --expert-ms 0.
"""

import argparse
import asyncio
import gc
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import grpc
import psutil
import uvloop
from grpc_health.v1 import health_pb2, health_pb2_grpc

from expert_sdk import wire
from expert_sdk.v1.card_pb2 import Card
from expert_sdk.v1.registry_pb2 import HeartbeatRequest
from expert_sdk.v1.registry_pb2_grpc import RegistryServiceStub
from expert_sdk.v1.router_pb2 import AskRequest
from expert_sdk.v1.router_pb2_grpc import RouterServiceStub
from expert_sdk.v1.run_pb2 import STATUS_COMPLETED

EXPERT = """
import asyncio, sys
from expert_sdk import expert, serve

@expert(examples=["Refund invoice 1042", "Why was I charged twice?"], latency_ms=100)
async def billing(task):
    "Handles invoices and refunds."
    await asyncio.sleep(float(sys.argv[1]) / 1000)
    return "Refunded."

serve(billing)
"""
MOST_OUTSTANDING = 10_000
PEAK_SECONDS = 4

Timings = defaultdict[str, list[float]]  # seconds, by how the call ended


@contextmanager
def running(folder: Path, ready: str, *arguments: str, **variables: str) -> Iterator[tuple[int, str]]:
    """Yields the process id, and the rest of the line that says it is ready."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("EXPERT_ROUTER_", "OTEL_"))}
    env = inherited | {f"EXPERT_ROUTER_{name}": value for name, value in variables.items()}
    with tempfile.NamedTemporaryFile("a", dir=folder) as log:
        process = subprocess.Popen([sys.executable, *arguments], cwd=folder, env=env, stdout=log, stderr=log)
        try:
            give_up = time.monotonic() + 120
            while "\n" not in (rest := (output := Path(log.name).read_text()).partition(ready)[2]):
                if process.poll() is not None or time.monotonic() > give_up:
                    raise SystemExit(f"A process did not start:\n{output}")
                time.sleep(0.1)
            yield process.pid, rest.splitlines()[0].strip()
        finally:
            process.kill()
            process.wait()


async def timed(call: Awaitable[object], since: float, timings: Timings) -> None:
    try:
        answer = getattr(await call, "answer", None)
        ending = "OK" if answer is None or answer.status == STATUS_COMPLETED else "not completed"
    except grpc.aio.AioRpcError as error:
        ending = error.code().name
    timings[ending].append(time.monotonic() - since)


async def keep_calling(
    call: Callable[[], Awaitable[object]], seconds: float, pause: float, timings: Timings
) -> None:
    until = time.monotonic() + seconds
    while (now := time.monotonic()) < until:
        await timed(call(), now, timings)
        await asyncio.sleep(pause)


async def capacity(ask: Callable[[], Awaitable[object]], callers: int) -> float:
    timings, began = Timings(list), time.monotonic()
    await asyncio.gather(*(keep_calling(ask, PEAK_SECONDS, 0, timings) for _ in range(callers)))
    return len(timings["OK"]) / (time.monotonic() - began)


async def flood(ask: Callable[[], Awaitable[object]], rate: float, seconds: float, timings: Timings) -> None:
    outstanding: set[asyncio.Task[None]] = set()
    began, sent = time.monotonic(), 0
    while (elapsed := time.monotonic() - began) < seconds:
        for _ in range(min(int(elapsed * rate) - sent, 50, MOST_OUTSTANDING - len(outstanding))):
            sent += 1
            outstanding.add(task := asyncio.create_task(timed(ask(), began + sent / rate, timings)))
            task.add_done_callback(outstanding.discard)
        await asyncio.sleep(0.001)
    await asyncio.gather(*outstanding)


async def memory(router: psutil.Process, seconds: float) -> list[int]:
    megabytes = [router.memory_info().rss >> 20]
    for _ in range(5):
        await asyncio.sleep(seconds / 5)
        megabytes.append(router.memory_info().rss >> 20)
    return megabytes


def report(name: str, timings: Timings) -> None:
    for ending, seconds in sorted(timings.items()):
        median, slow = statistics.median(seconds), sorted(seconds)[int(0.99 * len(seconds))]
        print(
            f"{name:10} {ending:19} {len(seconds):7,}   p50 {median * 1e3:7.1f} ms   p99 {slow * 1e3:7.1f} ms"
        )


async def measure(address: str, router: psutil.Process, arguments: argparse.Namespace) -> None:
    seconds, callers = arguments.seconds, min(arguments.max_in_flight, 256)
    connect = partial(grpc.aio.insecure_channel, address, wire.channel_options())
    async with connect() as busy, connect() as quiet:
        stub, numbers = RouterServiceStub(busy), iter(range(10**9))

        def ask() -> Awaitable[object]:
            return stub.Ask(AskRequest(text=f"Refund invoice {next(numbers)}"), timeout=10)

        # No request is for this card, so its address is never dialled.
        cards = [Card(name="weather", description="Forecasts the weather.")]
        state = HeartbeatRequest(instance_id="probe", address="127.0.0.1:1", secret="s" * 16, cards=cards)
        beat = partial(RegistryServiceStub(quiet).Heartbeat, state, timeout=3)
        check = partial(health_pb2_grpc.HealthStub(quiet).Check, health_pb2.HealthCheckRequest(), timeout=1)
        await beat(timeout=60)
        gc.freeze()
        peak = max([await capacity(ask, callers) for _ in range(2)])
        asks, beats, checks = (Timings(list) for _ in range(3))
        began, cpu_before = time.monotonic(), sum(router.cpu_times()[:2])
        megabytes, *_ = await asyncio.gather(
            memory(router, seconds),
            flood(ask, arguments.times * peak, seconds, asks),
            keep_calling(beat, seconds, 0.1, beats),
            keep_calling(check, seconds, 0.1, checks),
        )
        elapsed, cpu = time.monotonic() - began, sum(router.cpu_times()[:2]) - cpu_before
        after = await capacity(ask, callers)
    offered, completed = sum(map(len, asks.values())) / seconds, len(asks["OK"]) / elapsed
    print(f"peak       {peak:,.0f} a second")
    print(f"offered    {offered:,.0f} a second ({offered / peak:.1f} times the peak)")
    print(f"completed  {completed:,.0f} a second ({completed / peak:.0%} of the peak)")
    print(f"afterwards {after:,.0f} a second")
    print(
        f"router     {cpu / elapsed:.0%} of a core; MiB through the flood: {', '.join(map(str, megabytes))}"
    )
    for name, timings in (("requests", asks), ("heartbeats", beats), ("health", checks)):
        report(name, timings)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--max-in-flight", type=int, default=10)
    parser.add_argument("--expert-ms", type=float, default=100)
    parser.add_argument("--times", type=float, default=10)
    parser.add_argument("--seconds", type=float, default=20)
    arguments = parser.parse_args()
    serve = ("-m", "router_service", "serve", "--listen", "127.0.0.1:0")
    limit = str(arguments.max_in_flight)
    with (
        tempfile.TemporaryDirectory() as folder,
        running(Path(folder), "listening on", *serve, MAX_IN_FLIGHT=limit) as (router, address),
        running(Path(folder), "Serving", "-c", EXPERT, str(arguments.expert_ms), ADDRESS=address),
    ):
        uvloop.run(measure(address, psutil.Process(router), arguments))


if __name__ == "__main__":
    main()
