import json
import random
import socket
from typing import Annotated, Literal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, Field

from router_service.checks.schemas import Mismatch, Schema


class Card(BaseModel):
    kind: Literal["card"]
    last_digits: str = Field(pattern=r"^\d{4}$")


class Transfer(BaseModel):
    kind: Literal["transfer"]
    bank_name: str
    urgent: bool = False


class Line(BaseModel):
    unit_price: float
    count: int = 1


class Invoice(BaseModel):
    total: float = Field(ge=0)
    currency: str = "EUR"
    lines: list[Line] | None = None
    paid_by: Annotated[Card | Transfer, Field(discriminator="kind")] | None = None


class Folder(BaseModel):
    name: str
    folders: list["Folder"] = []


def schema(document):
    return Schema(json.dumps(document), "output_schema")


def mismatch(checker, value):
    with pytest.raises(Mismatch) as caught:
        checker.conform(value if isinstance(value, str) else json.dumps(value))
    return caught.value


def chain(length, link):
    parts = {f"d{n}": link({"$ref": f"#/$defs/d{n + 1}"}) for n in range(length)}
    return {"$ref": "#/$defs/d0", "$defs": parts | {f"d{length}": {"type": "string"}}}


INVOICE = schema(Invoice.model_json_schema())


def test_a_table_of_exact_figures_comes_back_byte_for_byte():
    text = (
        '{ "total": 1.50, "currency": "\\u20ac",\n "lines": null, "paid_by": null, "n": 9007199254740993 }\n'
    )
    assert INVOICE.conform(text) == text


def test_mending_keeps_every_figure_as_it_was_written():
    text = (
        '{"Total": 0.10000000000000000001, "LINES": [{"unitPrice": 1.50}, {"Unit Price": 1E3, "count": -0}]}'
    )
    assert INVOICE.conform(text) == (
        '{"total":0.10000000000000000001,"lines":[{"unit_price":1.50,"count":1},'
        '{"unit_price":1E3,"count":-0}],"currency":"EUR","paid_by":null}'
    )


@pytest.mark.parametrize(
    "wrapping",
    ["```json\n%s\n```", "```\r\n%s\r\n```\r\n", "Here:\n```JSON\n%s\n```\nDone.", "```%s```", "\ufeff%s"],
)
def test_a_code_fence_is_taken_off_and_one_inside_a_string_is_kept(wrapping):
    assert schema({"type": "object"}).conform(wrapping % '{"a": "```x```"}') == '{"a": "```x```"}'


def test_two_code_blocks_are_not_guessed_between():
    assert "not valid JSON" in mismatch(schema({}), "```json\n1\n```\nor\n```json\n2\n```").problem


def test_the_right_member_of_a_tagged_union_is_mended():
    mended = json.loads(INVOICE.conform('{"total": 1, "paid_by": {"Kind": "transfer", "BankName": "B"}}'))
    assert mended["paid_by"] == {"kind": "transfer", "bank_name": "B", "urgent": False}


def test_a_name_with_two_spellings_is_not_guessed():
    assert '"total" is a required property' in mismatch(INVOICE, {"Total": 1, "TOTAL": 2}).correction


def test_a_default_that_breaks_its_own_schema_is_left_out():
    checker = schema({"properties": {"note": {"type": "string", "default": None}}})
    assert checker.conform("{ }") == "{ }"


def test_defaults_cannot_make_a_small_answer_huge():
    checker = schema({"items": {"properties": {"note": {"default": "x" * 50_000}}}})
    text = json.dumps([{}] * 1_000)
    assert checker.conform(text) == text


def test_the_correction_names_each_fault_and_the_problem_quotes_none_of_the_data():
    fault = mismatch(INVOICE, {"total": -7731, "lines": [{"unit_price": "secret"}]})
    assert "At /total: the value is less than the minimum of 0 (found -7731)" in fault.correction
    assert 'At /lines/0/unit_price: the value is not of type "number"' in fault.correction
    assert "output_schema" in fault.problem
    assert "secret" not in fault.problem and "7731" not in fault.problem
    closed = mismatch(schema({"additionalProperties": False, "properties": {"a": {}}}), {"secret" * 5_000: 1})
    assert "secret" in closed.correction and len(closed.correction) <= 2_000
    assert "secret" not in closed.problem


