import asyncio
import socket
from pathlib import Path

import pytest

from expert_sdk import BadInput, Busy, Result
from expert_sdk.v1 import run_pb2 as pb
from expert_sdk.v1.registry_pb2 import HeartbeatRequest
from router_service.runs.run import TARGET_SECONDS
from tests.supervisor.scenes import REFUND, Script, declines, ended, fails, hang, says, serve, start, tried
from tests.support.cluster import card
from tests.support.processes import ExpertProcess
from tests.support.waiting import eventually

DYING = Path(__file__).with_name("dying_expert.py")
BROKE = RuntimeError("It broke.")


def billing(script, name, level, idempotent=True):
    return script.card(name, "billing", cost_level=level, idempotent=idempotent)


@pytest.fixture
def short_target(monkeypatch):
    monkeypatch.setitem(TARGET_SECONDS, pb.TIER_LOW, 0.3)


async def test_the_first_retry_stays_and_the_second_moves_up_in_cost(cluster):
    cheap, middle = Script(BROKE), Script("done")
    router = await start(
        cluster, billing(cheap, "cheap", 1), billing(middle, "middle", 3), billing(Script("done"), "dear", 5)
    )

    answer = await router.client.ask(REFUND)

    assert tried(answer) == [("cheap", "error"), ("cheap", "error"), ("middle", "ok")]
    reasons = [attempt.route_reason for attempt in answer.steps[0].attempts]
    assert reasons == ["lowest_expected_cost", "retry", "retry_elsewhere"]
    assert (answer.status, answer.cost) == ("completed", 0.012)
    assert [task.attempt for task in cheap.tasks + middle.tasks] == [1, 2, 3]
    assert len({task.key for task in cheap.tasks + middle.tasks}) == 1


async def test_after_two_retries_the_step_is_degraded(cluster):
    router = await start(cluster, *(billing(Script(BROKE), f"level{n}", n) for n in (1, 2, 3, 4)))

    answer = await router.client.ask(REFUND)

    assert (answer.status, answer.steps[0].status, len(tried(answer))) == ("failed", "degraded", 3)
    assert "level2 failed" in answer.text and "It broke" not in answer.text


async def test_started_work_that_is_not_idempotent_is_never_repeated(cluster):
    router = await start(
        cluster, billing(Script(BROKE), "cheap", 1, False), billing(Script("done"), "dear", 2)
    )

    answer = await router.client.ask(REFUND)

    assert (answer.status, tried(answer)) == ("failed", [("cheap", "error")])


async def test_a_refusal_proves_that_nothing_started_and_costs_nothing(cluster):
    router = await start(
        cluster, billing(Script(Busy()), "cheap", 1, False), billing(Script("done"), "dear", 2, False)
    )

    answer = await router.client.ask(REFUND)

    assert (tried(answer), answer.cost) == ([("cheap", "busy"), ("dear", "ok")], 0.003)
    assert answer.steps[0].attempts[1].route_reason == "failover"


async def test_input_that_an_expert_refuses_goes_back_to_the_caller(cluster):
    router = await start(
        cluster, billing(Script(BadInput("Which invoice?")), "cheap", 1), billing(Script("done"), "dear", 2)
    )

    answer = await router.client.ask(REFUND)

    assert (answer.status, answer.text) == ("needs_input", "Which invoice?")
    assert tried(answer) == [("cheap", "refused_input")]


async def test_failed_attempts_count_against_the_cost_cap(cluster):
    router = await start(cluster, billing(Script(BROKE), "cheap", 1), billing(Script("done"), "dear", 3))

    answer = await router.client.ask(REFUND, max_cost=0.011)

    assert (answer.status, answer.cost, answer.steps[0].problem_code) == ("partial", 0.002, "cost_cap")
    assert "cheap failed" in answer.text and "cost cap of 0.011" in answer.text


async def test_a_deadline_that_passes_in_mid_stream_is_put_down_to_the_expert(cluster):
    async def endless(task):
        yield "Once "
        await hang(task)

    router = await start(cluster, card(endless, "billing", idempotent=True))

    [step] = (await router.client.ask(REFUND, timeout=1)).steps

    assert (step.problem_code, step.problem) == ("out_of_time", "billing did not answer in time.")


