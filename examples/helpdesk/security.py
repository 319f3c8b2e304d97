"""The security queue: assess -> contain | review."""

import re

from langgraph.graph import START, StateGraph
from tickets import Ticket, as_queue, open_ticket

from expert_sdk import expert, serve

# Signs that harm is under way, and what to do first.
FIRST_AID = {
    r"leak|expos|泄[露漏]": "revoke the exposed secret",
    r"hack|compromis|stole|unauthori[sz]ed|someone (else )?(has )?(logged|signed)|被盗|入侵": (
        "change the password and sign out everywhere"
    ),
    r"malware|ransom|virus|病毒|勒索": "take the machine off the network",
}


def first_aid(ticket: Ticket) -> list[str]:
    return [step for sign, step in FIRST_AID.items() if re.search(sign, ticket["text"], re.IGNORECASE)]


def assess(ticket: Ticket) -> Ticket:
    return {"severity": "high" if first_aid(ticket) else "normal"}


def contain(ticket: Ticket) -> Ticket:
    number, steps = open_ticket("security-incidents", ticket), ", then ".join(first_aid(ticket))
    return {"number": number, "reply": f"Security ticket {number}: opened as an incident. Now {steps}."}


def review(ticket: Ticket) -> Ticket:
    number = open_ticket("security", ticket)
    return {"number": number, "reply": f"Security ticket {number}: queued for review."}


graph = StateGraph(Ticket)
for node in (assess, contain, review):
    graph.add_node(node)
graph.add_edge(START, "assess")
graph.add_conditional_edges(
    "assess", lambda ticket: ticket["severity"], {"high": "contain", "normal": "review"}
)

security = expert(
    as_queue(graph.compile()),
    name="security",
    description="Handles phishing, hacked accounts, leaked passwords or keys, malware and vulnerabilities.",
    examples=[
        "I got a suspicious email asking for my password",
        "Someone else logged in to my account",
        "Our API key leaked in a public repository",
        "I found a vulnerability in your login page",
        "My laptop has a virus",
        "我收到一封钓鱼邮件",
        "我的账号被盗了",
        "我们的密钥泄露了",
    ],
    keywords=["hacked", "ransomware", "被盗"],
    latency_ms=50,
    idempotent=True,  # True only because its writes are keyed by task.key: see tickets.py.
)

if __name__ == "__main__":
    serve(security)
