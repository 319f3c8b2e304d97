import pytest
from hypothesis import given
from hypothesis import strategies as st

from router_service.dispatch.retry import RetryBudget, may_repeat, patience_for
from router_service.runs.steps import Outcome

FAILURES = set(Outcome) - {Outcome.OK}


def test_only_proof_that_nothing_started_lets_work_with_effects_be_repeated():
    repeated = {outcome for outcome in FAILURES if may_repeat(outcome, idempotent=False)}
    assert repeated == {Outcome.UNREACHABLE, Outcome.BUSY, Outcome.DECLINED}


def test_idempotent_work_is_repeated_unless_the_request_is_at_fault():
    assert {outcome for outcome in FAILURES if not may_repeat(outcome, idempotent=True)} == {
        Outcome.REFUSED_INPUT
    }


@pytest.mark.parametrize(
    ("usual", "time_left", "patience"),
    [(0.05, 120, 2), (1.5, 120, 6), (0.05, 1, 0.5), (0.6, 1, None), (70, 120, None)],
)
def test_how_long_an_expert_may_be_silent_in_the_low_tier(usual, time_left, patience):
    assert patience_for(usual, 2, time_left) == patience


def retries_made(budget, failures_before_success):
    """Each number is one step: how many attempts fail before one would succeed."""
    made = 0
    for failures in failures_before_success:
        retries = 0
        while retries < min(failures, 2) and budget.available:
            budget.spend()
            retries += 1
        budget.earn(succeeded=retries == failures)
        made += retries
    return made


@given(st.lists(st.integers(0, 3), max_size=300))
def test_retries_are_bounded_by_what_steps_have_earned(steps):
    could_succeed = sum(failures < 3 for failures in steps)
    assert retries_made(RetryBudget(), steps) <= 20 + could_succeed + len(steps) / 10 + 1e-9


def test_in_an_outage_retries_fall_to_a_tenth_and_after_it_they_come_back():
    budget = RetryBudget()
    assert 100 <= retries_made(budget, [3] * 1_000) <= 120
    assert retries_made(budget, [0] * 5 + [1] * 100) == 100


def test_a_flood_of_promised_retries_leaves_no_debt():
    budget = RetryBudget()
    for _ in range(1_000):
        budget.spend()
    budget.earn(succeeded=True)
    assert budget.available
