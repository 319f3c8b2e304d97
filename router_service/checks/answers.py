"""An answer against its card's terms. The router and `expert-router check` both judge by this."""

from expert_sdk import json_text
from expert_sdk.card import AnswerRules
from expert_sdk.v1.expert_pb2 import Result
from router_service.checks.mismatch import Mismatch
from router_service.checks.normalise import split_at_fences
from router_service.checks.rules import check_rules
from router_service.checks.schemas import Schema


def conform_answer(text: str, result: Result, schema: Schema | None, rules: AnswerRules | None) -> str:
    """Mends the result's data in place, and returns the text to pass on. Raises Mismatch."""
    if result.needs_input:  # A question is not held to an answer's terms.
        schema = rules = None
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
        check_rules(rules, text)
    return text
