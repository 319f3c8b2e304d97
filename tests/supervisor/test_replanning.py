import asyncio

import pytest

from expert_sdk import Declined, Need, Result
from tests.supervisor.scenes import (
    AMBIGUOUS,
    CHAIN,
    REFUND,
    Script,
    declines,
    fails,
    look_alikes,
    says,
    start,
    statuses,
    step,
    tried,
)
from tests.support.cluster import card, echo


def needs(*work):
    return Result("found", needs=[Need(*each) for each in work])


async def test_a_hint_adds_a_step_and_moves_the_run_up_to_the_high_tier(cluster):
    weather = Script("sunny")
    router = await start(cluster, says(needs(["Will it rain tomorrow?"]), "billing"), weather.card("weather"))

    answer = await router.client.ask(REFUND)

    assert (answer.status, answer.tier, answer.text) == ("completed", "high", "found\n\nsunny")
    assert (answer.steps[1].route_reason, answer.steps[1].round) == ("hint", 1)
    assert [finding.expert for finding in weather.tasks[0].findings] == ["billing"]


async def test_hinted_work_comes_before_what_waited_for_the_asker(cluster):
    writer = Script("post")
    router = await start(
        cluster,
        says(needs(["Say it", "translate"]), "weather"),
        says("dit", "translate"),
        writer.card("writer"),
    )

    answer = await router.client.ask(CHAIN)

    assert answer.text == "found\n\ndit\n\npost"
    assert [finding.expert for finding in writer.tasks[0].findings] == ["weather", "translate"]


async def test_hinted_work_that_fails_does_not_cost_the_planned_step(cluster):
    router = await start(
        cluster, says(needs(["Say it", "translate"]), "weather"), fails("translate"), says("post", "writer")
    )

    answer = await router.client.ask(CHAIN)

    assert answer.status == "partial"
    assert statuses(answer) == {"1": "completed", "2": "completed", "3": "degraded"}


async def test_a_hint_of_several_parts_keeps_their_order(cluster):
    router = await start(
        cluster, says(needs([CHAIN]), "billing"), card(echo, "weather"), card(echo, "writer")
    )

    answer = await router.client.ask(REFUND)

    assert [(each.expert, list(each.after)) for each in answer.steps] == [
        ("billing", []),
        ("weather", ["1"]),
        ("writer", ["1", "2"]),
    ]


async def test_a_hint_that_nobody_can_follow_is_named(cluster):
    router = await start(cluster, says(needs(["Launch the rocket", "rocketry"]), "billing"))

    answer = await router.client.ask(REFUND)

    assert answer.status == "partial"
    assert answer.undone == ['"Launch the rocket": No expert does this kind of work.']


async def test_experts_that_send_for_each_other_get_no_task_twice(cluster):
    billing, weather = Script(needs(["Look outside", "weather"])), Script(needs([REFUND.upper(), "billing"]))
    router = await start(cluster, billing.card("billing"), weather.card("weather"))

    answer = await router.client.ask(REFUND)

    assert (answer.status, len(billing.tasks), len(weather.tasks)) == ("partial", 1, 1)
    assert "no expert gets the same task twice" in answer.text


async def test_work_that_two_experts_need_is_done_once(cluster):
    weather = Script("sunny")
    router = await start(
        cluster, says(needs(["Look outside", "weather"]), "billing"), weather.card("weather")
    )

    answer = await router.client.ask("Do both", plan=[step("a", "billing"), step("b", "billing")])

    assert (answer.status, len(weather.tasks)) == ("completed", 1)


