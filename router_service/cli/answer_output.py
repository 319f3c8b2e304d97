"""An answer's text on standard output, as it comes.

Streamed text is provisional: a retry discards it, and the final answer is what counts. A terminal can
erase it. A pipe cannot, so it gets early only what cannot be retried, and a file gets the final text alone.
"""

import math
import os
import stat
import sys

from expert_sdk.answer import Step
from expert_sdk.events import Event, PlanEvent, RetryEvent, StepEndEvent, StepStartEvent, TextEvent
from router_service.cli.terminal import inert, note, one_line


class AnswerOutput:
    """`stream` forces streaming on or off."""

    def __init__(self, stream: bool | None = None) -> None:
        self._terminal = sys.stdout.isatty()
        self._always = stream or (stream is None and self._terminal)
        self._closed = stream is False or (stream is None and stat.S_ISREG(os.fstat(1).st_mode))
        self._alone = True
        self._live_step: str | None = None
        self._separator = ""
        self._shown: list[str] = []

    def follow(self, event: Event) -> None:
        match event:
            case PlanEvent(steps):
                self._alone = len(steps) == 1
            case StepStartEvent(step) if step.id != self._live_step:
                self._start(step)
            case TextEvent(text, self._live_step):
                self._stream(text)
            case RetryEvent(self._live_step, _, problem):
                self._take_back(f"the step is tried again. {problem}")
                self._closed |= not self._alone
                self._separator = ""
                if self._closed:
                    self._live_step = None
            case StepEndEvent(step) if step.id == self._live_step:
                self._live_step = None

    def finish(self, text: str) -> None:
        if not text.startswith("".join(self._shown)):
            self._take_back("the final answer follows.")
        self._write(text[sum(map(len, self._shown)) :])
        if self._terminal and text and not text.endswith("\n"):
            print(flush=True)

    def _start(self, step: Step) -> None:
        # Once steps run side by side, the order of their texts is known only at the end.
        self._closed |= self._live_step is not None
        is_final = bool(step.attempts) and not step.attempts[-1].idempotent
        if not self._closed and (self._always or is_final) and (self._alone or self._terminal):
            self._live_step = step.id
            self._separator = "\n\n" if self._shown else ""

    def _stream(self, text: str) -> None:
        text, self._separator = self._separator + text, ""
        # Several steps' texts may yet be merged into one, so they must stay where they can be erased.
        if self._alone or (self._terminal and _rows_on_screen("".join([*self._shown, text]))):
            self._write(text)
        else:
            self._closed, self._live_step = True, None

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
        if not shown:
            return
        if self._terminal and (rows := _rows_on_screen(shown)):
            print("\r" + "\x1b[A" * (rows - 1) + "\x1b[J", end="", flush=True)
        else:
            print(flush=True)
            note(f"[The text above is void: {one_line(why)}]")


def _for_terminal(text: str) -> str:
    # A line end may arrive in two pieces, and a return alone would let text overwrite itself.
    return inert(text.replace("\r", ""))


def _rows_on_screen(text: str) -> int | None:
    """None when the cursor cannot go back to where the text began."""
    from rich.cells import cell_len

    columns, height = os.get_terminal_size(1)
    if not columns or os.environ.get("TERM") == "dumb":
        return None
    lines = _for_terminal(text).split("\n")
    rows = sum(math.ceil(cell_len(line.expandtabs()) / columns) or 1 for line in lines)
    return rows if rows <= height else None
