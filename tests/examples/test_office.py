import importlib
import sqlite3
from contextlib import closing
from datetime import date, timedelta

import pytest

from examples.office.periods import find_periods
from expert_sdk import Finding
from expert_sdk.testing import run_expert
from tests.examples.running import EXAMPLES, route, running

TODAY = date.today()
LAST_MONTH = f"{TODAY.replace(day=1) - timedelta(1):%Y-%m}"
Q3_YEAR = TODAY.year - (TODAY.month < 7)
Q3 = f"month IN ('{Q3_YEAR}-07', '{Q3_YEAR}-08', '{Q3_YEAR}-09')"


@pytest.fixture(scope="module")
def office():
    with running("office") as client:
        yield client


def true_figure(column, condition):
    with closing(sqlite3.connect(":memory:")) as database:
        database.executescript((EXAMPLES / "office/sales.sql").read_text())
        [(figure,)] = database.execute(f"SELECT sum({column}) FROM sales WHERE {condition}")
    assert figure > 0
    return f"{figure:,}"


@pytest.mark.parametrize(
    ("text", "greeting"),
    [
        ("Look up Q3 sales, then draft an email to the regional manager about it", "Dear regional manager"),
        ("Get third quarter revenue and email the finance team a summary", "Dear finance team"),
        ("查一下第三季度的销售额，然后给区域经理写一封邮件", "区域经理，您好"),
        ("查询Q3销售数据，并起草一封邮件给区域经理", "区域经理，您好"),
    ],
)
def test_an_email_has_the_true_figures(office, text, greeting):
    answer = office.ask(text)
    assert (answer.status, answer.tier, route(answer)) == ("completed", "high", ["data", "writer"])
    email = answer.steps[1].text
    assert greeting in email
    assert true_figure("revenue", Q3) in email
    assert true_figure("revenue", f"{Q3} AND region = 'west'") in email


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("why did returns rise last month? write a short note", "power adapter"),
        ("上个月退货为什么增加了？写一份简短的说明", "电源适配器"),
    ],
)
def test_a_hint_brings_in_the_documents_before_the_writer(office, text, cause):
    answer = office.ask(text)
    steps = sorted(answer.steps, key=lambda step: step.attempts[0].start_time)
    assert (answer.status, [step.expert for step in steps]) == ("completed", ["data", "documents", "writer"])
    assert cause in steps[2].text
    assert true_figure("returned", f"month = '{LAST_MONTH}'") in steps[2].text


def test_figures_are_narrowed_by_region_and_product(office):
    answer = office.ask("How many lamps did the east region sell last month?")
    assert (answer.tier, route(answer)) == ("low", ["data"])
    assert (
        true_figure("units", f"month = '{LAST_MONTH}' AND region = 'east' AND product = 'desk lamp'")
        in answer.text
    )


def test_each_period_that_is_named_is_answered(office):
    answer = office.ask(f"Compare sales in Q3 {Q3_YEAR - 1} with Q3 {Q3_YEAR}")
    assert true_figure("revenue", Q3) in answer.text
    assert true_figure("revenue", Q3.replace(str(Q3_YEAR), str(Q3_YEAR - 1))) in answer.text


def test_what_is_not_there_is_not_made_up(office):
    assert office.ask("What were our sales in 2009?").text == "The sales database has nothing for 2009."
    assert office.ask("Is there a clause about pets?").text == "Nothing in the contracts or notes matches."


@pytest.mark.parametrize(
    ("text", "clause"),
    [
        ("How much notice do we need to terminate the supply agreement?", "90 days' written notice"),
        ("Find the confidentiality clause", "three years"),
        ("合同里的付款条件是什么？", "45天"),
    ],
)
def test_a_clause_is_quoted(office, text, clause):
    answer = office.ask(text)
    assert route(answer) == ["documents"]
    assert clause in answer.text


def test_a_conversation_carries_the_subject_and_the_figures(office):
    office.ask("How many returns were there last month?", conversation="figures")
    assert true_figure("returned", Q3) in office.ask("And in Q3?", conversation="figures").text
    assert true_figure("returned", Q3) in office.ask("Write a memo about that", conversation="figures").text


def test_the_writer_asks_when_it_has_nothing_to_say(office):
    assert office.ask("Draft an email to our landlord", conversation="empty").status == "needs_input"
    email = office.ask("The lift is stuck again.", conversation="empty").text
    assert "Dear landlord,\n\nThe lift is stuck again." in email


@pytest.mark.parametrize(
    ("text", "bounds"),
    [
        ("Q3 sales", ["2030-07", "2030-09"]),
        ("q1 2029", ["2029-01", "2029-03"]),
        ("去年第二季度", ["2030-04", "2030-06"]),
        ("last quarter", ["2030-10", "2030-12"]),
        ("last month", ["2031-01", "2031-01"]),
        ("12月的销量", ["2030-12", "2030-12"]),
        ("十一月", ["2030-11", "2030-11"]),
        ("May I see March?", ["2030-03", "2030-03"]),
        ("last year", ["2030-01", "2030-12"]),
    ],
)
def test_periods(text, bounds):
    assert [period.bounds() for period in find_periods(text, date(2031, 2, 10))] == [bounds]


def test_the_writer_keeps_a_finding_that_has_only_data(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES / "office")
    writer = importlib.import_module("writer").writer
    assert '"lamps": 4' in run_expert(writer, "Write a note", findings=[Finding(data={"lamps": 4})]).text
