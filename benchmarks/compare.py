"""Measures the router beside a bare proxy and beside what a team would assemble instead, in one run.

    python benchmarks/compare.py [SUITE]

SUITE is a folder with experts.json and cases.jsonl. Without one, the examples' cards are used.
"""

import argparse
import asyncio
import sys
from collections.abc import Awaitable
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import grpc
import uvloop
import workloads
from huggingface_hub import hf_hub_download
from load import Load, at_rate, saturate
from rig import HERE, Rig, Server, peer_python

from expert_sdk import wire
from expert_sdk.v1.router_pb2 import AskRequest
from expert_sdk.v1.router_pb2_grpc import RouterServiceStub
from router_service.routing.encoders import DEFAULT_MODEL, TOKENIZER_FILE, load_encoder

ROUTER, PROXY, SEMANTIC, SUPERVISOR = "Expert Router", "bare proxy", "semantic-router", "langgraph-supervisor"
WARM_UP = 100
# Long enough for summaries to be written behind. The last spans are counted, but leave after the CPU is read.
SETTLE_SECONDS = 0.6


@dataclass
class Figures:
    cpu_ms: float
    rate: float
    steady_cpu_ms: float
    steady: Load
    answered: float  # by an expert, where the router may decline
    right: float
    routable_seconds: float
    megabytes: float
    model_calls: int


async def with_cpu_ms(server: Server, load: Awaitable[Load]) -> tuple[Load, float]:
    await asyncio.sleep(SETTLE_SECONDS)
    before = server.cpu_seconds()
    sent = await load
    await asyncio.sleep(SETTLE_SECONDS)
    return sent, 1_000 * (server.cpu_seconds() - before) / len(sent.replies)


async def measure(
    rig: Rig, server: Server, work: workloads.Workload, rate: int, steady_count: int
) -> Figures:
    experts = rig.experts(server, work.cards)
    texts = [text for text, _ in work.cases]
    async with grpc.aio.insecure_channel(server.address, wire.channel_options()) as channel:
        stub = RouterServiceStub(channel)

        async def send(text):
            return (await stub.Ask(AskRequest(text=text), timeout=120)).answer

        warm = await saturate(send, texts[:WARM_UP])
        steady, steady_cpu_ms = await with_cpu_ms(
            server, at_rate(send, texts[WARM_UP : WARM_UP + steady_count], rate)
        )
        full, cpu_ms = await with_cpu_ms(server, saturate(send, texts[WARM_UP + steady_count :]))
    answers = warm.replies + steady.replies + full.replies
    names = {card["name"] for card in work.cards}
    return Figures(
        cpu_ms=cpu_ms,
        rate=full.rate,
        steady_cpu_ms=steady_cpu_ms,
        steady=steady,
        answered=fmean(answer.text.partition("\n")[0] in names for answer in answers),
        right=fmean(answer.text == right for (_, right), answer in zip(work.cases, answers, strict=True)),
        routable_seconds=experts.ready_seconds,
        megabytes=server.megabytes(),
        model_calls=sum(answer.model_calls for answer in answers),
    )


async def compare(
    title: str, work: workloads.Workload, peers: dict, rate: int, steady_count: int
) -> dict[str, Figures]:
    print(f"\n{title}: {len(work.cards)} experts, {len(work.cases):,} requests")
    print(f"{'':22}{'with 32 callers':>20}{f'at {rate} a second':>30}")
    columns = ("CPU ms", "a second", "CPU ms", "median ms", "p99 ms", "answered", "right", "routable s", "MB")
    print(f"{'':22}" + "".join(f"{column:>10}" for column in columns).replace("routable", " routable"))
    results = {}
    for name, command in {ROUTER: None, **peers}.items():
        with Rig() as rig:
            collector = rig.collector()
            server = rig.start(command, measured=True) if command else rig.router(collector)
            it = results[name] = await measure(rig, server, work, rate, steady_count)
            saturated = f"{it.cpu_ms:10.2f}{it.rate:10,.0f}"
            steady = f"{it.steady_cpu_ms:10.2f}{it.steady.median_ms:10.2f}{it.steady.p99_ms:10.2f}"
            right = "" if name == PROXY else f"{it.right:.1%}"
            rest = f"{it.answered:10.1%}{right:>10}{it.routable_seconds:11.1f}{it.megabytes:10.0f}"
            print(f"{name:22}{saturated}{steady}{rest}", flush=True)
            if not command:
                server.process.terminate()
                server.process.wait()
                spans = sum(map(int, collector.output.read_text().splitlines()[1:])) / len(work.cases)
                note = f"The router was ready in {server.ready_seconds:.1f} s. It exported {spans:.2f} spans a request"
    print(f"{note}, and made {results[ROUTER].model_calls} model calls.")
    return results


async def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("suite", type=Path, nargs="?")
    suite = parser.parse_args().suite
    load_encoder(DEFAULT_MODEL)
    model = Path(hf_hub_download(DEFAULT_MODEL, TOKENIZER_FILE, local_files_only=True)).parent
    python = peer_python()

    peers = {
        PROXY: [sys.executable, HERE / "proxy.py"],
        SEMANTIC: [python, HERE / "peers/semantic_proxy.py", model],
    }
    work = workloads.low_tier(suite)
    low = await compare("Low tier", work, peers, rate=100, steady_count=min(600, len(work.cases) // 4))
    peers = {SUPERVISOR: [python, HERE / "peers/supervisor_proxy.py"]}
    chain = await compare("Three-step chain", workloads.chain(), peers, rate=25, steady_count=300)

    print(
        f"\nLow tier: {low[ROUTER].cpu_ms / low[PROXY].cpu_ms:.2f} times the CPU of a {PROXY} (target: at most 3)"
    )
    print(
        f"Low tier: {low[ROUTER].rate / low[SEMANTIC].rate:.2f} times the throughput of {SEMANTIC} (target: 4)"
    )
    print(
        f"Chain: {chain[ROUTER].rate / chain[SUPERVISOR].rate:.2f} times the throughput of {SUPERVISOR} (target: 3)"
    )


if __name__ == "__main__":
    uvloop.run(main())
