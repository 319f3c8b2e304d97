"""`expert-router ask`."""

from typing import Annotated

import typer

from expert_sdk.answer import Status
from expert_sdk.calls import AskOptions
from expert_sdk.events import AnswerEvent
from router_service.cli import request as shared
from router_service.cli.answer_output import AnswerOutput
from router_service.cli.remote import AsJson, Router, connect
from router_service.cli.run_report import exit_unless_completed, show_outcome
from router_service.cli.terminal import say


def ask(
    text: shared.Text,
    tier: shared.Tier = None,
    conversation: shared.Conversation = "",
    expert: shared.Expert = "",
    data: Annotated[str | None, typer.Option(metavar="JSON", help="Data for the experts.")] = None,
    user: Annotated[str, typer.Option(metavar="ID", help="The end user, whose preferences apply.")] = "",
    request_id: Annotated[str, typer.Option(metavar="ID", help="Makes a repeat the same run.")] = "",
    timeout: Annotated[
        float | None,
        typer.Option(min=0.001, max=86_400, metavar="SECONDS", help="The deadline. Default: the router's."),
    ] = None,
    max_cost: shared.MaxCost = None,
    budget: shared.Budget = None,
    plan: shared.Plan = None,
    serial: shared.Serial = False,
    critical: shared.Critical = False,
    record: Annotated[
        bool, typer.Option("--record", help="Keep the texts, to show or replay later.")
    ] = False,
    detach: Annotated[bool, typer.Option("--detach", help="Print the run's id, and do not wait.")] = False,
    stream: Annotated[
        bool | None, typer.Option(help="Print text as it comes. Default: wherever a retry cannot garble it.")
    ] = None,
    router: Router = None,
    as_json: AsJson = False,
) -> None:
    """Send a request. The answer goes to standard output and its route to standard error.

    Exits with 3 when the run did not complete.
    """
    options = AskOptions(
        tier=tier,
        conversation=conversation,
        expert=expert,
        data=None if data is None else shared.read_json(data, "--data"),
        user=user,
        request_id=request_id,
        max_cost=max_cost,
        budget=budget,
        plan=shared.read_plan(plan),
        serial=serial,
        critical=critical,
        record=record,
        detach=detach,
    )
    text, output = shared.read_text(text), AnswerOutput(stream)
    with connect(router) as client:
        if as_json or detach:
            answer = client.ask(text, timeout=timeout, **options)
        else:
            for event in client.stream(text, timeout=timeout, **options):
                output.follow(event)
                if isinstance(event, AnswerEvent):
                    answer = event.answer
    if detach and not as_json:
        say(answer.run_id)
    else:
        show_outcome(answer, router, as_json, output)
    if not (detach and answer.status is Status.RUNNING):
        exit_unless_completed(answer)
