"""What counts as a failure, when to stop sending, and when to try again. No I/O; time is an argument."""

from collections import deque

from router_service.runs.steps import Outcome

FIRST_REST_SECONDS = 5.0
LONGEST_REST_SECONDS = 60.0

WINDOW_SECONDS = 60
MIN_CALLS = 10
FAILURE_SHARE = 0.8

MIN_STREAK = 5
MAX_STREAK = 15
_CHANCE = 1e-6

FAIR_SECONDS = 0.5
_FAIR_LATENCIES = 3
_AMPLE_SPARE_SECONDS = 30
_BLAMELESS = frozenset({Outcome.BUSY, Outcome.DECLINED, Outcome.REFUSED_INPUT, Outcome.CANCELLED})


def counts(outcome: Outcome, seconds: float, allowed: float, usual: float) -> bool:
    """Whether a call says anything about the expert. Callers' mistakes, cancellations and tiny deadlines do not.

    It took `seconds` of the `allowed`, and a call that succeeds takes `usual`.
    """
    if outcome in _BLAMELESS:
        return False
    # An expert may meet its deadline with an error of its own, a little before the router's clock does.
    ran_out = outcome is Outcome.TIMEOUT or (
        outcome in (Outcome.ERROR, Outcome.LOST) and seconds > allowed / 2
    )
    fair = max(FAIR_SECONDS, min(_FAIR_LATENCIES * usual, usual + _AMPLE_SPARE_SECONDS))
    return not ran_out or allowed >= fair


class Gate:
    """Once tripped it lets one trial call through after each rest. The rest doubles when a trial fails."""

    def __init__(self, first_rest: float) -> None:
        self.tripped = False
        self._first_rest = self._rest = first_rest
        self._next_trial = 0.0
        self._called_since_trip = False
        self._on_trial = False

    def allows(self, now: float) -> bool:
        return not self.tripped or now >= self._next_trial

    def begin_call(self, now: float) -> None:
        """Also for a call that it does not allow, made because there is nobody else."""
        if self.tripped:
            self._called_since_trip = True
            if now >= self._next_trial:
                # The rest starts with the trial, so one that is cancelled or hangs leaves nothing to clean up.
                self._on_trial, self._next_trial = True, now + self._rest

    def record(self, ok: bool, now: float) -> None:
        if not self.tripped:
            if self._should_trip(ok, now):
                self.tripped, self._called_since_trip, self._on_trial = True, False, False
                self._rest, self._next_trial = self._first_rest, now + self._first_rest
        elif ok and self._called_since_trip:  # A straggler from before the trip proves nothing.
            self.tripped = False
        elif not ok and self._on_trial:
            self._on_trial, self._rest = False, min(2 * self._rest, LONGEST_REST_SECONDS)
            self._next_trial = now + self._rest

    def _should_trip(self, ok: bool, now: float) -> bool:
        """Sees each call while the gate is open. After saying yes, it starts afresh."""
        return not ok


class InstanceBreaker(Gate):
    """Ejects an instance for a run of failures that its own record cannot put down to chance.

    That is five in a row for a sound instance. A cheap expert that fails two calls in five by nature
    would be ejected most of the time by a fixed five.
    """

    def __init__(self) -> None:
        super().__init__(FIRST_REST_SECONDS)
        self._streak = 0
        self._calls = 0.0
        self._failures = 0.0

    def _should_trip(self, ok: bool, now: float) -> bool:
        if ok:
            self._calls = 0.99 * self._calls + self._streak + 1
            self._failures = 0.99 * self._failures + self._streak
            self._streak = 0
            return False
        self._streak += 1
        usual = self._failures / (self._calls + 1)
        if self._streak < MIN_STREAK or (self._streak < MAX_STREAK and usual**self._streak >= _CHANCE):
            return False
        self._streak = 0
        return True


class ExpertBreaker(Gate):
    """Takes an expert out when over 80% of its calls in the last minute failed."""

    def __init__(self) -> None:
        super().__init__(FIRST_REST_SECONDS)
        self._seconds: deque[list[int]] = deque()  # [second, calls, failures]
        self._calls = self._failures = 0

    def _should_trip(self, ok: bool, now: float) -> bool:
        while self._seconds and self._seconds[0][0] <= now - WINDOW_SECONDS:
            _, calls, failures = self._seconds.popleft()
            self._calls -= calls
            self._failures -= failures
        if not self._seconds or self._seconds[-1][0] != int(now):
            self._seconds.append([int(now), 0, 0])
        self._seconds[-1][1] += 1
        self._calls += 1
        if ok:
            return False
        self._seconds[-1][2] += 1
        self._failures += 1
        if self._calls < MIN_CALLS or self._failures <= FAILURE_SHARE * self._calls:
            return False
        self._seconds.clear()
        self._calls = self._failures = 0
        return True
