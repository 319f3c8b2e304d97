"""`expert-router experts`."""

import json
from typing import Annotated, Any

import typer

from expert_sdk.v1 import admin_pb2
from router_service.cli.figures import span
from router_service.cli.groups import listing_group
from router_service.cli.plain import plain
from router_service.cli.remote import AsJson, Router, administer
from router_service.cli.terminal import note, one_line, say, say_json, say_table

experts = listing_group("List the experts, or change an operator's settings for one.")

Name = Annotated[str, typer.Argument(metavar="NAME", help="The expert's name.")]


@experts.command("list")
def list_experts(router: Router = None, as_json: AsJson = False) -> None:
    """List every known expert, a row a version. This is the default."""
    known = administer(router, "ListExperts", admin_pb2.ListExpertsRequest()).experts
    if as_json:
        say_json([_flat(expert) for expert in known])
    elif not known:
        note("No expert has registered yet.")
    else:
        headings = ["name", "version", "capability", "state", "instances", "cost", "latency", "success"]
        say_table([*headings, "description"], map(_row, known))
        for warning in dict.fromkeys(warning for expert in known for warning in expert.warnings):
            say(f"Warning: {one_line(warning)}")


@experts.command()
def off(name: Name, router: Router = None) -> None:
    """Send an expert no more calls."""
    _update(router, admin_pb2.UpdateExpertRequest(name=name, enabled=False), "is off")


@experts.command()
def on(name: Name, router: Router = None) -> None:
    """Send an expert calls again."""
    _update(router, admin_pb2.UpdateExpertRequest(name=name, enabled=True), "is on")


@experts.command()
def require_approval(
    name: Name,
    lift: Annotated[bool, typer.Option("--off", help="Lift this requirement again.")] = False,
    router: Router = None,
) -> None:
    """Make every call to an expert wait for a person."""
    outcome = "needs approval only if its card or the router's settings say so" if lift else "needs approval"
    _update(router, admin_pb2.UpdateExpertRequest(name=name, requires_approval=not lift), outcome)


@experts.command()
def remove(name: Name, router: Router = None) -> None:
    """Forget an expert that has no live instance."""
    administer(router, "RemoveExpert", admin_pb2.RemoveExpertRequest(name=name))
    say(f"{name} is removed.")


def _update(router: str | None, change: admin_pb2.UpdateExpertRequest, outcome: str) -> None:
    administer(router, "UpdateExpert", change)
    say(f"{change.name} {outcome}.")


def _flat(expert: admin_pb2.Expert) -> dict[str, Any]:
    values: dict[str, Any] = plain(expert)
    card: dict[str, Any] = plain(values.pop("card"))
    for schema in ("input_schema", "output_schema"):
        card[schema] = json.loads(card[schema]) if card[schema] else None
    return card | values


def _row(expert: admin_pb2.Expert) -> list[str]:
    card = expert.card
    marks = [expert.state] + ["fallback"] * card.fallback + ["needs approval"] * expert.requires_approval
    ejected = sum(instance.ejected for instance in expert.instances)
    description = one_line(card.description)
    return [
        card.name,
        card.version,
        card.capability,
        ", ".join(marks),
        f"{len(expert.instances)}" + (f" ({ejected} ejected)" if ejected else ""),
        str(card.cost_level),
        span(plain(expert.measured_latency)) if expert.HasField("measured_latency") else "-",
        f"{expert.success_rate:.0%} of {expert.calls}" if expert.calls else "-",
        description if len(description) <= 50 else f"{description[:47]}...",
    ]
