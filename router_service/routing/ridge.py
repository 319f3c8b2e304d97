"""Kernel ridge regression from example requests to capabilities.

It has a closed form, so a fit is quick and repeatable, and it tells how each example would have scored had it
been left out. That is what confidence is calibrated on, with no data but the cards.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from router_service.routing.encoders import Floats
from router_service.routing.features import Features, Ints
from router_service.routing.table import Table

SHARPNESS = 2.0
RIDGE = 0.05
CONTENDERS = 20  # of many lessons, only those with the nearest rows can win, so only they are scored
BACKGROUND_RIDGE = 0.3
BACKGROUND_CLASH = 0.4  # a background text this like an example may be in scope, so it is ignored


@dataclass(frozen=True, slots=True)
class Lesson:
    """Texts that belong to one capability."""

    capability: int
    rows: Sequence[Features]


@dataclass(frozen=True, slots=True)
class Trial:
    """How the texts of a block score when each is left out in turn. Columns are the block's lessons."""

    rows: list[Features]
    capabilities: Ints  # of each column
    own: Ints  # each row's column
    scores: Floats
    nearest: Floats
    background: Sequence[Features]
    background_scores: Floats
    background_nearest: Floats


class Block:
    """Lessons that are solved together. A small registry is one block.

    Outsiders and background texts belong to none of the lessons.
    """

    def __init__(
        self,
        lessons: Sequence[Lesson],
        outsiders: Sequence[Features],
        background: Sequence[Features],
        rarity: Floats,
    ) -> None:
        self.capabilities: Ints = np.array([lesson.capability for lesson in lessons])
        self._rows = [row for lesson in lessons for row in lesson.rows]
        sizes = [len(lesson.rows) for lesson in lessons]
        self._own: Ints = np.arange(len(lessons)).repeat(sizes)
        self._starts: Ints = np.cumsum([0, *sizes[:-1]])
        self._background = background
        self._table = Table([*self._rows, *outsiders, *background], rarity)
        self._weights: list[Floats] = []  # for light features, then for deep ones

    def fit(self, deep: bool) -> list[Trial]:
        pairs = [self._table.light_pairs()]
        if deep:
            pairs.append(self._table.deep_pairs(pairs[0]))
        count = len(pairs[0]) - len(self._background)
        clashes = pairs[-1][count:, :count].max(axis=1) > BACKGROUND_CLASH
        ridge = np.concatenate([np.full(count, RIDGE), np.where(clashes, 1e3, BACKGROUND_RIDGE)])
        return [self._solve(similarities, ridge.astype(np.float32)) for similarities in pairs]

    def score(self, request: Features) -> tuple[Floats, Floats]:
        """For each lesson: its score, near 1 for a request like its own, and its most similar row."""
        similarities = self._table.similarities(request)
        nearest = np.maximum.reduceat(similarities[: len(self._rows)], self._starts)
        weights = self._weights[request.vector is not None]
        kernel = np.exp(similarities * SHARPNESS)  # its constant factor is in the weights
        if len(nearest) <= 3 * CONTENDERS:
            return weights.dot(kernel), nearest
        contenders = nearest.argpartition(-CONTENDERS)[-CONTENDERS:]
        scores = np.zeros(len(nearest), np.float32)
        scores[contenders] = weights.take(contenders, axis=0).dot(kernel)
        return scores, nearest

    def _solve(self, similarities: Floats, ridge: Floats) -> Trial:
        count = len(self._rows)
        kernel = _kernel(similarities)
        np.fill_diagonal(kernel, 1 + ridge)
        factor = _inverse_factor(kernel)
        weights = factor.T @ np.add.reduceat(factor[:, :count], self._starts, axis=1)
        self._weights.append(np.ascontiguousarray(weights.T) * np.float32(math.exp(-SHARPNESS)))
        scores = -weights / np.einsum("ij,ij->j", factor, factor)[:, None]
        scores[np.arange(count), self._own] += 1
        np.fill_diagonal(similarities, 0)
        nearest = np.maximum.reduceat(similarities[:, :count], self._starts, axis=1)
        unrelated = slice(-len(self._background), None)
        return Trial(
            self._rows,
            self.capabilities,
            self._own,
            scores[:count],
            nearest[:count],
            self._background,
            scores[unrelated],
            nearest[unrelated],
        )


def _kernel(similarities: Floats) -> Floats:
    kernel = similarities - 1
    kernel *= SHARPNESS
    return np.exp(kernel, out=kernel)


def _inverse_factor(matrix: Floats) -> Floats:
    """The inverse of a matrix's Cholesky factor, by halves.

    It is nearly all single-precision products: several times quicker than `numpy.linalg.inv`, and it leaves
    the GIL to the requests being served.
    """
    if len(matrix) <= 32:
        return np.linalg.inv(np.linalg.cholesky(matrix)).astype(np.float32)
    half = len(matrix) // 2
    factor = np.zeros_like(matrix)
    factor[:half, :half] = upper = _inverse_factor(matrix[:half, :half])
    side = matrix[half:, :half] @ upper.T
    factor[half:, half:] = lower = _inverse_factor(matrix[half:, half:] - side @ side.T)
    factor[half:, :half] = -lower @ (side @ upper)
    return factor
