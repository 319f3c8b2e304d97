"""Routers that are killed or frozen, and clocks that jump."""

import asyncio
import signal
import time

import pytest

from tests.support.cluster import card, echo
from tests.support.durable import (
    QUICK_BEAT,
    Worker,
    chain,
    instances_of,
    open_approval,
    router_process,
    serve,
    until_ended,
    until_paused,
    until_routable,
)
from tests.support.leftovers import idle
from tests.support.waiting import eventually

LEASE_SECONDS = 3.5 * QUICK_BEAT


async def test_runs_survive_a_kill_before_during_and_after_a_side_effect_and_while_paused(
    cluster_on_each_store, tmp_path
):
    cluster = cluster_on_each_store
    doomed = await router_process(cluster, tmp_path)
    pay, slow_pay = Worker("pay"), Worker("slow_pay", held=True)
    lookup, guarded = Worker("lookup", held=True, idempotent=True), Worker("guarded", requires_approval=True)
    await serve(cluster, doomed, pay, slow_pay, lookup, guarded)

    async def start(*experts):
        return (await doomed.client.ask("Go", plan=chain(*experts), detach=True)).run_id

    before, after, declined = (
        await start("lookup", "pay"),
        await start("pay", "lookup"),
        await start("slow_pay"),
    )
    paused = await doomed.client.ask("Go", plan=chain("pay", "guarded"))
    await slow_pay.called()
    waiting_caller = asyncio.create_task(doomed.client.ask("Go", plan=chain("pay", "slow_pay", "pay")))
    await asyncio.gather(lookup.called(2), slow_pay.called(2))
    during = slow_pay.tasks[1].run_id

    async def payment_is_stored():
        return (await observer.client.get_run(after)).steps[0].status == "completed"

    observer = await cluster.router(heartbeat_seconds=60)
    await eventually(payment_is_stored)
    await observer.stop()

    doomed.kill()
    await asyncio.gather(waiting_caller, return_exceptions=True)
    lookup.let_go()
    slow_pay.let_go()
    router = await cluster.router(listen=doomed.address, heartbeat_seconds=QUICK_BEAT)

    for run_id in (before, after):
        assert (await until_ended(router, run_id)).status == "completed"
    assert lookup.keys.count(f"{before}/1") == lookup.keys.count(f"{after}/2") == 2

    unknown = await until_paused(router, during)
    await until_paused(router, declined)
    assert [step.status for step in unknown.steps] == ["completed", "unknown", "pending"]
    assert (open_approval(unknown).kind, len(slow_pay.tasks)) == ("retry", 2)
    await router.client.approve(during)
    await router.client.reject(declined)
    await router.client.approve(paused.run_id, open_approval(paused).id)

    ended = [(await until_ended(router, run_id)).status for run_id in (during, declined, paused.run_id)]
    assert ended == ["completed", "failed", "completed"]
    assert slow_pay.keys == [f"{declined}/1", f"{during}/2", f"{during}/2"]
    assert len(pay.keys) == len(set(pay.keys)) == 5
    assert len(guarded.tasks) == 1
    await idle(router)


@pytest.mark.full
async def test_a_frozen_owner_that_wakes_after_a_takeover_changes_nothing(cluster, postgres, tmp_path):
    cluster.store = postgres.new_database()
    sleeper, successor = (
        await router_process(cluster, tmp_path),
        await cluster.router(heartbeat_seconds=QUICK_BEAT),
    )
    lookup, pay = Worker("lookup", held=True, idempotent=True), Worker("pay")
    await serve(cluster, successor, lookup, pay)

    async def sleeper_knows_them():
        return (await sleeper.client.explain("Handles pay.")).scores

    await eventually(sleeper_knows_them)
    ask = asyncio.create_task(sleeper.client.ask("Go", plan=chain("lookup", "pay"), request_id="order-7"))
    await lookup.called()

    sleeper.signal(signal.SIGSTOP)
    lookup.let_go()  # Its answer is waiting when the old owner wakes, and the payment comes next.
    outcome = await until_ended(successor, lookup.tasks[0].run_id)
    sleeper.signal(signal.SIGCONT)

    # It learns that it has lost the run, unless the freeze made it think that the store was down.
    told = await ask
    assert told.status == "running" or told.steps[1].status == "unknown"
    assert outcome.status == "completed"
    assert await sleeper.client.get_run(outcome.run_id) == outcome
    assert (len(lookup.tasks), len(pay.tasks)) == (2, 1)


async def test_a_router_frozen_for_longer_than_a_lease_keeps_its_experts_and_its_runs(cluster, tmp_path):
    router, billing = await router_process(cluster, tmp_path), Worker("billing", held=True)
    await serve(cluster, router, billing, Worker("weather"))
    started = await router.client.ask("Refund invoice 1042", detach=True)
    await billing.called()

    router.signal(signal.SIGSTOP)
    await asyncio.sleep(1.5 * LEASE_SECONDS)
    router.signal(signal.SIGCONT)

    assert (await router.client.ask("Check the weather")).status == "completed"
    billing.let_go()
    assert ((await until_ended(router, started.run_id)).status, len(billing.tasks)) == ("completed", 1)
    assert router.output.count("An instance registered.") == 1


@pytest.mark.parametrize("keeps_store", [True, False])
async def test_hundreds_of_experts_outlast_a_restart(cluster, tmp_path, keeps_store):
    first = await cluster.router(heartbeat_seconds=1)
    groups = [[card(echo, f"e{group}-{n}", f"work{group}") for n in range(30)] for group in range(10)]
    await asyncio.gather(*(cluster.serve(first, *experts) for experts in groups))
    await first.stop()
    if not keeps_store:
        cluster.store = f"sqlite:///{tmp_path}/empty.db"

    second = await cluster.router(listen=first.address, heartbeat_seconds=1)

    def live():
        return sum(instances_of(second, each.card.name) for experts in groups for each in experts)

    assert live() == 300 or not keeps_store
    await eventually(lambda: live() == 300)
    assert (await second.client.ask("Go", expert="e9-29")).status == "completed"


async def test_a_clock_that_runs_ahead_on_a_replica_expires_no_expert_and_takes_no_run(cluster, monkeypatch):
    class Ahead:
        monotonic = time.monotonic

        def time():
            return time.time() + 3_600

    here, there = [await cluster.router(heartbeat_seconds=QUICK_BEAT) for _ in range(2)]
    billing = Worker("billing", held=True)
    await serve(cluster, here, billing)
    await until_routable(there, "billing")
    leases = [lease for router in (here, there) for lease in router.parts.registry.leases.live.values()]
    started = await here.client.ask("Refund invoice 1042", detach=True)
    await billing.called()

    for module in ("registry.registry", "registry.sharing"):
        monkeypatch.setattr(f"router_service.{module}.time", Ahead)
    monkeypatch.setattr("router_service.service.keeper.time", Ahead)
    await asyncio.sleep(1.5 * LEASE_SECONDS)
    billing.let_go()

    assert (await until_ended(there, started.run_id)).status == "completed"
    assert [lease.ended for lease in leases] == [False, False]
