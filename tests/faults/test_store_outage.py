"""A database that crashes, fills its disk, or stops answering."""

import asyncio
import resource
from contextlib import closing, contextmanager

import pytest

from expert_sdk import RouterError
from expert_sdk.v1.admin_pb2 import ListRunsRequest
from router_service.store.database import Database
from tests.support.durable import (
    QUICK_BEAT,
    Worker,
    chain,
    refusal,
    router_process,
    serve,
    until_ended,
    until_routable,
)
from tests.support.leftovers import idle
from tests.support.waiting import eventually

WEATHER = "Check the weather"


async def survives(outage, cluster, router):
    first, second, weather = Worker("first", held=True), Worker("second"), Worker("weather")
    guarded = Worker("guarded", requires_approval=True)
    await serve(cluster, router, first, second, weather, guarded)
    client = router.client
    paused = await client.ask("Go", expert="guarded")
    detached = await client.ask("Go", plan=chain("first", "second"), detach=True)
    waiting = asyncio.create_task(client.ask("Go", plan=chain("first", "second")))
    await first.called(2)

    with outage:
        first.let_go()
        meanwhile = await client.ask(WEATHER, user="bo")
        cut_short = await waiting
        assert (meanwhile.status, cut_short.status) == ("completed", "partial")
        assert (cut_short.steps[1].status, cut_short.steps[1].problem_code) == ("unknown", "store_down")
        for options in ({"request_id": "order-7"}, {"detach": True}):
            assert (await refusal(client.ask(WEATHER, **options)))[0] == "UNAVAILABLE"
        assert (await refusal(client.approve(paused.run_id)))[0] == "UNAVAILABLE"
        for options in ({"expert": "guarded"}, {"plan": chain("second", "second")}):
            failed = await client.ask("Go", **options)
            step = failed.steps[0]
            assert (failed.status, step.status, step.problem_code) == ("failed", "skipped", "store_down")
        await serve(cluster, router, Worker("newcomer"))
        assert (await client.ask("Go", expert="newcomer")).status == "completed"
        assert (second.tasks, guarded.tasks, len(weather.tasks)) == ([], [], 1)

    async def is_back():
        try:
            return await client.ask(WEATHER, request_id="order-7")
        except RouterError:
            return None

    assert (await eventually(is_back)).status == "completed"
    await client.approve(paused.run_id)
    runs = (detached, paused, cut_short, meanwhile, failed)
    statuses = [(await until_ended(router, run.run_id)).status for run in runs]
    assert statuses == ["completed", "completed", "partial", "completed", "failed"]
    assert (await client.get_run(cut_short.run_id)).steps[1].status == "skipped"
    assert (len(first.tasks), second.keys, len(guarded.tasks)) == (2, [f"{detached.run_id}/2"], 1)


@contextmanager
def crashed(postgres):
    postgres.stop()
    try:
        yield
    finally:
        postgres.start()


@contextmanager
def full_disk(process):
    """No file of the process's can be written to."""
    usual = resource.prlimit(process.popen.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(process.popen.pid, resource.RLIMIT_FSIZE, (0, usual[1]))
    yield
    resource.prlimit(process.popen.pid, resource.RLIMIT_FSIZE, usual)


@contextmanager
def locked(store):
    """Every write waits, and holds its connection while it does."""
    with closing(Database(store)) as database, database.engine.connect() as connection:
        if database.is_sqlite:
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        else:
            connection.exec_driver_sql("SET idle_in_transaction_session_timeout = 0")
            connection.exec_driver_sql("LOCK TABLE runs, revisions IN EXCLUSIVE MODE")
        yield


@pytest.mark.full
async def test_the_database_crashes_and_comes_back(cluster, postgres):
    cluster.store = postgres.new_database()
    router = await cluster.router()
    await survives(crashed(postgres), cluster, router)
    await idle(router)


@pytest.mark.full  # prlimit is Linux's own.
async def test_the_disk_fills_and_is_cleared(cluster, tmp_path):
    router = await router_process(cluster, tmp_path)
    await survives(full_disk(router), cluster, router)


@pytest.mark.full
async def test_the_pool_is_used_up_by_writes_that_hang(cluster, postgres):
    cluster.store = postgres.new_database()
    router = await cluster.router()
    await survives(locked(cluster.store), cluster, router)
    await idle(router)


async def test_another_program_holds_the_sqlite_lock(cluster):
    router = await cluster.router()
    await survives(locked(cluster.store), cluster, router)
    await idle(router)


@pytest.mark.full
async def test_an_outage_longer_than_a_lease_costs_no_replica_an_expert_or_a_run(cluster, postgres):
    cluster.store = postgres.new_database()
    here, there = [await cluster.router(heartbeat_seconds=QUICK_BEAT) for _ in range(2)]
    billing = Worker("billing", held=True)
    await serve(cluster, here, billing, Worker("weather"))
    await until_routable(there, "weather")
    started = await here.client.ask("Refund invoice 1042", detach=True)
    await billing.called()

    with crashed(postgres):
        await asyncio.sleep(5 * QUICK_BEAT)
        assert (await there.client.ask(WEATHER)).status == "completed"
    await eventually(lambda: here.parts.database.is_up and there.parts.database.is_up)
    await asyncio.sleep(2 * QUICK_BEAT)
    billing.let_go()

    assert ((await until_ended(there, started.run_id)).status, len(billing.tasks)) == ("completed", 1)
    assert (await there.client.ask(WEATHER)).status == "completed"


async def test_a_router_that_alone_has_lost_the_store_does_not_call_undone_what_another_then_does(
    cluster, monkeypatch
):
    async def still_down():
        cut_off.parts.database.require_up()

    cut_off, other = [await cluster.router(heartbeat_seconds=QUICK_BEAT) for _ in range(2)]
    lookup, pay = Worker("lookup", held=True, idempotent=True), Worker("pay")
    await serve(cluster, other, lookup, pay)
    await until_routable(cut_off, "pay")
    ask = asyncio.create_task(cut_off.client.ask("Go", plan=chain("lookup", "pay"), request_id="order-7"))
    await lookup.called()

    with monkeypatch.context() as patch:
        patch.setattr(cut_off.parts.database, "probe", still_down)
        cut_off.parts.database.is_up = False
        lookup.let_go()
        told = await ask
        outcome = await until_ended(other, told.run_id)
    await eventually(lambda: cut_off.parts.database.is_up)
    await cut_off.admin.ListRuns(ListRunsRequest())  # Listing first makes the writes that are owed.

    assert (told.steps[1].status, outcome.status, len(pay.tasks)) == ("unknown", "completed", 1)
    assert "Read the run again" in told.text
    assert await cut_off.client.get_run(told.run_id) == outcome
