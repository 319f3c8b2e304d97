"""What choosing by expected cost saves against always using the dearest expert. It measures no time.

    python benchmarks/costs.py [REQUESTS]

Three idempotent experts share a capability behind a real router, over gRPC on loopback. Each call fails or
succeeds by a seeded draw of its own, and a failed call is paid for. Requests go one at a time at a set
rate, because a run of failures ejects an instance for some seconds, however many requests those hold.
"""

import asyncio
import logging
import random
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Sequence
from typing import Any

from expert_sdk import Answer, AsyncClient, Expert, ExpertServer, Task, expert
from router_service.server import serving
from router_service.settings import Settings

REQUESTS = 10_000
REQUESTS_A_SECOND = 100
# Name, cost level and success rate. The router's default prices for these levels are 0.001, 0.01 and 0.1.
EXPERTS = [("cheap", 1, 0.60), ("middle", 3, 0.85), ("dear", 5, 0.95)]


def seeded(name: str, cost_level: int, success_rate: float) -> Expert[Any]:
    luck = random.Random(name)

    @expert(name=name, capability="summarize", cost_level=cost_level, idempotent=True, latency_ms=10)
    async def summarize(task: Task) -> str:
        """Summarizes a report."""
        if luck.random() >= success_rate:
            raise RuntimeError("A seeded failure.")
        return "A summary."

    return summarize


async def answers_to(requests: int, named_expert: str | None) -> list[Answer]:
    with tempfile.TemporaryDirectory() as folder:
        settings = Settings.model_validate(
            {"listen": "127.0.0.1:0", "store": f"sqlite:///{folder}/router.db", "encoder": "none"}
        )
        async with (
            serving(settings) as router,
            ExpertServer([seeded(*each) for each in EXPERTS], router=router.address),
            AsyncClient(router.address) as client,
        ):
            answers, began = [], time.monotonic()
            for number in range(requests):
                await asyncio.sleep(began + number / REQUESTS_A_SECOND - time.monotonic())
                answers.append(await client.ask("Summarize the report", expert=named_expert))
            return answers


def report(policy: str, answers: Sequence[Answer]) -> float:
    """Prints a row, and returns the cost of a completed request."""
    completed = sum(answer.status == "completed" for answer in answers)
    cost = sum(answer.cost for answer in answers)
    calls = Counter(
        attempt.expert for answer in answers for step in answer.steps for attempt in step.attempts
    )
    spread = ", ".join(f"{calls[name]:,} {name}" for name, *_ in EXPERTS if calls[name])
    print(
        f"| {policy} | {completed / len(answers):.1%} | {cost / len(answers):.4f} | {cost / completed:.4f} | {spread} |"
    )
    return cost / completed


async def main(requests: int) -> None:
    logging.disable(logging.ERROR)  # The experts would log each seeded failure.
    print("| Policy | Completed | Cost a request | Cost a completed request | Calls |\n|---|---|---|---|---|")
    dearest = report("Always the dearest", await answers_to(requests, "dear"))
    routed = report("The router's choice", await answers_to(requests, None))
    print(f"\n{requests:,} requests each. Saved for each completed request: {1 - routed / dearest:.1%}")


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1]) if sys.argv[1:] else REQUESTS))
