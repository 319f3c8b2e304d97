import re

from hypothesis import example, given, settings
from hypothesis import strategies as st

from expert_sdk.v1.run_pb2 import Step
from router_service.planning.mermaid import to_mermaid


def test_a_plan_is_drawn_with_its_dependencies():
    plan = [Step(id="a", capability="data", task="Count returns"), Step(id="end", task="写", after=["a"])]
    assert to_mermaid(plan).splitlines() == [
        "flowchart TD",
        '    n1["a · data<br/>Count returns"]',
        '    n2["end · no expert<br/>写"]',
        "    n1 --> n2",
    ]


@settings(deadline=None, derandomize=True, database=None)
@given(st.text())
@example('"]\nclick n1 call x()\n%%{init: {}}%% <b>`#35;` \x1b[2J $$x$$')
def test_users_text_stays_inside_its_label(text):
    _, node = to_mermaid([Step(id=text, capability=text, task=text)]).splitlines()
    label = re.fullmatch(r' {4}n1\["(.*)"\]', node)[1].replace("<br/>", "", 1)
    assert label.isprintable()
    assert not set(re.sub(r"#\d+;", "", label)) & set('"<>`#%&[]{}$\\')
