"""Takes heartbeats and publishes snapshots.

Who is live is published at once. The classifier follows when it has been fitted, off the event loop, and
changes that arrive meanwhile share the next fit.
"""

import asyncio
import hmac
import logging
import time
from collections.abc import Mapping, Sequence

from grpc import StatusCode

from expert_sdk.v1.registry_pb2 import HeartbeatRequest, HeartbeatResponse
from router_service.access.addresses import AddressRules
from router_service.access.identity import Identity
from router_service.errors import Conflict, Overloaded, Refusal
from router_service.registry.leases import Lease, LeaseTable, fingerprint_of, lease_from
from router_service.registry.listing import Listing
from router_service.registry.snapshot import Key, Snapshot, WithTraffic, build_snapshot, overlap_warnings
from router_service.routing.fitting import Fitter
from router_service.settings import Settings
from router_service.store.registry import Control

log = logging.getLogger(__name__)

MAX_EXAMPLES = 200_000
_WARNINGS_A_REPLY = 50
_LONGEST_REST_SECONDS = 10


class NotFitted(Refusal):
    code = StatusCode.UNAVAILABLE


class Registry:
    def __init__(self, settings: Settings, fitter: Fitter, addresses: AddressRules) -> None:
        self.leases = LeaseTable(settings.lease_seconds)
        self.stored_cards: Mapping[Key, tuple[Listing, float]] = {}
        self.controls: Mapping[str, Control] = {}
        self.lessons: Sequence[tuple[str, str]] = ()
        self.with_traffic: WithTraffic = lambda versions: versions  # set by whoever keeps the rollouts
        self.unsaved = asyncio.Event()
        self.tried_generation = 0  # the last that has been fitted, or has failed to be
        self._routable_generation = 0
        self._settings = settings
        self._fitter = fitter
        self._addresses = addresses
        self._generation = 0
        self._publishing = False
        self._build_seconds = 0.0
        self._to_fit = asyncio.Event()
        self._fitted = asyncio.Condition()
        self._decider = fitter.fit([])
        self._fitted_to: tuple[frozenset[Listing], Sequence[tuple[str, str]]] = (frozenset(), ())
        self._warnings: Mapping[str, Sequence[str]] = {}
        self.snapshot = self._build()

    async def heartbeat(self, beat: HeartbeatRequest, sender: Identity) -> HeartbeatResponse:
        reply = HeartbeatResponse()
        reply.interval.FromMilliseconds(int(self._settings.heartbeat_seconds * 1_000))
        lease = self._held_by(beat)
        if beat.draining:
            self._leave(lease)
            return reply
        if lease and lease.fingerprint == fingerprint_of(beat.SerializeToString()):
            _check_sender(lease, sender)
            self.leases.renew(lease, time.time())
        else:
            lease = await self._register(beat, sender)
        if lease.generation > self._routable_generation:
            await self.routable(lease.generation)
        if self._warnings:
            warnings = (
                text for item in lease.listings for text in self._warnings.get(item.card.capability, ())
            )
            reply.warnings.extend(list(dict.fromkeys(warnings))[:_WARNINGS_A_REPLY])
        return reply

    def changed(self) -> int:
        """Call after any change. Returns the generation to wait for."""
        self._generation += 1
        if not self._publishing:
            self._publishing = True
            # A large registry is rebuilt less often, so that a wave of changes does not take the whole loop.
            asyncio.get_running_loop().call_later(4 * self._build_seconds, self._publish)
        return self._generation

    async def routable(self, generation: int | None = None) -> None:
        """Returns when requests see that generation; by default, every change so far. Raises NotFitted."""
        wanted = generation or self._generation
        async with self._fitted:
            await self._fitted.wait_for(lambda: self.tried_generation >= wanted)
        if self._routable_generation < wanted:
            raise NotFitted(
                "The router could not learn its cards and lessons. Its log has the cause; check the encoder."
            )

    async def keep_fitted(self) -> None:
        """Runs until cancelled."""
        rest = 0.5
        while True:
            await self._to_fit.wait()
            self._publish()
            self._to_fit.clear()
            generation = self._generation
            try:
                await self._fit()
                self._routable_generation, rest = generation, 0.5
            except Exception:
                log.exception("Could not fit the new cards. The earlier ones stay in use meanwhile.")
            async with self._fitted:
                self.tried_generation = generation
                self._fitted.notify_all()
            if self._routable_generation < generation:
                await asyncio.sleep(rest := min(2 * rest, _LONGEST_REST_SECONDS))
                self._to_fit.set()

    async def _fit(self) -> None:
        listings = self.snapshot.listings()
        lessons = tuple(lesson for lesson in self.lessons if lesson[0] in self.snapshot.capabilities)
        if (listings, lessons) != self._fitted_to:
            cards = [listing.card for listing in listings]
            self._decider = await asyncio.to_thread(self._fitter.fit, cards, lessons)
            self._fitted_to, self._warnings = (listings, lessons), overlap_warnings(self._decider.overlaps)
            self.snapshot = self._build()

    def _publish(self) -> None:
        if self._publishing:
            self._publishing, began = False, time.thread_time()
            self.snapshot = self._build()
            self._build_seconds = time.thread_time() - began
            self._to_fit.set()

    def _build(self) -> Snapshot:
        remembered = {**self.stored_cards, **self.leases.unsaved_cards}
        live, approval = self.leases.live.values(), self._settings.require_approval
        return build_snapshot(
            self._decider, self._warnings, live, remembered, self.controls, approval, self.with_traffic
        )

    def _held_by(self, beat: HeartbeatRequest) -> Lease | None:
        lease = self.leases.live.get(beat.instance_id)
        if lease and not hmac.compare_digest(lease.secret.encode(), beat.secret.encode()):
            raise Conflict(
                "instance_id is held by an instance with another secret. Make a new id at every start."
            )
        return lease

    def _leave(self, lease: Lease | None) -> None:
        if lease:
            self.leases.leave(lease.id)
            self.changed()
            self.unsaved.set()
            log.info("An instance left.", extra={"fields": lease.log_fields()})

    async def _register(self, beat: HeartbeatRequest, sender: Identity) -> Lease:
        ips = await self._addresses.approve(beat.address, beat.tls)
        now = time.time()
        lease = await asyncio.to_thread(lease_from, beat, ips, now, now)
        _check_sender(lease, sender)
        self._held_by(beat)
        self._check_room(lease)
        self.leases.register(lease)
        lease.generation = self.changed()
        self.unsaved.set()
        log.info("An instance registered.", extra={"fields": lease.log_fields()})
        return lease

    def _check_room(self, lease: Lease) -> None:
        count = len(self.leases.live) - (lease.id in self.leases.live)
        if count >= self._settings.max_instances:
            raise Overloaded(f"The router has {count:,} instances, which is its max_instances.")
        if all(map(self.snapshot.serves, lease.listings)):
            return  # One more instance of live experts takes no name and no room.
        others = (other for other in self.leases.live.values() if other.id != lease.id)
        live = {listing.card.name: listing.card for other in others for listing in other.listings}
        for card in (listing.card for listing in lease.listings):
            if (holder := live.setdefault(card.name, card)).capability != card.capability:
                raise Conflict(
                    f"name: {card.name} is taken by a live expert of the capability {holder.capability}. "
                    "Use another name, or stop that one first."
                )
        known = {name: versions[-1].card for name, versions in self.snapshot.experts.items()} | live
        if len(known) > self._settings.max_experts:
            raise Overloaded(
                f"The router would know {len(known):,} experts; its max_experts is {self._settings.max_experts:,}."
            )
        examples = sum(len(card.examples) + len(card.counter_examples) for card in known.values())
        if examples > MAX_EXAMPLES:
            raise Overloaded(f"The router would hold {examples:,} examples; the limit is {MAX_EXAMPLES:,}.")


def _check_sender(lease: Lease, sender: Identity) -> None:
    """Also for a lease that came from the store, whose credential may have lost a name since."""
    if lease.sender is not sender:
        for listing in lease.listings:
            sender.check_owns(listing.card)
        lease.sender = sender
