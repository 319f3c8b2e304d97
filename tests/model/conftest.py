from dataclasses import dataclass

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from expert_sdk.card import Card
from router_service.model.advisor import Advisor, Offer
from router_service.model.chat import load_chat_model
from tests.support.openai_server import OpenAIServer


@dataclass
class Run:
    route_reason: str = "unsure"
    budget: int = 100
    seconds: float = 120
    calls: int = 0

    def take_model_call(self):
        if self.calls >= self.budget:
            return False
        self.calls += 1
        return True

    def time_left(self):
        return self.seconds


@dataclass
class Clock:
    now: float = 0

    def __call__(self):
        return self.now


@pytest.fixture
def run():
    return Run()


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
async def server():
    async with OpenAIServer() as server:
        yield server


@pytest.fixture
def spans():
    return InMemorySpanExporter()


@pytest.fixture
def tracer(spans):
    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(spans))
    return provider.get_tracer("test")


@pytest.fixture
def advisor(server, tracer, clock):
    return Advisor(load_chat_model(name="small", url=server.url), tracer, timeout=30, clock=clock)


@pytest.fixture
def offers():
    rows = {"items": {"properties": {"month": {}, "returns": {}}}}
    cards = [
        Card("data", "Reads the sales tables.", counter_examples=["Fix my database"], output_schema=rows),
        Card("writer", "Writes notes.", cost_level=3),
        Card("billing", "Handles refunds.", requires_approval=True),
    ]
    return [Offer(card, 0.875) for card in cards]


@pytest.fixture
def ask(advisor, run, offers):
    """Asks for a plan."""

    async def ask(request="Count returns", *, advisor=advisor, **changes):
        given = {"offers": offers, "history": [], "preferences": {}, "max_steps": 8, "scope": "shop"}
        return await advisor.plan(run, request, **given | changes)

    return ask
