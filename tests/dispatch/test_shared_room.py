"""An instance whose max_concurrency is taken up by another replica's calls."""

import asyncio

import grpc

from expert_sdk.v1.run_pb2 import TIER_LOW
from router_service.dispatch.queues import SHORTEST
from router_service.runs.run import TARGET_SECONDS
from tests.support.durable import Worker, instances_of, serve
from tests.support.load import outcome_of
from tests.support.waiting import eventually


async def filled_by_another_replica(cluster):
    first, second = await cluster.router(), await cluster.router()
    billing = Worker("billing", held=True, max_concurrency=1)
    await serve(cluster, first, billing)
    await eventually(lambda: instances_of(second, "billing"))
    await first.client.ask("Refund it", expert="billing", detach=True)
    await billing.called()
    return second, billing


def ask(router):
    return asyncio.create_task(outcome_of(router.client.ask("Refund it", expert="billing", tier="low")))


async def test_a_request_waits_for_the_other_replicas_call_to_end(cluster, monkeypatch):
    monkeypatch.setitem(TARGET_SECONDS, TIER_LOW, 60)
    router, billing = await filled_by_another_replica(cluster)
    asked = ask(router)
    await eventually(lambda: asked.done() or router.parts.queues.waiting)

    billing.let_go()

    attempts = (await asked).steps[0].attempts
    assert (attempts[0].outcome, attempts[-1].outcome, len(billing.tasks)) == ("busy", "ok", 2)


async def test_the_wait_ends_at_the_tiers_target(cluster, monkeypatch):
    monkeypatch.setitem(TARGET_SECONDS, TIER_LOW, 0.3)
    router, billing = await filled_by_another_replica(cluster)

    async with asyncio.timeout(10):
        assert (await ask(router)).code == grpc.StatusCode.RESOURCE_EXHAUSTED

    assert router.parts.queues.waiting == 0
    billing.let_go()


async def test_no_more_wait_than_the_queue_holds(cluster, monkeypatch):
    monkeypatch.setitem(TARGET_SECONDS, TIER_LOW, 60)
    router, billing = await filled_by_another_replica(cluster)
    tasks = [ask(router) for _ in range(3 * SHORTEST)]

    await eventually(lambda: sum(not task.done() for task in tasks) <= SHORTEST, 10)

    billing.let_go()
    await asyncio.gather(*tasks)
