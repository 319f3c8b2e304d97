import pytest
from hypothesis import given
from hypothesis import strategies as st

from router_service.dispatch.choice import FEEDBACK_SCORES, Standing, choose, satisfaction

TARGET = 2.0


def standing(price, rate=1.0, liked=1.0, seconds=0.1, declared=0.1, trial=False, last_tried=0.0):
    return Standing(price, rate, liked, seconds, declared, trial, last_tried)


CHOICES = {
    "cheapest": ([standing(3), standing(1)], 1, "lowest_expected_cost"),
    "cheap and flaky is still cheaper": ([standing(1, rate=0.6), standing(10)], 0, "lowest_expected_cost"),
    "too flaky": ([standing(1, rate=0.3), standing(3)], 1, "lowest_expected_cost"),
    "disliked": ([standing(1, liked=0.3), standing(3)], 1, "lowest_expected_cost"),
    "too slow": ([standing(1, seconds=2.1), standing(100)], 1, "lowest_expected_cost"),
    "all too slow": ([standing(1, seconds=9), standing(100, seconds=3)], 1, "fastest"),
    "equals take turns": ([standing(1, last_tried=5), standing(1, last_tried=4)], 1, "lowest_expected_cost"),
    "free, by record": ([standing(0, rate=0.5), standing(0, rate=0.9)], 1, "lowest_expected_cost"),
    "trial after failures": ([standing(1, rate=0.1, trial=True), standing(3)], 0, "trial"),
    "trial after slowness": ([standing(1, seconds=9, trial=True), standing(3)], 0, "trial"),
    "no trial if it could not win": ([standing(5, trial=True), standing(3)], 1, "lowest_expected_cost"),
    "no trial if slow by its own card": (
        [standing(1, seconds=9, declared=9, trial=True), standing(3)],
        1,
        "lowest_expected_cost",
    ),
}


@pytest.mark.parametrize("case", CHOICES)
def test_the_choice(case):
    standings, winner, reason = CHOICES[case]
    assert choose(standings, TARGET) == (winner, reason)


shares, times = st.floats(0.01, 1), st.floats(0, 4)
standings = st.lists(
    st.builds(Standing, st.floats(0, 1), shares, shares, times, times, st.booleans(), times), min_size=1
)


@given(standings)
def test_the_winner_is_the_best_that_fits_or_could_be_with_a_clean_record(standings):
    at, reason = choose(standings, TARGET)

    winner, fitting = standings[at], [each.expected_cost for each in standings if each.seconds <= TARGET]
    if reason == "trial":
        assert winner.deserves_trial and winner.declared_seconds <= TARGET
        assert all(winner.price <= cost for cost in fitting)
    elif fitting:
        assert winner.seconds <= TARGET and winner.expected_cost == min(fitting)
    else:
        assert winner.seconds == min(each.seconds for each in standings)


@given(st.lists(st.sampled_from(sorted(FEEDBACK_SCORES.values()))))
def test_satisfaction_is_never_zero_and_one_dislike_only_dents_it(scores):
    before, after = satisfaction(len(scores), sum(scores)), satisfaction(len(scores) + 1, sum(scores))

    assert 0 < 0.8 * before < after < before <= 1
