import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import fisher_exact

from expert_sdk.v1.admin_pb2 import Rollout, Tally
from router_service.dispatch import rollout as policy


def tally(calls, failures=0, cost=1.0):
    return Tally(calls=calls, failures=failures, cost=calls * cost, cost_squares=calls * cost**2)


def rollout(state="rolling", percent=10, old=None, new=None):
    counts = {"stable_tally": old, "candidate_tally": new}
    return Rollout(expert="billing", stable="1", candidate="2", state=state, percent=percent, **counts)


@pytest.mark.parametrize(
    ("before", "state", "percent"),
    [
        (rollout(old=tally(450), new=tally(49)), "rolling", 10),
        (rollout(old=tally(450), new=tally(50)), "rolling", 25),
        (rollout(percent=25, old=tally(750), new=tally(150)), "rolling", 50),
        (rollout(percent=50, old=tally(1000), new=tally(400)), "promoted", 100),
        (rollout(percent=50, old=tally(1000, 300), new=tally(400, 120)), "promoted", 100),
        (rollout(old=tally(450), new=tally(50, 2)), "rolling", 10),
        (rollout(old=tally(450), new=tally(50, cost=1.15)), "rolling", 10),
        (rollout(old=tally(45), new=tally(5, 5)), "rolled_back", 0),
        (rollout(old=tally(45), new=tally(1, 1)), "rolling", 10),
        (rollout(old=tally(5), new=tally(50, 50)), "rolling", 10),
        (rollout(old=tally(450, 450), new=tally(49, 49)), "rolling", 10),
        (rollout(old=tally(180), new=tally(20, cost=2)), "rolled_back", 0),
        (rollout(old=tally(180, cost=0), new=tally(50, cost=0)), "rolling", 25),
        (rollout("held", 30, tally(5000), tally(5000)), "held", 30),
        (rollout("held", 30, tally(100), tally(30, 20)), "rolled_back", 0),
        (rollout("promoted", 100, tally(100), tally(30, 20)), "promoted", 100),
    ],
)
def test_review(before, state, percent):
    policy.review(before, now=0, stage_seconds=0)
    assert (before.state, before.percent) == (state, percent)


def test_a_busy_expert_stays_at_each_stage_for_its_time():
    busy, shares = rollout(old=tally(90_000), new=tally(10_000)), []
    for now in (1_000, 1_059, 1_060, 1_119, 1_120, 1_179, 1_180):
        policy.review(busy, now, stage_seconds=60)
        shares.append(busy.percent)
    assert shares == [10, 10, 25, 25, 50, 50, 100]


@pytest.mark.parametrize(
    ("state", "instances", "percent"),
    [
        ("rolling", [(10, 10)], 10),
        ("rolling", [(10, 1), (7, 4)], 30),
        ("rolling", [(10, 1), (1, 10)], 90),
        ("rolling", [(10, 1), (4, 1)], 20),
        ("rolling", [(10, 1), (0, 10)], 10),
        ("held", [(10, 1), (1, 10)], 10),
    ],
)
def test_the_share_of_old_instances_that_are_replaced_goes_to_the_new_version(state, instances, percent):
    updating = rollout(state, old=tally(450), new=tally(500))
    for old, new in instances:
        policy.follow_instances(updating, old, new)
        policy.review(updating, now=0, stage_seconds=60)
    assert updating.percent == percent


def test_a_rollback_does_not_wait_for_the_stage_to_end():
    bad = rollout(old=tally(45), new=tally(5, 5))
    policy.review(bad, now=1_000, stage_seconds=60)
    assert bad.state == "rolled_back"


@pytest.mark.parametrize(("live", "serves"), [("12", "1"), ("132", "13"), ("32", "3"), ("42", "4")])
def test_a_version_that_was_rolled_back_gets_no_second_trial_once_another_has_followed_it(live, serves):
    third = policy.for_versions("billing", rollout("rolled_back", 0), ["1", "2", "3"])

    assert policy.for_versions("billing", third, list(live)) is third
    assert policy.serving(third, list(live), draw=99) == list(serves)


@pytest.mark.parametrize(
    ("last", "live", "pair", "state"),
    [
        (None, "12", "12", "rolling"),
        (rollout("held", 30), "21", "12", "held"),
        (rollout("rolled_back", 0), "12", "12", "rolled_back"),
        (rollout("rolled_back", 0), "213", "13", "rolling"),
        (rollout("promoted", 100), "123", "23", "rolling"),
        (rollout("promoted", 100), "34", "34", "rolling"),
    ],
)
def test_only_a_new_version_starts_a_new_rollout(last, live, pair, state):
    now = policy.for_versions("billing", last, list(live))
    assert (now.stable + now.candidate, now.state) == (pair, state)


@pytest.mark.parametrize(
    ("state", "survivor", "after"),
    [
        ("rolling", "2", "promoted"),
        ("held", "2", "promoted"),
        ("rolling", "1", "rolling"),
        ("promoted", "1", "rolled_back"),
        ("rolled_back", "2", "rolled_back"),
    ],
)
def test_the_last_version_left_settles_it(state, survivor, after):
    settled = rollout(state)
    policy.settle_for_survivor(settled, survivor)
    assert settled.state == after


def test_a_second_chance_starts_with_no_counts():
    again = rollout("rolled_back", 0, tally(45), tally(5, 5))
    policy.hold(again, 20, "Once more.")
    policy.review(again, now=0, stage_seconds=0)
    assert (again.state, again.percent, again.candidate_tally.calls) == ("held", 20, 0)


@given(st.integers(0, 100))
def test_the_candidate_is_preferred_for_exactly_its_share_and_keeps_those_it_had(percent):
    firsts = [policy.serving(rollout(percent=percent), ["1", "2"], draw)[0] for draw in range(100)]
    assert firsts == ["2"] * percent + ["1"] * (100 - percent)


@given(st.integers(0, 100), st.lists(st.sampled_from("1234"), min_size=1, unique=True), st.integers(0, 99))
def test_some_live_version_always_serves(percent, live, draw):
    serving = policy.serving(rollout(percent=percent), live, draw)
    assert serving and set(serving) <= set(live)


def test_a_version_with_no_share_is_not_even_a_stand_in():
    assert policy.serving(rollout("rolled_back", 0), ["1", "2"], 0) == ["1"]


@given(st.integers(1, 2000), st.floats(0, 1), st.integers(20, 20_000), st.floats(0, 1))
def test_the_chance_agrees_with_scipy(new_calls, new_share, old_calls, old_share):
    new, old = tally(new_calls, int(new_calls * new_share)), tally(old_calls, int(old_calls * old_share))
    if new.failures / new.calls > old.failures / old.calls:
        table = [[each.failures, each.calls - each.failures] for each in (new, old)]
        expected = fisher_exact(table, alternative="greater").pvalue
        assert policy._chance_of_failing_so(new, old) == pytest.approx(expected, rel=1e-3, abs=1e-12)
