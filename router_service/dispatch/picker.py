"""Picks the expert, version and instance for a step's next attempt. Reads the snapshot and never waits."""

import random
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from expert_sdk.v1.run_pb2 import Step
from router_service.dispatch import choice
from router_service.dispatch.instances import Instance, Instances
from router_service.dispatch.retry import MAX_RETRIES, RetryBudget
from router_service.dispatch.track import Track
from router_service.dispatch.versions import Versions
from router_service.registry.registry import Registry
from router_service.registry.snapshot import Expert, Key
from router_service.runs.approvals import approved_calls
from router_service.runs.run import TARGET_SECONDS, Run
from router_service.runs.steps import FALLBACK, NEVER_STARTED, Outcome


@dataclass(frozen=True, slots=True)
class Pick:
    expert: Expert
    instance: Instance | None  # None when all are at the card's max_concurrency
    reason: str


@dataclass(slots=True, eq=False)
class Search:
    """What a step's attempts so far rule out. In a cross-check, each opinion has its own."""

    passed_over: set[Key] = field(default_factory=set)
    dead_ends: set[tuple[str, Key]] = field(default_factory=set)  # an instance's id, and for which expert
    full: tuple[Pick, ...] = ()  # the dead ends that were busy, and whose cards have a max_concurrency
    failures: int = 0  # attempts that started the work and failed
    failed: Pick | None = None  # the last of them
    rivals: dict[str, "Search"] | None = None  # shared in a cross-check: which opinion has used each expert

    @property
    def is_fresh(self) -> bool:
        return not (self.passed_over or self.dead_ends or self.rivals)

    def claim(self, expert: Expert) -> None:
        if self.rivals is not None:
            self.rivals[expert.card.name] = self

    def rule_out(self, pick: Pick, outcome: Outcome) -> None:
        """The first retry may stay with its expert. The second may not."""
        if outcome in (Outcome.UNREACHABLE, Outcome.BUSY, Outcome.TIMEOUT):
            self.dead_ends.add(_place(pick))
        if outcome is Outcome.BUSY and pick.expert.card.max_concurrency:
            self.full += (pick,)
        if started := outcome not in NEVER_STARTED:
            self.failed = pick
            self.failures += 1
        if outcome is Outcome.DECLINED or (started and self.failures == MAX_RETRIES):
            self.passed_over.add(pick.expert.key)

    def readmit(self, pick: Pick) -> None:
        self.passed_over.discard(pick.expert.key)
        self.dead_ends.discard(_place(pick))

    def readmit_full(self) -> None:
        self.dead_ends.difference_update(map(_place, self.full))
        self.full = ()

    def after(self, pick: Pick, outcome: Outcome) -> "Search":
        """What would be ruled out if this were to happen."""
        others = self.rivals and {name: user for name, user in self.rivals.items() if user is not self}
        then = Search(
            set(self.passed_over), set(self.dead_ends), self.full, self.failures, self.failed, others
        )
        then.rule_out(pick, outcome)
        return then


def _place(pick: Pick) -> tuple[str, Key]:
    assert pick.instance
    return pick.instance.lease.id, pick.expert.key


