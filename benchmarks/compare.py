"""Measures the router beside a bare proxy and beside what a team would assemble instead, in one run.

    python benchmarks/compare.py [SUITE]

SUITE is a folder with experts.json and cases.jsonl. Without one, the examples' cards are used.
"""

import argparse
import asyncio
import math
import sys
from collections.abc import Awaitable, Sequence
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
# A shared machine's speed drifts by a quarter within seconds, so the contenders take turns at full load.
TURNS = 8
# Long enough for summaries to be written behind. Under a batch of spans may leave after the CPU is read.
SETTLE_SECONDS = 0.4


class Contender:
    def __init__(self, rig: Rig, server: Server, cards: list[dict]) -> None:
        self.server = server
        self.routable_seconds = rig.experts(server, cards).ready_seconds
        self.channel = grpc.aio.insecure_channel(server.address, wire.channel_options())
        self._stub = RouterServiceStub(self.channel)
        self.answers = []
        self.turns: list[Load] = []
        self.cpu_ms = self.steady_cpu_ms = 0.0
        self.steady: Load | None = None

    @property
    def rate(self) -> float:
        """Work that is left until after a turn still needs the core."""
        during_turns = sum(len(turn.replies) for turn in self.turns) / sum(
            turn.seconds for turn in self.turns
        )
        return min(during_turns, 1_000 / self.cpu_ms)

    async def send(self, text):
        return (await self._stub.Ask(AskRequest(text=text), timeout=120)).answer


async def with_cpu_ms(server: Server, load: Awaitable[Load]) -> tuple[Load, float]:
    before = server.cpu_seconds()
    sent = await load
    await asyncio.sleep(SETTLE_SECONDS)
    return sent, 1_000 * (server.cpu_seconds() - before)


async def measure(contenders: Sequence[Contender], texts: list[str], rate: int, steady_count: int) -> None:
    steady, full = texts[WARM_UP : WARM_UP + steady_count], texts[WARM_UP + steady_count :]
    for each in contenders:
        warm, _ = await with_cpu_ms(each.server, saturate(each.send, texts[:WARM_UP]))
        each.steady, cpu_ms = await with_cpu_ms(each.server, at_rate(each.send, steady, rate))
        each.steady_cpu_ms = cpu_ms / len(steady)
        each.answers += warm.replies + each.steady.replies
    size = math.ceil(len(full) / TURNS)
    for start in range(0, len(full), size):
        for each in contenders:
            turn, cpu_ms = await with_cpu_ms(each.server, saturate(each.send, full[start : start + size]))
            each.turns.append(turn)
            each.answers += turn.replies
            each.cpu_ms += cpu_ms / len(full)
    for each in contenders:
        await each.channel.close()


def show(name: str, it: Contender, work: workloads.Workload) -> None:
    names = {card["name"] for card in work.cards}
    answered = fmean(answer.text.partition("\n")[0] in names for answer in it.answers)  # by an expert
    right = fmean(answer.text == right for (_, right), answer in zip(work.cases, it.answers, strict=True))
    print(
        f"{name:22}{it.cpu_ms:10.2f}{it.rate:10,.0f}"
        f"{it.steady_cpu_ms:10.2f}{it.steady.median_ms:10.2f}{it.steady.p99_ms:10.2f}"
        f"{answered:10.1%}{'' if name == PROXY else f'{right:.1%}':>10}"
        f"{it.routable_seconds:11.1f}{it.server.megabytes():10.0f}"
    )


async def compare(
    title: str, work: workloads.Workload, peers: dict, rate: int, steady_count: int
) -> dict[str, Contender]:
    print(f"\n{title}: {len(work.cards)} experts, {len(work.cases):,} requests")
    print(f"{'':22}{'with 32 callers':>20}{f'at {rate} a second':>30}")
    columns = ("CPU ms", "a second", "CPU ms", "median ms", "p99 ms", "answered", "right", "routable s", "MB")
    print(
        f"{'':22}" + "".join(f"{column:>10}" for column in columns).replace("routable", " routable"),
        flush=True,
    )
    with Rig() as rig:
        collector = rig.collector()
        router = Contender(rig, rig.router(collector), work.cards)
        contenders = {ROUTER: router} | {
            name: Contender(rig, rig.start(command, measured=True), work.cards)
            for name, command in peers.items()
        }
        await measure(list(contenders.values()), [text for text, _ in work.cases], rate, steady_count)
        for name, each in contenders.items():
            show(name, each, work)
        router.server.process.terminate()
        router.server.process.wait()
        spans = sum(map(int, collector.output.read_text().splitlines()[1:])) / len(work.cases)
    print(
        f"The router was ready in {router.server.ready_seconds:.1f} s. It exported {spans:.2f} spans a request, "
        f"and made {sum(answer.model_calls for answer in router.answers)} model calls."
    )
    return contenders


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
