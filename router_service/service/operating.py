"""What operators do to experts, lessons and rollouts."""

import asyncio
import hashlib
import logging
from collections.abc import Sequence
from contextlib import suppress
from copy import deepcopy

from expert_sdk.card import MAX_EXAMPLE_CHARS
from expert_sdk.v1 import admin_pb2 as pb
from router_service.access.identity import Identity
from router_service.dispatch import rollout as policy
from router_service.dispatch.instances import Instances
from router_service.dispatch.picker import Picker
from router_service.dispatch.versions import Versions
from router_service.errors import BadRequest, NotFound, WrongState
from router_service.registry.registry import NotFitted, Registry
from router_service.registry.sharing import RegistrySharing
from router_service.registry.snapshot import Expert
from router_service.service.intake import check_id, check_length
from router_service.store import registry as stored
from router_service.store.database import Database

log = logging.getLogger(__name__)

_LEARNING_SECONDS = 15


class Operating:
    def __init__(
        self,
        registry: Registry,
        sharing: RegistrySharing,
        picker: Picker,
        instances: Instances,
        versions: Versions,
        database: Database,
    ) -> None:
        self._registry = registry
        self._sharing = sharing
        self._picker = picker
        self._instances = instances
        self._versions = versions
        self._database = database

    async def experts(self) -> list[pb.Expert]:
        """Whoever polls for an expert may ask as soon as it is listed, so this waits for its card to be learned."""
        snapshot = self._registry.snapshot
        await self._let_routing_learn()
        everyone = (expert for versions in snapshot.experts.values() for expert in versions)
        return [self._describe(expert) for expert in sorted(everyone, key=lambda expert: expert.key)]

    async def update_expert(self, request: pb.UpdateExpertRequest, operator: Identity) -> None:
        await self._take_effect()  # The expert may have only just registered, on another replica.
        self._named(request.name)
        values = {field.name: value for field, value in request.ListFields() if field.name != "name"}
        if not values:
            raise BadRequest("Set enabled or requires_approval.")
        await self._database.write(stored.set_controls, request.name, values)
        _log_change("An expert was changed.", operator, expert=request.name, **values)
        await self._take_effect()

    async def remove_expert(self, name: str, operator: Identity) -> None:
        await self._take_effect()
        if any(expert.leases for expert in self._named(name)):
            raise WrongState(
                f"{name} has live instances, which would bring it back. Stop them first, or switch it off."
            )
        await self._database.write(stored.remove_expert, name)
        _log_change("An expert was removed.", operator, expert=name)
        await self._take_effect()

    async def teach(self, request: pb.TeachRequest, operator: Identity) -> pb.Lesson:
        check_id("capability", request.capability, required=True)
        check_length("text", request.text, MAX_EXAMPLE_CHARS)
        if not (words := request.text.casefold().split()):
            raise BadRequest("text is empty.")
        await self._take_effect()  # Its expert may have only just registered, on another replica.
        if request.capability not in self._registry.snapshot.capabilities:
            raise NotFound(
                f"capability: no expert has the capability {request.capability}. `expert-router experts` lists them."
            )
        id = hashlib.sha256(" ".join(words).encode()).hexdigest()[:12]
        lesson = pb.Lesson(id=id, capability=request.capability, text=request.text, taught_by=operator.name)
        lesson.create_time.GetCurrentTime()
        await self._database.write(stored.add_lesson, lesson)
        _log_change("A lesson was taught.", operator, lesson=id, capability=request.capability)
        await self._take_effect()
        return lesson

    async def lessons(self) -> Sequence[pb.Lesson]:
        return await self._database.read(stored.read_lessons)

    async def remove_lesson(self, id: str, operator: Identity) -> None:
        check_id("id", id, required=True)
        await self._database.write(stored.remove_lesson, id)
        _log_change("A lesson was removed.", operator, lesson=id)
        await self._take_effect()

    async def rollouts(self) -> list[pb.Rollout]:
        await self._versions.sync()
        return [self._as_served(rollout) for _, rollout in sorted(self._versions.rollouts.items())]

    async def update_rollout(self, request: pb.UpdateRolloutRequest, operator: Identity) -> pb.Rollout:
        check_id("expert", request.expert, required=True)
        if not (request.HasField("percent") or request.promote or request.roll_back):
            raise BadRequest("Set one of percent, promote and roll_back.")
        if request.percent > 100:
            raise BadRequest(f"percent is {request.percent:,}; it must be from 0 to 100.")

        def change(rollout: pb.Rollout) -> None:
            if request.promote:
                policy.settle(rollout, policy.PROMOTED, f"Promoted by {operator.name}.")
            elif request.roll_back:
                policy.settle(rollout, policy.ROLLED_BACK, f"Rolled back by {operator.name}.")
            else:
                policy.hold(rollout, request.percent, f"Set by {operator.name}.")

        rollout = await self._versions.steer(request.expert, change)
        await self._let_routing_learn()
        return self._as_served(rollout)

    def _as_served(self, rollout: pb.Rollout) -> pb.Rollout:
        """A copy whose reason says who serves, if a version that has a share has no instance to take it."""
        versions = self._versions.serving(self._registry.snapshot.experts.get(rollout.expert, ()))
        serving = [expert.card.version for expert in versions if expert.leases]
        shares = {rollout.stable: 100 - rollout.percent, rollout.candidate: rollout.percent}
        absent = [version for version, share in shares.items() if share and version not in serving]
        shown = deepcopy(rollout)
        if not serving:
            shown.reason += " No version has an instance."
        elif absent:
            shown.reason += (
                f" Version {absent[0]} has no instance, so version {serving[0]} serves every request."
            )
        return shown

    async def _let_routing_learn(self) -> None:
        with suppress(NotFitted, TimeoutError):
            async with asyncio.timeout(_LEARNING_SECONDS):
                await self._registry.routable()

    async def _take_effect(self) -> None:
        await self._sharing.sync()
        await self._registry.routable()

    def _named(self, name: str) -> Sequence[Expert]:
        check_id("name", name, required=True)
        if name not in self._registry.snapshot.experts:
            raise NotFound(f"name: there is no expert named {name}. `expert-router experts` lists them.")
        return self._registry.snapshot.experts[name]

    def _describe(self, expert: Expert) -> pb.Expert:
        track = self._picker.tracks[expert.key]
        instances = [self._instances.of(lease) for lease in expert.leases]
        state = "tripped" if track.breaker.tripped else "ready"
        if not expert.enabled:
            state = "off"
        elif not instances:
            state = "unavailable"
        described = pb.Expert(
            card=expert.card.to_proto(),
            state=state,
            instances=[
                pb.Instance(
                    id=instance.lease.id,
                    address=instance.lease.address,
                    in_flight=instance.in_flight_by_expert[expert.card.name],
                    ejected=instance.is_ejected(expert.key),
                )
                for instance in instances
            ],
            calls=track.calls,
            success_rate=track.successes / max(1, track.calls),
            warnings=self._registry.snapshot.warnings.get(expert.card.capability, ()),
            requires_approval=expert.requires_approval,
        )
        if track.latency is not None:
            described.measured_latency.FromNanoseconds(int(track.latency * 1e9))
        return described


def _log_change(message: str, operator: Identity, **fields: object) -> None:
    log.info(message, extra={"fields": {"operator": operator.name, **fields}})
