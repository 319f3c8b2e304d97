import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from router_service.model.replies import read_object, read_steps
from router_service.planning.plans import check_plan, merge_cycles
from tests.support.openai_server import plan, step

SEEDED = settings(max_examples=200, deadline=None, derandomize=True, database=None)
PIECES = ["{", "}", "[", "]", '"steps"', ":", ",", '"', "\\ud800", "```", "<think>", "</think>", "NaN", "1"]
JUNK = st.recursive(st.none() | st.booleans() | st.floats() | st.text(max_size=3), st.lists, max_leaves=3)
IDS = st.sampled_from(["a", "b", 1])
STEPS = st.builds(step, IDS, st.sampled_from(["data", "none", "x"]), st.text(), st.lists(IDS, max_size=2))
SPOILT = st.builds(dict.__or__, STEPS, st.dictionaries(st.sampled_from(list(step("", "", ""))), JUNK))


@SEEDED
@given(
    st.text()
    | st.lists(st.sampled_from(PIECES)).map("".join)
    | st.lists(STEPS | SPOILT, max_size=3).map(lambda steps: json.dumps(plan(*steps)))
)
def test_any_reply_is_a_plan_that_can_run_or_a_fault_to_repair(reply):
    try:
        steps = read_steps(reply, ["data"], 7)
    except ValueError as fault:
        assert len(str(fault).encode()) < 1_000
    else:
        check_plan(merge_cycles(steps, len))
        assert all(each.task and each.capability in ("data", "") for each in steps)


def test_no_cut_off_plan_is_ever_completed():
    text = json.dumps(plan(step("a", "data", 'Say {"steps": []}'), step("b", "data", "More", ["a"])))
    for end in range(len(text)):
        with pytest.raises(ValueError, match="no complete"):
            read_object(text[:end], "steps")


@SEEDED
@given(st.text(), st.sampled_from(["%s", "```json\n%s\n```", "<think>{</think>%s", "Sure: %s Bye."]))
def test_text_inside_a_reply_is_never_taken_for_its_wrapping(text, wrapping):
    value = {"reply": f'{text}</think>```{{"reply": 1}}'}
    assert read_object(wrapping % json.dumps(value), "reply") == value


@pytest.mark.parametrize(
    "reply", ['{"a":' * 10_000, '{"' * 30_000, '{"steps":' + "9" * 9_000 + "}", "x" * 10**6]
)
def test_a_runaway_reply_is_a_fault(reply):
    with pytest.raises(ValueError, match="The reply"):
        read_object(reply, "steps")
