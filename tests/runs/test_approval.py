import asyncio
import hashlib
import json
from datetime import UTC, datetime

import pytest

from expert_sdk import Busy, Need, Result
from expert_sdk.v1.admin_pb2 import UpdateExpertRequest
from expert_sdk.v1.router_pb2 import GetRunRequest
from tests.support.cluster import card, echo
from tests.support.durable import (
    Worker,
    chain,
    count_rows,
    open_approval,
    refusal,
    serve,
    until_empty,
    until_ended,
    until_paused,
)

REFUND = "Refund invoice 1042"


async def runs_only_once_approved(router, guarded, text=REFUND, **options):
    before = len(guarded.tasks)
    paused = await router.client.ask(text, **options)
    assert (paused.status, len(guarded.tasks)) == ("awaiting_approval", before)
    assert open_approval(paused).expert == guarded.expert.card.name

    await router.client.approve(paused.run_id)

    ended = await until_ended(router, paused.run_id)
    assert (ended.status, len(guarded.tasks)) == ("completed", before + 1)
    return ended


async def test_approval_holds_in_every_tier_and_for_a_named_expert(cluster_on_each_store):
    router, billing = await cluster_on_each_store.router(), Worker("billing", requires_approval=True)
    await serve(cluster_on_each_store, router, billing)

    for tier in ("low", "medium", "high"):
        assert (await runs_only_once_approved(router, billing, tier=tier)).tier == tier
    for options in ({}, {"expert": "billing"}, {"plan": chain("billing")}):
        await runs_only_once_approved(router, billing, **options)


async def test_approval_holds_for_the_fallback(cluster):
    router, anything = await cluster.router(), Worker("anything", fallback=True, requires_approval=True)
    await cluster.serve(router, card(echo, "billing"), anything.expert)

    await runs_only_once_approved(router, anything, "Zorblax the quux")


@pytest.mark.parametrize("error", [Busy, RuntimeError])
async def test_approval_holds_after_a_failover(cluster, error):
    async def broken(task):
        raise error("not now")

    router, dear = await cluster.router(), Worker("dear", "billing", cost_level=5, requires_approval=True)
    await cluster.serve(router, card(broken, "cheap", "billing", cost_level=1, idempotent=True), dear.expert)

    ended = await runs_only_once_approved(router, dear, tier="low")

    assert ended.steps[0].attempts[0].expert == "cheap"


async def test_approval_holds_for_work_that_a_hint_asks_for(cluster):
    async def hinting(task):
        return Result("Storm ahead.", needs=[Need("Refund the tickets", "billing")])

    router, billing = await cluster.router(), Worker("billing", requires_approval=True)
    await cluster.serve(router, card(hinting, "weather"), billing.expert)

    ended = await runs_only_once_approved(router, billing, "Check the weather")

    assert [len(step.attempts) for step in ended.steps] == [1, 1]


async def test_operators_can_require_approval_but_not_waive_a_cards(cluster):
    router = await cluster.router(require_approval=["bill*"])
    by_setting, by_call = Worker("acme", "billing"), Worker("weather")
    by_card = Worker("writer", requires_approval=True)
    await serve(cluster, router, by_setting, by_call, by_card)
    await router.admin.UpdateExpert(UpdateExpertRequest(name="weather", requires_approval=True))
    await router.admin.UpdateExpert(UpdateExpertRequest(name="writer", requires_approval=False))

    for guarded in (by_setting, by_call, by_card):
        await runs_only_once_approved(router, guarded, expert=guarded.expert.card.name)


