"""Instances that die, freeze, hang, leave and return."""

import asyncio
import json
import signal
from collections import Counter
from contextlib import ExitStack, contextmanager
from pathlib import Path

import grpc
import pytest

from expert_sdk import ExpertServer
from expert_sdk.v1.expert_pb2 import ExecuteResponse
from expert_sdk.v1.registry_pb2 import HeartbeatRequest
from router_service.dispatch import breakers, instances
from tests.support.bare_expert import BareExpert
from tests.support.cluster import card, echo
from tests.support.leftovers import watched_router
from tests.support.load import steady_load
from tests.support.processes import ExpertProcess, free_port
from tests.support.waiting import eventually

REFUND = "Refund invoice 1042"
WAYWARD = Path(__file__).with_name("wayward_expert.py")


def leases(router):
    return router.parts.registry.leases.live


@contextmanager
def processes(router, folder, count, **fields):
    """Leaving kills them and ends their leases, which saves waiting for that."""
    with ExitStack() as stack:
        started = [ExpertProcess(folder, WAYWARD, router.address, json.dumps(fields)) for _ in range(count)]
        stack.callback(router.parts.registry.changed)
        stack.callback(lambda: [router.parts.registry.leases.leave(id) for id in list(leases(router))])
        for process in started:
            stack.callback(process.kill)
        yield started


async def registered(router, count):
    await eventually(lambda: len(leases(router)) == count, 90)
    await router.parts.registry.routable()


def keys_begun(process):
    return [line.split()[1] for line in process.output.splitlines() if line.startswith("began ")]


@pytest.mark.parametrize("idempotent", [True, False])
async def test_one_of_three_is_killed_under_load(cluster, tmp_path, idempotent):
    async with watched_router(cluster) as (router, _):
        with processes(router, tmp_path, 3, idempotent=idempotent) as three:
            await registered(router, 3)
            victim = three[0]
            stays_on_victim = {"seconds": 60, "only": victim.popen.pid}
            async with steady_load(lambda: router.client.ask(REFUND, data=stays_on_victim), 6) as outcomes:
                await eventually(lambda: keys_begun(victim))
                victim.kill()
                await outcomes.more(40)

    begun, lost = Counter(key for each in three for key in keys_begun(each)), outcomes.not_completed
    if idempotent:
        assert not lost
        assert {begun[key] for key in keys_begun(victim)} == {2}
    else:
        assert 1 <= len(lost) <= 6 and {answer.steps[0].status for answer in lost} == {"unknown"}
        assert set(begun.values()) == {1}


