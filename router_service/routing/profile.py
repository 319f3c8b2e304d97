"""A capability's texts summed up, for questions that need no comparison with each of them."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from router_service.routing import phrasing
from router_service.routing.encoders import Floats
from router_service.routing.features import Features, unit
from router_service.routing.words import subject_of

KIN = 0.6


class Profile:
    """Each summary is worked out when it is first needed, since most never are."""

    def __init__(self, rows: Sequence[Features]) -> None:
        self._rows = rows

    @cached_property
    def wording(self) -> str:
        return " ".join(row.text for row in self._rows)

    @cached_property
    def words(self) -> set[str]:
        return {word for row in self._rows for word in row.words}

    @cached_property
    def subject(self) -> set[str]:
        return subject_of(self.wording)

    @cached_property
    def takes_prohibitions(self) -> bool:
        return any(phrasing.forbids(row.text) for row in self._rows)

    @cached_property
    def mostly_answers(self) -> bool:
        """Whether its examples ask for facts, rather than for something to be done."""
        return sum(phrasing.seeks_answer(row.text) for row in self._rows) >= len(self._rows) / 2

    def centre(self, request: Features) -> Floats:
        """The direction of the static vectors, of the texts in the request's script if there are any."""
        return self._centres[request.foreign > 0.5]

    def is_kin_of(self, other: "Profile", request: Features) -> bool:
        """Whether the two are so alike that one request would score for both. Chinese vectors cannot tell."""
        return request.foreign <= 0.5 and float(self.centre(request).dot(other.centre(request))) > KIN

    @cached_property
    def _centres(self) -> list[Floats]:
        scripts = [[row for row in self._rows if (row.foreign > 0.5) == foreign] for foreign in (False, True)]
        return [unit(np.sum([row.static for row in rows or self._rows], axis=0)) for rows in scripts]