async def test_the_person_sees_the_exact_input_and_the_decision_is_recorded(cluster):
    router, billing = await cluster.router(), Worker("billing", requires_approval=True)
    await serve(cluster, router, Worker("weather"), billing)
    await router.client.set_preferences("bo", {"tone": "dry"})
    paused = await router.client.ask(REFUND, plan=chain("weather", "billing"), data={"sum": 40}, user="bo")
    shown = (await router.raw.GetRun(GetRunRequest(run_id=paused.run_id))).answer.steps[1].approvals[0]
    await router.client.set_preferences("bo", {"tone": "changed since"})

    await router.client.approve(paused.run_id, shown.id, person="Dana", comment="Checked.")

    [decided] = (await until_ended(router, paused.run_id)).steps[1].approvals
    [task], input = billing.tasks, json.loads(shown.input)
    assert shown.input_digest == hashlib.sha256(shown.input.encode()).hexdigest()
    assert (input["text"], json.loads(input["data"]), input["key"]) == (task.text, task.data, task.key)
    assert input["preferences"] == task.preferences == {"tone": "dry"}
    assert input["findings"][0]["text"] == task.findings[0].text
    assert (decided.verdict, decided.decided_by, decided.comment) == (
        "approved",
        "Dana (as local)",
        "Checked.",
    )
    assert paused.start_time < decided.decide_time <= datetime.now(UTC)


async def test_an_approval_does_not_pass_to_another_expert(cluster):
    async def busy(task):
        raise Busy

    router, other = await cluster.router(), Worker("other", "billing", cost_level=5, requires_approval=True)
    await cluster.serve(
        router, card(busy, "first", "billing", cost_level=1, requires_approval=True), other.expert
    )
    paused = await router.client.ask(REFUND)
    assert open_approval(paused).expert == "first"

    await router.client.approve(paused.run_id)

    assert (open_approval(await until_paused(router, paused.run_id)).expert, other.tasks) == ("other", [])


async def test_an_approval_is_not_used_up_while_its_expert_is_down(cluster):
    router, billing = await cluster.router(), Worker("billing", requires_approval=True)
    instance = await serve(cluster, router, billing)
    paused, unwanted = await router.client.ask(REFUND), await router.client.ask(REFUND)
    await instance.stop()

    code, message = await refusal(router.client.approve(paused.run_id))
    assert code == "FAILED_PRECONDITION" and "billing is down" in message
    await router.client.reject(unwanted.run_id)

    await serve(cluster, router, billing)
    await router.client.approve(paused.run_id)
    assert ((await until_ended(router, paused.run_id)).status, len(billing.tasks)) == ("completed", 1)


async def test_a_rejection_skips_the_step_and_its_dependents_only(cluster):
    router, billing, writer = (
        await cluster.router(),
        Worker("billing", requires_approval=True),
        Worker("writer"),
    )
    await serve(cluster, router, billing, writer, Worker("weather"))
    paused = await router.client.ask("Go", plan=[*chain("billing", "writer"), {"expert": "weather"}])

    await router.client.reject(paused.run_id, person="Dana")

    ended = await until_ended(router, paused.run_id)
    assert [step.problem_code for step in ended.steps] == ["rejected", "dependency", ""]
    assert (ended.status, billing.tasks, writer.tasks) == ("partial", [], [])
    assert "Dana" in ended.undone[0]


async def test_two_open_approvals_can_be_decided_one_straight_after_the_other(cluster):
    router = await cluster.router()
    billing, writer = (
        Worker("billing", held=True, requires_approval=True),
        Worker("writer", requires_approval=True),
    )
    await serve(cluster, router, billing, writer)
    paused = await router.client.ask("Go", plan=[{"expert": "billing"}, {"expert": "writer"}])
    first, second = paused.open_approvals

    await router.client.approve(paused.run_id, first.id)
    deciding = asyncio.create_task(router.client.approve(paused.run_id, second.id))
    await billing.called()
    billing.let_go()
    await deciding

    assert (await until_ended(router, paused.run_id)).status == "completed"
    assert (len(billing.tasks), len(writer.tasks)) == (1, 1)