@pytest.mark.parametrize(
    ("planned", "needed", "payments"),
    [
        ("Pay invoice 5.", "Pay invoice 5", 1),
        ('Now, pay "invoice #5"!', "now pay invoice 5", 1),
        ("请支付发票5。", "请支付发票5", 1),
        ("Pay 1.5", "Pay 15", 2),
        ("Pay .5", "Pay 5", 2),
        ("Pay -5", "Pay 5", 2),
    ],
)
async def test_punctuation_makes_another_task_only_in_a_figure(cluster, planned, needed, payments):
    billing = Script("paid")
    router = await start(cluster, says(needs([needed, "billing"]), "writer"), billing.card("billing"))

    answer = await router.client.ask(
        "Do both", plan=[step("a", "writer"), step("b", "billing", task=planned)]
    )

    assert (answer.status, len(billing.tasks)) == ("completed", payments)


async def test_endless_hints_stop_at_the_budget_with_what_was_found(cluster):
    async def more(task):
        return Result(f"did {task.text}", needs=[Need(f"{task.text}+", "billing")])

    router = await start(cluster, card(more, "billing"))

    answer = await router.client.ask(REFUND)

    assert (answer.status, len(answer.steps)) == ("partial", 8)
    assert f"did {REFUND}+++++++" in answer.text and "The budget of 8" in answer.undone[0]


async def test_an_expert_that_settles_the_request_ends_the_run_at_once(cluster):
    started, stopped = asyncio.Event(), asyncio.Event()

    async def slow(task):
        started.set()
        try:
            await asyncio.Event().wait()
        finally:
            stopped.set()

    async def settle(task):
        await started.wait()
        return Result("It was refunded last week.", settles=True)

    writer = Script("post")
    router = await start(cluster, card(slow, "weather"), card(settle, "billing"), writer.card("writer"))
    plan = [step("slow", "weather"), step("settles", "billing"), step("later", "writer", "settles")]

    answer = await router.client.ask("Do it all", plan=plan, timeout=30)

    assert (answer.status, answer.text, writer.tasks) == ("completed", "It was refunded last week.", [])
    assert statuses(answer) == {"slow": "superseded", "settles": "completed", "later": "superseded"}
    assert "may have done some of its work" in answer.steps[0].problem
    await asyncio.wait_for(stopped.wait(), 30)


async def test_a_settled_request_asks_the_caller_nothing(cluster):
    router = await start(
        cluster,
        says(Result(needs_input="Where?"), "weather"),
        says(Result("All done.", settles=True), "billing"),
    )

    answer = await router.client.ask(
        "Do both", plan=[step("a", "weather"), step("b", "billing")], serial=True
    )

    assert (answer.status, answer.text) == ("completed", "All done.")


async def test_when_one_expert_declines_its_peer_is_asked(cluster):
    router = await start(cluster, declines("cheap", "billing"), says("done", "dear", "billing", cost_level=2))

    answer = await router.client.ask(REFUND)

    assert (answer.tier, answer.cost) == ("low", 0.003)
    assert tried(answer) == [("cheap", "declined"), ("dear", "ok")]


async def test_when_all_decline_the_fallback_gets_one_try(cluster):
    router = await start(cluster, declines("billing"), says("chatted", "chat", fallback=True))

    answer = await router.client.ask(REFUND)

    assert (answer.status, answer.tier, answer.route_reason) == ("completed", "medium", "fallback")
    assert (answer.text, statuses(answer)) == ("chatted", {"1": "superseded", "2": "completed"})


async def test_there_is_one_backtrack_and_no_more(cluster):
    async def decline(task):
        raise Declined

    chat = Script("chatted")
    router = await start(cluster, *look_alikes(decline), chat.card("chat", fallback=True))

    answer = await router.client.ask(AMBIGUOUS)

    assert (answer.status, answer.route_reason, chat.tasks) == ("out_of_scope", "backtrack", [])
    assert {each.capability for each in answer.steps} == {"orders", "shipping"}
    assert "declined it" in answer.text


async def test_a_capability_that_the_caller_chose_is_not_swapped(cluster):
    chat = Script("chatted")
    router = await start(cluster, declines("billing"), chat.card("chat", fallback=True))

    answer = await router.client.ask(REFUND, plan=[step("a", "billing")])

    assert (answer.status, chat.tasks) == ("out_of_scope", [])
