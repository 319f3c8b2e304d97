"""Several routers on one store."""

import asyncio
import socket

import pytest

from expert_sdk import Result
from expert_sdk.v1.admin_pb2 import RemoveExpertRequest
from tests.support.cluster import card, echo
from tests.support.durable import Worker, instances_of, router_process, serve, until_ended, until_routable
from tests.support.processes import RouterProcess
from tests.support.waiting import eventually

REFUND = "Refund invoice 1042"


async def until_explained(router, text):
    async def has_a_plan():
        return (await router.client.explain(text)).steps

    await eventually(has_a_plan)


async def test_register_on_one_replica_ask_on_a_second_and_approve_on_a_third(cluster_on_each_store):
    cluster, billing = cluster_on_each_store, Worker("billing", requires_approval=True)
    first, second, third = [await cluster.router() for _ in range(3)]
    instance = await serve(cluster, first, billing)
    await until_routable(second, "billing")

    paused = await second.client.ask(REFUND)
    await second.stop()
    await third.client.approve(paused.run_id)

    assert (await until_ended(first, paused.run_id)).text == f"billing did: {REFUND}"
    await instance.stop()
    await eventually(lambda: not instances_of(third, "billing"))


@pytest.mark.full
async def test_five_replicas_start_at_once_on_an_empty_database(cluster, postgres, tmp_path):
    cluster.store = postgres.new_database()

    replicas = await asyncio.gather(*(router_process(cluster, tmp_path) for _ in range(5)))

    await cluster.serve(replicas[0], card(echo, "billing"))
    for replica in replicas:
        await until_explained(replica, REFUND)
        assert (await replica.client.ask(REFUND)).status == "completed"
        assert [line for line in replica.log_lines if line["level"] == "error"] == []


async def test_proxy_variables_are_ignored_and_a_taken_port_is_refused(cluster, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        proxy.setblocking(False)
        variables = dict.fromkeys(
            ("grpc_proxy", "https_proxy", "http_proxy"), f"http://127.0.0.1:{proxy.getsockname()[1]}"
        )
        router = await router_process(cluster, tmp_path, **variables, no_proxy="", no_grpc_proxy="")
        duplicate = RouterProcess(tmp_path, "--listen", router.address, env={"EXPERT_ROUTER_ENCODER": "none"})
        cluster.callback(duplicate.kill)
        await cluster.serve(router, card(echo, "billing"))

        assert await asyncio.to_thread(duplicate.popen.wait, 90) != 0
        assert router.address in duplicate.output and "Traceback" not in duplicate.output
        assert (await router.client.ask(REFUND)).status == "completed"
        with pytest.raises(BlockingIOError):
            proxy.accept()


async def test_a_capability_with_no_instance_is_unavailable_until_it_is_removed(cluster_on_each_store):
    cluster = cluster_on_each_store
    router, weather, anything = await cluster.router(), Worker("weather"), Worker("anything", fallback=True)
    await serve(cluster, router, weather, anything)
    await (await serve(cluster, router, Worker("billing"))).stop()
    await router.stop()
    restarted = await cluster.router(listen=router.address)

    answer = await restarted.client.ask(REFUND)

    assert (answer.status, answer.route_reason) == ("failed", "unavailable")
    assert "billing is unavailable" in answer.text
    assert weather.tasks == anything.tasks == []
    await restarted.admin.RemoveExpert(RemoveExpertRequest(name="billing"))
    assert (await restarted.client.ask(REFUND)).steps[0].expert == "anything"


async def test_two_conversations_that_both_say_yes_stay_apart_across_replicas(cluster_on_each_store):
    async def confirming(task):
        if not task.history:
            return Result(needs_input="Are you sure?")
        return " / ".join([*(turn.text for turn in task.history), task.text])

    cluster = cluster_on_each_store
    here, there = await cluster.router(), await cluster.router()
    await cluster.serve(here, card(confirming, "billing"), card(confirming, "weather"))
    await until_routable(there, "billing")

    async def talk(conversation, opening, first, second):
        assert (await first.client.ask(opening, conversation=conversation)).status == "needs_input"
        answer = await second.client.ask("yes", conversation=conversation)
        return answer.steps[0].expert, answer.text

    assert await asyncio.gather(
        talk("a", REFUND, here, there), talk("b", "Check the weather", there, here)
    ) == [
        ("billing", f"{REFUND} / yes"),
        ("weather", "Check the weather / yes"),
    ]


async def test_a_changed_preference_reaches_a_replica_that_had_cached_the_old_one(cluster_on_each_store):
    cluster = cluster_on_each_store
    here, there = await cluster.router(), await cluster.router()
    await cluster.serve(there, card(lambda task: task.preferences.get("tone", "none"), "billing"))

    async def tone_is(wanted):
        return (await there.client.ask(REFUND, user="bo")).text == wanted

    assert await tone_is("none")
    await here.client.set_preferences("bo", {"tone": "dry"})
    await eventually(lambda: tone_is("dry"))
