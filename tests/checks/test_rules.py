import pytest

from expert_sdk.card import AnswerRules
from router_service.checks.mismatch import Mismatch
from router_service.checks.rules import check_rules


def test_phrases_match_whatever_their_case_and_the_judge_is_left_alone():
    rules = AnswerRules(must_contain=["STRASSE"], min_chars=6, max_chars=6, judge="Is it kind?")
    assert check_rules(rules, "Straße") is None


def test_every_broken_rule_is_named_and_the_answer_is_not_quoted():
    rules = AnswerRules(must_contain=["Source:"], must_not_contain=["I can't"], max_chars=10)
    with pytest.raises(Mismatch) as caught:
        check_rules(rules, "Sorry, i can’t tell")
    assert caught.value.problem.endswith("max_chars, must_contain, must_not_contain.")
    for part in ("19 characters", 'must contain "Source:"', 'must not contain "I can\'t"'):
        assert part in caught.value.correction


def test_a_short_answer_is_refused():
    with pytest.raises(Mismatch, match="min_chars"):
        check_rules(AnswerRules(min_chars=3), "ok")
