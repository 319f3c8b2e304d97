from contextlib import contextmanager
from pathlib import Path

from expert_sdk import Client
from tests.cli.commands import Dev

EXAMPLES = Path(__file__).parents[2] / "examples"


@contextmanager
def running(example, **variables):
    """A client of a router with the example's experts, each in its own process."""
    with Dev(EXAMPLES / example, **variables) as dev, Client(dev.address) as client:
        assert "did not start" not in dev.output, dev.output
        yield client


def route(answer):
    return [step.expert for step in answer.steps]
