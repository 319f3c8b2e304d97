"""A plan as a Mermaid flowchart."""

from collections.abc import Sequence

from expert_sdk.v1.run_pb2 import Step

_MAX_LABEL_CHARS = 80


def to_mermaid(steps: Sequence[Step]) -> str:
    """Nodes are named by position, so nothing that a user wrote stands outside a label."""
    nodes = {step.id: f"n{position}" for position, step in enumerate(steps, 1)}
    lines = ["flowchart TD"]
    for position, step in enumerate(steps, 1):
        who = step.expert or step.named_expert or step.capability or "no expert"
        lines.append(f'    n{position}["{_label(step.id)} · {_label(who)}<br/>{_label(step.task)}"]')
    for position, step in enumerate(steps, 1):
        lines += [f"    {nodes[name]} --> n{position}" for name in dict.fromkeys(step.after) if name in nodes]
    return "\n".join(lines)


def _label(text: str) -> str:
    """Every mark that Mermaid, Markdown, HTML or a terminal could act on becomes an entity or a space."""
    line = " ".join("".join(each if each.isprintable() else " " for each in text[:1_000]).split())
    if len(line) > _MAX_LABEL_CHARS:
        line = line[: _MAX_LABEL_CHARS - 1] + "…"
    return "".join(each if _is_plain(each) else f"#{ord(each)};" for each in line)


def _is_plain(character: str) -> bool:
    # Mermaid itself writes entities with "ﬂ°" and "¶ß" while it parses.
    return character.isalnum() or character in " .,?'-/" or not (character.isascii() or character in "°¶")
