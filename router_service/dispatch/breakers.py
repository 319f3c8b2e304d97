"""When to stop sending to what keeps failing, and when to try it again. No I/O; time is an argument."""

from collections import deque

FIRST_REST_SECONDS = 5.0
LONGEST_REST_SECONDS = 60.0

WINDOW_SECONDS = 60
MIN_CALLS = 10
FAILURE_SHARE = 0.8

MIN_STREAK = 5
MAX_STREAK = 15
_CHANCE = 1e-4


class Gate:
    """Once tripped it lets one trial call through after each rest. The rest doubles until a call succeeds."""

    def __init__(self) -> None:
        self.tripped = False
        self._rest = 0.0
        self._next_trial = 0.0

    def allows(self, now: float) -> bool:
        return not self.tripped or now >= self._next_trial

    def begin_call(self, now: float) -> None:
        # The rest starts with the trial, so one that is cancelled or hangs leaves nothing to clean up.
        if self.tripped and now >= self._next_trial:
            self._rest = min(2 * self._rest, LONGEST_REST_SECONDS)
            self._next_trial = now + self._rest

    def trip(self, now: float, rest: float = FIRST_REST_SECONDS) -> None:
        if not self.tripped:
            self.tripped, self._rest, self._next_trial = True, rest, now + rest


class InstanceBreaker(Gate):
    """Ejects an instance for a run of failures that its own record cannot put down to chance.

    That is five in a row for a sound instance. A cheap expert that fails two calls in five by nature
    would be ejected most of the time by a fixed five.
    """

    def __init__(self) -> None:
        super().__init__()
        self._streak = 0
        self._calls = 0.0
        self._failures = 0.0

    def record(self, ok: bool, now: float) -> None:
        if ok:
            if not self.tripped:
                self._calls = 0.99 * self._calls + self._streak + 1
                self._failures = 0.99 * self._failures + self._streak
            self.tripped, self._streak = False, 0
            return
        self._streak += 1
        usual = self._failures / (self._calls + 1)
        if self._streak >= MAX_STREAK or (self._streak >= MIN_STREAK and usual**self._streak < _CHANCE):
            self.trip(now)


class ExpertBreaker(Gate):
    """Takes an expert out when over 80% of its calls in the last minute failed."""

    def __init__(self) -> None:
        super().__init__()
        self._seconds: deque[list[int]] = deque()  # [second, calls, failures]

    def record(self, ok: bool, now: float) -> None:
        if ok and self.tripped:
            self.tripped = False
            self._seconds.clear()
        while self._seconds and self._seconds[0][0] <= now - WINDOW_SECONDS:
            self._seconds.popleft()
        if not self._seconds or self._seconds[-1][0] != int(now):
            self._seconds.append([int(now), 0, 0])
        self._seconds[-1][1] += 1
        if not ok:
            self._seconds[-1][2] += 1
            calls, failures = (sum(second[column] for second in self._seconds) for column in (1, 2))
            if calls >= MIN_CALLS and failures > FAILURE_SHARE * calls:
                self.trip(now)
