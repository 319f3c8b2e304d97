"""Cards and requests for the benchmarks. No text appears twice, so the decision cache never helps."""

import itertools
import json
import random
import runpy
import sys
from dataclasses import dataclass
from pathlib import Path

from rig import ROOT

from expert_sdk import Expert

CHAIN = ("data", "documents", "writer")
_PERIODS = ["January", "March", "June", "October", "Q1", "Q2", "Q3", "Q4", "last month", "last year"]
_REGIONS = ["north", "south", "east", "west"]
_CLAUSES = ["warranty", "termination", "payment", "liability", "delivery", "renewal"]
_DRAFTS = ["an email to the regional manager", "a short note", "a memo for the team", "a report", "a letter"]
_CHAIN_OPENINGS = ["Look up sales", "Get the sales figures", "Pull the revenue"]


@dataclass
class Workload:
    cards: list[dict]
    cases: list[tuple[str, str]]  # a request and its right answer


def low_tier(suite: Path | None) -> Workload:
    """A suite's cases that are in scope. Without one, near copies of the cards' examples, which are easy."""
    if suite:
        rows = map(json.loads, (suite / "cases.jsonl").read_bytes().splitlines())
        cases = {row["text"]: row["experts"][0] for row in rows if len(row["experts"]) == 1}
        return _shuffled(json.loads((suite / "experts.json").read_bytes()), cases)
    cards = example_cards("office") + example_cards("helpdesk")
    examples = itertools.cycle((text, card["name"]) for card in cards for text in card["examples"])
    return _shuffled(
        cards,
        {
            f"{text} (ref {number})": name
            for number, (text, name) in zip(range(3_200), examples, strict=False)
        },
    )


def chain() -> Workload:
    """The office example's three experts, with their side effects as declared by default: not idempotent."""
    cards = sorted(example_cards("office"), key=lambda card: CHAIN.index(card["name"]))
    texts = (
        f"{opening} for {period} in the {region}, "
        f"then find the {clause} clause in the contract, then draft {draft} about it"
        for opening, period, region, clause, draft in itertools.product(
            _CHAIN_OPENINGS, _PERIODS, _REGIONS, _CLAUSES, _DRAFTS
        )
    )
    return _shuffled(cards, dict.fromkeys(texts, "\n\n".join(CHAIN)))


def example_cards(example: str) -> list[dict]:
    folder = ROOT / "examples" / example
    sys.path.insert(0, str(folder))
    found = {
        value.card.name: value.card
        for file in sorted(folder.glob("*.py"))
        for value in runpy.run_path(str(file)).values()
        if isinstance(value, Expert)
    }
    fields = ("name", "description", "examples", "counter_examples", "keywords")
    return [{field: getattr(card, field) for field in fields} for card in found.values()]


def _shuffled(cards: list[dict], cases: dict[str, str]) -> Workload:
    return Workload(cards, random.Random(0).sample(list(cases.items()), len(cases)))
