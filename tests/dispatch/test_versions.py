"""Rollouts, through routers."""

import asyncio

import grpc
import pytest

from expert_sdk import BadInput, Declined, Result
from expert_sdk.v1.admin_pb2 import ListRolloutsRequest, UpdateRolloutRequest
from router_service.dispatch import rollout as policy
from tests.support.cluster import card, echo
from tests.support.load import steady_load
from tests.support.waiting import eventually

REFUND = "Refund invoice 1042"


def billing(version, function=echo):
    return card(function, "billing", version=version)


async def shown(router):
    [rollout] = (await router.admin.ListRollouts(ListRolloutsRequest())).rollouts
    return rollout


async def steer(router, **change):
    return (await router.admin.UpdateRollout(UpdateRolloutRequest(expert="billing", **change))).rollout


async def versions(router, count):
    answers = await asyncio.gather(*(router.client.ask(REFUND) for _ in range(count)))
    return [answer.steps[0].version for answer in answers]


async def with_two_versions(cluster, new=echo, **settings):
    router = await cluster.router(**settings)
    old = await cluster.serve(router, billing("1"))
    await cluster.serve(router, billing("2", new))
    return router, old


async def knows_both(router):
    await eventually(lambda: len(router.parts.registry.snapshot.experts.get("billing", ())) == 2)
    await router.parts.registry.routable()


async def test_a_new_version_gets_a_tenth_and_a_conversation_keeps_its_version_on_every_replica(cluster):
    first, _ = await with_two_versions(cluster)
    second = await cluster.router()
    await knows_both(second)

    async def version_for(router, number):
        return (await router.client.ask(REFUND, conversation=f"talk-{number}")).steps[0].version

    here, there = [
        await asyncio.gather(*(version_for(each, n) for n in range(100))) for each in (first, second)
    ]

    assert here == there
    assert 5 <= here.count("2") <= 15


async def test_a_good_version_is_promoted_in_stages(cluster, monkeypatch):
    monkeypatch.setattr(policy, "STAGES", {10: 5, 25: 15, 50: 40})
    router, _ = await with_two_versions(cluster, rollout_stage_seconds=0.2)
    shares = []
    while (rollout := await shown(router)).state == "rolling":
        shares.append(rollout.percent)
        await versions(router, 10)

    assert (list(dict.fromkeys(shares)), rollout.state) == ([10, 25, 50], "promoted")
    assert set(await versions(router, 20)) == {"2"}


async def fail(task):
    raise RuntimeError("A bad release.")


async def overcharge(task):
    return Result("Done.", cost=1.0)


@pytest.mark.parametrize(("new", "why"), [(fail, "failed"), (overcharge, "costs 1 a call")])
async def test_a_bad_version_is_rolled_back_by_itself(cluster, new, why):
    router, _ = await with_two_versions(cluster, new)

    async def is_settled():
        await versions(router, 40)
        return (await shown(router)).state != "rolling"

    await eventually(is_settled)

    rollout = await shown(router)
    assert (rollout.state, rollout.percent) == ("rolled_back", 0)
    assert why in rollout.reason
    assert set(await versions(router, 50)) == {"1"}


async def test_replicas_add_up_their_counts_and_a_restart_loses_nothing(cluster_on_each_store):
    cluster = cluster_on_each_store
    first, _ = await with_two_versions(cluster)
    await steer(first, percent=50)
    second = await cluster.router()
    await knows_both(second)

    seen = await versions(first, 20) + await versions(second, 20)
    await shown(first)
    await shown(second)
    await second.stop()
    rollout = await shown(await cluster.router())

    assert (rollout.state, rollout.percent) == ("held", 50)
    assert (rollout.stable_tally.calls, rollout.candidate_tally.calls) == (seen.count("1"), seen.count("2"))


async def test_an_operator_sets_promotes_and_rolls_back(cluster):
    router, _ = await with_two_versions(cluster)
    for change, state, served in [
        ({"percent": 0}, "held", {"1"}),
        ({"promote": True}, "promoted", {"2"}),
        ({"roll_back": True}, "rolled_back", {"1"}),
        ({"percent": 50}, "held", {"1", "2"}),
    ]:
        assert (await steer(router, **change)).state == state
        assert set(await versions(router, 30)) == served
    for change, words in [({"percent": 101}, "from 0 to 100"), ({}, "Set one of")]:
        with pytest.raises(grpc.RpcError, match=words):
            await steer(router, **change)
    with pytest.raises(grpc.RpcError, match="weather has no rollout"):
        await router.admin.UpdateRollout(UpdateRolloutRequest(expert="weather", promote=True))


async def test_a_rolling_update_does_not_leave_the_last_old_instance_with_most_of_the_load(cluster):
    router = await cluster.router()
    replaced, _ = [await cluster.serve(router, billing("1")) for _ in range(2)]
    await cluster.serve(router, billing("2"))
    assert (await shown(router)).percent == 10

    await replaced.stop()
    await versions(router, 1)

    assert (await shown(router)).percent == 50


