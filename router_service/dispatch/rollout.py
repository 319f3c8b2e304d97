"""How much traffic a new version gets, and when it has earned more or lost it all. No I/O; time is an argument.

Counts run from the start of the rollout. Rolling back needs strong evidence because it is tested
again at every tick. Promotion needs enough calls and time, and a record that is no worse.
"""

import math
from collections.abc import Sequence

from expert_sdk.v1.admin_pb2 import Rollout, Tally

ROLLING, HELD, PROMOTED, ROLLED_BACK = "rolling", "held", "promoted", "rolled_back"

# Each share, and the candidate's calls in all that it takes to leave it.
STAGES = {10: 50, 25: 150, 50: 400}
_FAILED_VERSIONS_KEPT = 20
_MIN_STABLE_CALLS = 20
_MIN_CALLS_FOR_COST = 20
_CHANCE = 1e-4
_STANDARD_ERRORS = 4.0
# A record is no worse within these. Failures get a margin of both kinds, as a high rate is a noisy one.
_FAILURE_MARGIN = 0.005
_FAILURE_FACTOR = 1.1
_COST_FACTOR = 1.1
_CLEARLY_DEARER = 1.2


def under_way(rollout: Rollout) -> bool:
    return rollout.state in (ROLLING, HELD)


def for_versions(expert: str, last: Rollout | None, live: Sequence[str]) -> Rollout:
    """The rollout among two or more live versions, oldest first: the last one, unless a new version has come."""
    last = last or Rollout()
    live = _not_failed(last, live)
    if len(live) < 2 or live[-1] in (last.stable, last.candidate):
        return last
    trusted = last.candidate if last.state == PROMOTED else last.stable
    stable = trusted if trusted in live else live[0]
    failed = list(last.failed_versions)
    if last.state == ROLLED_BACK and last.candidate != stable:
        failed.append(last.candidate)
    return Rollout(
        expert=expert,
        stable=stable,
        candidate=live[-1],
        failed_versions=failed[-_FAILED_VERSIONS_KEPT:],
        percent=min(STAGES),
        state=ROLLING,
        reason="A new version is on trial.",
    )


def serving(rollout: Rollout, live: Sequence[str], draw: int) -> list[str]:
    """The versions that may take a request, the preferred first. `draw` is from 0 to 99."""
    shares = {rollout.stable: 100 - rollout.percent, rollout.candidate: rollout.percent}
    order = (
        [rollout.candidate, rollout.stable] if draw < rollout.percent else [rollout.stable, rollout.candidate]
    )
    with_share = [version for version in order if shares[version] and version in live]
    live = _not_failed(rollout, live) or live
    return with_share or [version for version in live if version not in shares][-1:] or [live[-1]]


def _not_failed(rollout: Rollout, versions: Sequence[str]) -> Sequence[str]:
    return [version for version in versions if version not in rollout.failed_versions]


def add_call(tally: Tally, ok: bool, cost: float) -> None:
    add_tally(tally, Tally(calls=1, failures=int(not ok), cost=cost, cost_squares=cost * cost))


def add_tally(tally: Tally, more: Tally) -> None:
    tally.calls += more.calls
    tally.failures += more.failures
    tally.cost += more.cost
    tally.cost_squares += more.cost_squares


def settle(rollout: Rollout, state: str, reason: str) -> None:
    rollout.state, rollout.reason = state, reason
    rollout.percent = 100 if state == PROMOTED else 0


def hold(rollout: Rollout, percent: int, reason: str) -> None:
    if not under_way(rollout):  # The old counts would end the new trial at once.
        rollout.ClearField("stable_tally")
        rollout.ClearField("candidate_tally")
    rollout.state, rollout.percent, rollout.reason = HELD, percent, reason


def outlived_by(rollout: Rollout, version: str) -> bool:
    """Whether the rollout is settled by this being the only version left."""
    if under_way(rollout):
        return version == rollout.candidate
    return rollout.state == PROMOTED and version == rollout.stable