class Picker:
    def __init__(
        self, registry: Registry, versions: Versions, instances: Instances, prices: Sequence[float]
    ) -> None:
        self.tracks: defaultdict[Key, Track] = defaultdict(Track)
        self.retry_budgets: defaultdict[str, RetryBudget] = defaultdict(RetryBudget)  # by capability
        self.feedback: Mapping[str, tuple[int, float]] = {}
        self._registry = registry
        self._versions = versions
        self._instances = instances
        self._prices = prices

    def price(self, expert: Expert) -> float:
        return self._prices[expert.card.cost_level - 1]

    def estimate(self, expert: Expert) -> float:
        """What to hold against the cost cap until the call has ended."""
        price, track = self.price(expert), self.tracks[expert.key]
        return price if track.recent_cost <= price else max(price, track.usual_cost(time.monotonic()))

    def seconds(self, expert: Expert) -> float:
        return self.tracks[expert.key].expected_seconds(expert.card.latency_ms)

    def satisfaction(self, expert: Expert) -> float:
        return choice.satisfaction(*self.feedback.get(expert.card.name, (0, 0.0)))

    def standing(self, expert: Expert, target: float, now: float) -> choice.Standing:
        track = self.tracks[expert.key]
        return choice.Standing(
            price=self.price(expert),
            success_rate=track.success_rate,
            satisfaction=self.satisfaction(expert),
            seconds=self.seconds(expert),
            declared_seconds=expert.card.latency_ms / 1_000,
            deserves_trial=track.breaker.tripped or track.deserves_trial(now, target),
            last_tried=track.last_tried,
        )

    def affordable(self, run: Run, experts: Sequence[Expert], besides: float = 0.0) -> list[Expert]:
        return [expert for expert in experts if run.can_afford(besides + self.estimate(expert))]

    def names(self, step: Step) -> Sequence[str]:
        """The experts that could do the step, live or not."""
        if step.named_expert:
            return [step.named_expert]
        snapshot = self._registry.snapshot
        if step.route_reason == FALLBACK:
            return snapshot.fallbacks
        return snapshot.capabilities.get(step.capability, ())

    def known(self, run: Run, step: Step) -> Iterator[Sequence[Expert]]:
        """For each of those experts, the versions that this request may use."""
        experts = self._registry.snapshot.experts
        for name in self.names(step):
            versions = experts.get(name)
            if versions and run.caller.may_use(versions[-1].card.capability):
                yield self._versions.serving(versions, run)

    def live(self, run: Run, step: Step) -> list[Expert]:
        return [
            each for versions in self.known(run, step) for each in versions if each.leases and each.enabled
        ]

    def usable(self, run: Run, step: Step, search: Search) -> list[Expert]:
        """One version of each expert that is left. What breakers have taken out counts only if nothing else does."""
        now = time.monotonic()
        healthy: list[Expert] = []
        ailing: list[Expert] = []
        for versions in self.known(run, step):
            left = [expert for expert in versions if self._is_left(expert, search)]
            if len(left) > 1 and (approved := approved_calls(step)):
                left.sort(key=lambda expert: expert.card.version != approved[-1].version)
            sound = next((expert for expert in left if self._is_healthy(expert, search, now)), None)
            if left:
                (healthy if sound else ailing).append(sound or left[0])
        return healthy or ailing

    def pick(self, run: Run, step: Step, experts: Sequence[Expert], search: Search) -> Pick:
        """The best of `experts` that has room, or else the best, to wait for."""
        now, left, full = time.monotonic(), list(experts), None
        while left:
            expert, reason = self._best(run, step, left, search, now)
            if instance := self._instance(expert, search, now):
                return Pick(expert, instance, "overflow" if full else reason)
            full = full or Pick(expert, None, reason)
            left.remove(expert)
        assert full
        return full

    def forget_departed(self) -> None:
        snapshot = self._registry.snapshot
        known = {expert.key for versions in snapshot.experts.values() for expert in versions}
        for key in self.tracks.keys() - known:
            del self.tracks[key]
        for capability in self.retry_budgets.keys() - snapshot.capabilities.keys():
            del self.retry_budgets[capability]

    def _best(
        self, run: Run, step: Step, experts: Sequence[Expert], search: Search, now: float
    ) -> tuple[Expert, str]:
        reason = ""
        if search.failed:
            failed = search.failed.expert
            if same := [expert for expert in experts if expert.key == failed.key]:
                return same[0], "retry"
            level = failed.card.cost_level
            dearer = [expert for expert in experts if expert.card.cost_level > level]
            experts = dearer or [expert for expert in experts if expert.card.cost_level == level] or experts
            reason = "retry_elsewhere"
        elif search.rivals and any(user is not search for user in search.rivals.values()):
            reason = "cross_check"
        elif step.attempts and step.attempts[-1].outcome in NEVER_STARTED:
            reason = "failover"
        if len(experts) == 1:
            return experts[0], reason or ("named_expert" if step.named_expert else "only_expert")
        if step.route_reason == "cycle_merged":
            return max(experts, key=lambda expert: expert.card.cost_level), reason or "strongest"
        promised = {approval.expert: "approved" for approval in approved_calls(step)[-1:]}
        promised = promised or {
            turn.expert: "asked_for_input" for turn in run.history[-1:] if turn.needs_input
        }
        for expert in experts:
            if expert.card.name in promised:
                return expert, promised[expert.card.name]
        target = min(TARGET_SECONDS[run.answer.tier], run.time_left())
        at, why = choice.choose([self.standing(expert, target, now) for expert in experts], target)
        return experts[at], reason or why

    def _is_left(self, expert: Expert, search: Search) -> bool:
        if not expert.enabled or expert.key in search.passed_over:
            return False
        if search.rivals is not None:
            taken = search.rivals.get(expert.card.name, search) is not search
            if taken or not expert.idempotent or expert.requires_approval:
                return False
        return any(self._untried(expert, search))

    def _is_healthy(self, expert: Expert, search: Search, now: float) -> bool:
        return self.tracks[expert.key].breaker.allows(now) and any(
            instance.allows(expert.key, now) for instance in self._untried(expert, search)
        )

    def _untried(self, expert: Expert, search: Search) -> Iterator[Instance]:
        for lease in expert.leases:
            if not lease.ended and (lease.id, expert.key) not in search.dead_ends:
                yield self._instances.of(lease)

    def _instance(self, expert: Expert, search: Search, now: float) -> Instance | None:
        """The less busy of two at random. Latency is left out, as it would take a fast failure for health."""
        instances = list(self._untried(expert, search))
        if len(instances) > 1:
            instances = [instance for instance in instances if instance.allows(expert.key, now)] or instances
        if limit := expert.card.max_concurrency:
            instances = [each for each in instances if each.in_flight_by_expert[expert.card.name] < limit]
        if len(instances) > 1 and search.failed:
            instances = [each for each in instances if each is not search.failed.instance]
        if len(instances) < 2:
            return next(iter(instances), None)
        return min(random.sample(instances, 2), key=lambda instance: instance.in_flight)
