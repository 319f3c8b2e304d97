"""The SDK's objects and the contract's messages, as values that JSON can hold."""

import dataclasses
from datetime import UTC, datetime
from typing import Any


def plain(value: Any) -> Any:
    """One level, for `json.dumps(default=plain)`. Durations are seconds, and unset messages null."""
    if isinstance(value, datetime):
        return value.isoformat()
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    match value.DESCRIPTOR.name:
        case "Timestamp":
            return value.ToDatetime(UTC).isoformat()
        case "Duration":
            return value.ToTimedelta().total_seconds()
    return {field.name: _field(value, field) for field in value.DESCRIPTOR.fields}


def _field(message: Any, field: Any) -> Any:
    if field.has_presence and not message.HasField(field.name):
        return None
    value = getattr(message, field.name)
    return list(value) if field.is_repeated else value
