"""The documents expert: finds clauses in the sample contracts and notes, with SQLite's full-text search."""

import re
import sqlite3
from contextlib import closing
from pathlib import Path

from language import HAN, is_chinese

from expert_sdk import Result, Task, expert, serve

# Words that say how something is asked for, not what.
FILLER = re.compile(
    r"\b(a|an|the|of|in|on|to|for|and|or|is|are|it|its|we|our|us|i|me|my|do|does|can|if|what|which|how|when|"
    r"about|with|any|there|have|find|look|up|search|show|check|says?|clauses?|sections?|notes?|documents?|"
    r"contracts?|agreements?)\b|合同|协议|条款|记录|查找|关于|我们|可以|什么|一下",
    re.IGNORECASE,
)


@expert(
    examples=[
        "Find the termination clause in the supply agreement",
        "What does the contract say about late delivery?",
        "What are the payment terms?",
        "How long is the warranty?",
        "Is our liability capped?",
        "When does the reseller agreement renew?",
        "Search the quality notes for packaging problems",
        "查找供货协议里的终止条款",
        "合同对延迟交货是怎么规定的？",
        "保修期有多长？",
        "经销协议里的折扣是多少？",
        "查一下质量记录里的包装问题",
    ],
    keywords=["clause", "条款"],
    latency_ms=20,
    idempotent=True,
)
def documents(task: Task) -> Result:
    """Finds and quotes clauses in our contracts and agreements, and passages in our internal notes."""
    chinese = is_chinese(task.request)
    found = search(task.text, read_sections(chinese))
    if not found:
        return Result(
            "合同和记录中没有相关内容。" if chinese else "Nothing in the contracts or notes matches."
        )
    quote = "《{}》{}：{}" if chinese else "{}, {}: {}"
    topic = found[0][1].lstrip("0123456789. ")
    return Result("\n".join(quote.format(*section) for section in found), data={"topic": topic})


def read_sections(chinese: bool) -> list[tuple[str, str, str]]:
    """Each section's document title, heading and text."""
    sections = []
    for path in sorted(Path(__file__).parent.glob("*/*.md")):
        title, *parts = path.read_text(encoding="utf-8-sig").split("\n## ")
        if is_chinese(title) == chinese:
            for part in parts:
                heading, _, text = part.partition("\n")
                sections.append((title.strip("# \n"), heading, text.strip()))
    return sections


def search(question: str, sections: list[tuple[str, str, str]]) -> list[tuple[str, str, str]]:
    query = " OR ".join(f'"{term}"' for term in list(dict.fromkeys(terms(FILLER.sub(" ", question))))[:100])
    if not query:
        return []
    with closing(sqlite3.connect(":memory:")) as index:
        index.execute("CREATE VIRTUAL TABLE sections USING fts5(title, heading, text, tokenize=porter)")
        indexed = [[" ".join(terms(part)) for part in section] for section in sections]
        index.executemany("INSERT INTO sections VALUES (?, ?, ?)", indexed)
        # A title helps to rank, but a section must match by its own words.
        hits = index.execute(
            "SELECT rowid - 1, -bm25(sections, 2, 5, 1) AS score FROM sections(?) "
            "WHERE +rowid IN (SELECT rowid FROM sections(?)) ORDER BY score DESC LIMIT 2",
            [query, f"{{heading text}}: ({query})"],
        ).fetchall()
    return [sections[position] for position, score in hits if score >= 0.9 * hits[0][1]]


def terms(text: str) -> list[str]:
    """English words, and each pair of neighbouring Chinese characters."""
    return re.findall("[a-z0-9]+", text.lower()) + re.findall(f"(?=([{HAN}]{{2}}))", text)


if __name__ == "__main__":
    serve(documents)
