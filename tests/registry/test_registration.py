import asyncio
import zlib

import grpc
import numpy as np
import pytest

from expert_sdk.v1 import admin_pb2 as admin
from expert_sdk.v1.card_pb2 import Card
from expert_sdk.v1.registry_pb2 import HeartbeatRequest
from router_service.errors import SetupError
from router_service.routing.encoders import EncoderError
from tests.support.cluster import EXAMPLES, card, echo
from tests.support.durable import instances_of, until_routable
from tests.support.processes import free_port
from tests.support.waiting import eventually


def beat(id, name="billing", secret="s" * 16, draining=False, **fields):
    usual = {"description": f"Handles {name}.", "examples": EXAMPLES.get(name, ())}
    return HeartbeatRequest(
        instance_id=id,
        address=f"127.0.0.1:{free_port()}",
        secret=secret,
        draining=draining,
        cards=[Card(name=name, **usual | fields)],
    )


async def refused(call):
    with pytest.raises(grpc.aio.AioRpcError) as error:
        await call
    return error.value.code().name, error.value.details()


async def test_the_first_reply_means_routable_and_silence_ends_the_lease(cluster, caplog):
    router = await cluster.router(heartbeat_seconds=0.3)

    reply = await router.registry.Heartbeat(beat("one"))

    assert (reply.interval.ToMilliseconds(), instances_of(router, "billing")) == (300, 1)
    assert (await router.client.explain("Refund invoice 1042")).steps[0].capability == "billing"
    await eventually(lambda: not instances_of(router, "billing"))
    [silent] = [record.fields for record in caplog.records if record.msg == "An instance went silent."]
    assert (silent["instance"], silent["experts"]) == ("one", ["billing"])


async def test_a_lesson_can_be_taught_at_once_on_another_replica_and_changes_are_logged(cluster, caplog):
    here, there = await cluster.router(), await cluster.router()
    await cluster.serve(here, card(echo, "billing"))
    await here.admin.UpdateExpert(admin.UpdateExpertRequest(name="billing", enabled=True))
    caplog.set_level("INFO", "router_service.service.operating")

    taught = await there.admin.Teach(admin.TeachRequest(capability="billing", text="Zorblax the quux"))
    await there.admin.UpdateExpert(admin.UpdateExpertRequest(name="billing", enabled=False))

    assert [record.fields for record in caplog.records] == [
        {"operator": "local", "lesson": taught.lesson.id, "capability": "billing"},
        {"operator": "local", "expert": "billing", "enabled": False},
    ]


async def test_an_id_is_renewed_or_ended_only_with_its_own_secret(cluster):
    router = await cluster.router()
    await router.registry.Heartbeat(beat("one"))

    for draining in (False, True):
        code, _ = await refused(router.registry.Heartbeat(beat("one", secret="t" * 16, draining=draining)))
        assert (code, instances_of(router, "billing")) == ("ALREADY_EXISTS", 1)


async def test_an_old_instance_that_leaves_late_does_not_touch_its_successor(cluster):
    router = await cluster.router()
    old, new = beat("old"), beat("new")
    new.address = old.address
    for each in (old, new):
        await router.registry.Heartbeat(each)

    old.draining = True
    for _ in range(2):
        await router.registry.Heartbeat(old)

    assert list(router.parts.registry.leases.live) == ["new"]


@pytest.mark.parametrize(
    ("settings", "second", "code", "words"),
    [
        ({}, {"capability": "weather"}, "ALREADY_EXISTS", "taken by a live expert"),
        ({"max_instances": 1}, {}, "RESOURCE_EXHAUSTED", "max_instances"),
        ({"max_experts": 1}, {"name": "weather"}, "RESOURCE_EXHAUSTED", "max_experts"),
    ],
)
async def test_a_registration_that_does_not_fit_is_refused(cluster, settings, second, code, words):
    router = await cluster.router(**settings)
    await router.registry.Heartbeat(beat("one"))

    found, message = await refused(router.registry.Heartbeat(beat("two", **second)))

    assert found == code and words in message
    assert list(router.parts.registry.leases.live) == ["one"]


async def test_both_sides_of_an_overlap_are_warned_in_their_replies(cluster):
    router = await cluster.router()
    first = beat("one")
    assert not (await router.registry.Heartbeat(first)).warnings

    second = await router.registry.Heartbeat(beat("two", "refunds", examples=EXAMPLES["billing"]))
    bystander = await router.registry.Heartbeat(beat("three", "weather"))

    for reply in (second, await router.registry.Heartbeat(first)):
        assert any("billing" in text and "refunds" in text and "overlaps" in text for text in reply.warnings)
    assert not bystander.warnings


