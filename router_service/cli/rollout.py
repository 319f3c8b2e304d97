"""`expert-router rollout`."""

from typing import Annotated

import typer

from expert_sdk.v1 import admin_pb2
from router_service.cli.remote import AsJson, Router, administer
from router_service.cli.terminal import note, say_json, say_table
from router_service.errors import SetupError


def rollout(
    ctx: typer.Context,
    name: Annotated[str | None, typer.Argument(metavar="NAME", help="An expert. Default: all.")] = None,
    percent: Annotated[
        int | None, typer.Option(min=0, max=100, help="Hold the new version at this share of traffic.")
    ] = None,
    promote: Annotated[bool, typer.Option("--promote", help="Give the new version everything.")] = False,
    roll_back: Annotated[bool, typer.Option("--roll-back", help="Give the old version everything.")] = False,
    router: Router = None,
    as_json: AsJson = False,
) -> None:
    """Show the rollouts of experts' new versions, or steer one."""
    changes = (percent is not None) + promote + roll_back
    if changes > 1 or (changes and not name):
        ctx.fail("Give an expert's NAME and one of --percent, --promote and --roll-back.")
    if changes:
        change = admin_pb2.UpdateRolloutRequest(expert=name or "")
        if percent is not None:
            change.percent = percent
        elif promote:
            change.promote = True
        else:
            change.roll_back = True
        shown = [administer(router, "UpdateRollout", change).rollout]
    else:
        rollouts = administer(router, "ListRollouts", admin_pb2.ListRolloutsRequest()).rollouts
        shown = [one for one in rollouts if not name or one.expert == name]
    if name and not shown:
        raise SetupError(f"{name} has no rollout. One starts when a new version of a live expert registers.")
    if as_json:
        say_json(shown[0] if name else shown)
    elif not shown:
        note("No rollouts. One starts when a new version of a live expert registers.")
    else:
        say_table(["expert", "state", "share", "candidate", "stable", "why"], map(_row, shown))


def _row(rollout: admin_pb2.Rollout) -> list[str]:
    return [
        rollout.expert,
        rollout.state,
        f"{rollout.percent}%",
        _record(rollout.candidate, rollout.candidate_tally),
        _record(rollout.stable, rollout.stable_tally),
        rollout.reason,
    ]


def _record(version: str, tally: admin_pb2.Tally) -> str:
    if not tally.calls:
        return f"{version} (no calls)"
    return f"{version} ({tally.failures} of {tally.calls} failed, {tally.cost / tally.calls:.3g} a call)"
