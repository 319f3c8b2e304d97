import asyncio
from contextlib import aclosing

import pytest

from tests.support.cluster import card, echo
from tests.support.durable import Worker, chain, refusal, serve, until_ended, until_paused, until_routable
from tests.support.waiting import eventually

REFUND = "Refund invoice 1042"


async def test_a_detached_run_can_be_read_and_watched_on_either_replica(cluster_on_each_store):
    cluster = cluster_on_each_store
    here, there = await cluster.router(), await cluster.router()
    weather, writer = Worker("weather"), Worker("writer", held=True)
    await serve(cluster, here, weather, writer)

    started = await here.client.ask("Go", plan=chain("weather", "writer"), detach=True, conversation="chat")
    await writer.called()

    assert started.status == "running"
    for router in (here, there):
        midway = await router.client.get_run(started.run_id)
        assert [step.status for step in midway.steps] == ["completed", "running"]
        assert (await router.client.get_run(started.run_id)).duration > midway.duration
    async with aclosing(there.client.watch_run(started.run_id)) as changes:
        assert (await anext(changes)).status == "running"
        writer.let_go()
        last = [answer async for answer in changes][-1]
    assert last.status == "completed" and "writer did: part 2" in last.text

    await until_routable(there, "weather")
    await there.client.ask("Check the weather", conversation="chat")
    assert [turn.text for turn in weather.tasks[-1].history] == ["Go"]


async def test_a_run_is_cancelled_from_either_replica(cluster_on_each_store):
    cluster = cluster_on_each_store
    here, there = await cluster.router(), await cluster.router()
    billing, writer = Worker("billing", held=True), Worker("writer")
    await serve(cluster, here, billing, writer)

    for calls, canceller in enumerate((here, there), start=1):
        started = await here.client.ask("Go", plan=chain("billing", "writer"), detach=True)
        await billing.called(calls)
        await canceller.client.cancel_run(started.run_id)
        ended = await until_ended(canceller, started.run_id)

        assert (ended.status, [step.status for step in ended.steps]) == ("cancelled", ["unknown", "skipped"])
        assert await canceller.client.cancel_run(started.run_id) == ended
    await eventually(lambda: billing.cancelled == 2)
    assert writer.tasks == []


async def test_a_paused_run_is_cancelled_and_can_no_longer_be_approved(cluster_on_each_store):
    cluster, billing = cluster_on_each_store, Worker("billing", requires_approval=True)
    here, there = await cluster.router(), await cluster.router()
    await serve(cluster, here, billing)
    paused = await here.client.ask(REFUND)

    await there.client.cancel_run(paused.run_id)

    assert (await until_ended(here, paused.run_id)).status == "cancelled"
    for approval_id in ("", paused.open_approvals[0].id):
        assert await refusal(here.client.approve(paused.run_id, approval_id)) == (
            "FAILED_PRECONDITION",
            "The run is cancelled, not awaiting approval.",
        )
    assert billing.tasks == []


async def test_a_caller_who_is_waiting_hears_that_its_run_was_cancelled(cluster):
    router, billing = await cluster.router(), Worker("billing", held=True)
    await serve(cluster, router, billing)
    ask = asyncio.create_task(router.client.ask(REFUND))
    await billing.called()

    await router.client.cancel_run(billing.tasks[0].run_id)

    assert (await ask).status == "cancelled"


async def test_a_detached_run_whose_expert_hangs_ends_at_its_deadline(cluster):
    router = await cluster.router(timeout_seconds=1)
    await serve(cluster, router, Worker("billing", held=True))

    started = await router.client.ask(REFUND, detach=True)

    ended = await until_ended(router, started.run_id)
    assert (ended.status, ended.steps[0].problem_code) == ("failed", "out_of_time")


async def test_a_bad_detached_request_is_refused_to_its_caller(cluster):
    router = await cluster.router()

    assert (await refusal(router.client.ask(REFUND, expert="nobody", detach=True)))[0] == "NOT_FOUND"


async def test_a_stopping_router_hands_its_runs_on_without_waiting_for_a_lease(cluster_on_each_store):
    cluster = cluster_on_each_store
    here = await cluster.router(drain_seconds=0.1, heartbeat_seconds=60)
    there = await cluster.router(heartbeat_seconds=60)
    done, lookup, payment = (
        Worker("done"),
        Worker("lookup", held=True, idempotent=True),
        Worker("pay", held=True),
    )
    await serve(cluster, here, done, lookup, payment)
    await until_routable(there, "done")
    repeatable = await here.client.ask("Go", plan=chain("done", "lookup"), detach=True)
    waiting = asyncio.create_task(here.client.ask("Go", plan=chain("done", "pay")))
    await asyncio.gather(lookup.called(), payment.called())

    await here.stop()
    lookup.let_go()

    assert (await waiting).status == "running"
    assert (await until_ended(there, repeatable.run_id)).status == "completed"
    assert (await until_paused(there, (await waiting).run_id)).steps[1].status == "unknown"
    assert (len(done.tasks), len(payment.tasks)) == (2, 1)
    assert lookup.keys == [f"{repeatable.run_id}/2"] * 2


@pytest.mark.parametrize(("returns", "status"), [(True, "completed"), (False, "failed")])
async def test_a_router_that_restarts_before_its_experts_gives_them_a_lease_to_return(
    cluster, returns, status
):
    first, lookup = await cluster.router(drain_seconds=0.1), Worker("lookup", held=True, idempotent=True)
    instance = await serve(cluster, first, lookup)
    started = await first.client.ask("Go", expert="lookup", detach=True)
    await lookup.called()
    await first.stop()
    await instance.stop()

    second = await cluster.router(heartbeat_seconds=60 if returns else 0.2)
    if returns:
        await asyncio.sleep(1)  # Several of the router's looks for runs to take up.
        await cluster.serve(second, card(echo, "lookup", idempotent=True))

    assert (await until_ended(second, started.run_id)).status == status
