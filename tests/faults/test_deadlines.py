"""Deadlines that are absent, huge or nearly over, and a caller who abuses them."""

import asyncio

from expert_sdk import BadInput
from expert_sdk.v1.router_pb2 import AskRequest
from tests.support.cluster import card
from tests.support.leftovers import idle, watched_router
from tests.support.load import outcome_of, steady_load
from tests.support.waiting import eventually

REFUND = "Refund invoice 1042"
CHAIN = [{"capability": "billing"}, {"capability": "weather", "after": ["1"]}]


async def time_left(task):
    left = task.time_left
    await asyncio.sleep(task.data or 0)
    return str(left)


async def test_every_hop_has_a_finite_and_shrinking_budget(cluster):
    async with watched_router(cluster) as (router, serve):
        await serve(card(time_left, "billing"), card(time_left, "weather"))
        for timeout, least, most in [(None, 60, 121), (30, 1, 30), (10**8, 80_000, 87_000)]:
            reply = await router.raw.Ask(AskRequest(text=REFUND), timeout=timeout)
            assert least < float(reply.answer.text) < most

        # gRPC rounds a timeout by up to 3%, so the first step takes longer than that.
        chain = await router.client.ask(REFUND, plan=CHAIN, data=0.4, timeout=9)
        first, second = (float(step.text) for step in chain.steps)
        assert second < first < 9


async def test_a_hung_expert_is_cancelled_at_the_deadline_and_nothing_starts_after(cluster):
    events = []

    async def hang(task):
        try:
            await asyncio.Event().wait()
        finally:
            events.append("cancelled")

    async with watched_router(cluster, timeout_seconds=1.5) as (router, serve):
        await serve(
            card(hang, "billing", idempotent=True), card(lambda task: events.append("later"), "weather")
        )

        answer = await router.client.ask(REFUND, plan=CHAIN)

        assert (answer.status, answer.steps[0].problem_code) == ("failed", "out_of_time")
        assert [len(step.attempts) for step in answer.steps] == [1, 0]
        await eventually(lambda: events)
    assert events == ["cancelled"]


async def test_an_expert_that_always_hangs_is_taken_out(cluster):
    async def hang(task):
        await asyncio.Event().wait()

    async with watched_router(cluster, timeout_seconds=0.8) as (router, serve):
        await serve(card(hang, "billing"))
        # Its own timeouts make it look slow, which must not make the next ones look unfair.
        async with steady_load(lambda: router.client.ask(REFUND), callers=4):
            await eventually(lambda: router.parts.picker.tracks["billing", "1"].breaker.tripped)


async def test_bad_input_and_tiny_deadlines_harm_nobody_else(cluster):
    async def billing(task):
        if task.data == "nonsense":
            raise BadInput("That is no invoice.")
        # Like much real code, it fails by itself when time is short.
        await asyncio.wait_for(asyncio.sleep(1 if task.data else 0), task.time_left * 0.9)
        return "Refunded."

    async with watched_router(cluster) as (router, serve):
        await serve(card(billing, "billing"))
        ask = router.client.ask
        for timeout in (0.001, 0.025, 0.1, 0.3):
            await asyncio.gather(*(outcome_of(ask(REFUND, data="slow", timeout=timeout)) for _ in range(12)))
        for _ in range(12):
            assert (await ask(REFUND, data="nonsense")).status == "needs_input"
        await idle(router)

        [lease] = router.parts.registry.leases.live.values()
        assert not router.parts.instances.of(lease).is_ejected(("billing", "1"))
        assert router.parts.picker.tracks["billing", "1"].calls == 0
        assert (await ask(REFUND)).text == "Refunded."
