"""Measures what an open dashboard and a scraper cost the request path, with 100,000 runs in the store.

    python benchmarks/dashboard.py [SUITE]

One router serves rounds that alternate between unwatched and watched. In a watched round all four pages that
poll are open at once, each at its fastest pace. Their calls are replayed, because a browser would take the CPU
of the callers. SUITE is a folder with experts.json and cases.jsonl. Without one, the examples' cards are used.
"""

import argparse
import asyncio
import itertools
import statistics
import time
from pathlib import Path

import grpc
import httpx
import uvloop
import workloads
from load import saturate
from rig import Rig, Server
from sqlalchemy import create_engine, select

from expert_sdk import wire
from expert_sdk.v1.router_pb2 import AskRequest
from expert_sdk.v1.router_pb2_grpc import RouterServiceStub
from router_service.service.statistics import WINDOWS
from router_service.store import tables

WARM_UP = 1_000
POLL_SECONDS, SCRAPE_SECONDS = 3, 15
SETTLE_SECONDS = 0.6
PAGES = {
    "overview": [("dashboard/figures?window=15m", None)],
    "experts": [("v1/ListExperts", {}), ("v1/ListRollouts", {}), ("dashboard/figures?window=1h", None)],
    "runs": [("v1/ListRuns", {"limit": 30})],
    "approvals": [("v1/ListRuns", {"status": "STATUS_AWAITING_APPROVAL", "limit": 20})],
}
EVERY_PAGE = [("dashboard/waiting", None)]


def fill_store(url: str, count: int) -> None:
    """Copies the warm-up's runs over the past day, and its counts into every interval of every window."""
    now = time.time()
    with create_engine(url).connect() as connection:
        runs = connection.execute(select(tables.runs)).mappings().all()
        copies = (
            {**run, "id": f"copy{number}", "started": now - 86_400 * (1 - number / count)}
            for number, run in zip(range(count), itertools.cycle(runs))
        )
        while batch := list(itertools.islice(copies, 2_000)):
            connection.execute(tables.runs.insert(), batch)
            connection.commit()
        counts = max(connection.scalars(select(tables.statistics.c.counts)), key=len)
        intervals = [
            {"width": window.width, "start": start, "writer": "copy", "revision": 1, "counts": counts}
            for window in WINDOWS.values()
            for start in window.starts(now)
        ]
        connection.execute(tables.statistics.insert(), intervals)
        connection.commit()


async def fetch(http: httpx.AsyncClient, calls) -> None:
    for path, body in calls:
        (await http.request("GET" if body is None else "POST", path, json=body)).raise_for_status()


async def repeat(http: httpx.AsyncClient, calls, seconds: float, until: float) -> None:
    for due in itertools.takewhile(lambda due: due < until, itertools.count(time.monotonic(), seconds)):
        await asyncio.sleep(due - time.monotonic())
        await fetch(http, calls)


async def one_round(router: Server, send, texts, seconds: float, http: httpx.AsyncClient | None):
    """The router's CPU milliseconds a request, requests a second, and the median and p99 latency."""
    cpu_before, until, latencies = router.cpu_seconds(), time.monotonic() + seconds, []
    async with asyncio.TaskGroup() as watchers:
        if http:
            watchers.create_task(repeat(http, [("metrics", None)], SCRAPE_SECONDS, until))
            for calls in PAGES.values():
                watchers.create_task(repeat(http, calls + EVERY_PAGE, POLL_SECONDS, until))
        began = time.monotonic()
        while time.monotonic() < until:
            latencies += (await saturate(send, list(itertools.islice(texts, 500)))).latencies
        rate = len(latencies) / (time.monotonic() - began)
    await asyncio.sleep(SETTLE_SECONDS)
    cpu_ms = 1_000 * (router.cpu_seconds() - cpu_before) / len(latencies)
    cuts = statistics.quantiles(latencies, n=100)
    return cpu_ms, rate, 1_000 * cuts[49], 1_000 * cuts[98]


def report(unwatched: list[tuple], watched: list[tuple]) -> None:
    print(f"{'':22}{'unwatched':>10}{'watched':>10}{'change':>9}   range over pairs of rounds")
    for column, name in enumerate(("CPU ms a request", "requests a second", "median ms", "p99 ms")):
        before, after = ([each[column] for each in rounds] for rounds in (unwatched, watched))
        changes = [new / old - 1 for old, new in zip(before, after, strict=True)]
        medians = f"{statistics.median(before):10.3f}{statistics.median(after):10.3f}"
        print(
            f"{name:22}{medians}{statistics.median(changes):+9.1%}   {min(changes):+.1%} to {max(changes):+.1%}"
        )


async def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("suite", type=Path, nargs="?")
    parser.add_argument("--runs", type=int, default=100_000, help="in the store at the start")
    parser.add_argument("--pairs", type=int, default=6, help="of rounds")
    parser.add_argument("--seconds", type=float, default=SCRAPE_SECONDS, help="in a round")
    options = parser.parse_args()
    work = workloads.low_tier(options.suite)
    texts = (f"{text} ({lap})" for lap in itertools.count() for text, _ in work.cases)

    with Rig() as rig:
        store = f"sqlite:///{rig.folder}/router.db"
        router = rig.router(rig.collector(), "--http", "127.0.0.1:0", "--store", store)
        url = router.output.read_text().partition("Dashboard: ")[2].split()[0]
        rig.experts(router, work.cards)
        async with (
            grpc.aio.insecure_channel(router.address, wire.channel_options()) as channel,
            httpx.AsyncClient(base_url=url, timeout=60, trust_env=False) as http,
        ):
            stub = RouterServiceStub(channel)

            async def send(text):
                await stub.Ask(AskRequest(text=text), timeout=120)

            await saturate(send, list(itertools.islice(texts, WARM_UP)))
            await fetch(http, PAGES["overview"] + PAGES["runs"])  # These make the router write what it holds.
            fill_store(store, options.runs)
            print(f"{len(work.cards)} experts, {options.runs:,} runs, rounds of {options.seconds:g} s")
            unwatched, watched = [], []
            for pair in range(options.pairs):
                # The store grows as it goes, so each kind of round is first in turn.
                for rounds, watcher in [(unwatched, None), (watched, http)][:: -1 if pair % 2 else 1]:
                    rounds.append(await one_round(router, send, texts, options.seconds, watcher))
    report(unwatched, watched)


if __name__ == "__main__":
    uvloop.run(main())
