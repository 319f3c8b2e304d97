"""The writer: drafts an email or a note from what other experts found, a paragraph at a time."""

import json
import re
from collections.abc import Iterator

from language import is_chinese

from expert_sdk import Finding, Result, Task, expert, serve

EMAIL = re.compile(r"mail|letter|message|邮件|封信|写信", re.IGNORECASE)
READER = re.compile(
    r"\b(?:to|for|email) (?:the|our|my) (?P<english>[\w -]{1,40}?)"
    r"(?= (?:about|on|with|that|saying|to|an?|the)\b|[,.?!]|$)"
    r"|给(?P<chinese>\w{1,12}?)(?:[写发起草拟]|的|[，。]|$)",
    re.IGNORECASE,
)
MATTER = re.compile(
    r"(?:\bsaying(?: that)?|\bto say(?: that)?|告诉\w{1,2}?[们，]|[，]说)\s*(.+)", re.I | re.S
)


@expert(
    examples=[
        "Draft an email to the regional manager about it",
        "Write a short note",
        "Write this up as a brief report",
        "Put that in a memo for the team",
        "Compose a message to the supplier with these findings",
        "Email the finance team a summary",
        "Write a letter to our reseller saying that prices stay the same",
        "给区域经理写一封邮件",
        "写一份简短的说明",
        "把结果整理成一份报告",
        "起草一封邮件发给供应商",
        "给团队写个备忘录",
    ],
    latency_ms=20,
    idempotent=True,
)
def writer(task: Task) -> Iterator[str | Result]:
    """Drafts an email, a note, a memo or a short report from what has been found."""
    chinese = is_chinese(task.request)
    findings = task.findings or material_without_findings(task)
    if not findings:
        yield Result(needs_input="要写些什么内容？" if chinese else "What should it say?")
        return
    topics = [
        found.data["topic"] for found in findings if isinstance(found.data, dict) and "topic" in found.data
    ]
    topic = topics[0] if topics else "情况说明" if chinese else "An update"
    brief = f"{task.history[-1].text}. {task.text}" if answers_my_question(task) else task.text
    opening, closing = frame(brief, topic, chinese)
    yield opening
    for finding in findings:
        yield f"\n\n{finding.text or json.dumps(finding.data, ensure_ascii=False)}"
    yield closing


def answers_my_question(task: Task) -> bool:
    return bool(task.history) and task.history[-1].needs_input and task.history[-1].expert == "writer"


def material_without_findings(task: Task) -> list[Finding]:
    """What the request says to write, or else the conversation's last answer."""
    if answers_my_question(task):
        return [Finding(text=task.text)]
    if matter := MATTER.search(task.text):
        return [Finding(text=matter[1][0].upper() + matter[1][1:])]
    earlier = [turn for turn in task.history if turn.answer and turn.expert not in ("", "writer")]
    return [Finding(text=turn.answer) for turn in earlier[-1:]]


def frame(brief: str, topic: str, chinese: bool) -> tuple[str, str]:
    if not EMAIL.search(brief):
        return (f"简报：{topic}" if chinese else f"Note: {topic}"), ""
    reader = found["english"] or found["chinese"] if (found := READER.search(brief)) else ""
    if chinese:
        return f"主题：{topic}\n\n{reader or '各位同事'}，您好：", "\n\n如有疑问，请随时联系。"
    return f"Subject: {topic}\n\nDear {reader or 'colleagues'},", "\n\nKind regards"


if __name__ == "__main__":
    serve(writer)
