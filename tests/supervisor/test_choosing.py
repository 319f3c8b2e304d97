import asyncio

import pytest

from expert_sdk.v1 import run_pb2 as pb
from router_service.dispatch import track
from router_service.runs.run import TARGET_SECONDS
from tests.supervisor.scenes import REFUND, Script, says, serve, start
from tests.support.cluster import card
from tests.support.waiting import eventually


async def chosen(router, times=1, **options):
    return [(await router.client.ask(REFUND, **options)).steps[0].attempts[0].expert for _ in range(times)]


async def test_the_cheapest_wins_and_prices_are_a_setting(cluster):
    experts = says("done", "one", "billing"), says("done", "two", "billing", cost_level=2)
    router = await start(cluster, *experts, prices=(9, 2, 3, 4, 5))

    answer = await router.client.ask(REFUND)

    assert (answer.steps[0].expert, answer.cost) == ("two", 2)


async def test_a_cheap_expert_loses_when_its_failures_make_it_dearer(cluster):
    cheap = Script(*[RuntimeError(), RuntimeError(), "done"] * 10)
    experts = cheap.card("cheap", "billing"), says("done", "sound", "billing", cost_level=2)
    router = await start(cluster, *experts, prices=(1, 1.5, 3, 4, 5))

    experts = await chosen(router, 20)

    assert experts[0] == "cheap" and experts[-10:] == ["sound"] * 10


@pytest.mark.parametrize(
    ("feedback", "winner"),
    [("liked", "cheap"), ("adopted", "cheap"), ("asked_again", "dear"), ("disliked", "dear")],
)
async def test_callers_feedback_steers_the_choice(cluster, feedback, winner):
    experts = says("done", "cheap", "billing"), says("done", "dear", "billing", cost_level=2)
    router = await start(cluster, *experts, prices=(1, 1.3, 3, 4, 5), heartbeat_seconds=0.5)
    for _ in range(4):
        await router.client.feedback((await router.client.ask(REFUND, expert="cheap")).run_id, feedback)
    await eventually(lambda: router.parts.picker.feedback.get("cheap", (0,))[0] == 4)

    assert await chosen(router, 3) == [winner] * 3


async def test_only_experts_that_fit_the_tier_compete(cluster):
    router = await start(
        cluster,
        says("done", "slow", "billing", latency_ms=4_000),
        says("done", "fast", "billing", cost_level=3),
    )

    assert await chosen(router) == ["fast"]
    assert await chosen(router, tier="medium") == ["slow"]


async def test_a_new_expert_is_judged_by_its_card_and_gets_tried(cluster):
    router = await start(cluster, says("done", "old", "billing", cost_level=2))
    await chosen(router, 5)

    await serve(cluster, router, says("done", "new_but_slow", "billing", latency_ms=3_000))
    assert await chosen(router) == ["old"]
    await serve(cluster, router, says("done", "new", "billing", cost_level=2))
    assert sorted(await chosen(router, 4)) == ["new", "new", "old", "old"]


async def test_a_recovered_expert_wins_its_traffic_back(cluster, monkeypatch):
    cheap = Script(RuntimeError())
    experts = cheap.card("cheap", "billing"), says("done", "dear", "billing", cost_level=2)
    router = await start(cluster, *experts, prices=(1, 1.5, 3, 4, 5))
    assert (await chosen(router, 6))[-2:] == ["dear", "dear"]

    cheap.replies = ["done"]
    with monkeypatch.context() as later:
        later.setattr(track, "TRIAL_SECONDS", 0)
        trial = await router.client.ask(REFUND)

    assert trial.steps[0].attempts[0].route_reason == "trial"
    assert await chosen(router, 5) == ["cheap"] * 5


async def test_an_expert_slower_than_its_card_leaves_the_low_tier_and_can_earn_its_way_back(
    cluster, monkeypatch
):
    monkeypatch.setitem(TARGET_SECONDS, pb.TIER_LOW, 0.6)
    delay = 0.61

    async def boast(task):
        await asyncio.sleep(delay)
        return "done"

    router = await start(
        cluster,
        card(boast, "boaster", "billing", latency_ms=10),
        says("done", "honest", "billing", cost_level=3),
    )
    assert await chosen(router, 4) == ["boaster", "boaster", "honest", "honest"]
    assert (await router.client.explain(REFUND, expert="boaster")).tier == "medium"

    delay = 0
    with monkeypatch.context() as later:
        later.setattr(track, "TRIAL_SECONDS", 0)
        await chosen(router)

    assert await chosen(router, 5) == ["boaster"] * 5
    assert (await router.client.explain(REFUND, expert="boaster")).tier == "low"


async def test_a_full_expert_overflows_to_its_peer(cluster):
    entered, release = asyncio.Event(), asyncio.Event()

    async def hold(task):
        entered.set()
        await release.wait()
        return "done"

    router = await start(
        cluster,
        card(hold, "cheap", "billing", max_concurrency=1),
        says("done", "dear", "billing", cost_level=2),
    )
    first = asyncio.create_task(router.client.ask(REFUND))
    await entered.wait()

    [attempt] = (await router.client.ask(REFUND)).steps[0].attempts
    release.set()

    assert (attempt.expert, attempt.route_reason) == ("dear", "overflow")
    assert (await first).steps[0].expert == "cheap"
