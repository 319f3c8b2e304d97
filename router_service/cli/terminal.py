"""Writing for people and for programs. Text from cards, callers and experts is never a terminal's command."""

import json
import re
import sys
from collections.abc import Iterable, Sequence

from router_service.cli.plain import plain

# Controls other than tab and line ends, and the marks that make text read in another order than it has.
_ACTIVE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def inert(text: str) -> str:
    """The text with its control characters spelled out, such as \\x1b."""
    return _ACTIVE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str) -> str:
    return inert(" ".join(text.split()))


def say(text: str = "") -> None:
    print(inert(text), flush=True)


def note(text: str = "") -> None:
    """What is said beside the result goes to standard error, so that a pipe gets the result alone."""
    print(inert(text), file=sys.stderr, flush=True)


def inert_json(value: object, indent: int | None = 2) -> str:
    text = json.dumps(value, ensure_ascii=False, indent=indent, default=plain)
    return _ACTIVE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def say_json(value: object, *, indent: int | None = 2) -> None:
    """In UTF-8 whatever the locale, as JSON must be."""
    sys.stdout.buffer.write(f"{inert_json(value, indent)}\n".encode())
    sys.stdout.flush()


def say_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """A line a row, never wrapped or cut, so that ids can be copied and rows can be searched."""
    from rich.cells import cell_len  # Chinese characters are two columns wide.

    lines = [[heading.upper() for heading in headings], *([one_line(cell) for cell in row] for row in rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = (cell + " " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True))
        print("  ".join(cells).rstrip())
    sys.stdout.flush()