async def test_an_approval_expires_by_itself(cluster_on_each_store):
    router = await cluster_on_each_store.router(approval_seconds=0.3)
    billing = Worker("billing", requires_approval=True)
    await serve(cluster_on_each_store, router, billing)
    paused = await router.client.ask(REFUND)

    ended = await until_ended(router, paused.run_id)

    assert (ended.status, ended.steps[0].approvals[0].verdict, billing.tasks) == ("cancelled", "expired", [])
    code, message = await refusal(router.client.approve(paused.run_id))
    assert code == "FAILED_PRECONDITION" and "expired at" in message


@pytest.mark.parametrize(
    ("decide", "status", "calls"), [("approve", "completed", 2), ("reject", "failed", 1)]
)
async def test_a_failure_can_pause_for_a_person(cluster, decide, status, calls):
    keys = []

    async def fails_once(task):
        keys.append(task.key)
        if len(keys) == 1:
            raise RuntimeError("The ledger is locked.")
        return "refunded"

    router = await cluster.router(pause_on_failure=True)
    await cluster.serve(router, card(fails_once, "billing"))
    paused = await router.client.ask(REFUND)
    assert (paused.status, open_approval(paused).kind) == ("awaiting_approval", "retry")

    await getattr(router.client, decide)(paused.run_id)

    assert (await until_ended(router, paused.run_id)).status == status
    assert keys == [f"{paused.run_id}/1"] * calls


@pytest.mark.parametrize(("decide", "stands"), [("approve", True), ("reject", False)])
async def test_a_disagreement_can_pause_for_a_person(cluster, decide, stands):
    router = await cluster.router(pause_on_disagreement=True)
    await cluster.serve(
        router,
        card(lambda task: "The total is 17.", "quick", "billing", cost_level=1, idempotent=True),
        card(lambda task: "The total is 4200.", "strong", "billing", cost_level=4, idempotent=True),
    )
    paused = await router.client.ask(REFUND, critical=True)
    question = open_approval(paused)
    assert (question.kind, {each["expert"] for each in question.input}) == (
        "disagreement",
        {"quick", "strong"},
    )

    await getattr(router.client, decide)(paused.run_id)

    ended = await until_ended(router, paused.run_id)
    assert (ended.status == "completed", "4200" in ended.text) == (stands, stands)
    assert len(ended.steps[0].attempts) == 2


async def test_a_run_that_pauses_sixty_times_keeps_at_most_fifty_checkpoints_and_then_none(cluster):
    router, billing = await cluster.router(conversation_seconds=2), Worker("billing", requires_approval=True)
    await serve(cluster, router, billing)
    answer = await router.client.ask("Go", plan=chain(*["billing"] * 60), budget=64)
    counts = []

    for _ in range(60):
        paused = await until_paused(router, answer.run_id)
        counts.append(await count_rows(router, "checkpoints"))
        await router.client.approve(answer.run_id, open_approval(paused).id)

    assert (await until_ended(router, answer.run_id)).status == "completed"
    assert min(counts) >= 1 and max(counts) <= 50 and len(billing.tasks) == 60
    await until_empty(router, "checkpoints", "writes", "threads", "steps")


async def test_a_paused_answer_shows_a_question_and_approval_does_not_reopen_it(cluster):
    async def translate(task):
        return "Bonjour." if task.history else Result(text="There are two.", needs_input="Which French?")

    router, billing = await cluster.router(), Worker("billing", requires_approval=True)
    await cluster.serve(router, billing.expert, card(translate, "translate"))
    plan = [{"expert": name, "task": "Do it"} for name in ("billing", "translate")]

    paused = await router.client.ask("Do both", plan=plan, conversation="talk")
    assert paused.text == "There are two.\n\nWhich French?\n\nWaiting for approval: Send this to billing?"
    assert (await router.client.ask("the first", conversation="talk")).text == "Bonjour."
    await router.client.approve(paused.run_id)
    await until_ended(router, paused.run_id)

    assert (await router.client.explain("thanks", conversation="talk")).route_reason == "follow_up"