async def test_pings_spare_a_silent_call_and_end_a_frozen_one(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr(instances, "PING_SECONDS", 1.1)
    async with watched_router(cluster) as (router, _):
        with processes(router, tmp_path, 1) as [process]:
            await registered(router, 1)
            assert (await router.client.ask(REFUND, data={"seconds": 5})).status == "completed"

            asking = asyncio.create_task(router.client.ask(REFUND, data={"seconds": 60}, timeout=40))
            await eventually(lambda: len(keys_begun(process)) == 2)
            process.signal(signal.SIGSTOP)

            [step] = (await asking).steps
    assert (step.status, [attempt.outcome for attempt in step.attempts]) == ("unknown", ["lost"])


async def test_an_instance_whose_loop_is_blocked_is_ejected_though_its_lease_lives(
    cluster, tmp_path, monkeypatch
):
    monkeypatch.setattr(breakers, "FIRST_REST_SECONDS", 60)
    async with watched_router(cluster, heartbeat_seconds=60) as (router, _):
        with processes(router, tmp_path, 2) as [blocked, sound]:
            await registered(router, 2)

            def ask(timeout):
                return router.client.ask(REFUND, data={"block": blocked.popen.pid}, timeout=timeout)

            def is_ejected():
                return any(
                    router.parts.instances.of(each).is_ejected(("billing", "1"))
                    for each in leases(router).values()
                )

            async with steady_load(lambda: ask(1), callers=6):
                await eventually(is_ejected)

            assert {(await ask(30)).text for _ in range(20)} == {str(sound.popen.pid)}
            assert len(leases(router)) == 2


async def test_an_expert_back_at_its_old_address_is_called_at_once(cluster):
    listen = f"127.0.0.1:{free_port()}"
    async with watched_router(cluster) as (router, serve):
        first = await serve(card(echo, "billing"), listen=listen)
        [lease] = leases(router).values()
        await first.stop()
        # As after a crash: a lease outlives its process, and its channel keeps failing to connect.
        stale = HeartbeatRequest.FromString(lease.heartbeat)
        stale.instance_id = "crashed"
        await router.registry.Heartbeat(stale)
        for _ in range(10):
            assert (await router.client.ask(REFUND)).steps[0].problem_code == "unavailable"

        second = await serve(card(echo, "billing"), listen=listen)

        assert (await router.client.ask(REFUND)).status == "completed"
        # The newcomer refuses the old secret before it starts, so a call that is not idempotent may move on.
        crashed = router.parts.instances.of(leases(router)["crashed"])
        await eventually(lambda: crashed.link.connected(1))
        crashed.reachability.tripped = False
        answers = [await router.client.ask(REFUND) for _ in range(30)]
        assert {answer.steps[0].attempts[-1].instance for answer in answers} == {second.instance_id}
        assert {answer.status for answer in answers} == {"completed"}
        assert any(len(answer.steps[0].attempts) == 2 for answer in answers)
        stale.draining = True
        await router.registry.Heartbeat(stale)


async def test_a_lease_ends_during_a_call_and_its_instance_speaks_up_late(cluster):
    calls, release = [], asyncio.Event()

    async def execute(request, context):
        calls.append(request.key)
        await release.wait()
        yield ExecuteResponse(text="old")

    async with watched_router(cluster, heartbeat_seconds=0.5) as (router, serve), BareExpert(execute) as old:
        await old.beat(router)
        asking = asyncio.create_task(router.client.ask(REFUND))
        await eventually(lambda: calls and old.id not in leases(router))
        await router.parts.instances.sweep()
        new = await serve(card(lambda task: "new", "billing"))
        assert {(await router.client.ask(REFUND)).text for _ in range(10)} == {"new"}

        release.set()
        assert ((await asking).text, len(calls)) == ("old", 1)

        await old.beat(router)
        await old.beat(router, draining=True)
        with pytest.raises(grpc.RpcError, match="another secret"):
            await old.beat(router, instance_id=new.instance_id, draining=True)
        assert {(await router.client.ask(REFUND)).text for _ in range(10)} == {"new"}


async def test_an_outage_of_every_instance_is_not_multiplied_and_ends_by_itself(cluster):
    calls, broken = Counter(), True

    async def billing(task):
        calls[task.key] += 1
        if broken:
            raise RuntimeError("The ledger is down.")
        return "Refunded."

    async with watched_router(cluster) as (router, serve):
        for _ in range(3):
            await serve(card(billing, "billing", idempotent=True), card(echo, "weather"))
        async with steady_load(lambda: router.client.ask("Check the weather"), callers=1) as bystanders:
            for _ in range(10):
                await asyncio.gather(*(router.client.ask(REFUND) for _ in range(10)))
        assert (
            len(calls) == 100 and calls.total() <= 100 + 20 + 10 + 10
        )  # the reserve, a tenth, and those under way
        assert bystanders and not bystanders.not_completed

        broken = False

        assert {(await router.client.ask(REFUND)).status for _ in range(10)} == {"completed"}


async def test_an_expert_may_start_first_and_is_routable_when_registration_returns(cluster):
    address = f"127.0.0.1:{free_port()}"
    early = asyncio.create_task(
        cluster.enter_async_context(ExpertServer([card(echo, "billing")], router=address))
    )
    await asyncio.sleep(0.2)
    assert not early.done()

    router = await cluster.router(listen=address)
    await early

    assert (await router.client.ask(REFUND)).status == "completed"
    await cluster.serve(router, card(echo, "weather"))
    assert (await router.client.ask("Check the weather")).status == "completed"


async def test_three_instances_roll_under_load_and_no_request_fails(cluster, tmp_path):
    async with watched_router(cluster) as (router, serve):
        with processes(router, tmp_path, 3) as old:
            await registered(router, 3)
            async with steady_load(lambda: router.client.ask(REFUND, data={"seconds": 0.05}), 8) as outcomes:
                for process in old:
                    await outcomes.more(16)
                    await serve(card(lambda task: "new", "billing", examples=[REFUND]))
                    assert await asyncio.to_thread(process.stop) == 0
                await outcomes.more(16)

    assert not outcomes.not_completed
    assert outcomes[0].text != "new" and outcomes[-1].text == "new"
