"""Plans from a model: a first plan, its refinement, and what is still missing after results."""

import asyncio
import hashlib
import itertools
import json
from collections import OrderedDict
from collections.abc import Callable, Collection, Mapping, Sequence
from copy import deepcopy
from functools import partial
from typing import Any

from expert_sdk.v1.expert_pb2 import Turn
from expert_sdk.v1.run_pb2 import Step
from router_service.model import prompts
from router_service.model.calls import Calls, Meter
from router_service.model.prompts import Offer, Question
from router_service.model.replies import read_object, read_steps
from router_service.planning.plans import MAX_STEPS, merge_cycles

STEPS_AT_ONCE = 7
CACHED_PLANS = 512
CACHE_SECONDS = 3_600


class Planner:
    def __init__(self, calls: Calls, clock: Callable[[], float]) -> None:
        self._calls = calls
        self._clock = clock
        self._cache: OrderedDict[bytes, tuple[float, list[Step]]] = OrderedDict()

    async def plan(
        self,
        meter: Meter,
        request: str,
        offers: Sequence[Offer],
        history: Sequence[Turn],
        preferences: Mapping[str, str],
        max_steps: int,
        scope: str,
    ) -> list[Step] | None:
        offers, max_steps = offers[: prompts.MAX_OFFERS], min(max_steps, MAX_STEPS)
        # A plan for a part of the request would drop the rest in silence.
        if max_steps < 1 or not offers or len(request) > prompts.MAX_REQUEST_CHARS:
            return None
        context: dict[str, Any] = {
            "capabilities": prompts.show_offers(offers, request),
            "preferences": prompts.show_preferences(preferences, request),
            "history": prompts.show_history(history),
            "request": request,
        }
        key = _cache_key(scope, context, offers, max_steps)
        if key in self._cache and self._clock() < self._cache[key][0]:
            self._cache.move_to_end(key)
            return deepcopy(self._cache[key][1])

        def read(reply: str) -> tuple[list[Step], list[bool]]:
            steps = _read(reply, question, max_steps)
            return steps, [entry.get("coarse") is True for entry in read_object(reply, "steps")["steps"]]

        ids = _unused_ids(min(max_steps, STEPS_AT_ONCE))
        fields = prompts.steps_fields(offers, ids, coarse=True)
        question = Question("plan", prompts.PLAN, {"step_ids": ids} | context, fields)
        if (outline := await self._calls.ask(meter, question, read)) is None:
            return None
        steps, marks = outline
        # With room left in the outline, nothing had to be coarse.
        coarse = list(itertools.compress(steps, marks)) if len(steps) >= STEPS_AT_ONCE else []
        steps, is_final = await self._refine(meter, steps, coarse, context, offers, max_steps)
        steps = _finish(steps, offers, "model_plan", earlier=())
        if not any(step.capability for step in steps):
            steps = []
        if is_final:
            self._cache[key] = self._clock() + CACHE_SECONDS, deepcopy(steps)
            if len(self._cache) > CACHED_PLANS:
                self._cache.popitem(last=False)
        return steps

    async def missing(
        self, meter: Meter, request: str, steps: Sequence[Step], offers: Sequence[Offer], max_steps: int
    ) -> list[Step]:
        offers, most = offers[: prompts.MAX_OFFERS], min(max_steps, STEPS_AT_ONCE, MAX_STEPS - len(steps))
        if most < 1 or not offers or len(request) > prompts.MAX_REQUEST_CHARS:
            return []
        known = [step.id for step in steps]
        ids = _unused_ids(most, taken=known)
        material = {
            "step_ids": ids,
            "capabilities": prompts.show_offers(offers, request),
            "request": request,
            "done": prompts.show_done(steps),
        }
        question = Question("missing", prompts.MISSING, material, prompts.steps_fields(offers, ids, known))
        new = await self._calls.ask(meter, question, lambda reply: _read(reply, question, most, known))
        return _finish(new or [], offers, "replan", earlier=steps)

    async def _refine(
        self,
        meter: Meter,
        steps: list[Step],
        coarse: list[Step],
        context: dict[str, Any],
        offers: Sequence[Offer],
        max_steps: int,
    ) -> tuple[list[Step], bool]:
        """A coarse step that cannot be split stays whole. Also returns whether no call failed."""
        spare = max_steps - len(steps)
        coarse = coarse[:spare]
        if not coarse:
            return steps, True
        most = min(STEPS_AT_ONCE, 1 + spare // len(coarse))
        ids = _unused_ids(most)

        def read(question: Question, reply: str) -> list[Step]:
            if parts := _read(reply, question, most):
                return merge_cycles(parts, _strength(offers))
            raise ValueError("There are no steps; give at least one.")

        async def split(step: Step) -> list[Step] | None:
            material = {"step_ids": ids} | context | {"step": step.task}
            question = Question("refine", prompts.REFINE, material, prompts.steps_fields(offers, ids))
            return await self._calls.ask(meter, question, partial(read, question))

        async with asyncio.TaskGroup() as group:
            splits = {step.id: group.create_task(split(step)) for step in coarse}
        for name, task in splits.items():
            if parts := task.result():
                steps = _splice(steps, name, parts)
        return steps, all(task.result() for task in splits.values())


def _read(reply: str, question: Question, most: int, known: Collection[str] = ()) -> list[Step]:
    steps = read_steps(reply, [card["name"] for card in question.material["capabilities"]], most, known)
    if any(question.is_copied_from_a_card(step.task) for step in steps):
        raise ValueError('A "task" must come from the request, not from "capabilities".')
    return steps


def _splice(steps: list[Step], name: str, parts: list[Step]) -> list[Step]:
    """The parts get the whole's input, and what waited for the whole waits for them all."""
    position, whole = next((index, step) for index, step in enumerate(steps) if step.id == name)
    ids = _fresh_ids(parts, taken={step.id for step in steps})
    for part in parts:
        part.id = ids[part.id]
        part.after[:] = [ids[each] for each in part.after] or [each for each in whole.after if each != name]
    for step in steps:
        if name in step.after:
            step.after[:] = [each for each in step.after if each != name] + list(ids.values())
    return [*steps[:position], *parts, *steps[position + 1 :]]


def _finish(steps: list[Step], offers: Sequence[Offer], reason: str, earlier: Sequence[Step]) -> list[Step]:
    """Acyclic, in order, with no task twice, and under ids of ours, so that no id carries a model's text."""
    for step in steps:
        step.route_reason = reason
    steps = _without_repeats(merge_cycles(steps, _strength(offers)))
    ids = _fresh_ids(steps, taken={step.id for step in earlier})
    declared = {offer.card.capability: prompts.output_fields(offer.card) for offer in offers}
    promised = {step.id: declared.get(step.capability, []) for step in [*earlier, *steps]}
    for step in steps:
        # Naming fields withholds all else, so a guessed name would leave the step with nothing.
        sources = [set(promised[name]) & set(step.fields) for name in step.after]
        if not all(sources) or set().union(*sources) != set(step.fields):
            del step.fields[:]
        step.id = ids[step.id]
        step.after[:] = [ids.get(name, name) for name in step.after]
    return steps


def _without_repeats(ordered: list[Step]) -> list[Step]:
    """The same task on other input is other work, and stays."""
    planned: dict[object, str] = {}
    stand_in: dict[str, str] = {}
    for step in ordered:
        step.after[:] = dict.fromkeys(stand_in.get(name, name) for name in step.after)
        work = step.capability, " ".join(step.task.casefold().split()), frozenset(step.after)
        stand_in[step.id] = planned.setdefault(work, step.id)
    return [step for step in ordered if stand_in[step.id] == step.id]


def _fresh_ids(steps: Sequence[Step], taken: Collection[str]) -> dict[str, str]:
    return dict(zip((step.id for step in steps), _unused_ids(len(steps), taken), strict=True))


def _unused_ids(count: int, taken: Collection[str] = ()) -> list[str]:
    names = (f"s{number}" for number in itertools.count(len(taken) + 1))
    return list(itertools.islice((name for name in names if name not in taken), count))


def _strength(offers: Sequence[Offer]) -> Callable[[str], float]:
    """Cost level first, then fit: the offers come best first."""
    ranks = {offer.card.capability: offer.card.cost_level - i / len(offers) for i, offer in enumerate(offers)}
    return lambda capability: ranks.get(capability, -1)


def _cache_key(scope: str, context: Mapping[str, Any], offers: Sequence[Offer], max_steps: int) -> bytes:
    """Success rates move with every call, and would make every plan a new one."""
    cards = [{**shown, "success_rate": 0} for shown in context["capabilities"]]
    unseen = [(offer.card.cost_level, offer.card.output_schema) for offer in offers]
    seen = {**context, "capabilities": cards}
    return hashlib.sha256(json.dumps([scope, seen, unseen, max_steps]).encode()).digest()
