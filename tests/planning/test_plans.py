import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from expert_sdk.v1.run_pb2 import Step
from router_service.planning.plans import MAX_STEPS, check_plan, cut_to_fields, merge_cycles

SEEDED = settings(deadline=None, derandomize=True, database=None)


def steps(**after):
    return [Step(id=name, capability=name, task=f"<{name}>", after=list(on)) for name, on in after.items()]


@pytest.mark.parametrize(
    ("plan", "cause"),
    [
        (steps(a="") * 2, "duplicate step id, 'a'"),
        (steps(a="z"), "'a' depends on an unknown step, 'z'"),
        (steps(a="b", b="a", c=""), "cycle: 'a' -> 'b' -> 'a'"),
        (steps(a="a"), "cycle: 'a' -> 'a'"),
        ([Step()], "no id"),
        ([Step(id=str(n)) for n in range(MAX_STEPS + 1)], "limit is 64"),
    ],
)
def test_a_callers_broken_plan_is_refused_with_its_cause(plan, cause):
    with pytest.raises(ValueError, match=cause):
        check_plan(plan)


def test_a_cycle_becomes_one_step_for_the_strongest_capability():
    plan = steps(d="c", b="ca", c="b", a="")
    first, merged, last = merge_cycles(plan, {"b": 1, "c": 5}.__getitem__)
    assert (merged.capability, merged.task, merged.route_reason) == ("c", "<b>\n<c>", "cycle_merged")
    assert (merged.after, last.after) == ([first.id], [merged.id])
    assert plan == steps(d="c", b="ca", c="b", a="")


def test_a_plan_in_order_is_left_as_it_is():
    plan = steps(a="", b="a", c="", d="cb")
    assert merge_cycles(plan, len) == plan


@SEEDED
@given(st.fixed_dictionaries({name: st.text("abcdefg", max_size=2) for name in "abcdefg"}))
def test_any_graph_comes_out_in_order_with_every_task_and_dependency(after):
    merged = merge_cycles(steps(**after), ord)
    check_plan(merged)
    place = {task[1]: index for index, step in enumerate(merged) for task in step.task.split()}
    assert sorted(place) == sorted(after)
    for name, needs in after.items():
        for need in needs:
            if place[need] != place[name]:
                assert place[need] < place[name] and merged[place[need]].id in merged[place[name]].after


@pytest.mark.parametrize(
    ("data", "cut"),
    [
        ('{"a": 1.50, "b": 2, "c": {"b": 1e3}}', '{"a":1.50,"c":{"b": 1e3}}'),
        (' [{"a": 0.10000000000000000001, "b": "}"}, {}, 7]\n', '[{"a":0.10000000000000000001},{}]'),
        ('[["b"], "b", {"a": 1, "b": 2}]', '[{"a":1}]'),
        ('"text"', ""),
        ("", ""),
    ],
)
def test_findings_are_cut_to_their_fields_with_figures_exact(data, cut):
    assert cut_to_fields(data, ["a", "c"]) == cut
    assert cut_to_fields(data, []) == data


VALUES = st.recursive(
    st.none() | st.integers() | st.text(), lambda v: st.lists(v) | st.dictionaries(st.text(), v), max_leaves=5
)


@SEEDED
@given(st.dictionaries(st.text('a"é\\', max_size=1), VALUES), st.sampled_from([None, 2]))
def test_cutting_matches_a_plain_filter(row, indent):
    cut = cut_to_fields(json.dumps([row], indent=indent), ["é", '"'])
    assert json.loads(cut) == [{key: value for key, value in row.items() if key in ("é", '"')}]
