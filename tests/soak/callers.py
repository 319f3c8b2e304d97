"""The mixed load. Each request has a ticket, which the experts write in their ledger and in their answers."""

import asyncio
import time
from collections import defaultdict
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from random import Random

from expert_sdk import RouterError
from tests.soak.deployment import RETENTION_SECONDS

TIMEOUT_SECONDS = 8
SINGLE = ["Will it rain tomorrow?", "Translate hello into French", "Refund invoice 1042"]
COMPOUND = [
    "Check the weather, then write a post about it",
    "Refund invoice 1042, then draft an email to the team",
    "Translate hello into French and check the weather",
]
NEEDS_APPROVAL = ["Pay the supplier", "Refund invoice 1042, then pay the supplier"]


@dataclass
class Request:
    ticket: int
    kind: str
    text: str
    options: dict
    answers: list = field(default_factory=list)
    errors: list = field(default_factory=list)
    streamed: dict | None = None  # each step's text, from a stream that reached its answer


class Callers:
    def __init__(self, deployment):
        self.requests = []
        self._deployment = deployment

    async def keep_asking(self, seed, rate, stop):
        """At a rate that does not depend on the answers. Returns once every call has ended."""
        random = Random(f"{seed} callers")
        async with asyncio.TaskGroup() as calls:
            while not stop.is_set():
                [(way, texts, _)] = random.choices(MIX, [share for *_, share in MIX])
                own = Random(random.random())
                calls.create_task(way(self, self.new(way.__name__, own.choice(texts), own), own))
                await asyncio.sleep(random.expovariate(rate))

    def new(self, kind, text, random=None):
        """Without `random`, the experts are quick and do not fail."""
        orders = {
            "ticket": len(self.requests),
            "seconds": random.choices([0, 0.2, 1.5, 3], [4, 3, 2, 1])[0] if random else 0,
            "fails": bool(random) and random.random() < 0.02,
        }
        request = Request(orders["ticket"], kind, text, {"data": orders, "timeout": TIMEOUT_SECONDS})
        self.requests.append(request)
        return request

    async def send(self, request, client):
        """The answer, or None after an error."""
        return await _noted(request, client.ask(request.text, **request.options))

    async def plain(self, request, random):
        return await self.send(request, self._client(random))

    async def stream(self, request, random):
        async def read():
            texts = defaultdict(str)
            async with aclosing(self._client(random).stream(request.text, **request.options)) as events:
                async for event in events:
                    if event.kind == "text":
                        texts[event.step_id] += event.text
                    elif event.kind == "retry":
                        texts[event.step_id] = ""
            request.streamed = texts
            return event.answer

        await _noted(request, read())

    async def conversation(self, request, random):
        # Conversations come and go, a few at a time.
        request.options["conversation"] = f"talk-{request.ticket // 200}-{random.randrange(4)}"
        await self.plain(request, random)

    async def request_id(self, request, random):
        """Sent twice at once, and again after an error for as long as the id is sure to be remembered."""
        request.options["request_id"] = f"order-{request.ticket}"
        until = time.monotonic() + RETENTION_SECONDS - TIMEOUT_SECONDS - 2

        async def insist():
            while time.monotonic() < until and not await self.plain(request, random):  # noqa: ASYNC110
                await asyncio.sleep(0.5)

        await asyncio.gather(insist(), insist())

    async def detached(self, request, random):
        async def watch(run_id):
            return [answer async for answer in self._client(random).watch_run(run_id, timeout=20)][-1]

        request.options["detach"] = True
        if started := await self.plain(request, random):
            await _noted(request, watch(started.run_id))

    async def cancelled(self, request, random):
        request.options["detach"] = True
        if started := await self.plain(request, random):
            await asyncio.sleep(random.random())
            await _noted(request, self._client(random).cancel_run(started.run_id, timeout=TIMEOUT_SECONDS))

    async def abandoned(self, request, random):
        with suppress(TimeoutError):
            async with asyncio.timeout(random.random() / 2):
                await random.choice([self.plain, self.stream])(request, random)

    def _client(self, random):
        return self._deployment.any_router(random).client


MIX = [
    (Callers.plain, SINGLE, 25),
    (Callers.plain, COMPOUND, 15),
    (Callers.plain, NEEDS_APPROVAL, 8),
    (Callers.stream, SINGLE + COMPOUND, 12),
    (Callers.conversation, SINGLE, 10),
    (Callers.request_id, SINGLE + COMPOUND + NEEDS_APPROVAL, 10),
    (Callers.detached, SINGLE + COMPOUND + NEEDS_APPROVAL, 10),
    (Callers.cancelled, SINGLE + COMPOUND + NEEDS_APPROVAL, 5),
    (Callers.abandoned, SINGLE + COMPOUND, 5),
]


async def _noted(request, call):
    try:
        answer = await call
    except RouterError as error:
        request.errors.append(error)
        return None
    request.answers.append(answer)
    return answer
