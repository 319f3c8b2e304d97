"""What an expert gives back, and the ways in which it says no."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from expert_sdk import json_text
from expert_sdk.v1 import expert_pb2

MAX_NEEDS = 8


class Busy(Exception):
    """No room now. Raise it only before any work has started, as the router then tries elsewhere."""


class Declined(Exception):
    """Not this expert's work. Raise it only before any work has started."""


class BadInput(Exception):
    """The request is at fault, so this does not count against the expert. The caller sees the message."""


@dataclass(frozen=True, slots=True)
class Need:
    """Work for another expert. With no capability, the router decides from the text."""

    text: str
    capability: str = ""


@dataclass(frozen=True, slots=True)
class Result:
    """More than text. Return it, or yield it last; its text follows whatever was streamed."""

    text: str = ""
    _: KW_ONLY
    data: Any = None
    summary: str = ""
    cost: float | None = None
    settles: bool = False
    needs_input: str = ""
    needs: Sequence[Need] = ()

    def __post_init__(self) -> None:
        for name in ("text", "summary", "needs_input"):
            if not isinstance(value := getattr(self, name), str):
                raise TypeError(f"A result's {name} must be text, not {type(value).__name__}.")
        if self.cost is not None and not 0 <= self.cost < math.inf:
            raise ValueError(f"A result's cost must be a finite number from 0 up, not {self.cost!r}.")
        if not isinstance(self.needs, list | tuple) or not all(isinstance(n, Need) for n in self.needs):
            raise TypeError("A result's needs must be a list of Need(text, capability).")
        if len(self.needs) > MAX_NEEDS:
            raise ValueError(f"A result has {len(self.needs)} needs; the limit is {MAX_NEEDS}.")

    def to_proto(self) -> expert_pb2.Result:
        """All but the text, which travels in pieces."""
        return expert_pb2.Result(
            data="" if self.data is None else json_text.dump(self.data, "The result's data"),
            summary=self.summary,
            cost=self.cost,
            settles=self.settles,
            needs_input=self.needs_input,
            needs=[expert_pb2.Need(text=need.text, capability=need.capability) for need in self.needs],
        )
