import pytest

from expert_sdk import Result
from tests.supervisor.scenes import REFUND, Script, ended, events_of, says, start, tried


def panel(*replies):
    """Experts a, b, c and so on, each dearer than the last."""
    return [
        says(reply, "abcd"[at], "billing", cost_level=at + 1, idempotent=True)
        for at, reply in enumerate(replies)
    ]


async def test_two_experts_that_agree_give_one_answer(cluster):
    router = await start(cluster, *panel("The total is 42.", "the total is 42", "unasked"))

    events = await events_of(router, REFUND, critical=True)

    answer = events[-1].answer
    assert (answer.status, answer.tier, answer.text) == ("completed", "high", "The total is 42.")
    assert (tried(answer), answer.cost) == ([("a", "ok"), ("b", "ok")], 0.004)
    assert (answer.steps[0].cross_check, answer.steps[0].expert) == ("a and b agreed.", "a")
    assert [event.text for event in events if event.kind == "text"] == [answer.text]


async def test_a_third_expert_settles_a_disagreement(cluster):
    router = await start(cluster, *panel("41", "42", "42"))

    answer = await router.client.ask(REFUND, critical=True)

    assert (answer.status, answer.text) == ("completed", "42\n\na and b disagreed, and c decided for b.")
    assert answer.steps[0].attempts[2].route_reason == "cross_check"


async def test_the_model_settles_what_no_third_expert_can(cluster, model):
    model.script({"reason": "The sum is 42.", "choice": 2}, purpose="arbitrate")
    router = await start(cluster, *panel("41", "42"), **model.settings)

    answer = await router.client.ask(REFUND, critical=True)

    assert answer.text == "42\n\na and b disagreed, and the language model decided for b."
    assert (answer.status, answer.model_calls) == ("completed", 1)


@pytest.mark.parametrize("approved", [True, False])
async def test_a_person_settles_what_nobody_else_can(cluster, approved):
    router = await start(cluster, *panel("41", "42"), pause_on_disagreement=True)

    events = await events_of(router, REFUND, critical=True)
    paused = events[-1].answer
    [approval] = paused.open_approvals
    assert [each["text"] for each in approval.input] == ["41", "42"]
    assert "text" not in [event.kind for event in events]
    await (router.client.approve if approved else router.client.reject)(paused.run_id, person="Ann")
    answer = await ended(router, paused.run_id)

    if approved:
        assert answer.status == "completed" and answer.text.startswith("42\n\na and b disagreed. Ann")
    else:
        assert (answer.status, answer.steps[0].text) == ("cancelled", "")
    assert len(tried(answer)) == 2


async def test_a_disagreement_that_nobody_settles_is_partial(cluster):
    router = await start(cluster, *panel("41", "42", "43"))

    answer = await router.client.ask(REFUND, critical=True)

    assert answer.status == "partial" and answer.text.startswith("43")
    assert "the answer of c is unconfirmed" in answer.text


async def test_an_opinion_that_fails_is_replaced_by_another_experts(cluster):
    router = await start(cluster, *panel(RuntimeError(), "42", "42"))

    answer = await router.client.ask(REFUND, critical=True)

    assert (answer.status, answer.steps[0].cross_check) == ("completed", "c and b agreed.")


async def test_work_that_is_not_idempotent_is_done_once_and_the_answer_says_so(cluster):
    refunds = Script("refunded")
    router = await start(cluster, refunds.card("a", "billing"), refunds.card("b", "billing"))

    answer = await router.client.ask(REFUND, critical=True)

    assert (answer.status, len(refunds.tasks)) == ("partial", 1)
    assert "not cross-checked" in answer.undone[0]


@pytest.mark.parametrize("limit", [{"tier": "low"}, {"max_cost": 0.002}], ids=["tier", "cost cap"])
async def test_a_limit_that_rules_out_a_second_opinion_is_kept(cluster, limit):
    router = await start(cluster, *panel("42", "42"))

    answer = await router.client.ask(REFUND, critical=True, **limit)

    assert (answer.status, tried(answer)) == ("partial", [("a", "ok")])
    assert "not cross-checked" in answer.text


async def test_a_question_does_not_confirm_an_answer(cluster):
    router = await start(cluster, *panel("Let me see.", Result("Let me see.", needs_input="Which one?")))

    answer = await router.client.ask(REFUND, critical=True)

    assert answer.status != "completed"
    assert "agreed" not in answer.steps[0].cross_check.split()


@pytest.mark.parametrize("third", [[], [{"order": 7}]], ids=["two experts", "a third with only the data"])
async def test_equal_data_does_not_confirm_opposite_texts(cluster, third):
    opposites = [Result(text, data={"order": 7}) for text in ("Refund approved.", "Refund denied.")]
    router = await start(cluster, *panel(*opposites, *third))

    answer = await router.client.ask(REFUND, critical=True)

    assert answer.status == "partial" and "unconfirmed" in answer.text


async def test_the_model_sees_the_data_that_the_experts_differ_on(cluster, model):
    model.script({"reason": "It is 2.", "choice": 2}, purpose="arbitrate")
    router = await start(cluster, *panel(*(Result("See data.", data=[n]) for n in (1, 2))), **model.settings)

    await router.client.ask(REFUND, critical=True)

    shown = [each["text"] for each in model.calls("arbitrate")[0].material["answers"]]
    assert shown == ["See data.\n\nData: [1]", "See data.\n\nData: [2]"]
