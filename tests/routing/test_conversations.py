from dataclasses import replace

import pytest

from router_service.routing.decision import Turn

SALES = [Turn("Look up Q3 sales", "data", "Q3 sales were 1.2M.")]
ASKED = [Turn("Write an email to Bob", "writer", "What should it be about?", needs_input=True)]


@pytest.mark.parametrize(
    "text", ["yes", "the second one", "and Q4?", "why?", "what about the north?", "第二个", "好的"]
)
def test_a_follow_up_stays_with_the_expert(office, route, text):
    assert route(office, text, SALES) == "data"


@pytest.mark.parametrize(
    ("text", "plan"),
    [
        ("now write an email about it", "writer"),
        ("Great, thanks. Can you also find the termination clause in the lease?", "documents"),
        ("The supplier agreement has odd payment terms. Can you check that?", "documents"),
        ("给经理写一封邮件", "writer"),
        ("break it down by month, then draft an email about it", "data > writer"),
        ("what's the airspeed of a swallow", ""),
    ],
)
def test_a_new_topic_moves(office, route, text, plan):
    assert route(office, text, SALES) == plan


@pytest.mark.parametrize("text", ["Q3 sales", "the Acme contract and last month's revenue", "第三季度销售额"])
def test_the_reply_to_a_question_goes_to_who_asked(office, route, text):
    assert route(office, text, ASKED) == "writer"
    assert office.decide_now(text, ASKED).code == "reply"


@pytest.mark.parametrize(
    "text", ["never mind, what were total sales last month?", "forget it, show revenue by region"]
)
def test_a_clear_new_request_leaves_a_question_unanswered(office, route, text):
    assert route(office, text, ASKED) == "data"


@pytest.mark.parametrize(
    ("reply", "joint"), [("yes", ", and "), ("yes, go ahead", ". Also "), ("the lease and Bob", ", then ")]
)
def test_a_reply_and_a_new_request_both_arrive(office, reply, joint):
    parts = office.decide_now(f"{reply}{joint}show revenue by region", ASKED).parts
    assert [(part.capability, part.text, part.after) for part in parts] == [
        ("writer", reply, ()),
        ("data", "show revenue by region", (0,)),
    ]


def test_a_declined_turn_does_not_end_the_conversation(office, route):
    assert route(office, "yes", [*SALES, Turn("sing", "", "")]) == "data"


def test_a_turn_of_a_capability_that_is_gone_is_ignored(office, route):
    assert route(office, "yes", [Turn("play", "music", "Louder?")]) == ""


@pytest.mark.parametrize(
    "text", ["why?", "why not?", "how long?", "how long will that take?", "when will it be fixed?"]
)
def test_a_question_with_no_subject_stays_though_it_is_worded_like_another_cards(
    fit, office_cards, route, text
):
    examples = ["How long is the warranty?", "When will the lease end?", "Why is the clause there?"]
    decider = fit(
        [replace(card, examples=examples) if card.name == "documents" else card for card in office_cards]
    )
    assert route(decider, text, SALES) == "data"
