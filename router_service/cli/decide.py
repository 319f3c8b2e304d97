"""`expert-router approve` and `expert-router reject`."""

import getpass
from typing import Annotated

import typer

from expert_sdk.answer import Answer, Status
from expert_sdk.client import Client
from router_service.cli.remote import AsJson, Router, RunId, connect
from router_service.cli.run_report import decision_line, exit_unless_completed, input_block, show_outcome
from router_service.cli.terminal import note, say_json

ApprovalId = Annotated[
    str, typer.Option(metavar="ID", help="The approval that you read. Needed if the run has had several.")
]
Comment = Annotated[str, typer.Option(metavar="TEXT", help="Why, for the record.")]
Person = Annotated[str, typer.Option(metavar="NAME", help="Who decides. Default: your user name.")]
Wait = Annotated[bool, typer.Option(help="Wait until the run ends or pauses again, and print it.")]


def approve(
    run_id: RunId,
    approval: ApprovalId = "",
    comment: Comment = "",
    person: Person = "",
    wait: Wait = True,
    router: Router = None,
    as_json: AsJson = False,
) -> None:
    """Let a paused run go on. `runs show RUN_ID` shows exactly what will be sent.

    After waiting, exits with 3 when the run did not complete.
    """
    with connect(router) as client:
        answer = client.approve(run_id, approval, comment=comment, person=person or _user())
        answer = _follow_up(client, answer, approval, wait, router, as_json)
    if wait:
        exit_unless_completed(answer)


def reject(
    run_id: RunId,
    approval: ApprovalId = "",
    comment: Comment = "",
    person: Person = "",
    wait: Wait = True,
    router: Router = None,
    as_json: AsJson = False,
) -> None:
    """Refuse what a paused run waits for. The rest of its plan goes on."""
    with connect(router) as client:
        answer = client.reject(run_id, approval, comment=comment, person=person or _user())
        _follow_up(client, answer, approval, wait, router, as_json)


def _follow_up(
    client: Client, answer: Answer, approval_id: str, wait: bool, router: str | None, as_json: bool
) -> Answer:
    if not as_json:
        _show_decision(answer, approval_id)
    if wait:
        answer = next(filter(_has_stopped, client.watch_run(answer.run_id)))
        show_outcome(answer, router, as_json)
    elif as_json:
        say_json(answer)
    return answer


def _show_decision(answer: Answer, approval_id: str) -> None:
    for step in answer.steps:
        for approval in step.approvals:
            if approval.verdict and approval_id in ("", approval.id):
                note(decision_line(approval))
                if approval.input:
                    note(input_block(approval))


def _has_stopped(answer: Answer) -> bool:
    """A run still reads as paused between a decision and its taking effect."""
    if answer.status != Status.AWAITING_APPROVAL:
        return answer.status != Status.RUNNING
    return any(not approval.verdict for step in answer.steps for approval in step.approvals)


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        return ""
