"""Kernel ridge regression from example requests to capabilities.

It has a closed form, so a fit is quick and repeatable, and it tells how each example would have scored had it
been left out. That is what confidence is calibrated on, with no data but the cards.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from router_service.routing.encoders import Floats
from router_service.routing.features import Features, Ints
from router_service.routing.table import Table

SHARPNESS = 2.0
RIDGE = 0.05
BACKGROUND_RIDGE = 0.3
BACKGROUND_CLASH = 0.4  # a background text this like an example may be in scope, so it is ignored


@dataclass(frozen=True, slots=True)
class Lesson:
    """Texts that belong to one capability."""

    capability: int
    rows: Sequence[Features]


@dataclass(frozen=True, slots=True)
class Trial:
    """How the rows of a block score when each is left out in turn. Columns are the block's lessons."""

    rows: list[Features]
    capabilities: Ints  # of each column
    own: Ints  # each row's column
    scores: Floats
    nearest: Floats


class Block:
    """Lessons that are solved together. A small registry is one block."""

    def __init__(self, lessons: Sequence[Lesson], background: Sequence[Features], rarity: Floats) -> None:
        self.capabilities: Ints = np.array([lesson.capability for lesson in lessons])
        self._rows = [row for lesson in lessons for row in lesson.rows]
        sizes = [len(lesson.rows) for lesson in lessons]
        self._own: Ints = np.arange(len(lessons)).repeat(sizes)
        self._starts: Ints = np.cumsum([0, *sizes[:-1]])
        self._table = Table([*self._rows, *background], rarity)
        self._weights: list[Floats] = []  # for light features, then for deep ones

    def fit(self, deep: bool) -> list[Trial]:
        pairs = [self._table.light_pairs()]
        if deep:
            pairs.append(self._table.deep_pairs(pairs[0]))
        count = len(self._rows)
        clashes = pairs[-1][count:, :count].max(axis=1) > BACKGROUND_CLASH
        ridge = np.concatenate([np.full(count, RIDGE), np.where(clashes, 1e3, BACKGROUND_RIDGE)])
        return [self._solve(similarities, ridge.astype(np.float32)) for similarities in pairs]

    def score(self, request: Features) -> tuple[Floats, Floats]:
        """For each lesson: its score, near 1 for a request like its own, and its most similar row."""
        similarities = self._table.similarities(request)
        nearest = np.maximum.reduceat(similarities[: len(self._rows)], self._starts)
        return _kernel(similarities) @ self._weights[request.vector is not None], nearest

    def _solve(self, similarities: Floats, ridge: Floats) -> Trial:
        count = len(self._rows)
        kernel = _kernel(similarities)
        np.fill_diagonal(kernel, 1 + ridge)
        inverse = _invert(kernel)
        weights = np.add.reduceat(inverse[:, :count], self._starts, axis=1)
        self._weights.append(weights)
        scores = -weights[:count] / inverse.diagonal()[:count, None]
        scores[np.arange(count), self._own] += 1
        np.fill_diagonal(similarities, 0)
        nearest = np.maximum.reduceat(similarities[:count, :count], self._starts, axis=1)
        return Trial(self._rows, self.capabilities, self._own, scores, nearest)


def _kernel(similarities: Floats) -> Floats:
    kernel = similarities - 1
    kernel *= SHARPNESS
    return np.exp(kernel, out=kernel)


def _invert(matrix: Floats) -> Floats:
    """The inverse of a positive definite matrix, by halves.

    It is all single-precision products: several times quicker than `numpy.linalg.inv`, and free of the GIL.
    """
    if len(matrix) <= 64:
        return np.linalg.inv(matrix).astype(np.float32)
    half = len(matrix) // 2
    corner, side = _invert(matrix[:half, :half]), matrix[:half, half:]
    solved = corner @ side
    rest = _invert(matrix[half:, half:] - side.T @ solved)
    edge = -solved @ rest
    return np.block([[corner - edge @ solved.T, edge], [edge.T, rest]])
