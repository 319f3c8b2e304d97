"""Texts laid out so that a request is compared with all of them in a few array operations."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, repeat

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from router_service.routing.encoders import Floats
from router_service.routing.features import TERM_SPACE, Features, Ints, unit

STATIC_SHARE = 0.5  # of the light similarity; shared terms have the rest
TELLING_RARITY = 1.95  # that of a term in about one row of sixteen

_ENTRY = np.dtype([("row", np.int32), ("weight", np.float32)])
_ENTRY_BYTES = _ENTRY.itemsize


def rarity_of_terms(rows: Sequence[Features]) -> Floats:
    """A weight for every possible term: the fewer rows have it, the more it says."""
    terms, counts = np.unique(np.concatenate([row.terms for row in rows]), return_counts=True)
    rarity = np.full(TERM_SPACE, np.sqrt(np.log(1 + len(rows)) + 1), np.float32)
    rarity[terms] = np.sqrt(np.log((1 + len(rows)) / (1 + counts)) + 1)
    return rarity


def average(rows: Sequence[Features], rarity: Floats) -> Features:
    """One row that stands for several. It keeps only telling terms, since common ones are slow to look up."""
    terms, places = np.unique(np.concatenate([row.terms for row in rows]), return_inverse=True)
    weights = np.sqrt(np.bincount(places, np.concatenate([row.weights for row in rows]))).astype(np.float32)
    telling = rarity[terms] > TELLING_RARITY
    vectors = [row.vector for row in rows if row.vector is not None]
    return Features(
        text="",
        words=[],
        static=unit(np.sum([row.static for row in rows], axis=0)),
        terms=terms[telling],
        weights=weights[telling],
        foreign=0.0,
        share=max(row.share for row in rows),
        vector=unit(np.sum(vectors, axis=0)) if vectors else None,
    )


@dataclass(frozen=True, slots=True)
class _Postings:
    """For each term, the rows that have it."""

    terms: Ints
    starts: Ints
    rows: Ints
    weights: Floats


class Table:
    """Similarity is 1 for the same text and near 0 for an unrelated one."""

    def __init__(self, rows: Sequence[Features], rarity: Floats) -> None:
        self._rarity = rarity
        self._static: Floats = np.array([row.static for row in rows]) * np.float32(STATIC_SHARE**0.5)
        self._postings = _postings(rows, rarity)
        self._runs = _runs(self._postings)
        shares = np.array([row.share for row in rows], np.float32)
        self._light_scale: Floats = np.sqrt(1 - shares)
        self._vectors: Floats | None = None
        if vectors := [row.vector for row in rows if row.vector is not None]:
            self._vectors = np.zeros((len(rows), len(vectors[0])), np.float32)
            self._vectors[shares > 0] = vectors
            self._vectors *= np.sqrt(shares)[:, None]

    def similarities(self, request: Features) -> Floats:
        """To every row: by the light features, and by the encoder too if the request has its vector."""
        if (light := request.worked_out.get(self)) is None:
            light = self._static.dot(request.static * STATIC_SHARE**0.5)
            light += self._shared_terms(request)
            request.worked_out[self] = light
        if request.vector is None:
            return light
        deep: Floats = light * self._light_scale * (1 - request.share) ** 0.5
        if self._vectors is not None:
            deep += self._vectors @ (request.vector * request.share**0.5)
        return deep

    def light_pairs(self) -> Floats:
        """The light similarity of every row to every other."""
        postings = self._postings
        shape = (len(postings.terms), len(self._static))
        by_term = sparse.csr_array((postings.weights, postings.rows, postings.starts), shape=shape)
        # Common terms would make a sparse product nearly full, which is slow.
        common = np.diff(postings.starts) > len(self._static) / 20
        dense = np.hstack([self._static, by_term[common].toarray().T])
        rare = by_term[~common]
        pairs: Floats = dense @ dense.T + (rare.T @ rare).toarray()
        return pairs

    def deep_pairs(self, light_pairs: Floats) -> Floats:
        pairs = light_pairs * self._light_scale * self._light_scale[:, None]
        if self._vectors is not None:
            pairs += self._vectors @ self._vectors.T
        return pairs

    def _shared_terms(self, request: Features) -> NDArray[np.number]:
        if (weights := request.worked_out.get("term weights")) is None:
            weights = request.weights * self._rarity.take(request.terms)
            weights *= ((1 - STATIC_SHARE) / (float(weights.dot(weights)) or 1.0)) ** 0.5
            request.worked_out["term weights"] = weights
        # Joining bytes is several times quicker than gathering the same runs with numpy.
        runs = list(map(self._runs.get, request.terms.tolist(), repeat(b"")))
        entries = np.frombuffer(b"".join(runs), _ENTRY)
        products = weights.repeat([len(run) // _ENTRY_BYTES for run in runs]) * entries["weight"]
        return np.bincount(entries["row"], products, len(self._static))


def _runs(postings: _Postings) -> dict[int, bytes]:
    """Each term's entries, packed."""
    entries = np.empty(len(postings.rows), _ENTRY)
    entries["row"], entries["weight"] = postings.rows, postings.weights
    packed, edges = entries.tobytes(), (postings.starts * _ENTRY_BYTES).tolist()
    return {
        term: packed[start:end]
        for term, (start, end) in zip(postings.terms.tolist(), pairwise(edges), strict=True)
    }


def _postings(rows: Sequence[Features], rarity: Floats) -> _Postings:
    terms = np.concatenate([row.terms for row in rows])
    owners = np.arange(len(rows)).repeat([len(row.terms) for row in rows])
    weights = np.concatenate([row.weights for row in rows]) * rarity[terms]
    weights *= np.sqrt((1 - STATIC_SHARE) / np.bincount(owners, weights**2)[owners])
    order = (terms * len(rows) + owners).argsort()
    distinct, starts = np.unique(terms[order], return_index=True)
    return _Postings(distinct, np.append(starts, len(terms)), owners[order], weights[order])
