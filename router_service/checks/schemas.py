"""A card's JSON Schema. It comes from a registrant, so it may fetch nothing and may not stall the router."""

from itertools import islice
from typing import Any

import jsonschema_rs
from jsonschema_rs import ValidationError

from expert_sdk import json_text
from router_service.checks.effort import Effort, Findable
from router_service.checks.mismatch import Mismatch
from router_service.checks.normalise import Normaliser, dump_exactly, parse_exactly, unfenced
from router_service.checks.schema_graph import Unsafe, read_graph

__all__ = ["Mismatch", "Schema"]

_LINEAR_PATTERNS = jsonschema_rs.RegexOptions(size_limit=16 * 1024 * 1024, dfa_size_limit=256 * 1024)
_MAX_FAULTS = 5


class Schema:
    """Building one raises a ValueError that names the field and the cause. Threads may share one."""

    def __init__(self, text: str, field: str) -> None:
        self._field = field
        document = json_text.parse(text, field)
        try:
            if not isinstance(document, dict | bool):
                raise Unsafe("is not a JSON Schema, which must be an object")
            parts = read_graph(document)
            self._validator = _compile(document)
            self._effort = Effort(parts)
        except Unsafe as cause:
            raise ValueError(f"{field} {cause}.") from None
        self._normaliser = Normaliser(parts[0])

    def conform(self, text: str) -> str:
        """JSON text that matches: the same text if nothing needed mending. Raises Mismatch."""
        text = unfenced(text)
        value = _parse(text)
        if not self._normaliser.would_mend(value):
            self._validate(value, text)
            return text
        try:
            return self._mended(text, defaults=True)
        except Mismatch:
            # A schema's default need not match the schema, and that is no fault of the data.
            return self._mended(text, defaults=False)

    def _mended(self, text: str, defaults: bool) -> str:
        exact = parse_exactly(text)
        if self._normaliser.mend(exact, defaults=defaults):
            text = dump_exactly(exact)
        self._validate(_parse(text), text)
        return text

    def _validate(self, value: Any, text: str) -> None:
        findable = self._effort.admit(value, len(text))
        if self._validator.is_valid(value):
            return
        summary = f"The data does not match {self._field}"
        if findable == "none":
            raise Mismatch(f"{summary}, and is too large to say where.")
        faults = [_closest(fault) for fault in self._faults(value, findable)]
        rule = f" at {_pointer(faults[0].schema_path)}" if faults else ""
        raise Mismatch(f"{summary}{rule}.", " ".join([f"{summary}.", *map(_describe, faults)]))

    def _faults(self, value: Any, findable: Findable) -> list[ValidationError]:
        if findable == "all":
            return list(islice(self._validator.iter_errors(value), _MAX_FAULTS))
        try:
            self._validator.validate(value)
        except ValidationError as fault:
            return [fault]
        return []


def _compile(document: dict[str, Any] | bool) -> jsonschema_rs.Validator:
    try:
        return jsonschema_rs.validator_for(
            document, offline=True, validate_formats=False, pattern_options=_LINEAR_PATTERNS, mask="the value"
        )
    except ValidationError as error:
        if error.kind.name == "format" and error.kind.value == "regex":
            raise Unsafe(
                f"has a pattern that is invalid, too costly or unsupported, {error.instance!r:.80}; "
                "patterns must match in linear time, so look-around and backreferences are refused"
            ) from None
        raise Unsafe(
            f"is not a JSON Schema: at {_pointer(error.instance_path)}, {error.message:.200}"
        ) from None
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        raise Unsafe(f"is not a JSON Schema: {' '.join(str(error).split()):.200}") from None


def _parse(text: str) -> Any:
    try:
        return json_text.parse(text, "The data")
    except ValueError as error:
        raise Mismatch(str(error), f"{error} Send one JSON value and nothing else.") from None


def _closest(fault: ValidationError) -> ValidationError:
    """Of a failed choice, the fault in the alternative that came nearest, if one had the right type."""
    while fault.kind.name in ("anyOf", "oneOf"):
        depth = len(fault.instance_path)
        near = [
            faults
            for faults in fault.kind.as_dict().get("context", ())
            if faults and not any(f.kind.name == "type" and len(f.instance_path) == depth for f in faults)
        ]
        if not near:
            break
        fault = min(near, key=lambda faults: (any(f.kind.name == "const" for f in faults), len(faults)))[0]
    return fault


def _describe(fault: ValidationError) -> str:
    message = fault.message
    if fault.kind.name in ("anyOf", "oneOf"):
        reasons = [faults[0].message for faults in fault.kind.as_dict().get("context", ())[:4] if faults]
        message = " and ".join(reasons) or message
    found = (
        "" if isinstance(fault.instance, dict | list) else f" (found {json_text.dump(fault.instance):.60})"
    )
    return f"At {_pointer(fault.instance_path)}: {message:.250}{found}."


def _pointer(path: list[str | int]) -> str:
    written = "".join(f"/{segment}" for segment in path)[:200]
    return "".join(each if each.isprintable() else "?" for each in written) or "the top level"