async def test_in_an_outage_retries_stay_within_the_budget(cluster):
    broken = Script(BROKE)
    router = await start(cluster, billing(broken, "cheap", 1), billing(broken, "dear", 2))

    answers = await asyncio.gather(*(router.client.ask(REFUND) for _ in range(100)))

    assert {answer.status for answer in answers} == {"failed"}
    assert 100 < len(broken.tasks) <= 100 + 20 + 10


async def test_an_operator_can_be_asked_for_one_more_try(cluster):
    router = await start(cluster, billing(Script(BROKE, "done"), "billing", 1, False), pause_on_failure=True)

    paused = await router.client.ask(REFUND)
    assert (paused.status, paused.steps[0].approvals[0].kind) == ("awaiting_approval", "retry")
    assert paused.steps[0].approvals[0].input["text"] == REFUND
    await router.client.approve(paused.run_id)

    assert (await ended(router, paused.run_id)).text == "done"


async def test_a_peer_serves_the_request_when_the_cheapest_refuses_connections(cluster):
    router = await start(cluster, billing(Script("done"), "dear", 2, False))
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        cheap = billing(Script(""), "cheap", 1, False).card.to_proto()
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        await router.registry.Heartbeat(
            HeartbeatRequest(instance_id="closed", address=address, cards=[cheap], secret="s" * 16)
        )

        answer = await router.client.ask(REFUND, timeout=30)

    assert (answer.text, tried(answer)) == ("done", [("cheap", "unreachable"), ("dear", "ok")])


async def test_a_peer_serves_the_request_when_the_cheapest_hangs(cluster, short_target):
    router = await start(
        cluster, card(hang, "cheap", "billing", idempotent=True), billing(Script("done"), "dear", 2)
    )

    answer = await router.client.ask(REFUND, timeout=30)

    assert (answer.text, tried(answer)) == ("done", [("cheap", "timeout"), ("dear", "ok")])


async def test_an_expert_that_hangs_and_is_not_idempotent_has_an_unknown_outcome(cluster, short_target):
    router = await start(
        cluster, card(hang, "cheap", "billing"), billing(Script("done"), "dear", 2), timeout_seconds=1
    )

    answer = await router.client.ask(REFUND)

    assert (answer.status, answer.steps[0].status, len(tried(answer))) == ("failed", "unknown", 1)
    assert "the outcome is unknown" in answer.text


@pytest.mark.parametrize(
    "peers", [[], [declines("dear", "billing", cost_level=2)]], ids=["alone", "peer declines"]
)
async def test_a_target_is_no_kill_switch(cluster, short_target, peers):
    async def slow(task):
        await asyncio.sleep(0.5)
        return Result("worth the wait")

    router = await start(cluster, card(slow, "slow", "billing", idempotent=True), *peers)

    assert (await router.client.ask(REFUND)).text == "worth the wait"


@pytest.mark.parametrize(("pieces", "idempotent"), [(0, True), (3, True), (3, False)])
async def test_text_from_an_expert_that_dies_is_never_spliced(cluster, tmp_path, pieces, idempotent):
    router = await start(cluster, says("whole answer", "dear", "billing", cost_level=2))
    events = []
    with ExpertProcess(tmp_path, DYING, router.address, pieces, idempotent):
        await eventually(lambda: "dying" in router.parts.registry.snapshot.experts, 60)
        async for event in router.client.stream(REFUND, tier="high", timeout=60):
            events.append(event)
            if event.kind == "step_start" if not pieces else event.kind == "text" and "piece2" in event.text:
                (tmp_path / "die").touch()

    answer, kinds = events[-1].answer, [event.kind for event in events]
    assert tried(answer)[0] == ("dying", "lost") and "piece" not in answer.text
    if idempotent:
        since_reset = events[len(kinds) - kinds[::-1].index("retry") :]
        assert "".join(event.text for event in since_reset if event.kind == "text") == answer.text
        assert answer.text == "whole answer"
    else:
        assert (answer.status, events[-2].step.status, len(tried(answer))) == ("failed", "unknown", 1)


async def test_a_capability_that_is_down_is_unavailable_and_goes_to_nobody_else(cluster):
    chat = Script("chatted")
    router = await start(cluster, chat.card("chat", fallback=True), fails("weather"))
    await (await serve(cluster, router, says("done", "billing"))).stop()

    answer = await router.client.ask(REFUND)

    assert (answer.status, answer.route_reason, chat.tasks) == ("failed", "unavailable", [])
    assert "billing is unavailable: no instance is running" in answer.text
