"""Compares routes with labels. Shares are percentages, and None where no case counts towards them."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from router_service.evaluation.files import Case
from router_service.evaluation.routes import Names, Route

MOST_CONFUSIONS = 10


@dataclass(frozen=True, slots=True)
class Scores:
    cases: int
    accuracy: float | None  # of all cases: the right set of capabilities, or rightly declined
    top_1: float | None  # of cases with one label: the top choice is right, declined or not
    exact: float | None  # of cases in scope: the right set of capabilities
    declined: float | None  # of cases out of scope


@dataclass(frozen=True, slots=True)
class Confusion:
    expected: tuple[str, ...]
    routed: tuple[str, ...]
    cases: int
    line: int  # of the first such case
    text: str


@dataclass(frozen=True, slots=True)
class Report:
    overall: Scores
    tags: dict[str, Scores]
    confusions: list[Confusion]  # the most frequent first
    milliseconds: dict[str, float]  # mean, p50, p95 and p99
    stages: dict[str, int]  # how many cases each stage settled


@dataclass(frozen=True, slots=True)
class _Outcome:
    case: Case
    route: Route
    expected: tuple[str, ...]
    routed: tuple[str, ...]

    @property
    def right(self) -> bool:
        return self.expected == self.routed


def score(cases: Sequence[Case], routes: Sequence[Route], names: Names) -> Report:
    outcomes = [_outcome(case, route, names) for case, route in zip(cases, routes, strict=True)]
    tagged: dict[str, list[_Outcome]] = defaultdict(list)
    confused: dict[tuple[tuple[str, ...], tuple[str, ...]], list[Case]] = defaultdict(list)
    for outcome in outcomes:
        if outcome.case.tag:
            tagged[outcome.case.tag].append(outcome)
        if not outcome.right:
            confused[outcome.expected, outcome.routed].append(outcome.case)
    worst = sorted(confused.items(), key=lambda entry: -len(entry[1]))[:MOST_CONFUSIONS]
    times = sorted(route.seconds * 1_000 for route in routes)
    return Report(
        overall=_scores(outcomes),
        tags={tag: _scores(tagged[tag]) for tag in sorted(tagged)},
        confusions=[Confusion(*pair, len(alike), alike[0].line, alike[0].text) for pair, alike in worst],
        milliseconds={"mean": statistics.fmean(times)}
        | {f"p{rank}": times[len(times) * rank // 100] for rank in (50, 95, 99)},
        stages=dict(Counter(route.stage for route in routes).most_common()),
    )


def _outcome(case: Case, route: Route, names: Names) -> _Outcome:
    expected = {names.capability(name) for name in case.experts}
    routed = set(route.capabilities)
    if not expected:
        routed.difference_update(names.fallbacks)  # that is where declined requests go
    return _Outcome(case, route, tuple(sorted(expected)), tuple(sorted(routed)))


def _scores(outcomes: Sequence[_Outcome]) -> Scores:
    return Scores(
        cases=len(outcomes),
        accuracy=_percent(each.right for each in outcomes),
        top_1=_percent(each.route.best == each.expected[0] for each in outcomes if len(each.expected) == 1),
        exact=_percent(each.right for each in outcomes if each.expected),
        declined=_percent(each.right for each in outcomes if not each.expected),
    )


def _percent(hits: Iterable[bool]) -> float | None:
    counted = list(hits)
    return 100 * sum(counted) / len(counted) if counted else None
