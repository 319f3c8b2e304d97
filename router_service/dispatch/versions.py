"""Applies rollouts to requests, and shares their counts with other replicas through the store."""

import asyncio
import logging
import time
import zlib
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from expert_sdk.v1.admin_pb2 import Rollout, Tally
from router_service.dispatch import rollout as policy
from router_service.errors import NotFound
from router_service.registry.registry import Registry
from router_service.registry.snapshot import Expert, Key
from router_service.runs.run import Run
from router_service.settings import Settings
from router_service.store import rollouts as stored
from router_service.store.database import Database

log = logging.getLogger(__name__)

_REFUSALS_REMEMBERED = 10_000


class Versions:
    def __init__(self, registry: Registry, database: Database, settings: Settings) -> None:
        self.rollouts: dict[str, Rollout] = {}
        self._registry = registry
        self._database = database
        self._settings = settings
        self._counts: defaultdict[str, defaultdict[str, Tally]] = defaultdict(lambda: defaultdict(Tally))
        self._refusals: OrderedDict[tuple[Key, str], None] = OrderedDict()
        self._alone_since: dict[str, float] = {}
        self._one_at_a_time = asyncio.Lock()
        registry.with_traffic = self.serving

    def serving(self, versions: Sequence[Expert], run: Run | None = None) -> Sequence[Expert]:
        """Those of one expert's versions that get traffic: first the run's own, or else the trusted one."""
        if len(versions) < 2:
            return versions
        name, by_version = versions[0].card.name, {expert.card.version: expert for expert in versions}
        rollout = policy.for_versions(name, self.rollouts.get(name), list(by_version))
        # Each new version gets other conversations, so that the same users do not meet every bad one.
        draw = zlib.crc32(f"{name}\n{rollout.candidate}\n{_sticky(run)}".encode()) % 100 if run else 99
        return [by_version[version] for version in policy.serving(rollout, list(by_version), draw)]

    def record(self, expert: Expert, ok: bool, cost: float) -> None:
        if len(self._registry.snapshot.experts.get(expert.card.name, ())) > 1:
            policy.add_call(self._counts[expert.card.name][expert.card.version], ok, cost)

    def record_refusal(self, expert: Expert, run: Run, cost: float) -> None:
        """Counts once a conversation, and only for the version that it drew.

        Input that any version would refuse then falls on each by its share, however often it is sent or passed on.
        """
        versions = self._registry.snapshot.experts.get(expert.card.name, ())
        if len(versions) < 2 or self.serving(versions, run)[0].key != expert.key:
            return
        refusal = (expert.key, _sticky(run))
        if refusal not in self._refusals:
            self.record(expert, ok=False, cost=cost)
        self._refusals[refusal] = None
        self._refusals.move_to_end(refusal)
        if len(self._refusals) > _REFUSALS_REMEMBERED:
            self._refusals.popitem(last=False)

    async def sync(self) -> None:
        async with self._one_at_a_time:
            self.rollouts = await self._database.read(stored.read_all)
            counts, self._counts = self._counts, defaultdict(lambda: defaultdict(Tally))
            for name, versions in self._registry.snapshot.experts.items():
                last = self.rollouts.get(name)
                if len(versions) > 1:
                    self._alone_since.pop(name, None)
                    live = {expert.card.version: len(expert.leases) for expert in versions}
                    rollout = policy.for_versions(name, last, list(live))
                    if rollout is not last or (name in counts and policy.under_way(rollout)):
                        await self._change(rollout, partial(self._review, live, counts.get(name, {})))
                elif last and self._has_outlived(versions[0], last):
                    settle = partial(policy.settle_for_survivor, version=versions[0].card.version)
                    await self._change(last, _in_place(settle))
            self._reroute()

    async def steer(self, name: str, how: Callable[[Rollout], None]) -> Rollout:
        """An operator's change."""
        await self.sync()
        async with self._one_at_a_time:
            if name not in self.rollouts:
                raise NotFound(f"expert: {name} has no rollout. One starts when a second version registers.")
            rollout = await self._change(self.rollouts[name], _in_place(how))
            self._reroute()
            return rollout

    def _reroute(self) -> None:
        """Has the classifier fitted again if a version has lost its traffic, or got it back."""
        snapshot = self._registry.snapshot
        if any(self.serving(each) != snapshot.routed[name] for name, each in snapshot.experts.items()):
            self._registry.changed()

    def _review(self, live: Mapping[str, int], counts: Mapping[str, Tally], last: Rollout) -> Rollout:
        """`live` has each version's number of instances, oldest version first."""
        rollout = policy.for_versions(last.expert, last, list(live))
        if policy.under_way(rollout):
            policy.follow_instances(rollout, live.get(rollout.stable, 0), live.get(rollout.candidate, 0))
            policy.add_tally(rollout.stable_tally, counts.get(rollout.stable) or Tally())
            policy.add_tally(rollout.candidate_tally, counts.get(rollout.candidate) or Tally())
            policy.review(rollout, time.time(), self._settings.rollout_stage_seconds)
        return rollout

    def _has_outlived(self, expert: Expert, rollout: Rollout) -> bool:
        """Traffic moves at once. The verdict waits a lease, in case the other version is only restarting."""
        if not (expert.leases and policy.outlived_by(rollout, expert.card.version)):
            self._alone_since.pop(rollout.expert, None)
            return False
        now = time.monotonic()
        return now - self._alone_since.setdefault(rollout.expert, now) >= self._settings.lease_seconds

    async def _change(self, rollout: Rollout, how: Callable[[Rollout], Rollout]) -> Rollout:
        before = self.rollouts.get(rollout.expert) or Rollout()
        after = self.rollouts[rollout.expert] = await self._database.write(stored.change, rollout, how)
        if (before.candidate, before.state, before.percent) != (after.candidate, after.state, after.percent):
            fields = {
                "expert": after.expert,
                "version": after.candidate,
                "state": after.state,
                "percent": after.percent,
            }
            level = logging.WARNING if after.state == policy.ROLLED_BACK else logging.INFO
            log.log(level, after.reason, extra={"fields": fields})
        return after


def _sticky(run: Run) -> str:
    return f"{run.caller.name}\n{run.request.conversation or run.id}"


def _in_place(how: Callable[[Rollout], None]) -> Callable[[Rollout], Rollout]:
    def changed(rollout: Rollout) -> Rollout:
        how(rollout)
        return rollout

    return changed
