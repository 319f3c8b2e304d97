"""Breakers and operators' switches, through a router."""

import asyncio
import time

import grpc
import pytest

from expert_sdk.v1 import admin_pb2 as admin
from router_service.dispatch import breakers
from router_service.routing.fitting import Fitter
from tests.support.cluster import card, echo
from tests.support.waiting import eventually

REFUND = "Refund invoice 1042"


class Flaky:
    def __init__(self, failing=True):
        self.failing, self.calls = failing, 0

    async def work(self, task):
        self.calls += 1
        if self.failing:
            raise RuntimeError("Broken.")
        return "mended"


async def listed(router):
    return {
        each.card.name: each for each in (await router.admin.ListExperts(admin.ListExpertsRequest())).experts
    }


async def test_a_failing_instance_is_ejected_and_comes_back_through_a_trial(cluster, monkeypatch, caplog):
    monkeypatch.setattr(breakers, "FIRST_REST_SECONDS", 3600)
    router, flaky = await cluster.router(), Flaky()
    bad = await cluster.serve(router, card(flaky.work, "billing", idempotent=True))
    await cluster.serve(router, card(echo, "billing", idempotent=True))

    answers = [await router.client.ask(REFUND) for _ in range(60)]

    assert ({answer.status for answer in answers}, flaky.calls) == ({"completed"}, 5)
    ejected = [each.id for each in (await listed(router))["billing"].instances if each.ejected]
    assert ejected == [bad.instance_id]
    assert "An instance was ejected." in caplog.messages

    flaky.failing = False
    instance = router.parts.instances.of(router.parts.registry.leases.live[bad.instance_id])
    instance.breakers["billing", "1"]._next_trial = 0  # The hour has passed.
    texts = [(await router.client.ask(REFUND)).text for _ in range(40)]
    assert texts.count("mended") > 1
    assert "An instance is back." in caplog.messages


async def test_one_failing_expert_does_not_eject_its_neighbours_in_the_process(cluster):
    router = await cluster.router()
    await cluster.serve(router, card(Flaky().work, "billing"), card(echo, "weather"))
    await cluster.serve(router, card(echo, "dear_weather", "weather", cost_level=5))

    for _ in range(6):
        await router.client.ask(REFUND)

    assert (await router.client.ask("Check the weather")).steps[0].expert == "weather"
    experts = await listed(router)
    assert [experts[name].instances[0].ejected for name in ("billing", "weather")] == [True, False]


async def test_a_tripped_experts_work_goes_to_a_peer_until_a_trial_succeeds(cluster, monkeypatch):
    monkeypatch.setattr(breakers, "FIRST_REST_SECONDS", 1)
    router, flaky = await cluster.router(), Flaky()
    await cluster.serve(
        router, card(flaky.work, "cheap", "billing"), card(echo, "dear", "billing", cost_level=5)
    )
    for _ in range(10):
        await router.client.ask(REFUND, expert="cheap")
    assert (await listed(router))["cheap"].state == "tripped"

    experts = [(await router.client.ask(REFUND)).steps[0].expert for _ in range(10)]
    assert experts.count("dear") >= 8

    async def is_back():
        return (await router.client.ask(REFUND)).text == "mended"

    flaky.failing = False
    await eventually(is_back)
    assert (await listed(router))["cheap"].state == "ready"
    assert await is_back()


async def test_a_lone_expert_is_still_tried(cluster):
    router, flaky = await cluster.router(), Flaky()
    await cluster.serve(router, card(flaky.work, "billing"))
    for _ in range(12):
        await router.client.ask(REFUND)
    assert (await listed(router))["billing"].state == "tripped"

    flaky.failing = False

    assert (await router.client.ask(REFUND)).text == "mended"
    assert (await listed(router))["billing"].state == "ready"


async def test_an_operators_switch_holds_on_every_replica_and_after_a_restart(cluster):
    first, second = await cluster.router(), await cluster.router()
    await cluster.serve(second, card(echo, "cheap", "billing"), card(echo, "dear", "billing", cost_level=3))

    async def is_off(router):
        return "cheap" in (experts := await listed(router)) and experts["cheap"].state == "off"

    await second.admin.UpdateExpert(admin.UpdateExpertRequest(name="cheap", enabled=False))
    assert (await second.client.ask(REFUND)).steps[0].expert == "dear"
    assert "switched it off" in (await second.client.ask(REFUND, expert="cheap")).steps[0].problem
    await eventually(lambda: is_off(first))
    await first.stop()
    restarted = await cluster.router()
    assert await is_off(restarted)

    await restarted.admin.UpdateExpert(admin.UpdateExpertRequest(name="cheap", enabled=True))
    assert (await restarted.client.ask(REFUND)).steps[0].expert == "cheap"


async def test_an_expert_can_be_asked_as_soon_as_it_is_listed(cluster, monkeypatch):
    router, fit = await cluster.router(), Fitter.fit
    monkeypatch.setattr(Fitter, "fit", lambda *arguments: time.sleep(0.3) or fit(*arguments))
    registering = asyncio.create_task(cluster.serve(router, card(echo, "billing")))

    await eventually(lambda: listed(router))

    assert (await router.client.ask(REFUND)).status == "completed"
    await registering


async def test_an_expert_is_removed_only_once_it_has_stopped(cluster):
    router, removal = await cluster.router(), admin.RemoveExpertRequest(name="billing")
    instance = await cluster.serve(router, card(echo, "billing"))
    with pytest.raises(grpc.RpcError, match="Stop them first"):
        await router.admin.RemoveExpert(removal)
    await instance.stop()
    assert (await router.client.ask(REFUND)).steps[0].problem_code == "unavailable"

    await router.admin.RemoveExpert(removal)

    assert not await listed(router)
    assert (await router.client.ask(REFUND)).status == "out_of_scope"
    with pytest.raises(grpc.RpcError, match="no expert named billing"):
        await router.admin.RemoveExpert(removal)
