"""The engineering queue, which also takes what nobody else does: assess -> urgent | routine."""

import re

from langgraph.graph import START, StateGraph
from tickets import Ticket, as_queue, open_ticket

from expert_sdk import expert, serve

# Chinese has no spaces, and about two characters to a word.
WORD = re.compile(r"[\u4e00-\u9fff]{1,2}|\w[^\s\u4e00-\u9fff]*")
MOST_WORDS_OF_A_ROUTINE_TICKET = 25


def assess(ticket: Ticket) -> Ticket:
    is_long = len(WORD.findall(ticket["text"])) > MOST_WORDS_OF_A_ROUTINE_TICKET
    return {"severity": "high" if is_long else "normal"}


def urgent(ticket: Ticket) -> Ticket:
    number = open_ticket("engineering-on-call", ticket)
    return {"number": number, "reply": f"Engineering ticket {number}: high severity, in the urgent queue."}


def routine(ticket: Ticket) -> Ticket:
    number = open_ticket("engineering", ticket)
    return {"number": number, "reply": f"Engineering ticket {number}: normal severity, in the backlog."}


graph = StateGraph(Ticket)
for node in (assess, urgent, routine):
    graph.add_node(node)
graph.add_edge(START, "assess")
graph.add_conditional_edges(
    "assess", lambda ticket: ticket["severity"], {"high": "urgent", "normal": "routine"}
)

engineering = expert(
    as_queue(graph.compile()),
    name="engineering",
    description="Handles bugs, crashes, errors, outages and slow pages.",
    examples=[
        "The app crashes when I upload a file",
        "The API returns a 500 error",
        "The dashboard is very slow today",
        "The site is down",
        "Signing in gives an error page",
        "Export to CSV is broken",
        "上传文件时应用崩溃了",
        "页面打不开，一直报错",
        "系统今天特别慢",
    ],
    fallback=True,
    latency_ms=50,
    idempotent=True,  # True only because its writes are keyed by task.key: see tickets.py.
)

if __name__ == "__main__":
    serve(engineering)
