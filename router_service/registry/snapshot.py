"""The registry at one moment. Requests read it and never wait."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from expert_sdk.card import Card
from router_service.access.identity import matches
from router_service.registry.leases import Lease
from router_service.registry.listing import Listing
from router_service.routing.decider import Decider
from router_service.routing.decision import Overlap
from router_service.store.registry import Control

Key = tuple[str, str]

_EXAMPLES_IN_A_WARNING = 5
_WARNINGS_A_CAPABILITY = 10


@dataclass(frozen=True, slots=True, eq=False)
class Expert:
    """One version of an expert. With no leases it is known but down."""

    key: Key
    card: Card
    listing: Listing
    leases: Sequence[Lease]
    since: float
    enabled: bool
    idempotent: bool
    requires_approval: bool


# Of one expert's versions, those that get traffic, the trusted one first.
WithTraffic = Callable[[Sequence[Expert]], Sequence[Expert]]


@dataclass(frozen=True, slots=True)
class Snapshot:
    decider: Decider
    warnings: Mapping[str, Sequence[str]]  # by capability
    experts: Mapping[str, Sequence[Expert]]  # by name: its live versions, oldest first, or else its last one
    routed: Mapping[str, Sequence[Expert]]  # of those, the ones with traffic, whose cards alone steer routing
    capabilities: Mapping[str, Sequence[str]]  # the names of each one's experts
    fallbacks: Sequence[str]

    def experts_of(self, capability: str) -> list[Expert]:
        return [expert for name in self.capabilities.get(capability, ()) for expert in self.routed[name]]

    def serves(self, listing: Listing) -> bool:
        return any(
            expert.listing is listing and expert.leases for expert in self.experts.get(listing.card.name, ())
        )

    def listings(self) -> frozenset[Listing]:
        return frozenset(expert.listing for versions in self.routed.values() for expert in versions)


def build_snapshot(
    decider: Decider,
    warnings: Mapping[str, Sequence[str]],
    leases: Iterable[Lease],
    remembered: Mapping[Key, tuple[Listing, float]],
    controls: Mapping[str, Control],
    require_approval: Sequence[str],
    with_traffic: WithTraffic,
) -> Snapshot:
    # A slip of case must not let a call run unapproved.
    guarded = [pattern.casefold() for pattern in require_approval]

    def expert(listings: Sequence[Listing], held: Sequence[Lease], since: float) -> Expert:
        # Instances of one version can differ during a deploy. The newest card wins, but not at a cost in safety.
        card = listings[-1].card
        control = controls.get(card.name) or Control()
        by_operator = control.requires_approval or any(
            matches(name.casefold(), guarded) for name in (card.name, card.capability)
        )
        idempotent = all(listing.card.idempotent for listing in listings)
        approval = by_operator or any(listing.card.requires_approval for listing in listings)
        return Expert(
            listings[-1].key, card, listings[-1], held, since, control.enabled, idempotent, approval
        )

    served: defaultdict[Key, list[tuple[Listing, Lease]]] = defaultdict(list)
    for lease in sorted(leases, key=lambda lease: (lease.since, lease.id)):
        for listing in lease.listings:
            served[listing.key].append((listing, lease))
    experts: dict[str, list[Expert]] = {}
    for (name, _), pairs in served.items():
        listings, held = zip(*pairs, strict=True)
        experts.setdefault(name, []).append(expert(listings, held, held[0].since))
    for listing, since in sorted(remembered.values(), key=lambda pair: (pair[1], pair[0].key), reverse=True):
        if listing.card.name not in experts:
            experts[listing.card.name] = [expert([listing], (), since)]

    capabilities: dict[str, list[str]] = {}
    for name in sorted(experts):
        capabilities.setdefault(experts[name][-1].card.capability, []).append(name)
    routed = {name: with_traffic(versions) for name, versions in experts.items()}
    fallbacks = sorted(name for name, versions in routed.items() if versions[0].card.fallback)
    return Snapshot(decider, warnings, experts, routed, capabilities, fallbacks)


def overlap_warnings(overlaps: Iterable[Overlap]) -> dict[str, list[str]]:
    warnings: defaultdict[str, list[str]] = defaultdict(list)
    for overlap in overlaps:
        shown = ", ".join(f'"{example[:200]}"' for example in overlap.examples[:_EXAMPLES_IN_A_WARNING])
        sentence = (
            f"{overlap.capability} overlaps {overlap.other} and would take {len(overlap.examples)} of its "
            f"examples: {shown}. Add counter_examples, or give both the same capability."
        )
        for capability in (overlap.capability, overlap.other):
            if len(warnings[capability]) < _WARNINGS_A_CAPABILITY:
                warnings[capability].append(sentence)
    return dict(warnings)
