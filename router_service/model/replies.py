"""Reads a model's reply strictly. Each ValueError is a sentence that the model can be asked to act on."""

import json
import re
from collections.abc import Collection
from typing import Any

from expert_sdk import json_text
from expert_sdk.v1.run_pb2 import Step
from router_service.planning.plans import check_references

MAX_REPLY_CHARS = 64_000
MAX_REASON_CHARS = 200
MAX_TASK_CHARS = 4_000
NO_CAPABILITY = "none"

_THOUGHT_START = re.compile(r"\s*(?:<(?:think|thinking|reasoning)>|\[THINK\])")
_THOUGHT_END = re.compile(r"</(?:think|thinking|reasoning)>|\[/THINK\]")
# Some templates open the thought themselves. A JSON string holds no line break, so this is never in one.
_LONE_THOUGHT_END = re.compile(rf"(?:{_THOUGHT_END.pattern})(?=\r?\n)")
_OBJECT_START = re.compile(r'\{\s*"')
_MAX_OBJECTS = 32
_DECODER = json.JSONDecoder()


def read_object(reply: str, key: str) -> dict[str, Any]:
    """The last JSON object with this key, among any reasoning, prose and fences. Never a completed guess."""
    if len(reply) > MAX_REPLY_CHARS:
        raise ValueError("The reply is too long.")
    opened = _THOUGHT_START.match(reply)
    if thought := (_THOUGHT_END if opened else _LONE_THOUGHT_END).search(reply):
        reply = reply[thought.end() :]
    elif opened:
        raise ValueError("The reply was cut off while reasoning. Be brief.")
    found, position = None, 0
    for _ in range(_MAX_OBJECTS):
        if not (start := _OBJECT_START.search(reply, position)):
            break
        try:
            value, position = _DECODER.raw_decode(reply, start.start())
        except (ValueError, RecursionError) as error:
            # What came before a broken object was only a draft.
            found, position = None, max(start.end(), getattr(error, "pos", len(reply)))
        else:
            found = reply[start.start() : position] if key in value else found
    else:
        found = None
    if found is None:
        raise ValueError(f'The reply holds no complete JSON object with "{key}".')
    members: dict[str, Any] = json_text.parse(found, "The reply")
    return members


def read_steps(
    reply: str, capabilities: Collection[str], most: int, known: Collection[str] = ()
) -> list[Step]:
    """Steps under the model's own ids, perhaps with cycles. `known` are earlier steps they may follow."""
    entries = read_object(reply, "steps")["steps"]
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise ValueError('"steps" must be a list of objects.')
    if len(entries) > most:
        raise ValueError(f"There are {len(entries)} steps; use at most {most}, and leave no work out.")
    steps = [_read_step(entry, position, capabilities) for position, entry in enumerate(entries, 1)]
    if reused := [step.id for step in steps if step.id in known]:
        raise ValueError(f"The id {reused[0]!r:.80} is taken by an earlier step.")
    check_references([Step(id=s.id, after=[name for name in s.after if name not in known]) for s in steps])
    return steps


def one_line(text: str, longest: int) -> str:
    line = " ".join("".join(each if each.isprintable() else " " for each in text[: 4 * longest]).split())
    return line if len(line) <= longest else line[: longest - 1] + "…"


def _read_step(entry: dict[str, Any], position: int, capabilities: Collection[str]) -> Step:
    task, reason = entry.get("task"), entry.get("reason")
    if not isinstance(task, str) or not task.strip() or len(task) > MAX_TASK_CHARS:
        raise ValueError(f'Step {position} needs a "task" of 1 to {MAX_TASK_CHARS:,} characters.')
    # A step whose dependencies stand under another name would run without its input.
    if "after" not in entry and any(isinstance(v, list) and v for k, v in entry.items() if k != "fields"):
        raise ValueError(f'Step {position} must list what it depends on under "after".')
    return Step(
        id=_name(entry.get("id", position), "id"),
        capability=_capability(entry.get("capability"), capabilities),
        task=task.strip(),
        after=_names(entry, "after"),
        fields=_names(entry, "fields"),
        route_detail=one_line(reason if isinstance(reason, str) else "", MAX_REASON_CHARS)
        or "The model gave no reason.",
    )


def _capability(name: object, capabilities: Collection[str]) -> str:
    if isinstance(name, str):
        if name in capabilities:
            return name
        alike = [each for each in capabilities if each.casefold() == name.strip().casefold()]
        if len(alike) == 1:
            return alike[0]
        if name.casefold() in ("", NO_CAPABILITY):
            return ""
    raise ValueError(
        f"{name!r:.80} is not a capability. Use one of: {', '.join([*capabilities, NO_CAPABILITY])}."
    )


def _names(entry: dict[str, Any], key: str) -> list[str]:
    names = entry.get(key) or []
    if not isinstance(names, list) or len(names) > 64:
        raise ValueError(f'"{key}" must be a list of at most 64 names.')
    return list(dict.fromkeys(_name(name, key) for name in names))


def _name(value: object, key: str) -> str:
    if type(value) not in (str, int) or not 0 < len(str(value)) <= 200:
        raise ValueError(f'"{key}" must hold short names.')
    return str(value)
