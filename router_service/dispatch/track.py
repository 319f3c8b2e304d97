"""An expert's record on this replica. No I/O; time is an argument."""

import math
from collections import deque
from statistics import median_low

from router_service.dispatch.breakers import ExpertBreaker

CALLS_REMEMBERED = 100
TRIAL_SECONDS = 30.0
COST_HALF_LIFE_SECONDS = 30.0
_MOST_DOUBLINGS = 7
_ALIKE_FACTOR = 4
_LATENCIES_REMEMBERED = 5
# An expert starts with this many imagined successes: it gets tried, and one failure does not condemn it.
_HEAD_START_CALLS = 5


class Track:
    def __init__(self) -> None:
        self.breaker = ExpertBreaker()
        self.latency: float | None = None
        self.recent_cost = 0.0
        self._cost_time = 0.0
        self._doublings = 0
        self.last_tried = float("-inf")
        self._outcomes: deque[bool] = deque(maxlen=CALLS_REMEMBERED)
        self._latencies: deque[float] = deque(maxlen=_LATENCIES_REMEMBERED)
        self.successes = 0

    @property
    def calls(self) -> int:
        return len(self._outcomes)

    @property
    def success_rate(self) -> float:
        return (self.successes + _HEAD_START_CALLS) / (self.calls + _HEAD_START_CALLS)

    def expected_seconds(self, declared_ms: int) -> float:
        """One slow call may be a cold start, so the card is believed until there are two."""
        measured = self.latency if len(self._latencies) > 1 else None
        return declared_ms / 1_000 if measured is None else measured

    def usual_cost(self, now: float) -> float:
        """It fades, because a cost that keeps capped callers away would get no call to correct it."""
        half_life = COST_HALF_LIFE_SECONDS * (1 << self._doublings)
        return self.recent_cost * math.exp2((self._cost_time - now) / half_life)

    def deserves_trial(self, now: float, target: float) -> bool:
        """An expert that lost on its record gets a call now and then, and more for as long as they go well."""
        doing_well = bool(self._latencies) and self._outcomes[-1] and self._latencies[-1] <= target
        return doing_well or now - self.last_tried >= TRIAL_SECONDS

    def record(self, ok: bool, seconds: float | None, cost: float, now: float) -> None:
        was_out = self.breaker.tripped
        self.breaker.record(ok, now)
        if was_out and not self.breaker.tripped:  # It has recovered, and the outage is not held against it.
            self._outcomes.clear()
            self.successes = 0
        if self.calls == CALLS_REMEMBERED:
            self.successes -= self._outcomes[0]
        self._outcomes.append(ok)
        self.successes += ok
        if seconds is not None:
            self._latencies.append(seconds)
            self.latency = median_low(self._latencies)
        if ok:
            self._record_cost(cost, now)

    def _record_cost(self, cost: float, now: float) -> None:
        """A call that bears the record out undoes its fading, and slows it, so an outlier alone is soon forgotten."""
        recent = self.recent_cost
        before = recent if cost >= recent else max(cost, self.usual_cost(now))
        self.recent_cost = before + 0.2 * (cost - before) if recent else cost
        self._cost_time = now
        if not recent / _ALIKE_FACTOR <= cost <= recent * _ALIKE_FACTOR:
            self._doublings = 0
        elif self._doublings < _MOST_DOUBLINGS:
            self._doublings += 1
