"""The fallback: chats, and answers from a folder of notes. Set ASSISTANT_NOTES to use your own."""

import math
import os
import re
from collections import Counter
from collections.abc import AsyncIterator
from pathlib import Path

from langchain_core.messages import SystemMessage
from model import chat_model

from expert_sdk import Result, Task, expert, serve
from expert_sdk.runnables import messages_of

NOTES = Path(os.environ.get("ASSISTANT_NOTES") or Path(__file__).with_name("notes"))
BRIEF = "Answer briefly, in the user's language. Use these notes if they help. If you do not know, say so."


def words(text: str) -> set[str]:
    """The stems of longer English words, and each pair of neighbouring Chinese characters."""
    stems = {word.removesuffix("s")[:6] for word in re.findall("[a-z0-9]{4,}", text.lower())}
    return stems | set(re.findall("(?=([\u4e00-\u9fff]{2}))", text))


PARAGRAPHS = [
    (path.name, paragraph.strip(), words(paragraph))
    for path in sorted(NOTES.glob("*.md"))
    for paragraph in path.read_text(encoding="utf-8-sig").split("\n\n")
]
if not PARAGRAPHS:
    raise SystemExit(f"There are no .md files in {NOTES}.")
FREQUENCY = Counter(word for _, _, its_words in PARAGRAPHS for word in its_words)
model = chat_model()


def retrieve(question: str) -> list[tuple[str, str]]:
    """The three paragraphs that share the most with the question. Rare words count for more."""
    asked = words(question)
    scored = [
        (sum(math.log(1 + len(PARAGRAPHS) / FREQUENCY[word]) for word in asked & its_words), name, paragraph)
        for name, paragraph, its_words in PARAGRAPHS
    ]
    return [(name, paragraph) for score, name, paragraph in sorted(scored, reverse=True)[:3] if score]


@expert(
    examples=[
        "Hello, what can you do?",
        "What do my notes say about travel expenses?",
        "When are releases made?",
        "What is our policy on working from home?",
        "你好，你能做什么？",
    ],
    fallback=True,
    cost_level=2,
    latency_ms=2_000,
    idempotent=True,
)
async def chat(task: Task) -> AsyncIterator[str | Result]:
    """Chats, and answers questions from the team's notes."""
    found = retrieve(task.text)
    notes = "".join(f"\n\n[{name}] {paragraph}" for name, paragraph in found)
    async for piece in model.astream([SystemMessage(BRIEF + notes), *messages_of(task)]):
        yield piece.text
    yield Result(data={"sources": sorted({name for name, _ in found})})


if __name__ == "__main__":
    serve(chat)
