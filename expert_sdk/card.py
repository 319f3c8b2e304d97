"""What an expert declares about itself. The SDK and the router both check a card by building one."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

from expert_sdk.v1 import card_pb2

NAME = re.compile(r"[\w.-]{1,64}")
NAME_RULE = "1 to 64 letters, digits, '_', '-' or '.'"
MAX_EXAMPLE_CHARS = 2_000
MAX_SCHEMA_BYTES = 64 * 1024
_VERSION = re.compile(r"[\w.+-]{1,64}", re.ASCII)


@dataclass(frozen=True, slots=True)
class AnswerRules:
    """Checks on an expert's text, or on its data when it has no text. Phrases match without regard to case."""

    must_contain: Sequence[str] = ()
    must_not_contain: Sequence[str] = ()
    min_chars: int = 0
    max_chars: int = 0
    judge: str = ""

    def __post_init__(self) -> None:
        for phrases in ("must_contain", "must_not_contain"):
            _freeze_texts(self, phrases, most=200, longest=100)
        for bound in ("min_chars", "max_chars"):
            _check_number(self, bound, 0, 2**32 - 1)
        _check_text("judge", self.judge, longest=4_000)


@dataclass(frozen=True, slots=True)
class Card:
    """Building one checks it, and raises a ValueError that names the field and its limit.

    Lists are kept as tuples and schemas as JSON text, so a card can be hashed.
    """

    name: str
    description: str
    version: str = "1"
    capability: str = ""
    examples: Sequence[str] = ()
    counter_examples: Sequence[str] = ()
    keywords: Sequence[str] = ()
    cost_level: int = 1
    latency_ms: int = 1_000
    input_schema: str | Mapping[str, Any] = ""
    output_schema: str | Mapping[str, Any] = ""
    idempotent: bool = False
    requires_approval: bool = False
    fallback: bool = False
    max_concurrency: int = 0
    answer_rules: AnswerRules | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "capability", self.capability or self.name)
        if isinstance(self.answer_rules, Mapping):
            object.__setattr__(self, "answer_rules", AnswerRules(**self.answer_rules))
        if not isinstance(self.answer_rules, AnswerRules | None):
            raise ValueError("answer_rules must be an AnswerRules, or a dict of its fields.")
        for name in ("name", "capability"):
            _check_spelling(self, name, NAME, NAME_RULE)
        _check_spelling(
            self, "version", _VERSION, "a string of 1 to 64 letters, digits, '_', '-', '+' or '.'"
        )
        _check_text("description", self.description, longest=4_000)
        if not self.description.strip():
            raise ValueError("description is empty. Requests are matched against it, so say what it does.")
        for examples in ("examples", "counter_examples"):
            _freeze_texts(self, examples, most=1_000, longest=MAX_EXAMPLE_CHARS)
        _freeze_texts(self, "keywords", most=200, longest=100)
        _check_number(self, "cost_level", 1, 5)
        _check_number(self, "latency_ms", 1, 3_600_000)
        _check_number(self, "max_concurrency", 0, 100_000)
        for schema in ("input_schema", "output_schema"):
            _freeze_schema(self, schema)
        for flag in ("idempotent", "requires_approval", "fallback"):
            if not isinstance(getattr(self, flag), bool):
                raise ValueError(f"{flag} must be true or false.")

    def to_proto(self) -> card_pb2.Card:
        values = _values(self, Card)
        if self.answer_rules:
            values["answer_rules"] = _values(self.answer_rules, AnswerRules)
        return card_pb2.Card(**values)

    @classmethod
    def from_proto(cls, message: card_pb2.Card) -> Self:
        values: dict[str, Any] = {"name": "", "description": ""}
        values |= {field.name: value for field, value in message.ListFields()}
        if "answer_rules" in values:
            values["answer_rules"] = _values(message.answer_rules, AnswerRules)
        return cls(**values)


def _values(source: object, shape: type[Card | AnswerRules]) -> dict[str, Any]:
    return {field.name: getattr(source, field.name) for field in fields(shape)}


def _check_spelling(owner: object, field: str, pattern: re.Pattern[str], rule: str) -> None:
    value = getattr(owner, field)
    if not isinstance(value, str) or not pattern.fullmatch(value):
        raise ValueError(f"{field} must be {rule}, not {value!r:.80}.")


def _check_text(field: str, value: object, longest: int) -> None:
    if not isinstance(value, str):
        raise ValueError(f"{field} must be text, not {type(value).__name__}.")
    if len(value) > longest:
        raise ValueError(f"{field} has {len(value):,} characters; the limit is {longest:,}.")
    try:
        value.encode()
    except UnicodeError:
        raise ValueError(f"{field} holds a lone surrogate, which is not Unicode text.") from None


def _check_number(owner: object, field: str, low: int, high: int) -> None:
    value = getattr(owner, field)
    if type(value) is not int or not low <= value <= high:
        raise ValueError(f"{field} must be a whole number from {low} to {high:,}, not {value!r:.80}.")


def _freeze_texts(owner: object, field: str, most: int, longest: int) -> None:
    texts = getattr(owner, field)
    if isinstance(texts, str) or not isinstance(texts, Sequence):
        raise ValueError(f"{field} must be a list of texts, not {type(texts).__name__}.")
    if len(texts) > most:
        raise ValueError(f"{field} has {len(texts):,} entries; the limit is {most:,}.")
    for position, text in enumerate(texts):
        _check_text(f"{field}[{position}]", text, longest)
        if not text.strip():
            raise ValueError(f"{field}[{position}] is empty.")
    object.__setattr__(owner, field, tuple(texts))


def _freeze_schema(owner: object, field: str) -> None:
    schema = getattr(owner, field)
    if isinstance(schema, Mapping):
        schema = json.dumps(dict(schema), ensure_ascii=False)
    if not isinstance(schema, str):
        raise ValueError(f"{field} must be a JSON Schema, as a dict or as JSON text.")
    if (size := len(schema.encode())) > MAX_SCHEMA_BYTES:
        raise ValueError(f"{field} has {size:,} bytes; the limit is {MAX_SCHEMA_BYTES:,}.")
    object.__setattr__(owner, field, schema)
