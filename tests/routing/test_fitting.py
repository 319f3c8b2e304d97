import asyncio
import itertools
import threading
from dataclasses import replace

from expert_sdk.card import Card
from router_service.routing import blocks
from router_service.routing.decision import Turn
from router_service.routing.fitting import Fitter

TEXTS = [
    "Who was our best customer?",
    "Look up Q3 sales, then draft an email",
    "sing a song",
    "合同什么时候到期",
]


class Watched:
    """The real encoder, noting what it is asked and on which thread."""

    def __init__(self, encoder, quick=True):
        self.name, self.identity, self.quick = encoder.name, encoder.identity, quick
        self._encoder = encoder
        self.texts, self.threads = [], set()

    def encode(self, texts):
        self.texts += texts
        self.threads.add(threading.current_thread())
        return self._encoder.encode(texts)


class Vectors(dict):
    def get(self, keys):
        return {key: self[key] for key in keys if key in self}

    put = dict.update


def decisions(decider):
    return [decider.decide_now(text) for text in TEXTS]


def test_decisions_depend_on_neither_card_order_nor_earlier_fits(encoder, office_cards, assistant_cards):
    seasoned = Fitter(encoder)
    seasoned.fit(assistant_cards)
    repeated = [*reversed(office_cards), replace(office_cards[0], version="2")]
    assert decisions(seasoned.fit(repeated)) == decisions(Fitter(encoder).fit(office_cards))


def test_only_a_new_card_is_encoded(encoder, office_cards, billing):
    watched = Watched(encoder)
    fitter = Fitter(watched)
    fitter.fit(office_cards)
    watched.texts.clear()
    fitter.fit([*office_cards, billing])
    assert len(watched.texts) == len(billing.examples) + 1


def test_a_restart_encodes_nothing_and_no_request_is_stored(encoder, office_cards):
    vectors, watched = Vectors(), Watched(encoder)
    before = Fitter(encoder, vectors).fit(office_cards)
    stored = len(vectors)
    after = Fitter(watched, vectors).fit(office_cards)
    assert watched.texts == []
    assert decisions(after) == decisions(before)
    assert len(vectors) == stored


def test_a_taught_text_wins_at_once_and_the_latest_lesson_stands(fit, office_cards, route):
    text = "Show revenue by region"
    assert route(fit(office_cards, [("writer", text)]), "show  REVENUE by region.") == "writer"
    assert (
        route(fit(office_cards, [("writer", text), ("documents", text), ("gone", text)]), text) == "documents"
    )


def test_teaching_carries_over_to_similar_requests(fit, office_cards, route):
    similar = "how is the zebra pipeline looking this week"
    assert route(fit(office_cards), similar) != "documents"
    assert (
        route(fit(office_cards, [("documents", "how is the zebra pipeline doing")]), similar) == "documents"
    )


def test_distinct_cards_do_not_overlap(office, assistant):
    assert office.overlaps == assistant.overlaps == ()


def test_a_card_that_would_take_anothers_examples_is_reported(fit, assistant_cards):
    refunds = Card(
        "refunds", "Gives money back.", examples=["Refund invoice 2210", "why was I charged twice"]
    )
    taken = {
        (each.capability, each.other): each.examples for each in fit([*assistant_cards, refunds]).overlaps
    }
    assert taken.keys() == {("refunds", "billing"), ("billing", "refunds")}
    assert "Why was I charged twice?" in taken["refunds", "billing"]


def test_a_keyword_that_would_take_anothers_example_is_reported(fit, assistant_cards):
    (overlap,) = fit([*assistant_cards, Card("cafe", "Takes drink orders.", keywords=["coffee"])]).overlaps
    assert (overlap.capability, overlap.other, overlap.examples) == (
        "cafe",
        "writer",
        ("Write a blog post about coffee",),
    )


def test_a_registry_too_large_for_one_block_still_routes(route):
    things = ["piano", "boat", "garden", "laptop", "passport", "bicycle", "oven", "tent", "camera", "sofa"]
    verbs = ["repair", "insure", "sell", "clean", "deliver"]
    cards = [
        Card(
            f"{verb}_{thing}",
            f"{verb} {thing}",
            examples=[f"please {verb} my {thing} number {n}" for n in range(50)],
        )
        for verb, thing in itertools.product(verbs, things)
    ]
    assert sum(len(card.examples) for card in cards) > blocks.ONE_BLOCK_ROWS
    decider = Fitter(None).fit(cards)
    assert [route(decider, f"can you {card.description} number 77") for card in cards] == [
        card.name for card in cards
    ]
    assert route(decider, "what's the airspeed of a swallow") == ""


def test_the_cache_serves_other_spellings_but_not_other_histories(encoder, office_cards):
    watched = Watched(encoder)
    decider = Fitter(watched, cache_size=2).fit(office_cards)
    decider.decide_now("Who was our best customer?")
    watched.texts.clear()
    assert decider.decide_now("who was our  BEST customer? ").parts[0].text == "who was our  BEST customer? "
    assert watched.texts == []
    assert decider.decide_now("yes", [Turn("sales", "data", "More?")]).best == "data"
    assert decider.decide_now("yes", [Turn("email", "writer", "More?")]).best == "writer"
    decider.decide_now("Who was our best customer?")
    assert "who was our best customer?" in watched.texts, "the oldest entry should have been dropped"


def test_a_cached_split_is_never_given_in_another_callers_spelling(encoder, office_cards):
    decider = Fitter(encoder).fit(office_cards)
    decider.decide_now("Look up Q3 sales, then draft an email")
    assert decider.decide_now("look up q3 SALES, then draft an email").parts[0].text == "look up q3 SALES"


async def test_requests_decided_together_get_what_each_would_alone(encoder, office_cards):
    decider = Fitter(encoder, cache_size=0).fit(office_cards)
    texts = [*TEXTS, "Who was our best customer?", "Who sold most, and when does the lease run out?"]
    abandoned = asyncio.create_task(decider.decide("Who was our worst customer?"))
    asyncio.get_running_loop().call_soon(abandoned.cancel)

    together = await asyncio.gather(*map(decider.decide, texts))

    assert together == [decider.decide_now(text) for text in texts]
    assert abandoned.cancelled() and sum(decision.stage == "encoder" for decision in together) > 1


async def test_long_text_and_slow_encoders_leave_the_event_loop(encoder, office_cards):
    short = "Who was our best customer?"
    for quick, text, inline in [
        (True, short, True),
        (True, f"{short} {'Blah blah. ' * 99}", False),
        (False, short, False),
    ]:
        watched = Watched(encoder, quick)
        decider = Fitter(watched, cache_size=0).fit(office_cards)
        watched.threads.clear()
        decision = await decider.decide(text)
        assert [thread is threading.current_thread() for thread in watched.threads] == [inline]
        assert decision == decider.decide_now(text)
