"""Reads a cards file and a cases file. A mistake is named by its place in the file."""

import csv
import io
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from expert_sdk.card import Card
from expert_sdk.task import Turn
from expert_sdk.wire import MAX_TURNS
from router_service.errors import SetupError

_DELIMITERS = ",;\t|"
_COLUMNS = {
    "text": ("text", "request", "utterance", "query"),
    "experts": ("experts", "expert", "capabilities", "capability", "label", "intent"),
    "tag": ("tag",),
    "history": ("history",),
}
_HEADINGS = {heading: column for column, headings in _COLUMNS.items() for heading in headings}
_LABEL = re.compile(r"""[^\s,;|，；、+\[\]"']+""")


@dataclass(frozen=True, slots=True)
class Case:
    line: int
    text: str
    experts: tuple[str, ...]  # names of experts or capabilities; empty when out of scope
    tag: str = ""
    history: tuple[Turn, ...] = ()


def read_cards(path: Path) -> list[Card]:
    try:
        entries = json.loads(_read(path))
    except json.JSONDecodeError as error:
        raise SetupError(f"{path} line {error.lineno}: not JSON ({error.msg}).") from None
    if not isinstance(entries, list) or not entries:
        raise SetupError(f"{path} must hold a list of one or more cards.")
    cards = []
    for number, entry in enumerate(entries, 1):
        try:
            cards.append(_card(entry))
        except (TypeError, ValueError) as error:
            raise SetupError(f"{path} card {number}: {error}") from None
    return cards


def read_cases(path: Path) -> list[Case]:
    """From JSON Lines, or from a table with a text column and an experts column."""
    content = _read(path)
    is_json = path.suffix.lower() in (".jsonl", ".ndjson", ".json") or content.lstrip().startswith("{")
    cases = []
    for line, entry in (_json_lines if is_json else _table_rows)(content, path):
        try:
            cases.append(_case(line, entry))
        except ValueError as error:
            raise SetupError(f"{path} line {line}: {error}") from None
    if not cases:
        raise SetupError(f"{path} has no cases.")
    return cases


def _read(path: Path) -> str:
    try:
        content = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise SetupError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        content = "\0"
    if "\0" in content:
        raise SetupError(f'{path} is not UTF-8 text. Save it as UTF-8 (in a spreadsheet, as "CSV UTF-8").')
    return content


def _card(entry: object) -> Card:
    if not isinstance(entry, dict):
        raise ValueError("a card must be an object.")
    if unknown := sorted(entry.keys() - {field.name for field in fields(Card)}):
        raise ValueError(f"a card has no field {unknown[0]!r}.")
    values: dict[str, Any] = {"name": "", "description": ""} | entry
    return Card(**values)


def _json_lines(content: str, path: Path) -> Iterator[tuple[int, object]]:
    for line, text in enumerate(content.split("\n"), 1):
        if text.strip():
            try:
                yield line, json.loads(text)
            except json.JSONDecodeError as error:
                raise SetupError(
                    f"{path} line {line}: not JSON ({error.msg}). Put one case on each line."
                ) from None


def _table_rows(content: str, path: Path) -> Iterator[tuple[int, object]]:
    csv.field_size_limit(max(len(content), csv.field_size_limit()))
    lines = io.StringIO(content).readlines()
    above, delimiter, columns = _header(lines, path)
    rows = csv.reader(lines[above:], delimiter=delimiter, skipinitialspace=True)
    line = above + 1
    for row in rows:
        if any(cell.strip() for cell in row[len(columns) :]):
            raise SetupError(
                f"{path} line {line}: more cells than headings. Quote a text that holds {delimiter!r}."
            )
        cells = {column: cell.strip() for column, cell in zip(columns, row, strict=False) if column}
        if any(cells.values()) and _HEADINGS.get(cells.get("experts", "").lower()) != "experts":
            yield line, cells
        line = above + rows.line_num + 1


def _header(lines: list[str], path: Path) -> tuple[int, str, list[str]]:
    """The header's line, which may follow a title; its delimiter; and the meaning of each column."""
    for number, line in enumerate(lines[:20], 1):
        for delimiter in _DELIMITERS:
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            columns = [_HEADINGS.get(cell.strip().lower(), "") for cell in cells]
            if {"text", "experts"} <= set(columns):
                if twice := [column for column in _COLUMNS if columns.count(column) > 1]:
                    raise SetupError(f"{path} line {number}: two columns could be {twice[0]}. Rename one.")
                return number, delimiter, columns
    raise SetupError(
        f"{path} needs a header row with the columns text and experts, or one JSON object a line."
    )


def _case(line: int, entry: object) -> Case:
    if not isinstance(entry, dict):
        raise ValueError("a case must be an object with text and experts.")
    text = entry.get("text")
    if not isinstance(text, str) or not text.strip():
        raise ValueError("text is missing or empty.")
    if "experts" not in entry:
        raise ValueError("experts is missing. Leave it empty if no expert should take the request.")
    experts = entry["experts"] or []
    if isinstance(experts, str):
        experts = _LABEL.findall(experts)
    if not isinstance(experts, list) or not all(isinstance(each, str) for each in experts):
        raise ValueError("experts must be a list of names.")
    history = _history(entry.get("history") or [])
    return Case(
        line, text, tuple(each.strip() for each in experts), str(entry.get("tag") or "").strip(), history
    )


def _history(turns: Any) -> tuple[Turn, ...]:
    try:
        history = [
            Turn(
                **{key: turn.get(key) or "" for key in ("text", "answer", "expert", "capability")},
                needs_input=bool(turn.get("needs_input")),
            )
            for turn in (json.loads(turns) if isinstance(turns, str) else turns)
        ]
        if all(
            isinstance(value, str) for t in history for value in (t.text, t.answer, t.expert, t.capability)
        ):
            return tuple(history[-MAX_TURNS:])
    except (AttributeError, TypeError, ValueError):
        pass
    raise ValueError("history must be a list of objects whose text, expert and answer are texts.")
