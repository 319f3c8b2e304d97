"""Turns all replicas' counts into the figures that the dashboard shows."""

import time
from collections import defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

from sqlalchemy import Connection

from router_service.runs.run import TARGET_SECONDS
from router_service.runs.steps import Outcome
from router_service.service import counting
from router_service.service.counting import Counts, of_kind
from router_service.service.statistics import Window
from router_service.store import statistics as stored

Json = dict[str, Any]

FLAGGED_UNDER = 0.7
_FEWEST_TO_FLAG = 5


class _Interval(NamedTuple):
    revision: int
    counts: Counts
    figures: Json


class Figures:
    """Reads only the intervals that have changed since the last time, which is usually the newest."""

    def __init__(self, window: Window) -> None:
        self._window = window
        self._known: dict[int, _Interval] = {}

    def read(self, connection: Connection) -> Json:
        width, starts, known = self._window.width, self._window.starts(time.time()), self._known
        revisions = stored.revisions(connection, width, starts[0])
        intervals = {start: known[start] for start in revisions if start in known}
        changed = {
            start: counting.no_counts()
            for start, revision in revisions.items()
            if start not in known or known[start].revision != revision
        }
        for start, counts in stored.read(connection, width, list(changed)):
            counting.add(changed[start], counts)
        for start, merged in changed.items():
            intervals[start] = _Interval(revisions[start], merged, headline(merged))
        self._known = intervals

        total = counting.no_counts()
        for interval in intervals.values():
            counting.add(total, interval.counts)
        return {
            "width": width,
            "targets": {name: TARGET_SECONDS[tier] for tier, name in counting.TIERS.items()},
            "flaggedUnder": FLAGGED_UNDER,
            "intervals": [
                {"start": start, **(intervals[start].figures if start in intervals else {"runs": 0})}
                for start in starts
            ],
            "total": headline(total),
            "reasons": _sums(total, "reasons"),
            "experts": experts(total),
        }


def headline(counts: Mapping[str, float]) -> Json:
    """A request that is out of scope or cancelled is neither a success nor a failure."""
    statuses, firsts = _sums(counts, "runs"), _sums(counts, "first_attempts", label=1)
    runs = sum(statuses.values())
    good, bad = statuses["completed"] + statuses["needs_input"], statuses["partial"] + statuses["failed"]
    buckets: defaultdict[str, dict[int, float]] = defaultdict(dict)
    for (tier, bucket), value in of_kind(counts, "latency"):
        buckets[tier][int(bucket)] = value
    return {
        "runs": runs,
        "statuses": statuses,
        "successRate": _share(good, good + bad),
        "firstAttemptRate": _share(firsts["ok"], firsts["ok"] + firsts["failed"]),
        "costPerRun": _share(sum(_sums(counts, "cost").values()), runs),
        "modelShare": _share(sum(_sums(counts, "with_model").values()), runs),
        "latency": {tier: _latency(found, counts.get(f"late {tier}", 0)) for tier, found in buckets.items()},
    }


def experts(counts: Mapping[str, float]) -> list[Json]:
    """Busiest first."""
    described = []
    for name, calls in sorted(_sums(counts, "attempts").items(), key=lambda pair: (-pair[1], pair[0])):
        ok, failed = (counts.get(f"first_attempts {name} {result}", 0) for result in ("ok", "failed"))
        blameless = sum(counts.get(f"attempts {name} {each}", 0) for each in (Outcome.OK, Outcome.CANCELLED))
        described.append(
            {
                "name": name,
                "calls": calls,
                "failures": calls - blameless,
                "cost": counts.get(f"expert_cost {name}", 0),
                "firstAttemptRate": _share(ok, ok + failed),
                "flagged": ok + failed >= _FEWEST_TO_FLAG and ok / (ok + failed) < FLAGGED_UNDER,
            }
        )
    return described


def _latency(buckets: Mapping[int, float], late: float) -> Json:
    runs = sum(buckets.values())
    shares = {"median": 0.5, "p95": 0.95, "p99": 0.99}
    quantiles = {name: _quantile(buckets, share * runs) for name, share in shares.items()}
    return {"runs": runs, "withinTarget": 1 - late / runs, **quantiles}


def _quantile(buckets: Mapping[int, float], rank: float) -> float:
    for bucket in sorted(buckets):
        if (rank := rank - buckets[bucket]) <= 0:
            break
    return counting.seconds_in(bucket)


def _sums(counts: Mapping[str, float], kind: str, label: int = 0) -> Counts:
    sums = counting.no_counts()
    for labels, value in of_kind(counts, kind):
        sums[labels[label]] += value
    return sums


def _share(part: float, whole: float) -> float | None:
    return part / whole if whole else None
