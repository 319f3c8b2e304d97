import asyncio

import pytest

from expert_sdk import Result
from tests.supervisor.scenes import REFUND, Script, ended, says, start
from tests.support.cluster import card, echo


async def test_an_expert_sees_the_last_five_turns(cluster):
    billing = Script("done")
    router = await start(cluster, billing.card("billing"))

    for number in range(7):
        await router.client.ask(f"Refund invoice {number}", conversation="talk")
    await router.client.ask(REFUND)

    history = [(turn.text, turn.answer, turn.expert) for turn in billing.tasks[6].history]
    assert history == [(f"Refund invoice {number}", "done", "billing") for number in range(1, 6)]
    assert not billing.tasks[7].history


async def test_the_reply_to_a_question_goes_to_the_expert_that_asked(cluster):
    dear = Script(Result(needs_input="Which invoice?"), "Refunded.")
    router = await start(
        cluster,
        says("cheap", "cheap", "billing"),
        dear.card("dear", "billing", cost_level=5),
        card(echo, "weather"),
    )

    question = await router.client.ask(REFUND, expert="dear", conversation="talk")
    reply = await router.client.ask("The one from Tuesday", conversation="talk")
    later = await router.client.ask("Why was I charged twice?", conversation="talk")

    assert (question.status, question.text) == ("needs_input", "Which invoice?")
    assert (reply.text, reply.steps[0].attempts[0].route_reason) == ("Refunded.", "asked_for_input")
    assert dear.tasks[1].history[0].needs_input and later.text == "cheap"


async def test_the_reply_reaches_a_fallback_expert_that_asked(cluster):
    chat = Script(Result(needs_input="Which lattice?"), "I see.")
    router = await start(cluster, card(echo, "billing"), chat.card("chat", fallback=True))

    await router.client.ask("Quantum chromodynamics lattice gauge", conversation="talk")

    assert (await router.client.ask("The hexagonal one", conversation="talk")).text == "I see."


async def test_a_new_subject_leaves_a_question_unanswered(cluster):
    router = await start(
        cluster, says(Result(needs_input="Which invoice?"), "billing"), card(echo, "weather")
    )

    await router.client.ask(REFUND, conversation="talk")
    answer = await router.client.ask("What is the forecast for Oslo?", conversation="talk")

    assert answer.steps[0].expert == "weather"


async def test_two_conversations_that_both_say_yes_stay_apart(cluster):
    async def confirm(task):
        return f"yes to: {[turn.text for turn in task.history]}" if task.history else "Shall I go ahead?"

    router = await start(cluster, card(confirm, "billing"), card(confirm, "weather"))
    openings = {"billing": REFUND, "weather": "Check the weather"}

    await asyncio.gather(*(router.client.ask(text, conversation=name) for name, text in openings.items()))
    answers = await asyncio.gather(*(router.client.ask("yes", conversation=name) for name in openings))

    assert {answer.steps[0].expert: answer.text for answer in answers} == {
        name: f"yes to: {[text]}" for name, text in openings.items()
    }


async def test_a_conversation_expires(cluster):
    billing = Script(Result(needs_input="Which invoice?"))
    router = await start(cluster, billing.card("billing"), conversation_seconds=0.2)

    await router.client.ask(REFUND, conversation="talk")
    await asyncio.sleep(0.25)
    await router.client.ask(REFUND, conversation="talk")

    assert not billing.tasks[1].history


@pytest.mark.parametrize("turns_between", [0, 5])
async def test_a_late_approval_leaves_its_turn_where_it_was(cluster, turns_between):
    billing = Script(Result(needs_input="Which invoice?"))
    router = await start(cluster, billing.card("billing"), says("Sleet.", "weather", requires_approval=True))
    paused = await router.client.ask("Check the weather", conversation="talk")
    for _ in range(turns_between + 1):
        await router.client.ask(REFUND, conversation="talk")

    await router.client.approve(paused.run_id)
    await ended(router, paused.run_id)
    reply = await router.client.ask("the second one", conversation="talk")

    assert reply.steps[0].expert == "billing"
    expected = ["Sleet.", *["Which invoice?"] * (turns_between + 1)][-5:]
    assert [turn.answer for turn in billing.tasks[-1].history] == expected
