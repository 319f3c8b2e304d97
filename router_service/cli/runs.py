"""`expert-router runs`."""

import re
from datetime import UTC, datetime, timedelta
from typing import Annotated, Literal

import typer
from google.protobuf.timestamp_pb2 import Timestamp

from expert_sdk.answer import Answer, Explanation
from expert_sdk.reading import read
from expert_sdk.v1 import admin_pb2, run_pb2
from router_service.cli.explain import show_explanation
from router_service.cli.figures import local_time, span
from router_service.cli.groups import listing_group
from router_service.cli.remote import AsJson, Router, RunId, administer, connect
from router_service.cli.request import TierName
from router_service.cli.run_report import exit_unless_completed, field, in_full, show_outcome, step_line
from router_service.cli.terminal import note, say, say_json, say_table

runs = listing_group("List runs, or show, watch, cancel or replay one. `runs list --help` has the filters.")

StatusName = Literal[
    "completed",
    "partial",
    "needs_input",
    "awaiting_approval",
    "running",
    "out_of_scope",
    "failed",
    "cancelled",
]
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days"}


def _moment(text: str) -> Timestamp:
    moment = Timestamp()
    try:
        if ago := re.fullmatch(r"(\d+)([smhd])", text):
            moment.FromDatetime(datetime.now(UTC) - timedelta(**{_UNITS[ago[2]]: int(ago[1])}))
        else:
            moment.FromDatetime(datetime.fromisoformat(text).astimezone(UTC))
    except (ValueError, OverflowError):
        raise typer.BadParameter(
            "write an age such as 30m, 2h or 7d, or a time such as 2027-01-31T09:00."
        ) from None
    return moment


@runs.command("list")
def list_runs(
    status: Annotated[StatusName | None, typer.Option(metavar="NAME", help="With this status.")] = None,
    tier: Annotated[TierName | None, typer.Option(help="In this tier.")] = None,
    expert: Annotated[str, typer.Option(metavar="NAME", help="With a step that went to this expert.")] = "",
    caller: Annotated[str, typer.Option(metavar="NAME", help="From this caller.")] = "",
    reason: Annotated[str, typer.Option(metavar="CODE", help="With this route_reason.")] = "",
    since: Annotated[
        Timestamp | None,
        typer.Option(parser=_moment, metavar="WHEN", help="Since a time, or an age like 2h."),
    ] = None,
    before: Annotated[
        Timestamp | None, typer.Option(parser=_moment, metavar="WHEN", help="Before a time or an age.")
    ] = None,
    limit: Annotated[int, typer.Option(min=1, max=1_000, help="The most runs.")] = 50,
    router: Router = None,
    as_json: AsJson = False,
) -> None:
    """List runs, newest first. This is the default."""
    filters = admin_pb2.ListRunsRequest(
        status=run_pb2.Status.Value(f"STATUS_{status or 'unspecified'}".upper()),
        tier=run_pb2.Tier.Value(f"TIER_{tier or 'unspecified'}".upper()),
        expert=expert,
        caller=caller,
        route_reason=reason,
        since=since,
        before=before,
        limit=limit,
    )
    found = [read(Answer, run) for run in administer(router, "ListRuns", filters).runs]
    if as_json:
        say_json(found)
    elif not found:
        note("No runs match.")
    else:
        say_table(["run", "started", "status", "tier", "took", "cost", "reason", "experts"], map(_row, found))


@runs.command()
def show(run_id: RunId, router: Router = None, as_json: AsJson = False) -> None:
    """Show a run step by step, with its reasons, attempts and approvals."""
    with connect(router) as client:
        answer = client.get_run(run_id)
    if as_json:
        say_json(answer)
    else:
        say("\n".join(in_full(answer, router)))


@runs.command()
def watch(run_id: RunId, router: Router = None, as_json: AsJson = False) -> None:
    """Follow a run until it ends, then print it as `ask` does. With --json, print a line a change."""
    said: list[str] = []
    with connect(router) as client:
        for answer in client.watch_run(run_id):
            if as_json:
                say_json(answer, indent=None)
                continue
            lines = [*map(step_line, answer.steps), field("status", answer.status)]
            for line in lines:
                if line not in said:
                    note(line)
            said = lines
    if not as_json:
        show_outcome(answer, router, as_json)
    exit_unless_completed(answer)


@runs.command()
def cancel(run_id: RunId, router: Router = None, as_json: AsJson = False) -> None:
    """Stop a running or paused run. One that has ended stays as it is."""
    with connect(router) as client:
        answer = client.cancel_run(run_id)
    if as_json:
        say_json(answer)
    else:
        say(f"Run {answer.run_id} is {answer.status}.")


@runs.command()
def replay(run_id: RunId, router: Router = None, as_json: AsJson = False) -> None:
    """Decide a run that was asked with --record again, against today's cards. Calls no expert."""
    replayed = administer(router, "ReplayRun", admin_pb2.ReplayRunRequest(run_id=run_id))
    recorded, today = read(Answer, replayed.recorded), read(Explanation, replayed.today)
    if as_json:
        say_json({"recorded": recorded, "today": today})
        return
    # Steps that hints added are no part of the decision.
    then = [step.capability for step in recorded.steps if step.round == 0]
    now = [step.capability for step in today.steps]
    say(field("then", f"{', '.join(then) or 'nobody'} ({recorded.route_reason})"))
    say(field("today", f"{', '.join(now) or 'nobody'} ({'the same' if then == now else 'changed'})"))
    say()
    show_explanation(today)


def _row(run: Answer) -> list[str]:
    return [
        run.run_id,
        local_time(run.start_time),
        run.status,
        run.tier,
        span(run.duration),
        f"{run.cost:.4g}",
        run.route_reason,
        ", ".join(dict.fromkeys(step.expert for step in run.steps if step.expert)),
    ]
