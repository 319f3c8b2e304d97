import asyncio
import base64

import grpc
import pytest
from sqlalchemy import select, text

from expert_sdk import BadInput, Result
from expert_sdk.v1 import run_pb2 as pb
from expert_sdk.v1.admin_pb2 import ListRunsRequest, ReplayRunRequest
from router_service.store.tables import metadata
from tests.support.cluster import card, echo
from tests.support.durable import Worker, chain, count_rows, serve, until_empty, until_ended
from tests.support.waiting import eventually

PRIVATE = "xyzzyplugh"
REFUND = f"Refund invoice 1042 {PRIVATE}"


def holds_private_text(raw):
    """Also in base64, at each alignment."""
    spellings = [base64.b64encode(PRIVATE.encode()[start:])[:8] for start in range(3)]
    return any(spelling in raw for spelling in [PRIVATE.encode(), *spellings])


async def stored_bytes(router, folder):
    """Every value of every table and, for SQLite, the files themselves."""

    def values(connection):
        rows = [row for table in metadata.tables.values() for row in connection.execute(select(table))]
        rows += connection.execute(text("SELECT checkpoint, metadata FROM checkpoints"))
        return [value if isinstance(value, bytes) else str(value).encode() for row in rows for value in row]

    files = [file.read_bytes() for file in folder.glob("router.db*")]
    return b"".join([*await router.parts.database.read(values), *files])


async def until_no_private_text(router, folder):
    async def is_clean():
        return not holds_private_text(await stored_bytes(router, folder))

    await eventually(is_clean)


async def listed(router, **filters):
    return (await router.admin.ListRuns(ListRunsRequest(**filters))).runs


async def test_by_default_no_text_reaches_the_store(cluster_on_each_store, tmp_path):
    async def chatty(task):
        return Result(task.text, data={"a": PRIVATE}, summary=PRIVATE, needs_input=PRIVATE)

    async def fails(task):
        raise (BadInput if task.data else RuntimeError)(PRIVATE)

    router = await cluster_on_each_store.router()
    await cluster_on_each_store.serve(
        router, card(echo, "billing"), card(chatty, "chatty"), card(fails, "fails")
    )

    answers = [
        await router.client.ask(REFUND, data={PRIVATE: 1}, user=PRIVATE),
        await router.client.ask(REFUND, tier="high"),
        await router.client.ask(REFUND, expert="chatty"),
        await router.client.ask(REFUND, expert="fails"),
        await router.client.ask(REFUND, expert="fails", data=[PRIVATE]),
        await router.client.ask(PRIVATE),
    ]

    assert len(await listed(router)) == len(answers)
    assert not holds_private_text(await stored_bytes(router, tmp_path))
    summary = await router.client.get_run(answers[0].run_id)
    assert (summary.text, summary.steps[0].expert, summary.cost) == ("", "billing", answers[0].cost)
    assert summary.steps[0].attempts == answers[0].steps[0].attempts


async def test_a_durable_runs_text_goes_when_it_ends(cluster_on_each_store, tmp_path):
    router, writer = await cluster_on_each_store.router(conversation_seconds=2), Worker("writer", held=True)
    await serve(cluster_on_each_store, router, Worker("billing"), writer)
    ask = asyncio.create_task(router.client.ask(REFUND, plan=[{"expert": "billing"}, {"expert": "writer"}]))
    await writer.called()
    assert holds_private_text(await stored_bytes(router, tmp_path))

    writer.let_go()

    assert (await router.client.get_run((await ask).run_id)).text == ""
    await until_no_private_text(router, tmp_path)


async def test_text_that_was_needed_goes_after_its_time_and_the_summary_stays(
    cluster_on_each_store, tmp_path
):
    router = await cluster_on_each_store.router(text_retention_seconds=1, conversation_seconds=1)
    await serve(cluster_on_each_store, router, Worker("billing"), Worker("guarded", requires_approval=True))

    for options in ({"request_id": PRIVATE}, {"detach": True}, {"conversation": PRIVATE}):
        await router.client.ask(REFUND, **options)
    await router.client.approve((await router.client.ask(REFUND, expert="guarded")).run_id)

    await until_no_private_text(router, tmp_path)
    assert [run.status for run in await listed(router)] == [pb.STATUS_COMPLETED] * 4


