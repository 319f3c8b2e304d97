"""Experts that behave in set ways, and a short way to put them behind a router."""

import asyncio

from expert_sdk import Declined
from tests.support.cluster import card

REFUND = "Refund invoice 1042"
CHAIN = "Check the weather, then write a post about it"
AMBIGUOUS = "Cancel my order delivery"
NONSENSE = "Quantum chromodynamics lattice gauge"


async def start(cluster, *experts, **settings):
    router = await cluster.router(**settings)
    if experts:
        await serve(cluster, router, *experts)
    return router


async def serve(cluster, router, *experts):
    return await cluster.serve(router, *experts, drain_seconds=0)


def look_alikes(function):
    """Two capabilities between which AMBIGUOUS is an unsure match."""
    return [
        card(function, name, examples=[f"Cancel my {thing}", f"Cancel the {thing} now"])
        for name, thing in [("orders", "order"), ("shipping", "delivery")]
    ]


class Script:
    """An expert's function. It gives the replies in turn, then the last for ever, and raises exceptions."""

    def __init__(self, *replies):
        self.replies = list(replies)
        self.tasks = []

    def card(self, name, capability=None, **fields):
        async def reply(task):
            self.tasks.append(task)
            given = self.replies.pop(0) if len(self.replies) > 1 else self.replies[0]
            if isinstance(given, Exception):
                raise given
            return given

        return card(reply, name, capability, **fields)


def says(reply, name, capability=None, **fields):
    return Script(reply).card(name, capability, **fields)


def fails(name, capability=None, **fields):
    return says(RuntimeError("It broke."), name, capability, **fields)


def declines(name, capability=None, **fields):
    return says(Declined("Not mine."), name, capability, **fields)


async def hang(task):
    await asyncio.Event().wait()


def step(id, capability, *after, **more):
    """A step of a caller's own plan."""
    return {"id": id, "capability": capability, "task": f"task {id}", "after": list(after)} | more


def tried(answer, position=0):
    return [(attempt.expert, attempt.outcome) for attempt in answer.steps[position].attempts]


def statuses(answer):
    return {step.id: step.status for step in answer.steps}


async def events_of(router, text, **options):
    return [event async for event in router.client.stream(text, **options)]


async def ended(router, run_id):
    return [answer async for answer in router.client.watch_run(run_id, timeout=60)][-1]
