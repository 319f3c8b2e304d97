"""Tickets, in SQLite. Set HELPDESK_DB to a file to keep them and share them between instances."""

import os
import sqlite3
import threading
from typing import Any, TypedDict

from expert_sdk import Result, Task, from_runnable

_lock = threading.Lock()
_database = sqlite3.connect(os.environ.get("HELPDESK_DB", ":memory:"), check_same_thread=False)
_database.executescript("""
    CREATE TABLE IF NOT EXISTS tickets (id INTEGER PRIMARY KEY, key TEXT UNIQUE, queue, severity, text);
    CREATE TABLE IF NOT EXISTS refunds (invoice TEXT PRIMARY KEY, key TEXT);
""")


class Ticket(TypedDict, total=False):
    """The state of each queue's graph."""

    text: str
    key: str
    severity: str
    number: int
    reply: str


def open_ticket(queue: str, ticket: Ticket) -> int:
    """A retry comes with the same `task.key`, so it finds its ticket and opens no second."""
    with _lock, _database:
        _database.execute(
            "INSERT OR IGNORE INTO tickets (key, queue, severity, text) VALUES (?, ?, ?, ?)",
            [ticket["key"], queue, ticket["severity"], ticket["text"]],
        )
        return _database.execute("SELECT id FROM tickets WHERE key = ?", [ticket["key"]]).fetchone()[0]


def record_refund(invoice: str, key: str) -> bool:
    """False when another request has refunded it. A retry of the same one gets the same answer as before."""
    with _lock, _database:
        _database.execute("INSERT OR IGNORE INTO refunds VALUES (?, ?)", [invoice, key])
        return _database.execute("SELECT key FROM refunds WHERE invoice = ?", [invoice]).fetchone()[0] == key


def as_queue(graph: Any) -> Any:
    """Says how a task enters a queue's graph, and how its last state becomes the answer."""

    def to_input(task: Task) -> Ticket:
        return {"text": task.text, "key": task.key, "severity": "normal"}

    def to_output(ticket: Ticket) -> Result:
        return Result(ticket["reply"], data={"ticket": ticket["number"], "severity": ticket["severity"]})

    return from_runnable(graph, to_input=to_input, to_output=to_output)