def test_a_large_table_is_checked_and_its_one_bad_cell_found():
    columns = {"id": {"pattern": "^[0-9a-f]{32}$"}, "note": {"anyOf": [{"type": "string"}, {"type": "null"}]}}
    checker = schema({"items": {"properties": columns}, "uniqueItems": True})
    rows = [{"id": f"{n:032x}", "note": None} for n in range(50_000)]
    assert checker.conform(json.dumps(rows)) == json.dumps(rows)
    rows[40_000]["note"] = 5
    assert "At /40000/note" in mismatch(checker, rows).correction


def test_a_tree_may_refer_to_itself():
    checker = schema(Folder.model_json_schema())
    assert checker.conform('{"name":"a","folders":[{"Name":"b"}]}').endswith('[{"name":"b","folders":[]}]}')
    assert "/folders/0" in mismatch(checker, {"name": "a", "folders": [{}]}).correction


@pytest.mark.parametrize("text", ["NaN", "1e999", '"\\ud800"', "[" * 5_000, "9" * 5_000, '{"a":1,"a":2}', ""])
def test_text_that_is_not_portable_json_is_a_mismatch(text):
    assert mismatch(schema({}), text).problem.startswith("The data ")


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        ([], "not a JSON Schema"),
        ({"type": "strng"}, "not a JSON Schema: at /type"),
        ({"$ref": "#"}, "cyclic"),
        ({"$ref": "#/$defs/a", "$defs": {"a": {"anyOf": [{"not": {"$ref": "#/$defs/a"}}]}}}, "cyclic"),
        ({"$ref": "#/$defs/a", "$defs": {"a": {}, "b": {"$ref": "#/$defs/b"}}}, "cyclic"),
        ({"$ref": "#/$defs/absent"}, "leads to no schema"),
        ({"$ref": "#name"}, "anchor"),
        ({"$dynamicRef": "#a"}, "not supported"),
        ({"items": {"$id": "inner", "$ref": "#"}}, "inner \\$id"),
        (chain(40, lambda ref: {"anyOf": [ref, dict(ref)]}), "expands"),
        (chain(30, lambda ref: {"properties": {"a": ref, "b": dict(ref)}}), "expands"),
        (chain(30, lambda ref: ref | {"unevaluatedProperties": False}), "expands"),
        (chain(1_000, lambda ref: ref), "too deeply"),
        ({"pattern": "((a{100}){100}){100}"}, "too costly a pattern"),
        ({"patternProperties": {"a{1,99999999999999}": {}}}, "too costly a pattern"),
        ({"anyOf": [{"pattern": f"{n}a{{4000}}"} for n in range(9)]}, "too costly together"),
        ({"pattern": "(?i)[" + r"\p{Any}" * 30 + "]"}, "too costly a pattern"),
        ({"pattern": r"(a)\1"}, "unsupported"),
        ({"pattern": "^(?!a)"}, "unsupported"),
        ({"pattern": "("}, "invalid"),
        (
            {"items": {"$schema": "http://json-schema.org/draft-07/schema#", "pattern": "(?=a)"}},
            "unsupported",
        ),
    ],
)
def test_an_unsafe_schema_is_refused_with_its_cause(document, cause):
    with pytest.raises(ValueError, match=f"^output_schema .*{cause}"):
        schema(document)


def test_a_schema_that_is_not_json_is_refused():
    with pytest.raises(ValueError, match=r"^input_schema is not valid JSON"):
        Schema("{'type': 'object'}", "input_schema")


def test_nothing_is_fetched_or_read(tmp_path):
    file = tmp_path / "schema.json"
    file.write_text('{"const": "private"}')
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        for address in (file.as_uri(), f"http://127.0.0.1:{listener.getsockname()[1]}/s.json"):
            for document in ({"$ref": address}, {"$defs": {"a": {"$ref": address}}}, {"$schema": address}):
                with pytest.raises(ValueError, match="output_schema") as caught:
                    schema(document)
                assert "private" not in str(caught.value)
        with pytest.raises(BlockingIOError):
            listener.accept()


