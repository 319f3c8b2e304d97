import pytest

from expert_sdk.card import Card
from router_service.routing.encoders import DEFAULT_MODEL, load_encoder
from router_service.routing.fitting import Fitter


@pytest.fixture(scope="session")
def encoder():
    return load_encoder(DEFAULT_MODEL)


@pytest.fixture(scope="session")
def fit(encoder):
    return Fitter(encoder, cache_size=0).fit


@pytest.fixture(scope="session")
def office_cards():
    return [
        Card(
            "data",
            "Queries the sales database for revenue and order figures.",
            examples=[
                "What were total sales last month?",
                "Show revenue by region",
                "Which product sold best in Q2?",
                "How many orders did we get this year?",
                "查询上个月的销售额",
                "各地区的收入是多少",
            ],
        ),
        Card(
            "documents",
            "Finds clauses in contracts.",
            examples=[
                "What is the termination clause in the Acme contract?",
                "Find the payment terms in our supplier agreement",
                "When does the lease expire?",
                "合同里的违约条款是什么",
                "查找供应商协议的付款条件",
            ],
        ),
        Card(
            "writer",
            "Drafts emails, posts and summaries.",
            examples=[
                "Write an email to the team",
                "Draft a short announcement",
                "Summarize this text",
                "给客户写一封邮件",
                "起草一份通知",
            ],
        ),
    ]


@pytest.fixture(scope="session")
def billing():
    return Card(
        "billing",
        "Handles invoices, refunds and duplicate charges.",
        examples=["Refund invoice 1042", "Why was I charged twice?"],
    )


@pytest.fixture(scope="session")
def assistant_cards(billing):
    return [
        billing,
        Card(
            "weather",
            "Weather forecasts.",
            examples=["What's the weather in Lyon?", "Will it rain on Sunday?", "明天天气怎么样"],
        ),
        Card(
            "translate",
            "Translates text between languages.",
            examples=["Translate this into French", "How do you say cat in German?", "把这句话翻译成英文"],
        ),
        Card(
            "writer",
            "Writes posts and emails.",
            examples=["Write a blog post about coffee", "Draft a tweet", "写一篇文章"],
        ),
        Card(
            "calendar",
            "Schedules meetings.",
            examples=["Book a meeting with Sam on Friday", "What is on my calendar today?"],
        ),
    ]


@pytest.fixture(scope="session")
def office(fit, office_cards):
    return fit(office_cards)


@pytest.fixture(scope="session")
def assistant(fit, assistant_cards):
    return fit(assistant_cards)


@pytest.fixture(scope="session")
def route():
    """A decision in short: "a > b" is a chain, "a | b" is parallel, and "" is declined."""

    def route(decider, text, history=()):
        parts = decider.decide_now(text, history).parts
        return "".join((" > " if part.after else " | ") + part.capability for part in parts)[3:]

    return route
