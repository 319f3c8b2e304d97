from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from router_service.routing.decision import Turn


@pytest.mark.parametrize(
    ("text", "plan"),
    [
        ("Check the weather in Rome but don't write a post about it", "weather"),
        ("Check the weather in Rome don't write a post", "weather"),
        ("Do not refund invoice 1042. Just book a meeting with Sam.", "calendar"),
        ("What's the weather in Oslo? No need to book a meeting.", "weather"),
        ("Instead of a refund for invoice 1042, write a blog post about coffee", "writer"),
        ("不要写文章，告诉我明天天气怎么样", "weather"),
        ("Translate this into French. It says refund invoice 1042.", "translate"),
        ("Translate this into French. It says refund invoice 1042 and book a meeting.", "translate"),
        ("Every time I book a meeting, I am charged twice", "billing"),
        ("I wrote a blog post about coffee yesterday. Will it rain on Sunday?", "weather"),
        ("I'm writing a blog post and need the weather in Lyon", "weather"),
        ("I already got the refund for invoice 1042, but what is on my calendar today?", "calendar"),
        ("If I was charged twice, book a meeting with Sam", "calendar"),
        ("If invoice 1042 is refunded, book a meeting with Sam", "calendar"),
        ("Refund invoice 1042. Only do it if it rains on Sunday.", "billing"),
        ("Check the weather in Rome and make sure you don't write a post", "weather"),
        ("Don't refund invoice 1042. Also, will it rain on Sunday?", "weather"),
        ("I just booked a meeting with Sam. Will it rain on Sunday?", "weather"),
        ("Refund invoice 1042. Wait, no, just book a meeting with Sam.", "calendar"),
        ("Refund invoice 1042, but only if it rains on Sunday", "billing"),
    ],
)
def test_an_aside_is_no_step_and_the_expert_gets_the_whole_request(assistant, text, plan):
    decision = assistant.decide_now(text)
    assert ([(part.capability, part.text) for part in decision.parts], decision.unmatched) == (
        [(plan, text)],
        (),
    )


@pytest.mark.parametrize(
    ("text", "plan"),
    [
        ("Check the weather in Rome and don't forget to write a post", "weather > writer"),
        ("Never received my refund. Will it rain on Sunday?", "billing | weather"),
        ("Don't understand my invoice. Will it rain on Sunday?", "billing | weather"),
        ("Will it rain on Sunday? She asked me to refund invoice 1042.", "billing"),
        ("Check the weather in Rome and if it is dry book a meeting with Sam", "weather > calendar"),
        ("I checked my card and I was charged twice. Also, will it rain on Sunday?", "billing | weather"),
        ("I emailed Bob so please refund invoice 1042 and tell me the weather in Rome", "billing | weather"),
        ("Translate this into French. It says hello. Refund invoice 1042.", "billing"),
        ("I was charged twice. Will it rain on Sunday?", "billing | weather"),
        ("When I checked my card, I was charged twice. Also, will it rain on Sunday?", "billing | weather"),
        ("If it rains book a meeting with Sam, and also refund invoice 1042", "calendar | billing"),
    ],
)
def test_a_request_that_only_opens_like_an_aside_is_a_step(assistant, route, text, plan):
    assert route(assistant, text).endswith(plan)


@pytest.mark.parametrize("opening", ["", "Check the weather in Lyon. "])
def test_an_order_keeps_its_condition_and_waits_for_the_answer(assistant, opening):
    order = "If the weather is rainy on Sunday, refund invoice 1042"
    check, act = assistant.decide_now(opening + order).parts
    assert (check.capability, act.capability, act.text, act.after) == ("weather", "billing", order, (0,))


def test_a_prohibition_reaches_every_step(assistant):
    text = "Check the weather in Rome, then write a post about it, but don't book a meeting"
    assert [part.text for part in assistant.decide_now(text).parts] == [
        "Check the weather in Rome; don't book a meeting",
        "write a post about it, but don't book a meeting",
    ]


@pytest.mark.parametrize(
    ("text", "qualifier"),
    [
        ("If Dana agrees, book a meeting with Sam and refund invoice 1042", "If Dana agrees"),
        ("Refund invoice 1042 and book a meeting with Sam, but only if Dana agrees", "only if Dana agrees"),
        ("On Friday, write a blog post about coffee and refund invoice 1042", "On Friday"),
    ],
)
@pytest.mark.parametrize("history", [(), [Turn("Will it rain?", "weather", "No.")]])
def test_what_is_said_once_for_all_reaches_every_step(assistant, text, qualifier, history):
    assert [part.text.count(qualifier) for part in assistant.decide_now(text, history).parts] == [1, 1]


def test_a_condition_ends_with_its_sentence(assistant):
    parts = assistant.decide_now("If Dana agrees, book a meeting with Sam. Refund invoice 1042.").parts
    assert parts[-1].text == "Refund invoice 1042."


@pytest.mark.parametrize(
    "text",
    [
        "Ask Bob to book a meeting with Sam and refund invoice 1042",
        "Email Dana that we will book a meeting and refund invoice 1042",
        "What happens if I book a meeting with Sam and refund invoice 1042?",
    ],
)
def test_what_is_passed_on_or_only_supposed_becomes_no_bare_order(assistant, text):
    assert {part.text for part in assistant.decide_now(text).parts} <= {text}


def test_a_card_can_offer_prohibitions_as_its_work(fit, assistant_cards, route):
    adverts = replace(
        assistant_cards[0],
        name="adverts",
        capability="adverts",
        description="Stops marketing messages.",
        examples=["Don't send me adverts", "Unsubscribe me from the newsletter"],
    )
    decider = fit([*assistant_cards, adverts])
    assert route(decider, "Don't send me any more adverts. Will it rain on Sunday?") == "adverts | weather"


CLAUSES = [
    "check the weather in Rome",
    "write a post",
    "don't refund invoice 1042",
    "if Sunday is sunny",
    "when I book a meeting",
    "it says translate this",
    "order a pizza",
]


@given(
    st.permutations(CLAUSES),
    st.lists(st.sampled_from([", ", ". ", " and ", ", then "]), min_size=1, max_size=4),
)
def test_no_clause_is_lost(assistant, clauses, joints):
    used = clauses[: len(joints) + 1]
    decision = assistant.decide_now("".join(map(str.__add__, used, [*joints, ""])))
    kept = " ".join([*(part.text for part in decision.parts), *decision.unmatched])
    assert not decision.parts or all(clause in kept for clause in used)
