"""Times each feature through each interface, at a usual size and at about ten times it.

    python benchmarks/interfaces.py [PART ...]

It runs on the examples' cards, with instant experts and tracing exported. The postgresql part needs that server
installed.
"""

import argparse
import asyncio
import itertools
import json
import statistics
import subprocess
import sys
import time
from contextlib import asynccontextmanager
from dataclasses import dataclass

import grpc
import httpx
import uvloop
import workloads
from dashboard import PAGES, fetch, fill_store
from load import saturate
from rig import ROOT, Rig, Server, free_port

from expert_sdk import AsyncClient, Card, Client, PlannedStep, TextEvent, wire
from expert_sdk.v1.registry_pb2 import HeartbeatRequest
from expert_sdk.v1.registry_pb2_grpc import RegistryServiceStub

NUMBERS = itertools.count()
CARDS = workloads.low_tier(None).cards
LOG_LINE = "2026-03-01 12:00:07 INFO worker-3 flushed batch 118 in 12 ms\n"


def fresh(text="Look up Q3 sales"):
    return f"{text} (ref {next(NUMBERS)})"


@dataclass
class Bench:
    rig: Rig
    router: Server
    client: AsyncClient
    url: str

    async def time(self, name, call, count=300, callers=1):
        """Prints the median and p99, and the router's CPU a call."""
        await saturate(lambda _: call(), range(max(1, count // 10)), callers)
        await asyncio.sleep(0.3)
        before = self.router.cpu_seconds()
        load = await saturate(lambda _: call(), range(count), callers)
        await asyncio.sleep(0.3)
        cpu_ms = 1_000 * (self.router.cpu_seconds() - before) / count
        print(f"{name:52}{load.median_ms:10.2f}{load.p99_ms:10.2f}{cpu_ms:10.2f}", flush=True)

    async def ask(self, text=None, **options):
        answer = await self.client.ask(text or fresh(), **options)
        assert answer.status == "completed", answer.text[:500]
        return answer

    async def command(self, *arguments):
        command = [
            sys.executable,
            "-m",
            "router_service",
            *map(str, arguments),
            "--router",
            self.router.address,
        ]
        await asyncio.to_thread(subprocess.run, command, check=True, capture_output=True)


@asynccontextmanager
async def bench(*arguments, env=None):
    with Rig() as rig:
        router = rig.router(rig.collector(), "--http", "127.0.0.1:0", *arguments, env=env)
        rig.experts(router, CARDS)
        url = router.output.read_text().partition("Dashboard: ")[2].split()[0]
        async with AsyncClient(router.address) as client:
            yield Bench(rig, router, client, url)


def chain_of(length):
    return [
        PlannedStep(task=fresh(), capability="data", after=[str(at)] if at else []) for at in range(length)
    ]


async def clients():
    async with bench() as it, httpx.AsyncClient(base_url=it.url, trust_env=False) as http:

        async def blocking():
            return client.ask(fresh())

        async def over_http():
            (await http.post("v1/Ask", json={"text": fresh()})).raise_for_status()

        await it.time("AsyncClient, low tier", it.ask)
        await it.time("  10 callers at once", it.ask, 3_000, callers=10)
        with Client(it.router.address) as client:
            await it.time("Client, low tier", blocking)
        await it.time("HTTP, low tier", over_http)
        await it.time("  10 callers at once", over_http, 1_000, callers=10)
        await it.time("medium tier", lambda: it.ask(tier="medium"))
        await it.time("Chinese", lambda: it.ask(fresh("查一下第三季度的销售数据")))
        await it.time(
            "Chinese, two parts", lambda: it.ask(fresh("查一下第三季度的销售数据，然后给区域经理写一封邮件"))
        )
        for size in (20_000, 200_000):
            log = LOG_LINE * (size // len(LOG_LINE))
            await it.time(f"{size // 1_000} KB of text", lambda log=log: it.ask(f"{log}{fresh()}"), 100)
        await it.time("`expert-router ask`", lambda: it.command("ask", fresh()), 10)


async def streaming():
    async with bench() as it:

        async def read(pieces, whole):
            async for event in it.client.stream(fresh(), data={"pieces": pieces}):
                if isinstance(event, TextEvent) and not whole:
                    return

        await it.time("streaming, to the first piece", lambda: read(1, whole=False))
        for pieces in (10_000, 100_000):
            await it.time(f"streaming {pieces:,} pieces", lambda pieces=pieces: read(pieces, whole=True), 20)
        for size in (1_000_000, 7_000_000):
            name = f"two steps, each answering {size // 1_000_000} MB"
            await it.time(name, lambda size=size: it.ask(plan=chain_of(2), data={"bytes": size}), 20)


async def stored_runs(store_name, *arguments):
    async with bench(*arguments) as it:
        await it.time(
            f"{store_name}: a conversation's turn", lambda: it.ask(conversation=f"c{next(NUMBERS) % 20}")
        )
        await it.time(f"{store_name}: with a request id", lambda: it.ask(request_id=fresh("id")))
        for length, count in ((3, 200), (30, 30)):
            name = f"{store_name}: a durable chain of {length} steps"
            await it.time(name, lambda length=length: it.ask(plan=chain_of(length), budget=length), count)


async def sqlite():
    await stored_runs("SQLite")


async def postgresql():
    sys.path.insert(0, str(ROOT))
    from tests.support.postgres import Postgres

    with Postgres(durable=True) as server:
        await stored_runs("PostgreSQL", "--store", server.new_database())


async def heartbeats():
    card = Card(name="idle", description="Is never called.").to_proto()
    for count in (1_000, 9_000):
        # Ten times the instances beat a tenth as often, or the one core that sends could not keep up.
        interval = 3 if count == 1_000 else 30
        async with (
            bench(env={"EXPERT_ROUTER_HEARTBEAT_SECONDS": str(interval)}) as it,
            grpc.aio.insecure_channel(it.router.address, wire.channel_options()) as channel,
        ):
            beat, address = RegistryServiceStub(channel).Heartbeat, f"127.0.0.1:{free_port()}"
            beats = [
                HeartbeatRequest(instance_id=f"i{n}", address=address, cards=[card], secret="s" * 16)
                for n in range(count)
            ]
            registered = await saturate(beat, beats, callers=100)
            before, began = it.router.cpu_seconds(), time.monotonic()
            for position, request in enumerate((beats * 3)[:3_000]):
                await asyncio.sleep(began + position * interval / count - time.monotonic())
                await beat(request)
            share = (it.router.cpu_seconds() - before) / (time.monotonic() - began)
            print(
                f"{count:,} instances register in {registered.seconds:.1f} s; "
                f"a beat each {interval} s takes {share:.0%} of a core"
            )


async def in_flight():
    for count in (2_000, 20_000):
        async with bench(env={"EXPERT_ROUTER_MAX_IN_FLIGHT": str(max(4_096, 2 * count))}) as it:
            idle, seconds, calls = it.router.megabytes(), count / 500 + 3, []
            for _ in range(count // 100):
                calls += [
                    asyncio.create_task(it.ask(expert="data", data={"seconds": seconds})) for _ in range(100)
                ]
                await it.ask(expert="writer")
            quick = await saturate(lambda _: it.ask(expert="writer"), range(100), callers=1)
            waiting, held = sum(not call.done() for call in calls), it.router.megabytes() - idle
            await asyncio.gather(*calls)
            print(
                f"{waiting:,} slow requests in flight hold {held:.0f} MB; one more takes {quick.median_ms:.2f} ms"
            )


async def large_store():
    for count in (100_000, 1_000_000):
        async with bench() as it, httpx.AsyncClient(base_url=it.url, trust_env=False, timeout=60) as http:
            await saturate(lambda _: it.ask(), range(500))
            await fetch(http, PAGES["overview"] + PAGES["runs"])
            fill_store(f"sqlite:///{it.rig.folder}/expert-router.db", count)
            await it.time(f"`runs`, with {count:,} stored", lambda: it.command("runs"), 5)
            await it.time(
                "  filtered by an expert that none used", lambda: it.command("runs", "--expert", "writer"), 5
            )
            for page, calls in PAGES.items():
                await it.time(f"  the dashboard's {page} page", lambda calls=calls: fetch(http, calls), 20)


async def evaluation():
    with Rig() as rig:
        cards, cases = rig.folder / "experts.json", rig.folder / "cases.jsonl"
        cards.write_text(json.dumps(CARDS))
        for count in (3_000, 30_000):
            rows = itertools.islice(itertools.cycle(workloads.low_tier(None).cases), count)
            cases.write_text(
                "".join(json.dumps({"text": fresh(text), "experts": [name]}) + "\n" for text, name in rows)
            )
            command, seconds = [sys.executable, "-m", "router_service", "eval", "--experts", cards, cases], []
            for _ in range(2):
                began = time.perf_counter()
                await asyncio.to_thread(subprocess.run, command, check=True, capture_output=True)
                seconds.append(time.perf_counter() - began)
            print(f"`eval` on {count:,} cases takes {statistics.mean(seconds):.1f} s")


PARTS = {
    part.__name__: part
    for part in (clients, streaming, sqlite, postgresql, large_store, heartbeats, in_flight, evaluation)
}


async def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", metavar="PART", type=PARTS.__getitem__, help=", ".join(PARTS))
    print(f"{'':52}{'median ms':>10}{'p99 ms':>10}{'CPU ms':>10}")
    for part in parser.parse_args().parts or PARTS.values():
        await part()


if __name__ == "__main__":
    uvloop.run(main())
