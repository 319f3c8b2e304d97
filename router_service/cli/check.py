"""`expert-router check`."""

import asyncio
import signal
import sys
from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Annotated

import typer

from expert_sdk.card import Card
from router_service.cli.remote import AsJson
from router_service.cli.request import read_json
from router_service.cli.terminal import note, one_line, say, say_json
from router_service.conformance.report import Line, Verdict
from router_service.conformance.suite import Options, Report, check_expert

_OUTPUT_LINES = 20


def check(
    command: Annotated[
        list[str], typer.Argument(metavar="-- COMMAND...", help="What starts the expert, after two dashes.")
    ],
    yes: Annotated[
        bool, typer.Option("--yes", "-y", help="Call experts that are not idempotent, or that need approval.")
    ] = False,
    data: Annotated[str, typer.Option(metavar="JSON", help="The data to send with each example.")] = "",
    examples: Annotated[int, typer.Option(min=1, metavar="N", help="The most examples to try a card.")] = 10,
    timeout: Annotated[
        int,
        typer.Option(min=1, max=86_400, metavar="SECONDS", help="The time to register, and for each call."),
    ] = 60,
    as_json: AsJson = False,
) -> None:
    """Start an expert, in any language, against a stand-in router, and test it against the contract.

    Ends with status 1 if a check failed or could not be made.
    """
    if data:
        read_json(data, "--data")
    show = (lambda line: None) if as_json else _show
    try:
        report = asyncio.run(
            _until_signal(command, Options(partial(_may_call, yes), show, data, examples, timeout))
        )
    except asyncio.CancelledError:
        raise typer.Abort from None
    if as_json:
        say_json({"passed": report.passed, "checks": report.lines, "output": report.output})
    else:
        _sum_up(report)
    raise typer.Exit(0 if report.passed else 1)


async def _until_signal(command: Sequence[str], options: Options) -> Report:
    """The expert has a session of its own, so it would outlive a signal that ended us outright."""
    checking = asyncio.create_task(check_expert(command, options))
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, checking.cancel)
    return await checking


async def _may_call(yes: bool, cards: Sequence[Card]) -> bool:
    for card in cards[:10]:
        why = "needs approval" if card.requires_approval else "is not idempotent"
        note(f"Warning: {card.name} {why}. Checking it does its examples' work for real, several times over.")
    if yes or not sys.stdin.isatty():
        return yes
    print("Call it? [y/N] ", end="", file=sys.stderr, flush=True)
    # Heartbeats must be answered while the person thinks.
    loop, typed = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(sys.stdin, typed.set)
    try:
        await typed.wait()
    finally:
        loop.remove_reader(sys.stdin)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def _show(line: Line) -> None:
    say(f"{line.verdict.upper()}  {line.check:<12}  {one_line(line.detail)}")
    if line.fix:
        say(f"{'':20}Fix: {line.fix}")


def _sum_up(report: Report) -> None:
    count = Counter(line.verdict for line in report.lines)
    if count[Verdict.FAIL] and report.output.strip():
        note("\nThe last that it printed:")
        for line in report.output.splitlines()[-_OUTPUT_LINES:]:
            note(f"  | {line}")
    passed, failed = count[Verdict.PASS] + count[Verdict.WARN], count[Verdict.FAIL]
    say(f"\nOf {len(report.lines)} checks: {passed} passed, {failed} failed, {count[Verdict.SKIP]} skipped.")
