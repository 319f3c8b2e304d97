"""An answer's text on standard output, as it comes.

Streamed text is provisional: a retry discards it, and the final answer is what counts. A terminal can
erase it. A pipe cannot, so it gets early only what cannot be retried, and a file gets the final text alone.
"""

import math
import os
import stat
import sys

from expert_sdk.answer import Step
from expert_sdk.events import Event, PlanEvent, RetryEvent, StepStartEvent, TextEvent
from router_service.cli.terminal import inert, note, one_line


class AnswerOutput:
    """`stream` forces streaming on or off."""

    def __init__(self, stream: bool | None = None) -> None:
        self._terminal = sys.stdout.isatty()
        self._always = stream or (stream is None and self._terminal)
        self._never = stream is False or (stream is None and stat.S_ISREG(os.fstat(1).st_mode))
        self._alone = True
        self._live_step: str | None = None
        self._shown: list[str] = []

    def follow(self, event: Event) -> None:
        match event:
            case PlanEvent(steps):
                self._alone = len(steps) == 1
            case StepStartEvent(step) if self._may_stream(step):
                self._live_step = step.id
            case TextEvent(text, self._live_step):
                self._write(text)
            case RetryEvent(self._live_step, _, problem):
                self._take_back(f"the step is tried again. {problem}")

    def finish(self, text: str) -> None:
        if not text.startswith("".join(self._shown)):
            self._take_back("the final answer follows.")
        self._write(text[sum(map(len, self._shown)) :])
        if self._terminal and text and not text.endswith("\n"):
            print(flush=True)

    def _may_stream(self, step: Step) -> bool:
        if self._never or not self._alone:
            return False
        return self._always or (bool(step.attempts) and not step.attempts[-1].idempotent)

    def _write(self, text: str) -> None:
        self._shown.append(text)
        if self._terminal:
            sys.stdout.write(_for_terminal(text))
        else:
            sys.stdout.buffer.write(text.encode())
        sys.stdout.flush()

    def _take_back(self, why: str) -> None:
        shown = "".join(self._shown)
        self._shown.clear()
        if shown and not (self._terminal and _erase(_for_terminal(shown))):
            print(flush=True)
            note(f"[The text above is void: {one_line(why)}]")


def _for_terminal(text: str) -> str:
    # A line end may arrive in two pieces, and a return alone would let text overwrite itself.
    return inert(text.replace("\r", ""))


def _erase(shown: str) -> bool:
    """False when some of the text has scrolled out of reach."""
    from rich.cells import cell_len

    columns, height = os.get_terminal_size()
    if not columns or os.environ.get("TERM") == "dumb":
        return False
    rows = sum(math.ceil(cell_len(line.expandtabs()) / columns) or 1 for line in shown.split("\n"))
    if rows > height:
        return False
    print("\r" + "\x1b[A" * (rows - 1) + "\x1b[J", end="", flush=True)
    return True
