from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from expert_sdk.card import Card
from router_service.routing.decision import Turn
from router_service.routing.fitting import Fitter
from router_service.routing.spelling import Speller


@pytest.mark.parametrize(
    ("text", "capability"),
    [
        ("Who was our best customer in March?", "data"),
        ("How much revenue did the north bring in?", "data"),
        ("What notice period does the Acme agreement have?", "documents"),
        ("Compose an email to the board", "writer"),
        ("第三季度的销售额是多少", "data"),
        ("帮我查一下 Q3 的 sales", "data"),
        ("合同的付款条款是什么", "documents"),
    ],
)
def test_a_paraphrase_reaches_its_capability_and_is_sure(office, text, capability):
    decision = office.decide_now(text)
    assert [(part.capability, part.text) for part in decision.parts] == [(capability, text)]
    assert decision.sure
    assert decision.scores[0].capability == decision.best == capability


@pytest.mark.parametrize(
    "text",
    ["what's the airspeed of a swallow", "燕子的飞行速度是多少", "book me a flight to Lima", "hello", "???"],
)
def test_an_unrelated_request_is_declined_but_still_has_a_best_guess(office, text):
    decision = office.decide_now(text)
    assert (decision.parts, decision.code) == ((), "no_match")
    assert decision.best


@pytest.mark.parametrize("text", ["find the terminaton clasue", "when does the laese exipre"])
def test_a_misspelt_request_reaches_its_capability_as_typed(office, text):
    assert [(part.capability, part.text) for part in office.decide_now(text).parts] == [("documents", text)]


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("contarct", "contract"),
        ("waranty", "warranty"),
        ("warrranty", "warranty"),
        ("contact", "contact"),
        ("warrantys", "warrantys"),
        ("fried", "fried"),
    ],
)
def test_slips_are_mended_but_other_words_are_left(typed, meant):
    assert Speller(["contract", "warranty", "friend"]).mend(typed) == meant


def test_a_mended_word_sets_off_no_keyword(fit, assistant_cards):
    ship = Card("ship", "Runs the vessel.", keywords=["starboard"])
    assert fit([*assistant_cards, ship]).decide_now("is it chilly to starbaord").stage == "encoder"


def test_a_chinese_request_is_not_taken_for_its_time_words_alone(office, route):
    assert route(office, "上个月下了几场雪") == ""
    assert route(office, "上个月收入怎么样") == "data"


def test_a_lone_card_with_two_examples_takes_paraphrases_only(fit, billing, route):
    decider = fit([billing])
    for text in ["I want my money back", "can I get a copy of my bill", "you billed me two times"]:
        assert route(decider, text) == "billing"
    for text in ["write me a poem", "why is the sky blue", "my laptop won't boot"]:
        assert route(decider, text) == ""


def test_a_card_with_no_examples_holds_its_own_beside_rich_ones(fit, office_cards, route):
    decider = fit([*office_cards, Card("travel", "Books flights and hotels.")])
    assert route(decider, "I need a plane ticket to Lima") == "travel"
    assert route(decider, "Show sales for April") == "data"


def test_a_request_between_two_capabilities_is_unsure_and_names_the_other(office):
    decision = office.decide_now("Draft a note about Q3 sales")
    assert not decision.sure
    assert {decision.best, decision.runner_up} == {"writer", "data"}


def test_clear_requests_never_reach_the_encoder(office):
    assert office.decide_now("Show revenue by region for May").stage == "fast"
    assert office.decide_now("Who was our best customer in March?").stage == "encoder"


def test_a_counter_example_settles_a_boundary_case(fit, billing, route):
    account = Card("account", "Sign-in problems.", examples=["I cannot log in", "Reset my password"])
    text = "The invoice page won't open for me"
    assert route(fit([billing, account]), text) == "billing"
    decider = fit([replace(billing, counter_examples=["I cannot open the invoice page"]), account])
    assert route(decider, text) != "billing"
    assert (
        "counter example" in {score.capability: score.note for score in decider.shortlist(text, 2)}["billing"]
    )
    assert route(decider, "Please refund invoice 7") == "billing"


@pytest.mark.parametrize(
    ("text", "matches"),
    [
        ("what's the weather on the ARK?", True),
        ("what's the weather in the park", False),
        ("what's the weather in Arkansas", False),
        ("明天方舟的天气怎么样", True),
        ("明天ark的天气怎么样", True),
        ("weather for C++ fans", True),
        ("weather for plan C", False),
        ("weather on  Blue   Moon", True),
    ],
)
def test_keywords_match_whole_words_in_any_script(fit, assistant_cards, text, matches):
    ship = Card("ship", "Runs the vessel.", keywords=["ark", "方舟", "c++", "blue moon"])
    decision = fit([*assistant_cards, ship]).decide_now(text)
    assert (decision.best, decision.stage == "keyword") == ("ship" if matches else "weather", matches)


def test_a_fallback_card_competes_only_if_it_has_examples(fit, billing, route):
    engineering = Card("engineering", "Fixes crashes and bugs.", fallback=True)
    assert route(fit([billing, engineering]), "the app crashes") == ""
    assert (
        route(fit([billing, replace(engineering, examples=["It crashed"])]), "the app crashes")
        == "engineering"
    )


def test_with_no_cards_everything_is_declined(fit):
    decider = fit([])
    decision = decider.decide_now("anything")
    assert (decision.parts, decision.best, decision.code) == ((), "", "no_experts")
    assert decider.shortlist("anything", 3) == ()


def test_the_light_features_route_with_no_encoder(office_cards, route):
    decider = Fitter(None).fit(office_cards)
    assert route(decider, "Look up Q3 sales, then draft an email about it") == "data > writer"
    assert route(decider, "what's the airspeed of a swallow") == ""


def test_the_shortlist_starts_with_every_part_of_a_compound_request(assistant):
    names = [
        score.capability for score in assistant.shortlist("Check the weather, then write a post about it", 4)
    ]
    assert names[:2] == ["weather", "writer"]
    assert len(set(names)) == 4


PIECES = [
    "check the weather",
    "refund invoice 9",
    "写一篇文章",
    " and ",
    ", then ",
    "。",
    "?",
    '"',
    "'",
    ": ",
    "\n",
    " ",
]


@settings(derandomize=True, deadline=None, max_examples=200)
@given(
    st.lists(st.sampled_from(PIECES) | st.text(max_size=8), max_size=12),
    st.sampled_from([1, 1, 40]),
    st.booleans(),
)
def test_any_text_gets_a_well_formed_decision(assistant, pieces, repeats, in_conversation):
    text = "".join(pieces) * repeats
    decision = assistant.decide_now(text, [Turn("hi", "writer", "Yes?")] * in_conversation)
    assert 0 <= decision.confidence <= 1
    assert all(earlier < place for place, part in enumerate(decision.parts) for earlier in part.after)
    assert all(part.text.strip() for part in decision.parts) or len(decision.parts) == 1
    assert all(clause in text for clause in decision.unmatched)
    assert "invoice" not in decision.reason
    if len(decision.parts) == 1:
        assert decision.parts[0].text == text
