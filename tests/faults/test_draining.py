"""Routers that are told to stop."""

import asyncio
import signal
import socket
import time

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc

from expert_sdk import AsyncClient, RouterError, connection, tries, wire
from expert_sdk.v1.router_pb2 import AskRequest
from tests.support.cluster import card, echo
from tests.support.load import outcome_of, steady_load
from tests.support.processes import RouterProcess
from tests.support.waiting import eventually

REFUND = "Refund invoice 1042"


async def test_sigterm_under_load_loses_nothing_though_the_collector_is_silent(cluster, tmp_path):
    begun, release = set(), asyncio.Event()

    async def billing(task):
        begun.add(task.run_id)
        await (release.wait() if task.data else asyncio.sleep(0.05))
        return "Refunded."

    silent = cluster.enter_context(socket.create_server(("127.0.0.1", 0)))
    env = {
        "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{silent.getsockname()[1]}",
        "OTEL_BSP_SCHEDULE_DELAY": 50,
    }
    leaving = cluster.enter_context(
        RouterProcess(tmp_path, "--encoder", "none", "--store", cluster.store, env=env)
    )
    staying = await cluster.router()
    await cluster.serve(staying, card(billing, "billing"))
    client = await cluster.enter_async_context(AsyncClient(leaving.address))
    channel = await cluster.enter_async_context(grpc.aio.insecure_channel(leaving.address))

    async def is_routable():
        return (await client.ask(REFUND)).status == "completed"

    async def is_draining():
        health = await health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
        return health.status == health_pb2.HealthCheckResponse.NOT_SERVING

    async def ask_either():
        """As a client with two replicas does: only a refusal that proves nothing started is sent on."""
        try:
            return (await raw.Ask(AskRequest(text=REFUND))).answer
        except grpc.RpcError as refusal:
            assert refusal.trailing_metadata()[wire.REFUSAL_KEY] == wire.BUSY
            return (await staying.raw.Ask(AskRequest(text=REFUND))).answer

    raw = type(staying.raw)(channel)
    await eventually(is_routable)
    begun.clear()
    slow = [asyncio.create_task(client.ask(REFUND, data="slow", tier=tier)) for tier in ("low", "high")]
    detached = await client.ask(REFUND, data="slow", detach=True)
    await eventually(lambda: len(begun) == 3)
    async with steady_load(ask_either, callers=8) as outcomes:
        await outcomes.more(24)
        leaving.signal(signal.SIGTERM)
        await eventually(is_draining)
        await outcomes.more(24)
    release.set()
    released = time.monotonic()

    assert [(await each).text for each in slow] == ["Refunded."] * 2
    assert {answer.text for answer in outcomes} == {"Refunded."} and len(begun) == len(outcomes) + 3
    assert await asyncio.to_thread(leaving.popen.wait, 60) == 0
    assert time.monotonic() - released < 25  # The exporter alone would wait for 30 s.
    for run_id in (detached.run_id, outcomes[0].run_id):
        assert (await staying.client.get_run(run_id)).status == "completed"


async def test_a_client_of_three_replicas_loses_no_request_when_two_stop_in_turn(cluster, monkeypatch):
    routers = [await cluster.router(drain_seconds=25) for _ in range(3)]
    await cluster.serve(routers[-1], card(echo, "billing"))
    for router in routers:
        await eventually(lambda router=router: router.parts.registry.leases.live)
        await router.parts.registry.routable()
    # As a name with several addresses would be.
    monkeypatch.setattr(
        connection, "grpc_target", lambda *_: "ipv4:" + ",".join(each.address for each in routers)
    )
    client = await cluster.enter_async_context(AsyncClient(routers[0].address))

    async with steady_load(lambda: client.ask(REFUND), callers=16) as outcomes:
        for router in routers[:-1]:
            await outcomes.more(50)
            await router.stop()
            assert (
                time.monotonic() - router.parts.admission.last_arrival >= 0.25
            )  # The client had turned away.
        await outcomes.more(50)

    assert not outcomes.not_completed


async def test_a_client_of_a_lone_router_is_told_that_it_is_stopping(cluster, monkeypatch):
    monkeypatch.setattr(tries, "PATIENCE_SECONDS", 0.7)
    release = asyncio.Event()

    async def billing(task):
        await release.wait()
        return "Refunded."

    router = await cluster.router(drain_seconds=25)
    await cluster.serve(router, card(billing, "billing"))
    asking = asyncio.create_task(router.client.ask(REFUND))
    await eventually(lambda: router.parts.runner.active)
    stopping = asyncio.create_task(router.stop())
    await eventually(lambda: router.parts.admission.stopping)

    refusal = await outcome_of(router.client.ask(REFUND))

    assert refusal.code is grpc.StatusCode.UNAVAILABLE and "Nothing was started" in str(refusal)
    [run_id] = router.parts.runner.active
    assert (await router.client.get_run(run_id)).status == "running"
    release.set()
    assert (await asking).text == "Refunded."
    await stopping


async def test_work_that_outlasts_the_drain_is_answered_or_handed_on(cluster):
    begun, release = [], asyncio.Event()

    async def billing(task):
        begun.append(task.key)
        await release.wait()
        return "Refunded."

    staying, leaving = await cluster.router(heartbeat_seconds=1), await cluster.router(drain_seconds=0.2)
    await cluster.serve(staying, card(billing, "billing", idempotent=True))
    await eventually(lambda: leaving.parts.registry.leases.live)
    await leaving.parts.registry.routable()
    waiting = asyncio.create_task(outcome_of(leaving.client.ask(REFUND)))
    detached = await leaving.client.ask(REFUND, detach=True)
    await eventually(lambda: len(begun) == 2)

    await leaving.stop()
    release.set()

    answer = await waiting
    assert not isinstance(answer, RouterError)
    assert (answer.status, answer.steps[0].problem_code) == ("failed", "stopping")
    resumed = [each async for each in staying.client.watch_run(detached.run_id, timeout=60)][-1]
    assert (resumed.status, begun.count(f"{detached.run_id}/1")) == ("completed", 2)
