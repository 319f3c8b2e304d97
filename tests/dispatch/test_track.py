import pytest
from hypothesis import given
from hypothesis import strategies as st

from router_service.dispatch.track import TRIAL_SECONDS, Track


def after(outcomes=(), latencies=()):
    """The calls are far enough apart for no breaker to trip."""
    track = Track()
    for number, (ok, seconds) in enumerate(
        [*((ok, None) for ok in outcomes), *((True, s) for s in latencies)]
    ):
        track.record(ok, seconds, 0.0, now=100.0 * number)
    return track


@given(st.lists(st.booleans(), max_size=150), st.lists(st.booleans(), min_size=100, max_size=100))
def test_only_the_last_hundred_calls_count(earlier, last):
    rate = after(earlier + last).success_rate
    assert rate == after(last).success_rate and 0 < rate == pytest.approx(sum(last) / 100, abs=0.05)


def test_a_new_expert_is_trusted_and_one_failure_does_not_condemn_it():
    assert after().success_rate == 1 and 0.8 < after([False]).success_rate < 1


@pytest.mark.parametrize(
    ("latencies", "expected"),
    [([], 0.01), ([9], 0.01), ([9, 0.2], 0.2), ([3, 3], 3), ([1, 1, 9], 1), ([9] * 50 + [1] * 3, 1)],
)
def test_measured_latency_overrides_the_card_but_a_cold_start_does_not(latencies, expected):
    assert after(latencies=latencies).expected_seconds(declared_ms=10) == expected


def test_trials_are_rare_until_one_goes_well():
    track = after(latencies=[9, 9])
    track.last_tried = 1_000
    assert not track.deserves_trial(1_000 + TRIAL_SECONDS - 1, target=2)
    assert track.deserves_trial(1_000 + TRIAL_SECONDS, target=2)

    track.record(True, 0.1, 0.0, now=1_000)
    assert track.deserves_trial(1_001, target=2)
    track.record(False, None, 0.0, now=1_001)
    assert not track.deserves_trial(1_002, target=2)


def test_an_outage_is_forgotten_once_a_trial_succeeds():
    track = Track()
    for _ in range(50):
        track.record(False, None, 0.0, now=0)
    assert track.breaker.tripped and track.success_rate < 0.1

    track.breaker.begin_call(100)
    track.record(True, 0.1, 0.0, now=100)

    assert (track.breaker.tripped, track.success_rate) == (False, 1)


def seconds_until_below(track, cap, since):
    return next(seconds for seconds in range(0, 86_400, 10) if track.usual_cost(since + seconds) <= cap)


@pytest.mark.parametrize("cheap_calls", [0, 100])
def test_one_dear_call_is_forgotten_within_minutes(cheap_calls):
    track = Track()
    for cost in [*[0.002] * cheap_calls, 1]:
        track.record(True, 0.1, cost, now=0)

    assert 0 < seconds_until_below(track, 0.05, since=0) < 180
    track.record(True, 0.1, 0.002, now=180)
    assert track.usual_cost(180) < 0.05


def test_an_expert_that_is_always_dear_passes_a_cap_ever_more_rarely():
    track, now, waits = Track(), 0, []
    while now < 86_400:
        track.record(True, 0.1, 1, now)
        assert track.usual_cost(now) == pytest.approx(1)
        waits.append(seconds_until_below(track, 0.05, since=now))
        now += waits[-1]

    assert waits == sorted(waits) and waits[-1] > 4 * 3_600 and len(waits) < 15
