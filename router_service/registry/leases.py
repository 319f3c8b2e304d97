"""Leases on instances, and what has happened to them since the store last heard. No I/O.

A lease ages by the ticks that it is given, never by comparing clocks. So a clock step, a frozen router
or skew between replicas cannot expire everybody at once.
"""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from expert_sdk.card import NAME, NAME_RULE
from expert_sdk.v1.registry_pb2 import HeartbeatRequest
from router_service.access.identity import Identity
from router_service.errors import BadRequest
from router_service.registry.listing import Listing, listing_of
from router_service.store.registry import CardRow, LeaseChanges, LeaseRow, StoredLeases

MAX_CARDS = 1_000
_SECRET = re.compile(r"[!-~][ -~]{14,254}[!-~]")


@dataclass(eq=False, slots=True)
class Lease:
    id: str
    address: str
    ips: Sequence[str]
    tls: bool
    secret: str = field(repr=False)
    listings: Sequence[Listing]
    fingerprint: str
    heartbeat: bytes = field(repr=False)
    since: float
    seen: float  # the wall time of its last beat: compared for change, never with a clock
    silence: float = 0.0
    generation: int = 0  # of the registry, from which the lease can be routed to
    ended: bool = False
    sender: Identity | None = None  # who this router last found to own its cards

    def log_fields(self) -> dict[str, object]:
        names = [listing.card.name for listing in self.listings[:10]]
        return {"instance": self.id, "address": self.address, "cards": len(self.listings), "experts": names}


def fingerprint_of(heartbeat: bytes) -> str:
    return hashlib.sha256(heartbeat).hexdigest()


def lease_from(beat: HeartbeatRequest, ips: Sequence[str], since: float, seen: float) -> Lease:
    """Raises BadRequest. Checks every card, so call it off the event loop."""
    if not NAME.fullmatch(beat.instance_id):
        raise BadRequest(f"instance_id must be {NAME_RULE}.")
    if not _SECRET.fullmatch(beat.secret):
        raise BadRequest("secret must be 16 to 256 printable ASCII characters.")
    if not 1 <= len(beat.cards) <= MAX_CARDS:
        raise BadRequest(f"cards has {len(beat.cards):,} entries; it must have from 1 to {MAX_CARDS:,}.")
    listings: dict[tuple[str, str], Listing] = {}
    for position, card in enumerate(beat.cards):
        try:
            listing = listing_of(card)
        except ValueError as error:
            raise BadRequest(f"cards[{position}] ({card.name!r:.70}): {error}") from None
        if listing.key in listings:
            raise BadRequest(f"cards[{position}]: {card.name} appears twice with the same version.")
        listings[listing.key] = listing
    encoded = beat.SerializeToString()
    identity = (beat.instance_id, beat.address, ips, beat.tls, beat.secret)
    return Lease(*identity, tuple(listings.values()), fingerprint_of(encoded), encoded, since, seen)


class LeaseTable:
    def __init__(self, lease_seconds: float) -> None:
        self.live: dict[str, Lease] = {}
        self._lease_seconds = lease_seconds
        self._registered: set[str] = set()
        self._renewed: set[str] = set()
        self._left: set[str] = set()
        self._expired: dict[str, float] = {}
        self.unsaved_cards: dict[tuple[str, str], tuple[Listing, float]] = {}

    def register(self, lease: Lease) -> None:
        self._put(lease)
        self._registered.add(lease.id)
        self.unsaved_cards |= {listing.key: (listing, lease.since) for listing in lease.listings}

    def renew(self, lease: Lease, now: float) -> None:
        lease.seen, lease.silence = now, 0.0
        self._renewed.add(lease.id)

    def leave(self, id: str) -> None:
        self._end(id)
        self._left.add(id)

    def age(self, seconds: float, answered_generation: int) -> list[Lease]:
        """Returns those that have ended."""
        for lease in self.live.values():
            if lease.generation <= answered_generation:
                lease.silence += seconds
            else:
                # Its first reply is held back, so it cannot beat. Other replicas must not give up on it.
                self.renew(lease, lease.seen + seconds)
        silent = [lease for lease in self.live.values() if lease.silence > self._lease_seconds]
        for lease in silent:
            self.expire(lease.id, lease.seen)
        return silent

    def expire(self, id: str, seen: float) -> None:
        self._end(id)
        self._expired[id] = seen

    def take_changes(self) -> LeaseChanges:
        changes = LeaseChanges(
            registered=[_row(self.live[id]) for id in self._registered & self.live.keys()],
            cards=[
                CardRow(*key, item.encoded, since, since) for key, (item, since) in self.unsaved_cards.items()
            ],
            renewed={id: self.live[id].seen for id in self._renewed & self.live.keys()},
            left=self._left,
            expired=self._expired,
        )
        self._registered, self._renewed, self._left, self._expired = set(), set(), set(), {}
        return changes

    def put_back(self, unwritten: LeaseChanges) -> None:
        self._registered |= {row.instance_id for row in unwritten.registered}
        self._renewed |= unwritten.renewed.keys()
        self._left |= unwritten.left
        self._expired |= unwritten.expired

    def merge(self, written: LeaseChanges, stored: StoredLeases, new: Sequence[Lease], lag: float) -> bool:
        """Takes in what the store holds; `lag` is how stale that can be. True if the set of leases changed."""
        for row in written.cards:
            if self.unsaved_cards[row.name, row.version][1] == row.since:
                del self.unsaved_cards[row.name, row.version]
        before = set(self.live.values())
        newer_here = self._registered | self._renewed | self._left
        for lease in new:
            if lease.id not in newer_here:
                lease.silence = -lag
                self._put(lease)
        for lease in [lease for lease in self.live.values() if lease.id not in newer_here]:
            if lease.id in stored.seen:
                if stored.seen[lease.id] != lease.seen:
                    lease.seen, lease.silence = stored.seen[lease.id], -lag
            elif lease.id in written.renewed and lease.id not in stored.left:
                # Another replica gave up on it, but it has just been heard here.
                self._registered.add(lease.id)
            else:
                self._end(lease.id)
        return before != set(self.live.values())

    def _put(self, lease: Lease) -> None:
        self._end(lease.id)
        self.live[lease.id] = lease

    def _end(self, id: str) -> None:
        if lease := self.live.pop(id, None):
            lease.ended = True


def _row(lease: Lease) -> LeaseRow:
    return LeaseRow(
        lease.id, lease.fingerprint, lease.heartbeat, " ".join(lease.ips), lease.since, lease.seen
    )
