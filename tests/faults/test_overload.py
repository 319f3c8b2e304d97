"""More requests than there is room for, and readers that stop reading."""

import asyncio
import gc
import weakref
from collections import Counter

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from expert_sdk import AsyncClient, RouterError
from expert_sdk.v1.router_pb2 import AskRequest, AskStreamRequest
from expert_sdk.v1.router_pb2_grpc import RouterServiceStub
from expert_sdk.v1.run_pb2 import TIER_LOW
from router_service.api import edge, server
from router_service.dispatch.queues import SHORTEST
from router_service.runs.run import TARGET_SECONDS
from tests.support.cluster import card, echo
from tests.support.leftovers import idle, in_flight, watched_router
from tests.support.load import outcome_of
from tests.support.waiting import eventually

REFUND = "Refund invoice 1042"


class Held:
    """Its calls wait until they are released."""

    def __init__(self):
        self.now = self.most = 0
        self.released = asyncio.Event()

    async def work(self, task):
        self.now += 1
        self.most = max(self.most, self.now)
        await self.released.wait()
        self.now -= 1
        return "Done."


def flood(client, count, **options):
    return [asyncio.create_task(outcome_of(client.ask(REFUND, **options))) for _ in range(count)]


async def refusals(tasks, count):
    """Waits for them while the requests that were taken are still held."""
    await eventually(lambda: sum(task.done() for task in tasks) >= count)
    errors = [task.result() for task in tasks if task.done()]
    assert len(errors) == count
    assert {error.code for error in errors} == {grpc.StatusCode.RESOURCE_EXHAUSTED}
    return errors


async def completed(tasks):
    return sum(
        not isinstance(each, RouterError) and each.status == "completed"
        for each in await asyncio.gather(*tasks)
    )


async def test_ten_times_capacity(cluster, caplog):
    held = Held()
    async with watched_router(cluster, max_in_flight=20) as (router, serve):
        await serve(card(held.work, "billing"))
        tasks = flood(router.client, 200)

        errors = await refusals(tasks, 180)

        assert "The router is at its limit of 20" in str(errors[0])
        assert 1 <= sum(record.name.startswith("router_service") for record in caplog.records) < 20
        await serve(card(echo, "weather"))
        async with grpc.aio.insecure_channel(router.address) as channel:
            health = await health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
        assert health.status == health_pb2.HealthCheckResponse.SERVING
        held.released.set()
        assert (await completed(tasks), held.most) == (20, 20)
        assert await completed(flood(router.client, 20)) == 20


async def test_a_burst_is_refused_by_the_router_and_not_dropped_by_grpc(cluster, monkeypatch):
    monkeypatch.setattr(server, "_BACKLOG_SECONDS", 100)
    held, router = Held(), await cluster.router(max_in_flight=2)
    await cluster.serve(router, card(held.work, "billing"))
    # The router shares this event loop, so it sees none of them until all have been sent.
    with grpc.insecure_channel(router.address) as channel:
        calls = [RouterServiceStub(channel).Ask.future(AskRequest(text=REFUND)) for _ in range(1_500)]
        await eventually(lambda: sum(call.done() for call in calls) >= 1_498)
        held.released.set()
        await eventually(lambda: all(call.done() for call in calls))
    assert Counter(call.code().name for call in calls) == {"OK": 2, "RESOURCE_EXHAUSTED": 1_498}


async def test_a_caller_over_its_quota_leaves_room_for_others(cluster):
    held, tokens = Held(), {name: name * 8 for name in ("batch", "shop", "team")}
    router = await cluster.router(
        credentials=[
            {"name": "batch", "role": "caller", "token": tokens["batch"], "max_in_flight": 3},
            {"name": "shop", "role": "caller", "token": tokens["shop"]},
            {"name": "team", "role": "expert", "token": tokens["team"], "experts": ["*"]},
        ]
    )
    await cluster.serve(router, card(held.work, "billing"), card(echo, "weather"), token=tokens["team"])
    async with (
        AsyncClient(router.address, token=tokens["batch"]) as batch,
        AsyncClient(router.address, token=tokens["shop"]) as shop,
    ):
        tasks = flood(batch, 30)

        assert "The caller batch is at its limit of 3" in str((await refusals(tasks, 27))[0])
        assert (await shop.ask("Check the weather")).status == "completed"
        held.released.set()
        assert await completed(tasks) == 3


