"""A plan is a list of steps, each naming in `after` the steps whose findings it needs."""

import graphlib
import json
import re
from collections.abc import Callable, Iterator, Sequence

from expert_sdk.v1.run_pb2 import Step

MAX_STEPS = 64

_BETWEEN_VALUES = re.compile(r"[\s,:]*")
_DECODER = json.JSONDecoder()


def check_plan(steps: Sequence[Step]) -> None:
    """Raises a ValueError that names what keeps the plan from running."""
    check_references(steps)
    try:
        graphlib.TopologicalSorter({step.id: step.after for step in steps}).prepare()
    except graphlib.CycleError as error:
        cycle = " -> ".join(f"{name!r:.80}" for name in error.args[1])
        raise ValueError(f"The plan has a cycle: {cycle}.") from None


def check_references(steps: Sequence[Step]) -> None:
    """All that `check_plan` checks, but for cycles."""
    if len(steps) > MAX_STEPS:
        raise ValueError(f"The plan has {len(steps):,} steps; the limit is {MAX_STEPS}.")
    ids: set[str] = set()
    for position, step in enumerate(steps, 1):
        if not step.id:
            raise ValueError(f"Step {position} of the plan has no id.")
        if step.id in ids:
            raise ValueError(f"The plan has a duplicate step id, {step.id!r:.80}.")
        ids.add(step.id)
    for step in steps:
        for name in step.after:
            if name not in ids:
                raise ValueError(f"Step {step.id!r:.80} depends on an unknown step, {name!r:.80}.")


def merge_cycles(steps: Sequence[Step], strength: Callable[[str], float]) -> list[Step]:
    """Copies of the steps in dependency order, with each cycle made one step under its first member's id.

    Steps keep their order where they can. A dependency on a step that is not in the list is kept as it is.
    """
    reach = _ancestors(steps)
    cycles: dict[str, list[Step]] = {}
    new_id: dict[str, str] = {}
    for step in steps:
        first = next(s.id for s in steps if s.id in reach[step.id] and step.id in reach[s.id])
        new_id[step.id] = first
        cycles.setdefault(first, []).append(step)
    waiting = [_as_one(members, new_id, strength) for members in cycles.values()]
    ordered: list[Step] = []
    while waiting:
        unplaced = {step.id for step in waiting}
        ready = next(index for index, step in enumerate(waiting) if unplaced.isdisjoint(step.after))
        ordered.append(waiting.pop(ready))
    return ordered


def _ancestors(steps: Sequence[Step]) -> dict[str, set[str]]:
    """For each step, itself and all that it waits for, however indirectly."""
    reach = {step.id: {step.id, *step.after} for step in steps}
    for through, beyond in reach.items():
        for reached in reach.values():
            if through in reached:
                reached |= beyond
    return reach


def _as_one(members: list[Step], new_id: dict[str, str], strength: Callable[[str], float]) -> Step:
    step = Step()
    step.CopyFrom(max(members, key=lambda member: strength(member.capability)) if members[1:] else members[0])
    step.id = members[0].id
    needs = dict.fromkeys(new_id.get(name, name) for member in members for name in member.after)
    step.after[:] = [name for name in needs if name != step.id]
    if len(members) > 1:
        step.task = "\n".join(dict.fromkeys(member.task for member in members))
        # No fields means all of them.
        named = all(member.fields for member in members)
        step.fields[:] = dict.fromkeys(name for member in members for name in member.fields if named)
        step.route_reason = "cycle_merged"
        step.route_detail = f"{len(members)} steps each waited for another, so one expert does them together."
    return step


def cut_to_fields(data: str, fields: Sequence[str]) -> str:
    """Valid JSON text, cut to the named top-level fields of an object, or of each object in a list.

    What is kept is copied from the text, so no figure is rounded. With no fields, all is kept.
    Otherwise what is not an object is left out, since it has none of them.
    """
    if not fields:
        return data
    if data.lstrip().startswith("["):
        wanted = set(fields)
        return "[" + ",".join(_cut_object(row, wanted) for row in _pieces(data) if row[0] == "{") + "]"
    return _cut_object(data, set(fields))


def _cut_object(text: str, wanted: set[str]) -> str:
    if not text.lstrip().startswith("{"):
        return ""
    pieces = _pieces(text)
    members = zip(pieces, pieces, strict=True)
    return "{" + ",".join(f"{key}:{value}" for key, value in members if json.loads(key) in wanted) + "}"


def _pieces(container: str) -> Iterator[str]:
    """The text of each item of a list, or of each key and value of an object."""
    container, end = container.strip(), 1
    while (gap := _BETWEEN_VALUES.match(container, end)) and gap.end() < len(container) - 1:
        _, end = _DECODER.raw_decode(container, gap.end())
        yield container[gap.end() : end]
