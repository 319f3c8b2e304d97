"""Checks on what callers send. Each refusal names the field and its limit."""

import math
import re

from expert_sdk import json_text
from expert_sdk.card import NAME, NAME_RULE
from expert_sdk.v1.router_pb2 import AskRequest, PlannedStep
from expert_sdk.v1.run_pb2 import Tier
from expert_sdk.wire import MAX_TEXT_BYTES
from router_service.dispatch.task import off_loop_if_large
from router_service.errors import BadRequest
from router_service.planning.plans import MAX_STEPS

MAX_DATA_BYTES = 1024 * 1024
MAX_ID_CHARS = 256
MAX_NOTE_CHARS = 2_000
_MAX_FIELDS = 200

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_TIERS = frozenset(Tier.values())


async def check_request(request: AskRequest) -> None:
    text = request.text
    if not text or text.isspace():
        raise BadRequest(f"text is empty. Say what is wanted, in up to {MAX_TEXT_BYTES:,} bytes.")
    _check_bytes("text", text, MAX_TEXT_BYTES)
    for field, value in request.ListFields():
        if field.name in ("conversation", "request_id", "user", "expert"):
            check_id(field.name, value)
    if request.tier not in _TIERS:
        raise BadRequest(
            f"tier {request.tier} is unknown. Use TIER_LOW, TIER_MEDIUM or TIER_HIGH, or leave it out."
        )
    if not (math.isfinite(request.max_cost) and request.max_cost >= 0):
        raise BadRequest("max_cost must be a finite number, 0 or more.")
    if request.budget > MAX_STEPS:
        raise BadRequest(f"budget is {request.budget:,}; the limit is {MAX_STEPS}.")
    if request.plan:
        _check_plan(request)
    if data := request.data:
        _check_bytes("data", data, MAX_DATA_BYTES)
        try:
            await off_loop_if_large(len(data), lambda: json_text.parse(data, "data"))
        except ValueError as error:
            raise BadRequest(str(error)) from None


def check_id(field: str, value: str, required: bool = False) -> None:
    if required and not value:
        raise BadRequest(f"{field} is empty.")
    check_length(field, value, MAX_ID_CHARS)
    if _CONTROL.search(value):
        raise BadRequest(f"{field} holds a control character.")


def check_length(field: str, value: str, longest: int) -> None:
    if len(value) > longest:
        raise BadRequest(f"{field} has {len(value):,} characters; the limit is {longest:,}.")


def _check_bytes(field: str, value: str, most: int) -> None:
    if (size := len(value.encode())) > most:
        raise BadRequest(f"{field} has {size:,} bytes; the limit is {most:,}.")


def _check_plan(request: AskRequest) -> None:
    if request.expert:
        raise BadRequest("expert and plan are both set. Name the experts in the plan's steps.")
    if len(request.plan) > MAX_STEPS:
        raise BadRequest(f"plan has {len(request.plan):,} steps; the limit is {MAX_STEPS}.")
    for position, step in enumerate(request.plan):
        _check_step(f"plan[{position}]", step)


def _check_step(place: str, step: PlannedStep) -> None:
    for field in ("id", "capability", "expert"):
        if (value := getattr(step, field)) and not NAME.fullmatch(value):
            raise BadRequest(f"{place}.{field} must be {NAME_RULE}.")
    _check_bytes(f"{place}.task", step.task, MAX_TEXT_BYTES)
    for field, most in (("after", MAX_STEPS), ("fields", _MAX_FIELDS)):
        if len(values := getattr(step, field)) > most:
            raise BadRequest(f"{place}.{field} has {len(values):,} entries; the limit is {most}.")
        for value in values:
            check_id(f"{place}.{field}", value)
