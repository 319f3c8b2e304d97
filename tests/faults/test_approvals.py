"""Decisions that race, or that come late, twice, or from the wrong person."""

import asyncio

from expert_sdk import Answer, AsyncClient, RouterError
from tests.support.durable import (
    Worker,
    chain,
    count_rows,
    open_approval,
    refusal,
    serve,
    until_ended,
    until_paused,
    until_routable,
)
from tests.support.leftovers import idle

REFUND = "Refund invoice 1042"


async def test_of_many_decisions_at_once_on_two_replicas_one_wins(cluster_on_each_store):
    cluster, billing = cluster_on_each_store, Worker("billing", requires_approval=True)
    here, there = await cluster.router(), await cluster.router()
    await serve(cluster, here, billing)
    await until_routable(there, "billing")
    deciders = [here.client.approve, there.client.reject, here.client.reject, there.client.approve]

    for first in range(4):
        paused = await here.client.ask(REFUND)
        decisions = [deciders[(first + n) % 4](paused.run_id, person=f"person{n}") for n in range(16)]
        outcomes = await asyncio.gather(*decisions, return_exceptions=True)

        [winner] = [each.steps[0].approvals[0] for each in outcomes if isinstance(each, Answer)]
        losers = [each for each in outcomes if isinstance(each, RouterError)]
        assert [error.code.name for error in losers] == ["ALREADY_EXISTS"] * 15
        assert all(f"already {winner.verdict}, by {winner.decided_by}" in error.message for error in losers)
        ended, approved = await until_ended(there, paused.run_id), winner.verdict == "approved"
        assert ended.status == ("completed" if approved else "cancelled")
        assert billing.keys.count(f"{paused.run_id}/1") == approved
    await asyncio.gather(idle(here), idle(there))


async def test_a_decision_that_races_a_cancel_runs_the_step_at_most_once(cluster_on_each_store):
    cluster, billing = cluster_on_each_store, Worker("billing", requires_approval=True)
    here, there = await cluster.router(), await cluster.router()
    await serve(cluster, here, billing)

    async def race(delay):
        run_id = (await here.client.ask(REFUND)).run_id
        cancel = asyncio.create_task(there.client.cancel_run(run_id))
        await asyncio.sleep(delay)
        [decision] = await asyncio.gather(here.client.approve(run_id), return_exceptions=True)
        await cancel
        ended, calls = await until_ended(there, run_id), billing.keys.count(f"{run_id}/1")
        if isinstance(decision, RouterError):
            assert (decision.code.name, ended.status, calls) == ("FAILED_PRECONDITION", "cancelled", 0)
        else:
            assert (ended.status, calls) in [("completed", 1), ("cancelled", 0), ("cancelled", 1)]

    await asyncio.gather(*map(race, (0, 0, 0.002, 0.01, 0.05, 0.2)))
    await asyncio.gather(idle(here), idle(there))


async def test_a_misdirected_decision_gets_its_own_error_and_approves_nothing(cluster_on_each_store):
    router = await cluster_on_each_store.router()
    billing, writer = Worker("billing", requires_approval=True), Worker("writer", requires_approval=True)
    await serve(cluster_on_each_store, router, billing, writer, Worker("weather"))
    client = router.client
    plain = await client.ask("Check the weather")
    other = await client.ask("Write a short note")
    paused = await client.ask("Go", plan=chain("billing", "writer"))
    old = open_approval(paused).id
    await client.approve(paused.run_id, old)
    current = open_approval(await until_paused(router, paused.run_id)).id

    for run_id, approval_id, code, words in [
        ("0" * 27, "", "NOT_FOUND", "there is no run"),
        (plain.run_id, "", "FAILED_PRECONDITION", "completed, not awaiting approval"),
        (paused.run_id, old, "ALREADY_EXISTS", "already approved"),
        (paused.run_id, "", "INVALID_ARGUMENT", f"Open now: {current}"),
        (paused.run_id, open_approval(other).id, "NOT_FOUND", "has no approval"),
    ]:
        found, message = await refusal(client.approve(run_id, approval_id))
        assert found == code and words in message

    assert (len(billing.tasks), writer.tasks, await count_rows(router, "runs")) == (1, [], 3)
    assert open_approval(await client.get_run(paused.run_id)).id == current


async def test_new_input_while_paused_is_a_run_of_its_own(cluster):
    router, billing = await cluster.router(), Worker("billing", requires_approval=True)
    await serve(cluster, router, billing)
    small = await router.client.ask("Refund invoice 1", conversation="chat")
    large = await router.client.ask("Refund invoice 999999", conversation="chat")

    await router.client.approve(small.run_id)

    assert (await until_ended(router, small.run_id)).status == "completed"
    assert [task.text for task in billing.tasks] == ["Refund invoice 1"]
    assert (await router.client.get_run(large.run_id)).status == "awaiting_approval"


async def test_only_an_operator_decides_and_callers_do_not_meet(cluster):
    roles = {"shop": "caller", "rival": "caller", "desk": "operator", "team": "expert"}
    credentials = [
        {"name": name, "role": role, "token": name * 8, "experts": ["billing"] * (role == "expert")}
        for name, role in roles.items()
    ]
    router, billing = await cluster.router(credentials=credentials), Worker("billing", requires_approval=True)
    await cluster.serve(router, billing.expert, token="team" * 8)
    shop, rival, desk = [
        await cluster.enter_async_context(AsyncClient(router.address, token=name * 8))
        for name in ("shop", "rival", "desk")
    ]
    paused = await shop.ask(REFUND, request_id="order-7", conversation="chat")

    assert (await refusal(shop.approve(paused.run_id)))[0] == "PERMISSION_DENIED"
    for call in (rival.get_run, rival.cancel_run):
        assert (await refusal(call(paused.run_id)))[0] == "NOT_FOUND"
    rivals = await rival.ask(REFUND, request_id="order-7", conversation="chat")
    assert rivals.run_id != paused.run_id and "history" not in open_approval(rivals).input

    decided = await desk.approve(paused.run_id)
    await billing.called()
    assert (decided.steps[0].approvals[0].decided_by, billing.tasks[0].caller) == ("desk", "shop")
