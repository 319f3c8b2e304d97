import json
from dataclasses import fields

from hypothesis import example, given, settings
from hypothesis import strategies as st

from expert_sdk.card import Card
from expert_sdk.v1 import card_pb2
from router_service.errors import SetupError
from router_service.evaluation.files import read_cards
from router_service.registry.listing import listing_of
from router_service.routing.fitting import Fitter

FIELDS = [field.name for field in fields(Card)]
ODD = [
    "Refund invoice 1042",
    "退款",
    "the",
    "?",
    "(",
    "\\",
    "\0",
    "\u200b",
    "\u0301",
    "İ",
    "😀",
    "c++",
    "x" * 100,
]
PHRASES = st.lists(st.sampled_from(ODD) | st.text(min_size=1, max_size=4), min_size=1, max_size=2).map(
    "".join
)
LISTS = st.lists(PHRASES, max_size=3)
NUMBERS = st.sampled_from([0, 1, 5, 6, 2**32 - 1])
SCHEMAS = st.sampled_from(["{}", "true", "[]", "{", '{"type": 1}', '{"$ref": "#"}', '{"pattern": "("}'])
USUAL = {
    "name": st.sampled_from(["billing", "退款", "a.b", "fallback", "none"]),
    "description": PHRASES,
    "examples": LISTS,
    "counter_examples": LISTS,
    "keywords": LISTS,
    "fallback": st.booleans(),
}
RISKY = {
    **dict.fromkeys(["name", "version", "capability", "description"], st.text(max_size=70)),
    **dict.fromkeys(["cost_level", "latency_ms", "max_concurrency"], NUMBERS),
    **dict.fromkeys(["input_schema", "output_schema"], SCHEMAS | st.text()),
    "answer_rules": st.fixed_dictionaries(
        {"must_contain": LISTS, "min_chars": NUMBERS, "max_chars": NUMBERS}
    ),
}
ONE_RISK = st.one_of(st.fixed_dictionaries({name: values}) for name, values in RISKY.items())
ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | PHRASES | st.just("\ud800"),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["judge", "type"]), inner),
    max_leaves=3,
)


def listing_or_none(values):
    try:
        return listing_of(card_pb2.Card(**values))
    except ValueError as refusal:
        assert any(field in str(refusal) for field in [*FIELDS, "must_contain"]), refusal
        return None


@settings(max_examples=300)
@given(st.fixed_dictionaries(USUAL), ONE_RISK)
def test_any_card_is_refused_by_field_or_survives_the_wire(usual, risk):
    if listing := listing_or_none(usual | risk):
        assert Card.from_proto(listing.card.to_proto()) == listing.card


@given(st.lists(st.fixed_dictionaries(USUAL), min_size=1, max_size=3), PHRASES)
def test_no_card_that_is_accepted_can_break_routing_for_the_others(drafts, text):
    weather = Card("weather", "Forecasts.", examples=["Will it rain tomorrow?", "Check the weather"])
    cards = [weather, *(listing.card for listing in map(listing_or_none, drafts) if listing)]

    decider = Fitter(None).fit(cards)

    assert decider.decide_now("Will it rain tomorrow?").best == "weather"
    assert 0 <= decider.decide_now(text).confidence <= 1


@settings(max_examples=300)
@given(st.sampled_from(FIELDS), ANY_JSON)
@example("answer_rules", 1)
@example("examples", ["\ud800"])
def test_any_value_in_a_cards_file_is_refused_by_place_or_can_be_sent(tmp_path_factory, field, value):
    path = tmp_path_factory.getbasetemp() / "cards.json"
    path.write_text(json.dumps([{"name": "billing", "description": "Refunds.", field: value}]))
    try:
        [card] = read_cards(path)
    except SetupError as refusal:
        assert "cards.json card 1: " in str(refusal)
    else:
        assert Card.from_proto(card.to_proto()) == card