async def test_a_recorded_run_keeps_its_text_and_is_replayed_against_todays_cards(cluster_on_each_store):
    router, weather = await cluster_on_each_store.router(), Worker("weather")
    await serve(cluster_on_each_store, router, Worker("billing"))
    recorded, plain = [
        await router.client.ask("Will it rain tomorrow?", record=each) for each in (True, False)
    ]
    await serve(cluster_on_each_store, router, weather)

    replay = await router.admin.ReplayRun(ReplayRunRequest(run_id=recorded.run_id))

    assert await router.client.get_run(recorded.run_id) == recorded
    assert replay.recorded.status == pb.STATUS_OUT_OF_SCOPE
    assert ([step.expert for step in replay.today.steps], weather.tasks) == (["weather"], [])
    with pytest.raises(grpc.aio.AioRpcError, match="Only a summary"):
        await router.admin.ReplayRun(ReplayRunRequest(run_id=plain.run_id))


@pytest.mark.parametrize("runs_a_query", [1, 20_000])
async def test_runs_are_filtered_and_paged(cluster_on_each_store, monkeypatch, runs_a_query):
    monkeypatch.setattr("router_service.store.runs._RUNS_A_SEARCH", runs_a_query)
    router = await cluster_on_each_store.router()
    await serve(cluster_on_each_store, router, Worker("billing"), Worker("bill", requires_approval=True))
    low = (await router.client.ask("Refund invoice 1042")).run_id
    high = (await router.client.ask("Go", expert="billing", tier="high")).run_id
    paused = (await router.client.ask("Go", expert="bill")).run_id
    middle = (await listed(router))[1].start_time

    for filters, expected in [
        ({}, [paused, high, low]),
        ({"limit": 1}, [paused]),
        ({"status": pb.STATUS_AWAITING_APPROVAL}, [paused]),
        ({"tier": pb.TIER_HIGH}, [high]),
        ({"expert": "bill"}, [paused]),
        ({"expert": "BILL"}, []),
        ({"expert": "%"}, []),
        ({"caller": "somebody"}, []),
        ({"route_reason": "named_expert", "expert": "billing"}, [high]),
        ({"caller": "local", "limit": 2}, [paused, high]),
        ({"caller": "local", "status": pb.STATUS_COMPLETED}, [high, low]),
        ({"caller": "local", "since": middle}, [paused, high]),
        ({"since": middle}, [paused, high]),
        ({"before": middle}, [low]),
    ]:
        assert [run.run_id for run in await listed(router, **filters)] == expected, filters


async def test_retention_by_age_spares_a_paused_run(cluster_on_each_store):
    router = await cluster_on_each_store.router(run_retention_seconds=0.5, text_retention_seconds=0.5)
    await serve(cluster_on_each_store, router, Worker("billing"), Worker("guarded", requires_approval=True))
    paused = await router.client.ask("Go", plan=chain("billing", "guarded"))
    for options in ({}, {"record": True}, {"request_id": "order-7"}):
        await router.client.ask("Refund invoice 1042", **options)

    async def only_the_paused_one_is_left():
        return [run.run_id for run in await listed(router)] == [paused.run_id]

    await eventually(only_the_paused_one_is_left)
    assert await count_rows(router, "checkpoints")
    await router.client.approve(paused.run_id)
    assert (await until_ended(router, paused.run_id)).status == "completed"
    await until_empty(router, "runs", "steps", "checkpoints", "threads")


async def test_only_the_newest_runs_are_kept_past_the_limit(cluster):
    router = await cluster.router(max_stored_runs=5, conversation_seconds=0.1)
    await serve(cluster, router, Worker("billing"))
    ids = [(await router.client.ask("Refund invoice 1042")).run_id for _ in range(12)]

    async def is_trimmed():
        return [run.run_id for run in await listed(router)] == ids[:-6:-1]

    await eventually(is_trimmed)
