import pytest
from hypothesis import given
from hypothesis import strategies as st

from router_service.dispatch.breakers import ExpertBreaker, Gate, InstanceBreaker, counts
from router_service.runs.steps import Outcome


def after(breaker, calls, now=0.0):
    """`calls` has a "." for each success and an "x" for each failure."""
    for call in calls:
        breaker.begin_call(now)
        breaker.record(call == ".", now)
    return breaker


@pytest.mark.parametrize(
    ("outcome", "seconds", "allowed", "usual", "counted"),
    [
        (Outcome.OK, 0.001, 0.002, 1, True),
        (Outcome.ERROR, 0.01, 0.1, 1, True),
        (Outcome.INVALID_ANSWER, 0.09, 0.1, 1, True),
        (Outcome.LOST, 1, 120, 1, True),
        (Outcome.TIMEOUT, 1, 1, 0.05, True),
        (Outcome.TIMEOUT, 120, 120, 60, True),
        (Outcome.TIMEOUT, 0.1, 0.1, 0.001, False),
        (Outcome.TIMEOUT, 2, 2, 1, False),
        (Outcome.ERROR, 0.09, 0.1, 1, False),
        (Outcome.LOST, 0.1, 0.1, 1, False),
        (Outcome.CANCELLED, 60, 120, 1, False),
        (Outcome.REFUSED_INPUT, 0.01, 120, 1, False),
        (Outcome.BUSY, 0.01, 120, 1, False),
        (Outcome.DECLINED, 0.01, 120, 1, False),
    ],
)
def test_what_counts(outcome, seconds, allowed, usual, counted):
    assert counts(outcome, seconds, allowed, usual) is counted


@pytest.mark.parametrize(
    ("calls", "ejected"),
    [
        ("xxxx", False),
        ("xxxxx", True),
        ("." * 100 + "xxxxx", True),
        ("xxxx.xxxx", False),
        ("x.x.." * 40 + "x" * 12, False),
        ("x.x.." * 40 + "x" * 15, True),
        ("xxxx." * 40 + "x" * 15, True),
    ],
)
def test_an_instance_is_ejected_for_a_streak_that_is_not_chance(calls, ejected):
    assert after(InstanceBreaker(), calls).tripped is ejected


@pytest.mark.parametrize(
    ("calls", "out"),
    [
        ("x" * 9, False),
        ("x" * 10, True),
        (".." + "x" * 8, False),
        (".." + "x" * 9, True),
        (".xxx" * 50, False),
    ],
)
def test_an_expert_is_taken_out_above_four_failures_in_five(calls, out):
    assert after(ExpertBreaker(), calls).tripped is out


def test_only_the_last_minute_counts():
    assert not after(after(ExpertBreaker(), "x" * 9), "x" * 9, now=61).tripped
    assert not after(after(ExpertBreaker(), "." * 100), "x" * 10, now=59).tripped
    assert after(after(ExpertBreaker(), "." * 100), "x" * 10, now=61).tripped


@pytest.mark.parametrize("kind", [InstanceBreaker, ExpertBreaker])
def test_one_trial_call_brings_it_back_with_a_clean_record(kind):
    breaker = after(kind(), "x" * 10)
    assert (breaker.allows(4.9), breaker.allows(5)) == (False, True)
    breaker.begin_call(5)
    assert not breaker.allows(5.1)
    breaker.record(True, 5.2)
    assert not after(breaker, "xxxx", now=5.3).tripped


def test_each_failed_trial_doubles_the_rest_up_to_a_minute():
    gate, trials = after(Gate(5), "x"), []
    for now in range(200):
        if gate.allows(now):
            trials.append(now)
            after(gate, "x", now)
    assert trials == [5, 15, 35, 75, 135, 195]


def test_a_trial_that_proves_nothing_does_not_lengthen_the_rest():
    gate = after(Gate(5), "x")
    gate.begin_call(5)
    assert (gate.allows(9.9), gate.allows(10)) == (False, True)


def test_a_call_from_before_the_trip_does_not_undo_it():
    gate = after(Gate(5), "x")
    gate.record(True, 1)
    assert gate.tripped


def test_a_call_made_for_want_of_anybody_else_is_a_probe_too():
    gate = after(Gate(5), "xxxxxxx")
    assert gate.allows(5)
    assert not after(gate, ".", now=1).tripped


@given(
    st.sampled_from([InstanceBreaker, ExpertBreaker]),
    st.lists(st.tuples(st.text(".x", max_size=20), st.floats(0, 100)), max_size=20),
)
def test_whatever_happened_a_trial_comes_within_a_minute_and_a_success_ends_it(kind, history):
    breaker, now = kind(), 0.0
    for calls, pause in history:
        after(breaker, calls, now := now + pause)
    assert breaker.allows(now + 60)
    assert not after(breaker, ".", now + 60).tripped
