import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from expert_sdk.json_text import dump, parse

SCALARS = (
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text()
)
VALUES = st.recursive(
    SCALARS, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=10
)


@settings(derandomize=True, deadline=None)
@given(VALUES)
def test_values_survive_a_round_trip(value):
    assert parse(dump(value), "data") == value


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("NaN", "NaN"),
        ("[-Infinity]", "Infinity"),
        ("1e999", "limit"),
        ("[" * 65 + "]" * 65, "64"),
        ("[" * 1_000_000, "64"),
        (r'{"\ud800": 1}', "surrogate"),
        ('"\udc00"', "surrogate"),
        ("9" * 1_000_000, "digits"),
        ('{"a": 1, "a": 2}', "twice"),
        ('{"a": }', "line 1, column 7"),
    ],
    ids=lambda value: ascii(value[:12]),
)
def test_what_parsers_disagree_on_is_refused(text, cause):
    with pytest.raises(ValueError, match=f"^input .*{cause}"):
        parse(text, "input")


def test_what_only_looks_wrong_is_accepted():
    assert parse(r'["\ud83d\ude00", "\\ud800", "' + "[" * 100 + '"]', "data") == ["😀", r"\ud800", "[" * 100]
    assert dump(parse("[" * 64 + "]" * 63 + ",[]]", "data")) == "[" * 64 + "]" * 63 + ",[]]"
    assert parse(str(10**1_000), "data") == 10**1_000


@pytest.mark.parametrize("value", [float("inf"), "\ud800", {1}], ids=ascii)
def test_what_json_cannot_hold_is_not_written(value):
    with pytest.raises(ValueError, match=r"^data "):
        dump([value])
