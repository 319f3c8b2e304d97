"""A run, for people: its route in brief, or each step in full."""

import shlex
import textwrap
from collections.abc import Iterator

import typer

from expert_sdk.answer import Answer, Approval, ApprovalKind, Status, Step
from router_service.cli.answer_output import AnswerOutput
from router_service.cli.figures import local_time, span
from router_service.cli.terminal import inert_json, note, one_line, say_json

NOT_COMPLETED = 3


def show_outcome(
    answer: Answer, router: str | None, as_json: bool, output: AnswerOutput | None = None
) -> None:
    """The text, or else the data, on standard output and the route on standard error; or all of it as JSON."""
    if as_json:
        say_json(answer)
    else:
        data_only = not answer.text and answer.data is not None
        (output or AnswerOutput()).finish(inert_json(answer.data) if data_only else answer.text)
        note("\n".join(["", *_in_brief(answer, router)]))


def exit_unless_completed(answer: Answer) -> None:
    if answer.status != Status.COMPLETED:
        raise typer.Exit(NOT_COMPLETED)


def in_full(answer: Answer, router: str | None) -> Iterator[str]:
    yield from _heading(answer)
    yield field("started", f"{local_time(answer.start_time)} by {answer.caller or 'an unnamed caller'}")
    for step in answer.steps:
        yield ""
        yield from _step_in_full(step)
    yield ""
    if answer.text:
        yield _block("answer", answer.text)
    yield from _footing(answer, router)


def field(label: str, value: str) -> str:
    return f"{label:<9} {one_line(value)}"


def step_line(step: Step) -> str:
    who = step.expert or step.capability or "no expert"
    after = f" after {', '.join(step.after)}" if step.after else ""
    return field(f"step {step.id}", f"{who}{after}: {step.status}")


def decision_line(approval: Approval) -> str:
    who = f" by {approval.decided_by}" if approval.decided_by else ""
    when = f" at {local_time(approval.decide_time)}" if approval.decide_time else ""
    comment = f" ({approval.comment})" if approval.comment else ""
    return field(approval.verdict, f"{approval.question} Approval {approval.id}{who}{when}{comment}")


def input_block(approval: Approval) -> str:
    disputed = approval.kind == ApprovalKind.DISAGREEMENT
    return _block("disputed" if disputed else "input", inert_json(approval.input))


def _in_brief(answer: Answer, router: str | None) -> Iterator[str]:
    yield from _heading(answer)
    for step in answer.steps:
        times = " + ".join(span(attempt.duration) for attempt in step.attempts if attempt.outcome)
        yield step_line(step) + (f" in {times}" if times else "")
        yield from _remarks(problem=step.problem, check=step.cross_check, asks=step.question)
    yield from _footing(answer, router)


def _heading(answer: Answer) -> Iterator[str]:
    calls = f", {answer.model_calls} model calls" if answer.model_calls else ""
    figures = f"{answer.tier} tier, {span(answer.duration)}, cost {answer.cost:.4g}{calls}"
    yield field("status", f"{answer.status} ({figures})")
    yield field("route", f"{answer.route_reason}: {answer.route_detail}")


def _footing(answer: Answer, router: str | None) -> Iterator[str]:
    for work in answer.undone:
        yield field("undone", work)
    yield field("run", answer.run_id)
    yield field("trace", answer.trace_url or answer.trace_id)
    run = shlex.join([answer.run_id, *(["--router", router] if router else [])])
    if answer.status == Status.RUNNING:
        yield field("follow", f"expert-router runs watch {run}")
    if answer.status != Status.AWAITING_APPROVAL:
        return
    yield field("read", f"expert-router runs show {run}")
    for step in answer.steps:
        for approval in filter(_is_open, step.approvals):
            yield field("waiting", f"{approval.question} Expires {local_time(approval.expire_time)}.")
            for verb in ("approve", "reject"):
                yield field("", f"expert-router {verb} {run} --approval {shlex.quote(approval.id)}")


def _step_in_full(step: Step) -> Iterator[str]:
    yield step_line(step)
    yield from _remarks(task=step.task, why=f"{step.route_reason}: {step.route_detail}")
    for number, attempt in enumerate(step.attempts, 1):
        outcome = f"{attempt.outcome} in {span(attempt.duration)}" if attempt.outcome else "running"
        where = f"{attempt.expert} version {attempt.version} on {attempt.instance} ({attempt.route_reason})"
        yield field(f"  try {number}", f"{where}: {outcome}, cost {attempt.cost:.4g}. {attempt.problem}")
    yield from _remarks(
        problem=step.problem, check=step.cross_check, asks=step.question, summary=step.summary
    )
    for approval in step.approvals:
        if _is_open(approval):
            yield field("waiting", f"{approval.question} Approval {approval.id}")
            yield input_block(approval)
        else:
            yield decision_line(approval)
    if step.text:
        yield _block("  text", step.text)
    if step.data is not None:
        yield _block("  data", inert_json(step.data, indent=None))


def _remarks(**remarks: str) -> Iterator[str]:
    return (field(f"  {label}", text) for label, text in remarks.items() if text)


def _block(label: str, text: str) -> str:
    """Indented, so that no line of the text can pass for a line of the report."""
    return field(label, "") + textwrap.indent(text.strip(), " " * 10).lstrip()


def _is_open(approval: Approval) -> bool:
    return not approval.verdict