async def test_detached_runs_keep_their_slots(cluster):
    held = Held()
    async with watched_router(cluster, max_in_flight=4) as (router, serve):
        await serve(card(held.work, "billing"))
        for _ in range(4):
            await router.client.ask(REFUND, detach=True)

        await refusals(flood(router.client, 3, detach=True), 3)

        held.released.set()
        await idle(router)


async def test_max_concurrency_is_kept_with_a_short_queue(cluster, monkeypatch):
    monkeypatch.setitem(TARGET_SECONDS, TIER_LOW, 60)
    held = Held()
    async with watched_router(cluster) as (router, serve):
        await serve(card(held.work, "billing", max_concurrency=2))
        tasks = flood(router.client, 30)

        errors = await refusals(tasks, 30 - 2 - SHORTEST)

        assert "max_concurrency" in str(errors[0])
        await eventually(lambda: held.now == 2)
        held.released.set()
        assert (await completed(tasks), held.most) == (2 + SHORTEST, 2)


async def test_a_full_experts_work_goes_to_a_peer(cluster):
    held = Held()
    async with watched_router(cluster) as (router, serve):
        await serve(
            card(held.work, "cheap", "billing", max_concurrency=1),
            card(echo, "dear", "billing", cost_level=3),
        )
        tasks = flood(router.client, 1)
        await eventually(lambda: held.now)

        [attempt] = (await router.client.ask(REFUND)).steps[0].attempts

        assert (attempt.expert, attempt.route_reason) == ("dear", "overflow")
        held.released.set()
        assert await completed(tasks) == 1


async def test_a_flood_of_slow_high_tier_runs_leaves_room_for_the_low_tier(cluster):
    held = Held()
    async with watched_router(cluster, max_in_flight=16) as (router, serve):
        await serve(card(held.work, "billing"), card(echo, "weather"))
        tasks = flood(router.client, 80, tier="high")
        await refusals(tasks, 72)
        tasks += flood(router.client, 80, tier="high")

        answers = [await router.client.ask("Check the weather") for _ in range(20)]

        assert {(answer.status, answer.tier) for answer in answers} == {("completed", "low")}
        await refusals(tasks, 152)
        held.released.set()
        assert await completed(tasks) == 8


async def test_a_reader_that_stops_gives_up_its_slot_at_the_deadline_and_cannot_pile_up_streams(
    cluster, monkeypatch
):
    async def bulky(task):
        for _ in range(32):
            yield "x" * 250_000

    async def stall(channel):
        stream = RouterServiceStub(channel).AskStream(AskStreamRequest(request=AskRequest(text=REFUND)))
        await stream.read()
        return stream

    monkeypatch.setattr(edge, "MAX_UNREAD_STREAMS", 1)
    async with watched_router(cluster, timeout_seconds=2) as (router, serve):
        await serve(card(bulky, "billing"), card(echo, "weather"))
        runs = []
        router.parts.runner.observers.append(lambda run: runs.append(weakref.ref(run)))
        # With no probing, the window stays small, as it would over a slow network.
        options = [("grpc.http2.bdp_probe", 0), ("grpc.use_local_subchannel_pool", 1)]
        async with grpc.aio.insecure_channel(router.address, options) as channel:
            stream = await stall(channel)

            await eventually(lambda: in_flight(router) == {"slots": 1, "waiting": 0, "runs": 0, "calls": 0})
            assert (await router.client.ask("Check the weather")).status == "completed"
            await idle(router)
            await eventually(lambda: gc.collect() >= 0 and runs[0]() is None)
            with pytest.raises(grpc.RpcError, match="Read or cancel them"):
                await stall(channel)
            stream.cancel()
        del stream, channel  # The client's socket lasts as long as they do.
        gc.collect()
        assert [event async for event in router.client.stream("Check the weather")][
            -1
        ].answer.status == "completed"