async def test_instances_that_differ_take_the_safer_card(cluster):
    router = await cluster.router()
    await router.registry.Heartbeat(beat("old", requires_approval=True))
    await router.registry.Heartbeat(beat("new", idempotent=True))

    [expert] = router.parts.registry.snapshot.experts["billing"]

    assert (expert.requires_approval, expert.idempotent) == (True, False)


async def test_lessons_and_operators_settings_reach_a_replica_and_survive_a_restart(cluster_on_each_store):
    cluster, text = cluster_on_each_store, "Zorblax the quux"
    first, replica = await cluster.router(), await cluster.router()
    await cluster.serve(first, card(echo, "billing"), card(echo, "weather"))

    async def knows(router):
        capabilities = [step.capability for step in (await router.client.explain(text)).steps]
        billing = router.parts.registry.snapshot.experts.get("billing")
        return capabilities == ["weather"] and billing[0].requires_approval

    assert not await knows(first)
    await first.admin.Teach(admin.TeachRequest(capability="weather", text=text))
    await first.admin.UpdateExpert(admin.UpdateExpertRequest(name="billing", requires_approval=True))

    assert await knows(first)
    await eventually(lambda: knows(replica))
    await asyncio.gather(first.stop(), replica.stop())
    assert await knows(await cluster.router())


class CountingEncoder:
    name = identity = "counting"
    quick = True

    def __init__(self):
        self.texts = []

    def encode(self, texts):
        self.texts += texts
        rows = [np.random.default_rng(zlib.crc32(text.encode())).normal(size=(1, 16)) for text in texts]
        return [row.astype(np.float32) for row in rows]


async def test_a_restarted_router_knows_its_experts_at_once_and_encodes_nothing_again(
    cluster_on_each_store, monkeypatch
):
    cluster, encoder = cluster_on_each_store, CountingEncoder()
    monkeypatch.setattr("router_service.service.router.load_encoder", lambda _: encoder)
    first = await cluster.router()
    await cluster.serve(first, card(echo, "billing"), card(echo, "weather"))
    await first.stop()
    assert any("invoice" in text for text in encoder.texts)
    encoder.texts.clear()

    # It is on another port, so no heartbeat can have told it.
    second = await cluster.router()

    assert encoder.texts == []
    assert (await second.client.ask("Refund invoice 1042")).text == "did: Refund invoice 1042"


async def test_a_lease_from_long_ago_is_not_dialled_after_a_restart(cluster):
    first = await cluster.router()
    await first.registry.Heartbeat(beat("one"))
    replica = await cluster.router()
    await until_routable(replica, "billing")
    await first.stop()
    await replica.parts.database.write(lambda c: c.exec_driver_sql("UPDATE leases SET seen = seen - 3600"))
    await replica.stop()

    later = await cluster.router()

    assert instances_of(later, "billing") == 0
    assert (await later.client.ask("Refund invoice 1042")).route_reason == "unavailable"


async def test_while_the_encoder_fails_new_cards_are_told_to_retry_and_known_ones_go_on(cluster, monkeypatch):
    def fail(texts):
        raise EncoderError("The encoder is away.")

    encoder, newcomer = CountingEncoder(), beat("new", "weather")
    monkeypatch.setattr("router_service.service.router.load_encoder", lambda _: encoder)
    router = await cluster.router()
    await cluster.serve(router, card(echo, "billing"))
    encoder.encode = fail

    code, message = await refused(router.registry.Heartbeat(newcomer))

    assert code == "UNAVAILABLE" and "encoder" in message
    assert (await router.client.ask("Refund invoice 1042")).status == "completed"
    await eventually(lambda: not router.parts.registry.leases.unsaved_cards)
    with pytest.raises(SetupError, match="encoder"):
        await cluster.router()
    del encoder.encode
    await cluster.serve(router, card(echo, "writer"))  # The SDK retries until it is taken.
    assert (await router.client.explain("Check the weather")).steps[0].capability == "weather"


async def test_require_approval_matches_whatever_the_case(cluster):
    router = await cluster.router(require_approval=["Billing", "pay*"])
    await cluster.serve(router, card(echo, "billing"), card(echo, "acme", "Payouts"), card(echo, "weather"))

    answers = [await router.client.ask("Do it", expert=name) for name in ("billing", "acme", "weather")]

    assert [answer.status for answer in answers] == ["awaiting_approval", "awaiting_approval", "completed"]
