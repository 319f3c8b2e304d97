"""The billing queue: file -> refund | look_up | hand_over."""

import csv
import re
from pathlib import Path

from langgraph.graph import START, StateGraph
from tickets import Ticket, as_queue, open_ticket, record_refund

from expert_sdk import expert, serve

with Path(__file__).with_name("invoices.csv").open(encoding="utf-8-sig") as file:
    INVOICES = {row["invoice"]: row for row in csv.DictReader(file)}
INVOICE = re.compile(r"(?:invoice|inv|bill|发票|账单)\D{0,9}?(\d+)", re.IGNORECASE)
REFUND = re.compile(r"refund|money back|退款|退钱", re.IGNORECASE)
# "Was it refunded?" and "do not refund it" must move no money.
NOT_AN_ORDER = re.compile(r"refunded|status|\b(not?|never|why|when|where)\b|n['’]t|[不别没]|了吗|进度", re.I)


def file_ticket(ticket: Ticket) -> Ticket:
    return {"number": open_ticket("billing", ticket)}


def invoice_of(ticket: Ticket) -> dict[str, str] | None:
    numbers = set(INVOICE.findall(ticket["text"]))
    return INVOICES.get(numbers.pop()) if len(numbers) == 1 else None


def choose(ticket: Ticket) -> str:
    if not invoice_of(ticket):
        return "hand_over"
    return (
        "refund" if REFUND.search(ticket["text"]) and not NOT_AN_ORDER.search(ticket["text"]) else "look_up"
    )


def refund(ticket: Ticket) -> Ticket:
    invoice = invoice_of(ticket)
    if invoice["status"] != "paid":
        return reply(ticket, "invoice {invoice} is unpaid, so there is nothing to refund.".format(**invoice))
    if not record_refund(invoice["invoice"], ticket["key"]):
        return reply(ticket, "invoice {invoice} has already been refunded.".format(**invoice))
    return reply(ticket, "refunded ${amount} for invoice {invoice} ({item}).".format(**invoice))


def look_up(ticket: Ticket) -> Ticket:
    return reply(
        ticket, "invoice {invoice} ({item}) is for ${amount}, {status}.".format(**invoice_of(ticket))
    )


def hand_over(ticket: Ticket) -> Ticket:
    return reply(ticket, "queued for the billing team, as it does not name one invoice in the ledger.")


def reply(ticket: Ticket, text: str) -> Ticket:
    return {"reply": f"Billing ticket {ticket['number']}: {text}"}


graph = StateGraph(Ticket)
for node in (file_ticket, refund, look_up, hand_over):
    graph.add_node(node)
graph.add_edge(START, "file_ticket")
graph.add_conditional_edges("file_ticket", choose, ["refund", "look_up", "hand_over"])

billing = expert(
    as_queue(graph.compile()),
    name="billing",
    description="Handles invoices, refunds, payments, subscriptions and duplicate charges.",
    examples=[
        "Refund invoice 1042",
        "Why was I charged twice?",
        "Has invoice 1043 been paid?",
        "I want my money back",
        "My card was declined",
        "Please send me a receipt",
        "How do I cancel my subscription?",
        "给发票1042退款",
        "为什么扣了我两次钱？",
        "这个月的账单金额不对",
    ],
    keywords=["chargeback", "direct debit"],
    latency_ms=50,
    idempotent=True,  # True only because its writes are keyed by task.key: see tickets.py.
)

if __name__ == "__main__":
    serve(billing)
