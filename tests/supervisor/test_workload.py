import asyncio
import random
import statistics

from tests.supervisor.scenes import CHAIN, NONSENSE, REFUND, start
from tests.support.cluster import card, echo

WORKLOAD = [
    (REFUND, {}, "completed"),
    ("Translate hello into French", {}, "completed"),
    (CHAIN, {}, "completed"),
    ("Refund invoice 1042, and also check the weather", {}, "completed"),
    ("Will it rain tomorrow?", {"critical": True}, "completed"),
    (NONSENSE, {}, "out_of_scope"),
]
ROUNDS = 25


async def test_a_mixed_workload_succeeds_cheaply_on_a_flaky_expert(cluster, record_property):
    luck = random.Random(1)

    async def flaky(task):
        if luck.random() < 0.3:
            raise RuntimeError("It broke.")
        return await echo(task)

    router = await start(
        cluster,
        card(flaky, "cheap_billing", "billing", idempotent=True),
        card(echo, "dear_billing", "billing", cost_level=5),
        card(echo, "weather", idempotent=True),
        card(echo, "other_weather", "weather", idempotent=True),
        card(echo, "translate"),
        card(echo, "writer"),
    )

    answers = []
    for _ in range(ROUNDS):
        answers += await asyncio.gather(
            *(router.client.ask(text, **options) for text, options, _ in WORKLOAD)
        )

    right = [answer.status == status for answer, (*_, status) in zip(answers, WORKLOAD * ROUNDS, strict=True)]
    milliseconds = [1_000 * answer.duration for answer in answers]
    report = {
        "success_rate": statistics.mean(right),
        "median_ms": round(statistics.median(milliseconds), 1),
        "p95_ms": round(statistics.quantiles(milliseconds, n=20)[-1], 1),
        "mean_cost": round(statistics.mean(answer.cost for answer in answers), 5),
    }
    print(report)
    for name, value in report.items():
        record_property(name, value)
    assert report["success_rate"] == 1
    always_dearest = 2 * 0.1 / len(WORKLOAD)
    assert report["mean_cost"] < always_dearest / 2
    for answer in answers:
        assert round(sum(each.cost for step in answer.steps for each in step.attempts), 9) == answer.cost
        assert answer.route_reason and answer.route_detail
        assert all(step.route_reason and step.route_detail for step in answer.steps)
