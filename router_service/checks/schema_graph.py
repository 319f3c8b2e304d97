"""A JSON Schema as a graph of parts with its references resolved, refused if it is unsafe to build."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from urllib.parse import unquote

from router_service.checks.patterns import build_states

MAX_DEPTH = 128
MAX_EXPANDED_PARTS = 100_000
MAX_PARTS_ON_ONE_VALUE = 2_000
MAX_PATTERNS = 200
MAX_PATTERN_STATES = 6_000
MAX_STATES_IN_ALL = 20_000

# The keywords of all drafts that hold schemas, by what those are applied to.
SAME_VALUE = frozenset(
    {"$ref", "allOf", "anyOf", "oneOf", "not", "if", "then", "else", "dependentSchemas", "dependencies"}
)
MEMBERS = frozenset({"patternProperties", "additionalProperties", "unevaluatedProperties"})
ITEMS = frozenset({"items", "prefixItems", "additionalItems", "unevaluatedItems", "contains"})
_DEFINITIONS = frozenset({"$defs", "definitions"})
_BY_NAME = _DEFINITIONS | {"properties", "patternProperties", "dependentSchemas", "dependencies"}
_HOLDERS = (SAME_VALUE | MEMBERS | ITEMS | _BY_NAME | {"propertyNames"}) - {"$ref"}
# The validator checks only the parts that its draft knows of, and these keywords are read from all.
_TYPES: dict[str, Any] = dict.fromkeys(_BY_NAME - {"dependencies"}, dict)
_TYPES |= {"type": str | list, "enum": list, "pattern": str, "multipleOf": int | float}


class Unsafe(Exception):
    """What is wrong, as the end of a sentence about the schema."""


@dataclass(eq=False, slots=True)
class Part:
    """One subschema. Each link is a keyword, a name or position under it if any, and the part there."""

    keywords: dict[str, Any]
    links: list[tuple[str, str | int | None, "Part"]] = field(default_factory=list)

    def under(self, *keywords: str) -> list["Part"]:
        return [part for keyword, _, part in self.links if keyword in keywords]

    @property
    def patterns(self) -> list[str]:
        found = [self.keywords.get("pattern")]
        found += [name for keyword, name, _ in self.links if keyword == "patternProperties"]
        return [pattern for pattern in found if isinstance(pattern, str)]

    @property
    def passes(self) -> int:
        """How often the parts below may be run: finding what is unevaluated runs them again."""
        return 1 + ("unevaluatedProperties" in self.keywords) + ("unevaluatedItems" in self.keywords)


def read_graph(document: Any) -> list[Part]:
    """Every part, the root first. Raises Unsafe."""
    parts = [Part(document if isinstance(document, dict) else {})]
    known = {id(document): parts[0]}
    for part in parts:
        for keyword, name, schema in _subschemas(part.keywords, document):
            if id(schema) not in known:
                known[id(schema)] = Part(schema if isinstance(schema, dict) else {})
                parts.append(known[id(schema)])
            if keyword not in _DEFINITIONS:
                part.links.append((keyword, name, known[id(schema)]))
    if any(part.under("$ref") for part in parts):
        _refuse_inner_ids(document)
    _check_expansion(parts)
    _check_patterns({pattern for part in parts for pattern in part.patterns})
    return parts


def _subschemas(keywords: dict[str, Any], document: Any) -> Iterator[tuple[str, str | int | None, Any]]:
    for keyword, value in keywords.items():
        if keyword in ("$dynamicRef", "$recursiveRef"):
            raise Unsafe(f"uses {keyword}, which is not supported; use $ref")
        if not isinstance(value, _TYPES.get(keyword, object)):
            raise Unsafe(f"is not a JSON Schema: {keyword} cannot be {value!r:.80}")
        if keyword == "$ref" and isinstance(value, str):
            yield keyword, None, _resolve(value, document)
        elif keyword in _HOLDERS:
            held: Any = [(None, value)]
            if isinstance(value, list):
                held = enumerate(value)
            elif keyword in _BY_NAME and isinstance(value, dict):
                held = value.items()
            yield from ((keyword, name, schema) for name, schema in held if isinstance(schema, dict | bool))


def _resolve(reference: str, document: Any) -> Any:
    address, _, pointer = reference.partition("#")
    if address and address != document.get("$id"):
        raise Unsafe(f"has an external $ref, {reference!r:.80}; nothing is fetched, so put it under $defs")
    if pointer and not pointer.startswith("/"):
        raise Unsafe(f"has a $ref to an anchor, {reference!r:.80}; use a pointer such as '#/$defs/name'")
    target = document
    try:
        for segment in unquote(pointer).split("/")[1:]:
            name = segment.replace("~1", "/").replace("~0", "~")
            target = target[int(name) if isinstance(target, list) else name]
    except (LookupError, TypeError, ValueError):
        target = None
    if not isinstance(target, dict | bool):
        raise Unsafe(f"has a $ref that leads to no schema, {reference!r:.80}")
    return target


def _refuse_inner_ids(document: dict[str, Any]) -> None:
    """An inner id changes what a reference means, and the graph would no longer be what is run."""
    values = [(value, "draft-04" in str(document.get("$schema"))) for value in document.values()]
    for value, old in values:
        if isinstance(value, dict):
            old = old or "draft-04" in str(value.get("$schema"))
            for name in (value.get("$id"), value.get("id") if old else None):
                if isinstance(name, str) and not name.startswith("#"):
                    raise Unsafe("has both $ref and an $id below its top level; remove the inner $id")
            values += [(child, old) for child in value.values()]
        elif isinstance(value, list):
            values += [(child, old) for child in value]


class _Expansion(NamedTuple):
    size: int
    height: int
    is_recursive: bool


def _check_expansion(parts: list[Part]) -> None:
    """A schema may contain itself, as a tree does, if each round goes one level into the data."""
    on_one_value: dict[Part, _Expansion] = {}
    for part in parts:
        if _expand(part, on_one_value, [], same_value=True).size > MAX_PARTS_ON_ONE_VALUE:
            raise Unsafe(f"expands to more than {MAX_PARTS_ON_ONE_VALUE:,} subschemas for one value")
    if _expand(parts[0], {}, [], same_value=False).size > MAX_EXPANDED_PARTS:
        raise Unsafe(f"expands to more than {MAX_EXPANDED_PARTS:,} subschemas through its references")


def _expand(part: Part, done: dict[Part, _Expansion], path: list[Part], same_value: bool) -> _Expansion:
    """A part with its references written out. A recursive part is written out only once."""
    if same_value and part in path:
        raise Unsafe("has a cyclic $ref, which leads back to itself without going into the data")
    if part in path or (part in done and done[part].is_recursive):
        return _Expansion(1, 0, True)
    if part not in done and len(path) < MAX_DEPTH:
        inner = [*path, part]
        below = [
            _expand(child, done, inner, same_value)
            for keyword, _, child in part.links
            if keyword in SAME_VALUE or not same_value
        ]
        done[part] = _Expansion(
            1 + (part.passes if same_value else 1) * sum(each.size for each in below),
            1 + max((each.height for each in below), default=0),
            any(each.is_recursive for each in below),
        )
    if part not in done or done[part].height > MAX_DEPTH:
        raise Unsafe(f"is nested too deeply through its references; the limit is {MAX_DEPTH} levels")
    return done[part]


def _check_patterns(patterns: set[str]) -> None:
    if len(patterns) > MAX_PATTERNS:
        raise Unsafe(f"has {len(patterns):,} patterns; the limit is {MAX_PATTERNS}")
    advice = "use smaller counted repeats, and maxLength for a length"
    for pattern in sorted(patterns):
        if build_states(pattern) > MAX_PATTERN_STATES:
            raise Unsafe(f"has too costly a pattern, {pattern!r:.80}; {advice}")
    if sum(map(build_states, patterns)) > MAX_STATES_IN_ALL:
        raise Unsafe(f"has patterns that are too costly together; {advice}")
