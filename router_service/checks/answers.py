"""An answer against its card's terms. The router and `expert-router check` both judge by this."""

import json
import re

from expert_sdk import json_text
from expert_sdk.card import AnswerRules
from expert_sdk.v1.expert_pb2 import Result
from router_service.checks.mismatch import Mismatch
from router_service.checks.normalise import split_at_fences
from router_service.checks.rules import check_rules
from router_service.checks.schemas import Schema

_ESCAPES = re.compile(r"(?:\\u[0-9a-fA-F]{4}|\\.)++")


def conform_answer(text: str, result: Result, schema: Schema | None, rules: AnswerRules | None) -> str:
    """Mends the result's data in place, and returns the text to pass on. Raises Mismatch."""
    if result.needs_input:  # A question is not held to an answer's terms, but for what it must not say.
        schema, rules = None, rules and AnswerRules(must_not_contain=rules.must_not_contain)
    if schema and result.data:
        result.data = schema.conform(result.data)
    elif schema:
        result.data = schema.conform(text)
        before, _, after = split_at_fences(text)
        text = f"{before}```json\n{result.data}\n```{after}" if (before + after).strip() else result.data
    elif result.data:
        try:
            json_text.parse(result.data, "The data")
        except ValueError as problem:
            raise Mismatch(str(problem)) from None
    if rules:
        data = _unescaped(result.data)
        beside = [result.summary, result.needs_input, *(need.text for need in result.needs)]
        if text in ("", result.data):
            check_rules(rules, data, beside)
        else:
            check_rules(rules, text, [data, *beside])
    return text


def _unescaped(data: str) -> str:
    """Valid JSON text, with its strings as the caller will read them."""
    return _ESCAPES.sub(lambda run: json.loads(f'"{run[0]}"'), data)
