import asyncio

import pytest

from expert_sdk.v1.router_pb2 import AskRequest
from tests.support.durable import Worker, count_rows, refusal, serve, until_ended, until_routable
from tests.support.waiting import eventually

REFUND = "Refund invoice 1042"


async def test_one_id_sent_at_once_to_two_replicas_is_one_run(cluster_on_each_store):
    cluster, billing = cluster_on_each_store, Worker("billing", held=True)
    here, there = await cluster.router(), await cluster.router()
    await serve(cluster, here, billing)
    await until_routable(there, "billing")

    asks = asyncio.gather(*(router.client.ask(REFUND, request_id="order-7") for router in (here, there) * 6))
    await billing.called()
    billing.let_go()
    answers = [*await asks, await there.client.ask(REFUND, request_id="order-7", tier="high")]

    assert {(answer.run_id, answer.status, answer.text) for answer in answers} == {
        (answers[0].run_id, "completed", f"billing did: {REFUND}")
    }
    assert (len(billing.tasks), await count_rows(here, "runs")) == (1, 1)


async def test_an_id_with_other_content_is_an_error(cluster):
    router, billing = await cluster.router(), Worker("billing")
    await serve(cluster, router, billing)
    await router.client.ask(REFUND, request_id="order-7")

    for text, other in [("Refund invoice 9", {}), (REFUND, {"data": {"sum": 9}}), (REFUND, {"user": "bo"})]:
        code, message = await refusal(router.client.ask(text, request_id="order-7", **other))
        assert code == "ALREADY_EXISTS" and "request_id" in message
    assert len(billing.tasks) == 1


async def test_a_repeat_may_spell_its_data_another_way(cluster):
    router, billing = await cluster.router(), Worker("billing")
    await serve(cluster, router, billing)

    first, again = [
        (await router.raw.Ask(AskRequest(text=REFUND, request_id="order-7", data=data))).answer
        for data in ('{"a":[1,2],"b":{"c":"é","d":0}}', '{ "b": {"d": 0, "c": "\\u00e9"},\n"a": [1, 2] }')
    ]

    assert (again.run_id, len(billing.tasks)) == (first.run_id, 1)
    other = {"a": [2, 1], "b": {"c": "é", "d": 0}}
    assert (await refusal(router.client.ask(REFUND, request_id="order-7", data=other)))[0] == "ALREADY_EXISTS"


async def test_a_repeat_of_a_paused_request_is_the_same_question(cluster):
    router, billing = await cluster.router(), Worker("billing", requires_approval=True)
    await serve(cluster, router, billing)

    first, again = [await router.client.ask(REFUND, request_id="order-7") for _ in range(2)]
    assert (again.run_id, again.open_approvals) == (first.run_id, first.open_approvals)
    await router.client.approve(first.run_id)
    await until_ended(router, first.run_id)

    events = [event async for event in router.client.stream(REFUND, request_id="order-7")]
    assert (events[-1].answer.run_id, events[-1].answer.status) == (first.run_id, "completed")
    assert len(billing.tasks) == 1


async def test_a_repeat_after_the_caller_went_away_does_not_call_the_expert_again(cluster):
    router, billing = await cluster.router(), Worker("billing", held=True)
    await serve(cluster, router, billing)
    ask = asyncio.create_task(router.client.ask(REFUND, request_id="order-7"))
    await billing.called()
    ask.cancel()
    with pytest.raises(asyncio.CancelledError):
        await ask

    again = await router.client.ask(REFUND, request_id="order-7")

    assert (again.status, again.steps[0].status, len(billing.tasks)) == ("cancelled", "unknown", 1)


async def test_an_id_is_free_again_when_its_text_has_had_its_time(cluster):
    router, billing = await cluster.router(text_retention_seconds=0.1), Worker("billing")
    await serve(cluster, router, billing)
    first = await router.client.ask(REFUND, request_id="order-7")

    async def is_new_run():
        return (await router.client.ask(REFUND, request_id="order-7")).run_id != first.run_id

    await eventually(is_new_run)
    assert len(billing.tasks) == 2


async def test_a_request_refused_as_overload_does_not_use_up_its_id(cluster):
    router, billing = await cluster.router(), Worker("billing", held=True, max_concurrency=1)
    await serve(cluster, router, billing)
    await router.client.ask(REFUND, detach=True)
    await billing.called()

    code, _ = await refusal(router.client.ask(REFUND, request_id="order-7", tier="low"))
    billing.let_go()

    assert code == "RESOURCE_EXHAUSTED"
    assert (await router.client.ask(REFUND, request_id="order-7")).status == "completed"
