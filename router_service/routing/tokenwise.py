"""Compares a request with a capability's texts token by token, which shows what a sentence's one vector blurs."""

import math
from collections.abc import Sequence

import numpy as np

from router_service.routing.encoders import Floats
from router_service.routing.features import TOKEN_LENGTH, Features

ROWS = 24  # of a capability with more texts, only those most like the request are compared
LUCK = 0.05  # the more texts there are, the better the best counterpart is by chance


class TokenPool:
    """The encoded texts of one capability."""

    def __init__(self, rows: Sequence[Features]) -> None:
        self._rows = [(row, row.tokens) for row in rows if row.tokens is not None]
        self._places = np.array([row.static for row, _ in self._rows]) if len(self._rows) > ROWS else None

    def __len__(self) -> int:
        return len(self._rows)

    def nearest_tokens(self, request: Features) -> Floats | None:
        """A text is no counterpart of itself, so an example can be tried as if it had been left out."""
        rows = self._rows
        if self._places is not None:
            rows = [rows[index] for index in (self._places @ request.static).argsort()[-ROWS:].tolist()]
        known = [tokens for row, tokens in rows if row is not request]
        return np.concatenate(known, dtype=np.float32) if known else None


class Counterparts:
    """How well each of a request's tokens is matched in a capability. Each capability is compared once."""

    def __init__(self, request: Features, pools: Sequence[TokenPool]) -> None:
        self._request = request
        self._pools = pools
        self._found: dict[int, Floats | None] = {}
        self._tokens: Floats | None = None
        if request.tokens is not None and len(request.tokens) > 1:
            self._tokens = request.tokens.astype(np.float32, copy=False)
            self._lengths: Floats = np.sqrt(np.vecdot(self._tokens, self._tokens)) + np.float32(1e-9)

    def match(self, capability: int) -> float | None:
        """The mean likeness, in which weighty tokens count for more. It tells close rivals apart."""
        if (likeness := self._likeness(capability)) is None:
            return None
        importance = self._lengths * self._lengths
        luck = LUCK * math.log(min(len(self._pools[capability]), ROWS))
        return float(likeness @ importance / importance.sum()) - luck

    def coverage(self, capability: int) -> float | None:
        """The likeness of the worse matched half. It is low when only the wording is familiar, not the subject."""
        if (likeness := self._likeness(capability)) is None:
            return None
        worse = sorted(likeness.tolist())[: len(likeness) // 2]
        return math.fsum(worse) / len(worse)

    def _likeness(self, capability: int) -> Floats | None:
        if self._tokens is None:
            return None
        if capability not in self._found:
            known = self._pools[capability].nearest_tokens(self._request)
            self._found[capability] = (
                None
                if known is None
                else (self._tokens @ known.T).max(axis=1) / (TOKEN_LENGTH * self._lengths)
            )
        return self._found[capability]
