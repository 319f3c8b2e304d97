import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from router_service.checks.agreement import agree

SEEDED = settings(deadline=None, derandomize=True, database=None)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("The total is 1,200.", "total: 1200.00"),
        ("42", "The answer is **42**."),
        ("It is 42", "42"),
        ("The capital of France is Paris.", "Paris is the capital of France"),
        ("It costs $12.50", "it costs 12.5 dollars"),
        ("Returns rose 5%", "Returns increased 5 percent."),
        ("There are three open cases", "3 open cases"),
        ("1.2 million", "1,200,000"),
        ("It isn't covered", "It is not covered."),
        ("总数是 1,200。", "总数是1200"),
        ('{"a": 1, "b": 2}', '```json\n{"b":2.0,"a":1}\n```'),
    ],
)
def test_the_same_answer_in_other_words_agrees(first, second):
    assert agree((first, ""), (second, "")) and agree((second, ""), (first, ""))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("The total is 1,200", "The total is 1.200"),
        ("1,5", "1.5"),
        ("1,5", "1 5"),
        ("-5", "5"),
        ("$5", "€5"),
        ("5%", "5"),
        ("5 km", "5 kg"),
        ("5 mW", "5 MW"),
        ("9007199254740993", "9007199254740992"),
        ("Agent 007", "Agent 7"),
        ("version 3.10", "version 3.1"),
        ("Python 3.10", "Python 3.1"),
        ("It is covered", "It is not covered"),
        ("It is safe", "It is unsafe"),
        ("No, refund it", "No refund it"),
        ("Ann paid Bo", "Bo paid Ann"),
        ("Ann is taller than Bo", "Bo is taller than Ann"),
        ("Ann owes 5 and Bo 7", "Ann owes 7 and Bo 5"),
        ("Returns rose by 5", "Returns rose to 5"),
        ("The door was locked", "The door is locked"),
        ("It has paid", "It has been paid"),
        ("x != 1", "x = 1"),
        ("x < 1", "x > 1"),
        ("可以退款", "不可以退款"),
        ("Paris", "Paris or Lyon"),
        ("", "Yes"),
        ("The.", "An"),
    ],
)
def test_another_figure_name_or_sense_never_agrees(first, second):
    assert not agree((first, ""), (second, "")) and not agree((second, ""), (first, ""))


@pytest.mark.parametrize("data", ["", '{"a": 1}'])
@pytest.mark.parametrize("form", ['```json\n{"a":1}\n```\n%s', '%s\n```\n{"a":1}\n```', "%s"])
def test_the_words_beside_equal_data_must_agree_too(form, data):
    assert not agree((form % "Safe to deploy.", data), (form % "Do NOT deploy.", data))
    assert agree((form % "It is safe to deploy.", data), (form % "safe to deploy", data))


@pytest.mark.parametrize("text", ["", '{"a":1}'])
def test_data_alone_contradicts_no_words(text):
    assert agree(("Done", '{"a":1}'), (text, '{"a":1}'))


def test_data_must_be_equal_when_both_have_it():
    assert agree(("Done.", '{"a":1,"b":[2]}'), ("done", '{"b": [2.0], "a": 1}'))
    assert not agree(("Done", '{"a":1}'), ("Done", '{"a":2}'))
    assert not agree(("", '{"a":1}'), ("", '{"a":true}'))
    assert not agree(("", "0.10000000000000000001"), ("", "0.1"))


def test_empty_or_one_sided_data_proves_nothing():
    assert not agree(("Yes", "{}"), ("No", "{}"))
    assert not agree(("", '{"a":1}'), ("", ""))
    assert agree(("Yes", '{"a":1}'), ("yes.", ""))


@SEEDED
@given(st.text(), st.text(), st.text('[]{}1.e"-, '))
def test_agreement_is_symmetric_and_never_raises(first, second, data):
    assert agree((first, data), (second, "")) == agree((second, ""), (first, data))


@SEEDED
@given(st.integers(), st.integers())
def test_figures_agree_exactly_when_equal(first, second):
    assert agree((f"The total is {first:,}.", ""), (f"Total: {second}.0", "")) == (first == second)