async def test_a_rolling_update_has_no_gap_on_either_replica(cluster):
    first = await cluster.router(heartbeat_seconds=0.5)
    old = await cluster.serve(first, billing("1"), drain_seconds=10)
    await cluster.serve(first, billing("2"))
    second = await cluster.router(heartbeat_seconds=0.5)
    await knows_both(second)

    async with (
        steady_load(lambda: first.client.ask(REFUND), callers=2) as here,
        steady_load(lambda: second.client.ask(REFUND), callers=2) as there,
    ):
        await there.more(10)
        await old.stop()
        await there.more(20)

    async def is_promoted():
        return (await shown(second)).state == "promoted"

    assert not here.not_completed + there.not_completed
    assert {answer.steps[0].version for answer in there[-10:]} == {"2"}
    await eventually(is_promoted)


async def capabilities_for(router, text):
    return [step.capability for step in (await router.client.ask(text)).steps]


@pytest.mark.parametrize(("greedy", "change"), [("2", "roll_back"), ("1", "promote")])
async def test_a_version_with_no_traffic_has_no_say_in_routing_on_any_replica(cluster, greedy, change):
    first, second, rain = await cluster.router(), await cluster.router(), "Will it rain in Rome?"
    await cluster.serve(first, card(echo, "weather"))
    for version in "12":
        keywords = ["rain"] if version == greedy else []
        await cluster.serve(first, card(echo, "billing", version=version, keywords=keywords))
    await knows_both(second)
    assert await capabilities_for(second, rain) == ["billing"]

    async def second_agrees():
        return await capabilities_for(second, rain) == ["weather"]

    await steer(first, **{change: True})

    assert await capabilities_for(first, rain) == ["weather"]
    assert await capabilities_for(await cluster.router(), rain) == ["weather"]
    await eventually(second_agrees)
    await steer(first, percent=50)
    assert await capabilities_for(first, rain) == ["billing"]


async def test_a_new_version_becomes_the_fallback_when_it_is_promoted(cluster):
    router = await cluster.router()
    await cluster.serve(router, billing("1"))
    await cluster.serve(router, card(echo, "billing", version="2", fallback=True))
    assert (await router.client.ask("Zorblax the quux")).status == "out_of_scope"

    await steer(router, promote=True)

    assert [step.version for step in (await router.client.ask("Zorblax the quux")).steps] == ["2"]


def refusing(error, word=""):
    async def work(task):
        if word in task.text:
            raise error("No.")
        return "Done."

    return work


@pytest.mark.parametrize(
    "new",
    [
        billing("2", refusing(BadInput)),
        billing("2", refusing(Declined)),
        card(echo, "billing", version="2", input_schema={"type": "object", "required": ["id"]}),
    ],
    ids=["bad input", "declined", "schema"],
)
async def test_a_version_that_refuses_what_the_old_one_takes_is_rolled_back(cluster, new):
    router = await cluster.router()
    await cluster.serve(router, billing("1"))
    await cluster.serve(router, new)
    await steer(router, percent=50)

    await versions(router, 100)

    assert (await shown(router)).state == "rolled_back"


@pytest.mark.parametrize("error", [BadInput, Declined])
async def test_input_that_both_versions_refuse_is_held_against_neither(cluster, error):
    router = await cluster.router()
    for version in "12":
        await cluster.serve(router, billing(version, refusing(error, "junk")))

    async def ask(text, talk):
        return await router.client.ask(text, expert="billing", conversation=f"talk-{talk}")

    good = await asyncio.gather(*(ask(REFUND, talk) for talk in range(60)))
    on_trial = [answer.steps[0].version for answer in good].index("2")
    for _ in range(30):
        await ask("junk", on_trial)
    await asyncio.gather(*(ask("junk", talk) for talk in range(60)))

    rollout = await shown(router)
    assert rollout.state == "rolling"
    for tally in (rollout.stable_tally, rollout.candidate_tally):
        assert tally.calls == 2 * tally.failures > 0
    assert not any(track.breaker.tripped for track in router.parts.picker.tracks.values())


@pytest.mark.parametrize(("change", "gone", "left"), [("roll_back", "1", "2"), ("promote", "2", "1")])
async def test_a_rollout_says_who_serves_when_the_chosen_version_has_no_instance(cluster, change, gone, left):
    router = await cluster.router()
    servers = {version: await cluster.serve(router, billing(version)) for version in "12"}
    assert "no instance" not in (await steer(router, **{change: True})).reason
    await servers[gone].stop()
    await eventually(lambda: len(router.parts.registry.snapshot.experts["billing"]) == 1)

    for rollout in (await steer(router, **{change: True}), await shown(router)):
        assert rollout.reason.endswith(
            f"by local. Version {gone} has no instance, so version {left} serves every request."
        )
    assert set(await versions(router, 5)) == {left}

    await servers[left].stop()
    await eventually(lambda: not router.parts.registry.snapshot.experts["billing"][0].leases)
    assert (await shown(router)).reason.endswith("by local. No version has an instance.")
