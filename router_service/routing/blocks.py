"""Cuts a large registry into blocks of related texts, since the solve is cubic in their number.

A request is scored by the few blocks nearest to it, so a decision costs about the same at any size.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from router_service.routing.encoders import Floats
from router_service.routing.features import Features, Ints
from router_service.routing.ridge import Block, Lesson
from router_service.routing.table import Table, average

ONE_BLOCK_ROWS = 2_400
BLOCK_ROWS = 440
BORDER_ROWS = 160  # the nearest texts from outside a block, which show it where its capabilities end
TOPIC_ROWS = 24
BLOCKS_READ = 3
TOPICS_READ = 6
SETTLED = 0.6  # a score this high was won against the border too, so no other block holds a rival
TOPIC_MARGIN = 0.08  # a topic this far behind the nearest is no rival


@dataclass(frozen=True, slots=True)
class _Topic:
    """Similar texts of one capability, which stay together."""

    members: Ints
    centre: Features


class Blocks:
    def __init__(self, lessons: Sequence[Lesson], background: Sequence[Features], rarity: Floats) -> None:
        """Takes one lesson for each capability, in order."""
        self._capabilities = len(lessons)
        self._signposts: Table | None = None
        rows = [row for lesson in lessons for row in lesson.rows]
        if len(rows) <= ONE_BLOCK_ROWS:
            self.all = [Block(lessons, (), background, rarity)]
            return
        owners = [lesson.capability for lesson in lessons for _ in lesson.rows]
        places = np.array([row.static for row in rows])
        ones = np.ones(len(rows), np.intp)
        topics = [
            _Topic(members, average([rows[index] for index in members], rarity))
            for own in np.split(np.arange(len(rows)), np.flatnonzero(np.diff(owners)) + 1)
            for members in _halve(own, places, ones, TOPIC_ROWS)
        ]
        centres = np.array([topic.centre.static for topic in topics])
        sizes = np.array([len(topic.members) for topic in topics])
        groups = list(_halve(np.arange(len(topics)), centres, sizes, BLOCK_ROWS))
        self._signposts = Table([topics[index].centre for group in groups for index in group], rarity)
        self._signposted = [block for block, group in enumerate(groups) for _ in group]
        self.all = []
        for group in groups:
            inside = np.concatenate([topics[index].members for index in group])
            likeness = (centres[group] @ places.T).max(axis=0)
            likeness[inside] = -np.inf
            border = np.sort(likeness.argpartition(-BORDER_ROWS)[-BORDER_ROWS:])
            taught: dict[int, list[Features]] = defaultdict(list)
            for index in inside:
                taught[owners[index]].append(rows[index])
            outsiders: list[Features] = []
            for index in border:
                taught.get(owners[index], outsiders).append(rows[index])
            self.all.append(Block([Lesson(*each) for each in taught.items()], outsiders, background, rarity))

    def score(self, request: Features) -> tuple[Floats, Floats]:
        """For each capability: its score, and the similarity of its closest text. Far ones get 0."""
        if self._signposts is None:
            return self.all[0].score(request)
        scores, nearest = np.zeros((2, self._capabilities), np.float32)
        likeness = self._signposts.similarities(request)
        topics = leaders(likeness, TOPICS_READ)
        least = likeness[topics[0]] - TOPIC_MARGIN
        likely = dict.fromkeys(self._signposted[topic] for topic in topics if likeness[topic] > least)
        for index in list(likely)[:BLOCKS_READ]:
            block = self.all[index]
            block_scores, block_nearest = block.score(request)
            # Of the blocks that hold a capability, the one with its closest text knows it best.
            closer = block_nearest > nearest[block.capabilities]
            scores[block.capabilities[closer]] = block_scores[closer]
            nearest[block.capabilities[closer]] = block_nearest[closer]
            if block_scores.max() > SETTLED:
                break
        return scores, nearest


def leaders(scores: Floats, count: int) -> list[int]:
    """The places of the highest scores, best first. For so few, this is quicker than sorting or partitioning."""
    left = scores.copy()
    places = []
    for _ in range(min(count, len(left))):
        places.append(int(left.argmax()))
        left[places[-1]] = -np.inf
    return places


def _halve(members: Ints, places: Floats, sizes: Ints, most: int) -> Iterator[Ints]:
    """Cut across the widest spread until each piece is small enough, so that neighbours stay together."""
    if sizes[members].sum() <= most:
        yield members
        return
    centred = places[members] - places[members].mean(axis=0)
    position = centred @ centred[0]
    for _ in range(8):
        position = centred @ (position @ centred)
        position /= np.abs(position).max() or 1
    ordered = members[position.argsort(kind="stable")]
    for half in np.array_split(ordered, 2):
        yield from _halve(half, places, sizes, most)