def settle_for_survivor(rollout: Rollout, version: str) -> None:
    if outlived_by(rollout, version):
        state, gone = (
            (PROMOTED, rollout.stable) if version == rollout.candidate else (ROLLED_BACK, rollout.candidate)
        )
        settle(rollout, state, f"The last instance of version {gone} has left.")


def follow_instances(rollout: Rollout, old: int, new: int) -> None:
    """A rolling update replaces old instances faster than stages pass. The last must not carry the load of all."""
    rollout.stable_instances = max(rollout.stable_instances, old)
    if rollout.state != ROLLING or not old:
        return
    gone = rollout.stable_instances - old
    share = min(100 * gone // rollout.stable_instances, 100 * new // (old + new))
    if share > rollout.percent:
        rollout.percent = share
        rollout.reason = (
            f"Version {rollout.stable} has {old} of its {rollout.stable_instances} instances left."
        )


def review(rollout: Rollout, now: float, stage_seconds: float) -> None:
    """Moves a rollout on by its counts. Only going forward waits for time, as some faults take a while to show."""
    if not rollout.HasField("stage_start_time"):
        _start_stage(rollout, now)
    old, new = rollout.stable_tally, rollout.candidate_tally
    if not under_way(rollout) or not new.calls or old.calls < _MIN_STABLE_CALLS:
        return
    failures = f"failed {new.failures} of {new.calls} calls, against {old.failures} of {old.calls}"
    costs = f"costs {_mean_cost(new):.3g} a call, against {_mean_cost(old):.3g}"
    fails_more = new.failures / new.calls > _FAILURE_FACTOR * old.failures / old.calls + _FAILURE_MARGIN
    if fails_more and _chance_of_failing_so(new, old) < _CHANCE:
        settle(rollout, ROLLED_BACK, f"Version {rollout.candidate} {failures}.")
    elif new.calls >= _MIN_CALLS_FOR_COST and _dearer(new, old, _CLEARLY_DEARER, _STANDARD_ERRORS):
        settle(rollout, ROLLED_BACK, f"Version {rollout.candidate} {costs}.")
    elif rollout.state == ROLLING and new.calls >= _calls_to_leave(rollout.percent):
        if fails_more or _dearer(new, old, _COST_FACTOR, 0):
            rollout.reason = f"Waiting: version {rollout.candidate} {failures}, and {costs}."
        elif now < rollout.stage_start_time.ToMilliseconds() / 1_000 + stage_seconds:
            rollout.reason = (
                f"Version {rollout.candidate} is no worse so far. A stage lasts {stage_seconds:g} s."
            )
        elif later := [percent for percent in STAGES if percent > rollout.percent]:
            _start_stage(rollout, now)
            rollout.percent, rollout.reason = later[0], f"Version {rollout.candidate} is no worse so far."
        else:
            settle(rollout, PROMOTED, f"Version {rollout.candidate} {failures}, and {costs}.")


def _calls_to_leave(share: int) -> int:
    return max(calls for percent, calls in STAGES.items() if percent <= share)


def _start_stage(rollout: Rollout, now: float) -> None:
    rollout.stage_start_time.FromMilliseconds(int(now * 1_000))


def _chance_of_failing_so(new: Tally, old: Tally) -> float:
    """Fisher's exact test: the chance of so many of the failures falling to the new version, were both alike."""
    calls, failures = new.calls + old.calls, new.failures + old.failures
    chance = 0.0
    for count in range(new.failures, min(new.calls, failures) + 1):
        ways = _log_choose(failures, count) + _log_choose(calls - failures, new.calls - count)
        term = math.exp(ways - _log_choose(calls, new.calls))
        chance += term
        if term <= chance * 1e-6:
            break
    return chance


def _log_choose(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)


def _mean_cost(tally: Tally) -> float:
    return tally.cost / tally.calls


def _dearer(new: Tally, old: Tally, factor: float, standard_errors: float) -> bool:
    variance = sum(max(0.0, t.cost_squares / t.calls - _mean_cost(t) ** 2) / t.calls for t in (new, old))
    return _mean_cost(new) - factor * _mean_cost(old) > standard_errors * math.sqrt(variance) + 1e-12
