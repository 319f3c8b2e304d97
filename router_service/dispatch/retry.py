"""Whether another attempt is safe, and apart from that, whether it is affordable."""

from router_service.runs.steps import NEVER_STARTED, Outcome

MAX_RETRIES = 2
# Calls that were refused or never sent are not retries, since no work is repeated. This bounds them too.
MAX_ATTEMPTS = 12

_PATIENT_LATENCIES = 4
_RESERVE = 20.0
_EARNED_BY_FAILURE = 0.1


def may_repeat(outcome: Outcome, idempotent: bool) -> bool:
    """Any status code can follow work that was done. The proof of none is a refusal, or a call never sent."""
    return outcome in NEVER_STARTED or (idempotent and outcome != Outcome.REFUSED_INPUT)


def patience_for(usual: float, target: float, time_left: float) -> float | None:
    """How long an expert may be silent. Half the time is kept for another, unless it usually needs that too."""
    latest = time_left / 2
    return None if usual > latest else min(max(target, _PATIENT_LATENCIES * usual), latest)


class RetryBudget:
    """One capability's retries. Steps that succeed pay for them, so they go on while they help.

    In an outage they fall to a tenth of the traffic.
    """

    def __init__(self) -> None:
        self._tokens = _RESERVE

    @property
    def available(self) -> bool:
        return self._tokens >= 1

    def spend(self) -> None:
        self._tokens = max(0.0, self._tokens - 1)

    def earn(self, succeeded: bool) -> None:
        self._tokens = min(_RESERVE, self._tokens + _EARNED_BY_FAILURE + succeeded)
