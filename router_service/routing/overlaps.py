"""Finds capabilities that would take each other's examples."""

from collections import defaultdict

import numpy as np

from router_service.routing.classifier import Classifier
from router_service.routing.decision import Overlap
from router_service.routing.features import Features
from router_service.routing.keywords import Keywords

SAME_REQUEST = 0.9  # one example this like another capability's text is worth a warning
LIKE_REQUEST = 0.5  # at this likeness it takes a good share of a capability's examples
GOOD_SHARE = 0.3


def find_overlaps(
    classifier: Classifier, keywords: Keywords, spelling: dict[Features, str]
) -> tuple[Overlap, ...]:
    """`spelling` gives each example as its card wrote it."""
    subjects = classifier.subjects
    taken: dict[tuple[int, int], dict[Features, float]] = defaultdict(dict)
    for trial in classifier.trials:
        places = np.arange(len(trial.rows))
        rivals = trial.scores.argmax(axis=1)
        likeness = trial.nearest[places, rivals]
        lost = likeness > np.maximum(trial.nearest[places, trial.own] - 0.01, LIKE_REQUEST)
        for place in np.flatnonzero(lost & (rivals != trial.own)):
            taker, owner = trial.capabilities[[rivals[place], trial.own[place]]].tolist()
            if taker != owner and trial.rows[place] in subjects[owner].examples:
                taken[taker, owner][trial.rows[place]] = float(likeness[place])
    for owner, subject in enumerate(subjects):
        for row in subject.examples:
            if owner not in (takers := keywords.matches(row.text, row.words)):
                for taker in takers:
                    taken[taker, owner][row] = 1.0
    return tuple(
        Overlap(subjects[taker].name, subjects[owner].name, tuple(spelling[row] for row in rows))
        for (taker, owner), rows in sorted(taken.items())
        if max(rows.values()) >= SAME_REQUEST
        or len(rows) >= max(2, GOOD_SHARE * len(subjects[owner].examples))
    )
