"""What is counted of a run, for the dashboard and for metrics. No I/O.

Counts are one flat mapping, so those of any intervals and replicas can simply be added. A key is a kind and
its labels with spaces between, such as "attempts billing ok". No label comes from a caller's text.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping

from expert_sdk.v1 import run_pb2 as pb
from expert_sdk.v1.run_pb2 import Answer, Step
from router_service.runs.records import has_ended
from router_service.runs.run import TARGET_SECONDS, Run
from router_service.runs.steps import Outcome

Counts = defaultdict[str, float]

TIERS = {tier: pb.Tier.Name(tier).removeprefix("TIER_").lower() for tier in TARGET_SECONDS}
_STATUSES = {number: name.removeprefix("STATUS_").lower() for name, number in pb.Status.items()}
# A bucket is 9% wider than the one before, so its middle is within 5% of any time in it.
_BUCKETS_A_DOUBLING = 8
_SHORTEST_SECONDS = 1e-4


def no_counts() -> Counts:
    return defaultdict(int)


def add(counts: Counts, more: Mapping[str, float]) -> None:
    for key, value in more.items():
        counts[key] += value


def of_kind(counts: Mapping[str, float], kind: str) -> Iterator[tuple[list[str], float]]:
    """Each count of that kind, with its labels."""
    prefix = f"{kind} "
    return ((key.split(" ")[1:], value) for key, value in counts.items() if key.startswith(prefix))


def count(run: Run, counts: Counts) -> float | None:
    """For a run that has ended or paused. Returns its latency, if one was counted.

    A run may pause many times, on any replica, but it is decided once and ends once.
    """
    answer = run.answer
    tier = TIERS[answer.tier]
    if not run.resumed:
        counts[f"decisions {run.decision.stage if run.decision else 'caller'} {tier}"] += 1
    if not has_ended(answer):
        return None
    counts[f"runs {_STATUSES[answer.status]} {tier}"] += 1
    counts[f"reasons {answer.route_reason}"] += 1
    counts[f"cost {tier}"] += answer.cost
    if answer.model_calls:
        counts[f"with_model {tier}"] += 1
    for step in run.steps:
        _count_attempts(step, counts)
    if answer.status == pb.STATUS_CANCELLED:
        return None  # Its time says how long somebody else chose to wait.
    seconds = answer.duration.seconds + answer.duration.nanos / 1e9
    if run.resumed:
        seconds = max(0.0, seconds - _seconds_with_people(answer, run.settings.approval_seconds))
    counts[f"latency {tier} {bucket_of(seconds)}"] += 1
    if seconds > TARGET_SECONDS[answer.tier]:
        counts[f"late {tier}"] += 1
    return seconds


def bucket_of(seconds: float) -> int:
    return math.floor(math.log2(max(seconds, _SHORTEST_SECONDS)) * _BUCKETS_A_DOUBLING)


def seconds_in(bucket: int) -> float:
    return math.exp2((bucket + 0.5) / _BUCKETS_A_DOUBLING)


def _count_attempts(step: Step, counts: Counts) -> None:
    before = None
    for attempt in step.attempts:
        expert, outcome = attempt.expert, attempt.outcome or Outcome.LOST
        counts[f"attempts {expert} {outcome}"] += 1
        counts[f"expert_cost {expert}"] += attempt.cost
        if before is None:
            if outcome != Outcome.CANCELLED:
                counts[f"first_attempts {expert} {'ok' if outcome == Outcome.OK else 'failed'}"] += 1
        elif before != Outcome.OK:  # After a success it is a second opinion.
            counts[f"retries {before}"] += 1
        before = outcome


def _seconds_with_people(answer: Answer, approval_seconds: float) -> float:
    """The time during which at least one question was open."""
    waits = sorted(
        (each.expire_time.ToMilliseconds() / 1e3 - approval_seconds, each.decide_time.ToMilliseconds() / 1e3)
        for step in answer.steps
        for each in step.approvals
        if each.verdict
    )
    total, covered = 0.0, answer.start_time.ToMilliseconds() / 1e3
    for asked, decided in waits:
        total += max(0.0, decided - max(asked, covered))
        covered = max(covered, decided)
    return total
