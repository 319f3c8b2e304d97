from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st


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


def test_an_aside_among_several_steps_goes_with_its_neighbour(assistant):
    text = "Check the weather in Rome, then write a post about it, but don't book a meeting"
    assert [part.text for part in assistant.decide_now(text).parts] == [
        "Check the weather in Rome",
        "write a post about it, but don't book a meeting",
    ]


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
