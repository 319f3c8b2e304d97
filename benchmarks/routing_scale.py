"""Fits 150 and 1,000 experts of 20 examples each, and times decisions and the arrival of one more card.

    python benchmarks/routing_scale.py

The cards are made up here: an action on a subject, in varied wording. Requests use wordings that no card has.
Decisions are made on the event loop while the last card is fitted on a thread, as in the router.
"""

import asyncio
import itertools
import random
import resource
import statistics
import sys
import time

from expert_sdk.card import Card
from router_service.routing.decider import Decider
from router_service.routing.decision import Decision
from router_service.routing.encoders import DEFAULT_MODEL, load_encoder
from router_service.routing.fitting import Fitter

ACTIONS = [
    ("cancel", "call off", "stop"),
    ("renew", "extend", "prolong"),
    ("pay for", "settle the bill for", "send money for"),
    ("complain about", "report a problem with", "raise a concern about"),
    ("check the status of", "track", "get an update on"),
    ("reschedule", "change the date of", "postpone"),
    ("get a price for", "get a quote for", "find the cost of"),
    ("print", "get a paper copy of", "make a hard copy of"),
]
TOPICS = """dental boat piano garden parking laptop pet ski wedding solar roof gym museum ferry tax pension yoga
furniture camera bicycle kitchen tennis library airport printer vaccine"""
THINGS = ("insurance", "appointment", "delivery", "permit", "inspection")
OPENINGS = ("please", "i want to", "can you", "how do i", "i need to", "help me", "is it possible to")
NEW_OPENINGS = ("could somebody", "i would like to", "we have to")
ENDINGS = ("", "", " today", " for my mother", " before friday", " from last week", " online")
REQUESTS = 4_000
BATCH = 500

Work = tuple[tuple[str, ...], str]


def wordings(work: Work, openings: tuple[str, ...]) -> list[str]:
    verbs, subject = work
    return [
        f"{a} {b} my {subject}{c}" for a, b, c in itertools.product(openings, verbs, dict.fromkeys(ENDINGS))
    ]


def card_for(work: Work) -> Card:
    name = f"{work[0][0]} {work[1]}"
    return Card(
        name.replace(" ", "_"), name, examples=random.Random(name).sample(wordings(work, OPENINGS), 20)
    )


class Trial:
    """Requests for one registry, and how they went."""

    def __init__(self, decider: Decider, works: list[Work]) -> None:
        chooser = random.Random(1)
        self.decider, self.experts = decider, len(works)
        self.asked = chooser.choices(works, k=REQUESTS)
        self.texts = [chooser.choice(wordings(work, NEW_OPENINGS)) for work in self.asked]
        self.decisions: list[Decision] = []
        self.seconds = 0.0

    def run_batch(self) -> None:
        texts = self.texts[len(self.decisions) :][:BATCH]
        started = time.thread_time()
        self.decisions += [self.decider.decide_now(text) for text in texts]
        self.seconds += time.thread_time() - started

    def __str__(self) -> str:
        pairs = zip(self.decisions, self.asked, strict=True)
        right = statistics.fmean(each.best == card_for(work).name for each, work in pairs)
        taken = statistics.fmean(bool(each.parts) for each in self.decisions)
        encoded = statistics.fmean(each.stage == "encoder" for each in self.decisions)
        return (
            f"{self.experts:,} experts: {1_000 * self.seconds / REQUESTS:.3f} ms of CPU a decision; "
            f"top-1 {right:.1%}, taken {taken:.1%}, {encoded:.0%} needed the encoder"
        )


async def add_card(fitter: Fitter, serving: Decider, cards: list[Card]) -> None:
    started = time.perf_counter()
    fitting = asyncio.create_task(asyncio.to_thread(fitter.fit, cards))
    waits = []
    while not fitting.done():
        asked = time.perf_counter()
        await asyncio.sleep(0.005)
        await serving.decide(cards[len(waits) % len(cards)].examples[0])
        waits.append(time.perf_counter() - asked - 0.005)
    assert fitting.result().decide_now(cards[-1].examples[0]).best == cards[-1].name
    print(
        f"One more card: routable in {time.perf_counter() - started:.2f} s; "
        f"{len(waits)} requests meanwhile, the slowest {1_000 * max(waits):.0f} ms"
    )


def main() -> None:
    subjects = [f"{topic} {thing}" for topic in TOPICS.split() for thing in THINGS]
    works = random.Random(0).sample(list(itertools.product(ACTIONS, subjects)), 1_001)
    cards = [card_for(work) for work in works]
    fitter = Fitter(load_encoder(DEFAULT_MODEL), cache_size=0)
    small = Trial(fitter.fit(cards[:150]), works[:150])
    started = time.perf_counter()
    decider = fitter.fit(cards[:1_000])
    print(f"850 more cards encoded and fitted in {time.perf_counter() - started:.1f} s")
    large = Trial(decider, works[:1_000])
    for _ in range(REQUESTS // BATCH):  # in turns, so that both meet the same machine
        small.run_batch()
        large.run_batch()
    print(small, large, f"A decision costs {large.seconds / small.seconds:.2f} times as much", sep="\n")
    asyncio.run(add_card(fitter, decider, cards))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(f"Peak memory: {peak / (1 << (20 if sys.platform == 'darwin' else 10)):.0f} MB")


if __name__ == "__main__":
    main()
