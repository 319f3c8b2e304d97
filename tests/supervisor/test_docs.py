import re

from router_service.runs.steps import Outcome, Problem
from router_service.supervisor.graph import build_graph
from tests.support.processes import ROOT

PAGE = (ROOT / "docs" / "supervisor.md").read_text()


def test_the_drawing_is_the_real_graph():
    [drawing] = re.findall(r"```mermaid\n(.*?)```", PAGE, re.DOTALL)
    drawn = re.findall(r"(\w+)(?:\(\[\w+\]\))? (-->|-\.->)(?:\|.*?\|)? (\w+)", drawing)

    real = build_graph().compile().get_graph().edges

    assert sorted(drawn) == sorted(
        (edge.source, "-.->" if edge.conditional else "-->", edge.target) for edge in real
    )


def test_every_problem_and_outcome_is_listed():
    assert [code for code in (*Problem, *Outcome) if f"`{code}`" not in PAGE] == []