@pytest.mark.parametrize("pattern", [r"^[\p{L} '-]{1,255}$", r"(?i)^[^@\s]+$", r"^.{1,2000}$"])
def test_everyday_patterns_are_accepted(pattern):
    assert schema({"pattern": pattern}).conform('"Zoé"') == '"Zoé"'


def test_a_pattern_that_would_backtrack_for_ever_just_fails():
    assert "pattern" in mismatch(schema({"pattern": "^(a+)+$"}), json.dumps("a" * 10_000 + "!")).problem


@pytest.mark.parametrize(
    ("document", "value"),
    [
        ({"allOf": [{"items": {"$ref": "#"}}, {"items": {"$ref": "#"}}]}, json.loads("[" * 60 + "]" * 60)),
        ({"contains": {"$ref": "#"}, "unevaluatedItems": False}, json.loads("[" * 60 + "1" + "]" * 60)),
        ({"uniqueItems": True}, [2**200 + n for n in range(20_000)]),
        ({"items": {"enum": [[n] for n in range(5_000)]}}, [[4_999]] * 50_000),
        ({"pattern": "a[ab]{2000}c"}, "".join(random.Random(1).choices("ab", k=500_000))),
        ({"items": {"allOf": [{"minimum": n} for n in range(1_000)]}}, [1_000] * 200_000),
    ],
    ids=["fan-out", "unevaluated", "unique", "enum", "pattern", "wide"],
)
def test_data_that_would_stall_the_validator_is_refused_before_it_runs(document, value):
    assert "too long to check" in mismatch(schema(document), json.dumps(value)).problem


@pytest.mark.parametrize(
    ("branches", "value"),
    [
        ([{"items": {"type": "string"}}] * 20, [1] * 20_000),
        ([{"items": {"required": [str(n) for n in range(8_000)]}}, {"type": "null"}], [{}] * 300),
    ],
    ids=["rows", "required"],
)
def test_millions_of_faults_are_not_listed(branches, value):
    assert "too large to say where" in mismatch(schema({"anyOf": branches}), value).problem


def test_many_models_may_refer_to_one_another():
    fields = {name: {"$ref": f"#/$defs/{name}"} for name in "abcdefghijklmnopqrst"}
    checker = schema({"$ref": "#/$defs/a", "$defs": {name: {"properties": fields} for name in fields}})
    assert checker.conform('{"b": {"C": {}}}') == '{"b":{"c":{}}}'


NAMES = st.sampled_from(["a", "A", "b", "kind"])
LEAVES = st.none() | st.booleans() | st.integers(-2, 3) | st.floats(-9, 9) | NAMES
VALUES = st.recursive(LEAVES, lambda v: st.lists(v, max_size=3) | st.dictionaries(NAMES, v), max_leaves=8)
KEYWORDS = (
    "$ref $id $schema $defs type enum const default properties patternProperties additionalProperties items "
    "prefixItems allOf anyOf oneOf not if then required pattern multipleOf uniqueItems dependencies "
    "unevaluatedProperties propertyNames minimum"
)
DOCUMENTS = st.recursive(
    LEAVES | st.sampled_from(["#", "#/$defs/a", "#/default", "#/enum/0", "object", "array", "^a{2}"]),
    lambda d: (
        st.lists(d, max_size=2) | st.dictionaries(st.sampled_from(KEYWORDS.split()) | NAMES, d, max_size=4)
    ),
    max_leaves=12,
)


@settings(max_examples=400, deadline=None, derandomize=True, database=None)
@given(DOCUMENTS, VALUES)
def test_any_schema_and_data_give_a_result_or_a_named_error(document, value):
    try:
        checker = schema(document)
    except ValueError as error:
        assert str(error).startswith("output_schema ")
        return
    try:
        json.loads(checker.conform(json.dumps(value)))
    except Mismatch as fault:
        assert fault.problem and fault.correction
