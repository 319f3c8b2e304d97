"""Turns the router's messages into plain objects, by the contract's own description of each field."""

import dataclasses
import functools
import json
from collections.abc import Callable
from datetime import UTC
from typing import Any, TypeVar

from google.protobuf.message import Message

from expert_sdk import answer, events
from expert_sdk.v1 import run_pb2

Shape = TypeVar("Shape")
_Convert = Callable[[Any], Any]

_JSON_FIELDS = ("data", "input")
_WELL_KNOWN: dict[str, _Convert] = {
    "Timestamp": lambda time: time.ToDatetime(UTC),
    "Duration": lambda duration: duration.seconds + duration.nanos / 1e9,
}


def read(shape: type[Shape], message: Message) -> Shape:
    """Only the fields that are set cost anything."""
    converters = _converters(shape, message.DESCRIPTOR)  # type: ignore[arg-type]  # Classes are hashable.
    values = {}
    for field, value in message.ListFields():
        if field in converters:
            name, convert = converters[field]
            values[name] = convert(value) if convert else value
    return shape(**values)


def read_event(message: run_pb2.Event) -> events.Event | None:
    """None for a kind that is newer than this SDK."""
    match message.WhichOneof("kind"):
        case "text":
            return events.TextEvent(message.text.text, message.text.step)
        case "decision":
            return events.DecisionEvent(read(answer.Answer, message.decision))
        case "plan":
            return events.PlanEvent([read(answer.Step, step) for step in message.plan.steps])
        case "step_start":
            return events.StepStartEvent(read(answer.Step, message.step_start))
        case "retry":
            return events.RetryEvent(message.retry.step, message.retry.expert, message.retry.problem)
        case "step_end":
            return events.StepEndEvent(read(answer.Step, message.step_end))
        case "answer":
            return events.AnswerEvent(read(answer.Answer, message.answer))
    return None


@functools.cache
def _converters(shape: Any, descriptor: Any) -> dict[Any, tuple[str, _Convert | None]]:
    fields = [descriptor.fields_by_name[field.name] for field in dataclasses.fields(shape)]
    return {field: (field.name, _converter(field)) for field in fields}


def _converter(field: Any) -> _Convert | None:
    if field.enum_type:
        strings = getattr(answer, field.enum_type.name)
        prefix = field.enum_type.values[0].name.removesuffix("UNSPECIFIED")
        by_number = {v.number: strings[v.name.removeprefix(prefix)] for v in field.enum_type.values}
        return lambda number: by_number.get(number, strings.UNSPECIFIED)
    if field.message_type and field.is_repeated:
        shape = getattr(answer, field.message_type.name)
        return lambda messages: [read(shape, message) for message in messages]
    if field.message_type:
        return _WELL_KNOWN[field.message_type.name]
    if field.is_repeated:
        return list
    return json.loads if field.name in _JSON_FIELDS else None
