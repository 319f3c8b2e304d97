"""`expert-router explain`."""

from typing import Annotated

import typer

from expert_sdk.answer import Explanation
from router_service.cli import request as shared
from router_service.cli.remote import AsJson, Router, connect
from router_service.cli.run_report import field
from router_service.cli.terminal import say, say_json, say_table


def explain(
    text: shared.Text,
    tier: shared.Tier = None,
    conversation: shared.Conversation = "",
    expert: shared.Expert = "",
    max_cost: shared.MaxCost = None,
    budget: shared.Budget = None,
    plan: shared.Plan = None,
    serial: shared.Serial = False,
    critical: shared.Critical = False,
    mermaid: Annotated[
        bool, typer.Option("--mermaid", help="Print the plan as a Mermaid flowchart.")
    ] = False,
    router: Router = None,
    as_json: AsJson = False,
) -> None:
    """Show where a request would go: its tier, plan and scores, and why others lost. Calls no expert."""
    with connect(router) as client:
        explanation = client.explain(
            shared.read_text(text),
            tier=tier,
            conversation=conversation,
            expert=expert,
            max_cost=max_cost,
            budget=budget,
            plan=shared.read_plan(plan),
            serial=serial,
            critical=critical,
        )
    if as_json:
        say_json(explanation)
    elif mermaid:
        say(explanation.mermaid.rstrip())
    else:
        show_explanation(explanation)


def show_explanation(explanation: Explanation) -> None:
    stage = f", settled by {explanation.stage}" if explanation.stage else ""
    say(field("tier", explanation.tier))
    say(field("route", f"{explanation.route_reason}: {explanation.route_detail}"))
    say(field("sure", f"{explanation.confidence:.0%}{stage}"))
    for work in explanation.undone:
        say(field("undone", work))
    _table(
        ["step", "capability", "expert", "after", "task"],
        [[s.id, s.capability, s.expert or "-", ", ".join(s.after) or "-", s.task] for s in explanation.steps],
    )
    _table(
        ["capability", "score", "why"], [[s.capability, f"{s.score:.3f}", s.note] for s in explanation.scores]
    )
    _table(
        ["expert", "capability", "expected cost", "why"],
        [[c.expert, c.capability, f"{c.expected_cost:.4g}", c.note] for c in explanation.candidates],
    )


def _table(headings: list[str], rows: list[list[str]]) -> None:
    if rows:
        say()
        say_table(headings, rows)
