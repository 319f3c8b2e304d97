"""Keeps the registry in step with the store, and through it with other replicas and with its own restarts."""

import asyncio
import logging
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from sqlalchemy import Connection

from expert_sdk.v1.card_pb2 import Card
from expert_sdk.v1.registry_pb2 import HeartbeatRequest
from router_service.errors import BadRequest
from router_service.registry.leases import Lease, lease_from
from router_service.registry.listing import Listing, listing_of
from router_service.registry.registry import Registry
from router_service.registry.snapshot import Key
from router_service.store import registry as stored
from router_service.store import revisions
from router_service.store.database import Database

log = logging.getLogger(__name__)

_KNOWN_SECONDS = 86_400
# Past this age a stored lease is not dialled after a restart: its address may be somebody else's by now.
_TRUSTED_SECONDS = 300

_Cards = dict[Key, tuple[Listing, float]]


@dataclass
class _Shared:
    """What the store holds. A part that has not changed is None."""

    revisions: dict[str, int]
    leases: stored.StoredLeases
    cards: list[stored.CardRow] | None = None
    controls: dict[str, stored.Control] | None = None
    lessons: list[tuple[str, str]] | None = None


class RegistrySharing:
    def __init__(self, registry: Registry, database: Database, tick_seconds: float) -> None:
        self.revisions: Mapping[str, int] = {}
        self._registry = registry
        self._database = database
        self._tick_seconds = tick_seconds
        self._last_sync: float | None = None
        self._one_at_a_time = asyncio.Lock()

    async def sync(self) -> None:
        """Leases age only here, so none ends while the store, which may hold its renewals, is down."""
        async with self._one_at_a_time:
            await self._database.probe()
            written = await self._write_changes()
            known = {lease.id: lease.fingerprint for lease in self._registry.leases.live.values()}
            shared = await self._database.read(_read, known, self.revisions)
            # Checking thousands of cards can take longer than a transaction may.
            has_cards = shared.leases.unknown or shared.cards
            new_leases, cards = await asyncio.to_thread(_checked, shared) if has_cards else ([], {})
            self._take_in(written, shared, new_leases, cards)

    async def forget_old_cards(self) -> None:
        live = {listing.key for lease in self._registry.leases.live.values() for listing in lease.listings}
        await self._database.write(stored.drop_old, live, time.time(), time.time() - _KNOWN_SECONDS)

    async def _write_changes(self) -> stored.LeaseChanges:
        changes = self._registry.leases.take_changes()
        try:
            if changes != stored.LeaseChanges():
                await self._database.write(stored.write_leases, changes)
        except BaseException:
            self._registry.leases.put_back(changes)
            raise
        return changes

    def _take_in(
        self, written: stored.LeaseChanges, shared: _Shared, new_leases: Sequence[Lease], cards: _Cards
    ) -> None:
        registry, leases, now = self._registry, self._registry.leases, time.monotonic()
        changed = leases.merge(written, shared.leases, new_leases, lag=2 * self._tick_seconds)
        if self._last_sync is None:
            for lease in new_leases:
                if lease.seen < time.time() - _TRUSTED_SECONDS:
                    leases.expire(lease.id, lease.seen)
        else:
            passed = min(now - self._last_sync, 2 * self._tick_seconds)
            for lease in leases.age(passed, registry.tried_generation):
                log.warning("An instance went silent.", extra={"fields": lease.log_fields()})
                changed = True
        if shared.cards is not None:
            registry.stored_cards = cards
        if shared.controls is not None:
            registry.controls = shared.controls
        if shared.lessons is not None:
            registry.lessons = shared.lessons
        if changed or (shared.cards, shared.controls, shared.lessons) != (None, None, None):
            registry.changed()
        self.revisions, self._last_sync = shared.revisions, now


def _read(connection: Connection, known: Mapping[str, str], known_revisions: Mapping[str, int]) -> _Shared:
    current = revisions.current(connection)
    moved = {topic for topic, revision in current.items() if revision != known_revisions.get(topic)}
    shared = _Shared(current, stored.read_leases(connection, known))
    if "cards" in moved:
        shared.cards = stored.read_cards(connection)
    if "controls" in moved:
        shared.controls = stored.read_controls(connection)
    if "lessons" in moved:
        shared.lessons = [(lesson.capability, lesson.text) for lesson in stored.read_lessons(connection)]
    return shared


def _checked(shared: _Shared) -> tuple[list[Lease], _Cards]:
    """During an upgrade, a newer replica may accept what this one cannot use. That must not stop the rest."""
    leases = [lease for row in shared.leases.unknown if (lease := _lease(row))]
    cards = {listing.key: (listing, row.since) for row in shared.cards or () if (listing := _listing(row))}
    return leases, cards


def _lease(row: stored.LeaseRow) -> Lease | None:
    try:
        return lease_from(HeartbeatRequest.FromString(row.heartbeat), row.ips.split(), row.since, row.seen)
    except BadRequest as error:
        log.debug("Passing over the stored instance %s: %s", row.instance_id, error)
        return None


def _listing(row: stored.CardRow) -> Listing | None:
    try:
        return listing_of(Card.FromString(row.card))
    except ValueError as error:
        log.warning("Passing over the stored card %s: %s", row.name, error)
        return None
