import importlib
import sqlite3
from contextlib import closing

import pytest

from expert_sdk.testing import run_expert
from tests.examples.running import EXAMPLES, route, running


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    return tmp_path_factory.mktemp("helpdesk") / "tickets.db"


@pytest.fixture(scope="module")
def helpdesk(database):
    with running("helpdesk", HELPDESK_DB=str(database)) as client:
        yield client


@pytest.mark.parametrize(
    ("text", "queue"),
    [
        ("I need a copy of my latest invoice", "billing"),
        ("You billed my card two times this month", "billing"),
        ("我想申请退款", "billing"),
        ("The mobile app freezes on startup", "engineering"),
        ("The login page throws an error whenever I try to sign in", "engineering"),
        ("应用一打开就崩溃", "engineering"),
        ("I think my account was hacked", "security"),
        ("我的密码泄露了", "security"),
        ("Where is the nearest bakery?", "engineering"),
    ],
)
def test_a_ticket_lands_in_its_queue(helpdesk, database, text, queue):
    answer = helpdesk.ask(text)
    assert (answer.status, route(answer)) == ("completed", [queue])
    with closing(sqlite3.connect(database)) as tickets:
        [stored] = tickets.execute("SELECT queue, text FROM tickets WHERE id = ?", [answer.data["ticket"]])
    assert stored[0].startswith(queue)
    assert stored[1] == text


def test_an_invoice_is_refunded_once_and_only_when_asked(helpdesk):
    assert "is for $60.00" in helpdesk.ask("Please don't refund invoice 1041 yet").text
    assert "refunded $60.00" in helpdesk.ask("Please refund invoice 1041").text
    assert "already been refunded" in helpdesk.ask("Please refund invoice 1041").text
    assert "nothing to refund" in helpdesk.ask("Refund invoice 1043").text


@pytest.mark.parametrize(("words", "severity"), [(25, "normal"), (26, "high")])
def test_over_25_words_takes_the_urgent_branch(helpdesk, words, severity):
    report = (
        "Since this morning the export page shows an error for every user in our company "
        "whenever they try to download the weekly report as a spreadsheet"
    )
    answer = helpdesk.ask(" ".join(report.split()[:words]))
    assert (route(answer), answer.data["severity"]) == (["engineering"], severity)
    assert ("urgent" in answer.text) == (severity == "high")


def test_a_retry_opens_no_second_ticket_and_gets_the_same_answer(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES / "helpdesk")
    monkeypatch.delenv("HELPDESK_DB", raising=False)
    billing = importlib.import_module("billing").billing
    first, retry, other = (run_expert(billing, "Refund invoice 1044", key=key) for key in "aab")
    assert "refunded $1188.00" in first.text
    assert retry == first
    assert other.data["ticket"] != first.data["ticket"]
