"""The arguments that `ask` and `explain` share."""

import sys
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from expert_sdk import json_text
from expert_sdk.wire import MAX_TEXT_BYTES
from router_service.errors import SetupError

TierName = Literal["low", "medium", "high"]

Text = Annotated[
    str, typer.Argument(metavar="TEXT", help="The request, or - to read it from standard input.")
]
Tier = Annotated[TierName | None, typer.Option(help="Keep to this tier. Default: the router picks.")]
Conversation = Annotated[
    str, typer.Option("--conversation", "-c", metavar="ID", help="Continue the conversation with this id.")
]
Expert = Annotated[str, typer.Option(metavar="NAME", help="Use this expert, without routing.")]
Serial = Annotated[bool, typer.Option("--serial", help="Run one step at a time.")]
Critical = Annotated[bool, typer.Option("--critical", help="Have two experts answer each step, and compare.")]
Budget = Annotated[int | None, typer.Option(min=1, max=64, help="The most steps and model calls.")]
MaxCost = Annotated[float | None, typer.Option(min=0, help="The most that the run may cost.")]
Plan = Annotated[Path | None, typer.Option(metavar="FILE", help="A plan of your own: a JSON list of steps.")]


def read_text(text: str) -> str:
    if text != "-":
        return text
    content = sys.stdin.buffer.read(MAX_TEXT_BYTES + 1)
    if len(content) > MAX_TEXT_BYTES:
        raise SetupError(f"The text on standard input is over the limit of {MAX_TEXT_BYTES:,} bytes.")
    try:
        return content.decode("utf-8-sig").rstrip("\r\n")
    except UnicodeDecodeError:
        raise SetupError("The text on standard input is not UTF-8.") from None


def read_json(text: str, what: str) -> Any:
    try:
        return json_text.parse(text, what)
    except ValueError as problem:
        raise SetupError(str(problem)) from None


def read_plan(path: Path | None) -> list[Any] | None:
    if path is None:
        return None
    try:
        steps = read_json(path.read_text(encoding="utf-8-sig"), f"The plan in {path}")
    except OSError as error:
        raise SetupError(f"Cannot read the plan in {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise SetupError(f"The plan in {path} is not UTF-8.") from None
    if not isinstance(steps, list) or not steps or not all(isinstance(step, dict) for step in steps):
        raise SetupError(f'The plan in {path} must be a list of steps, such as [{{"task": "..."}}].')
    return steps
