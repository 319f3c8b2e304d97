"""Callers that keep asking while a test does something to the router or its experts."""

import asyncio
from contextlib import asynccontextmanager

from expert_sdk import RouterError
from tests.support.waiting import eventually


async def outcome_of(asking):
    """The answer, or the RouterError."""
    try:
        return await asking
    except RouterError as error:
        return error


class Outcomes(list):
    async def more(self, count):
        wanted = len(self) + count
        await eventually(lambda: len(self) >= wanted)

    @property
    def not_completed(self):
        return [outcome for outcome in self if getattr(outcome, "status", None) != "completed"]


@asynccontextmanager
async def steady_load(ask, callers=4):
    """Yields the outcomes so far. On leaving, the requests under way are waited for."""
    outcomes, going = Outcomes(), True

    async def keep_asking():
        while going:
            outcomes.append(await outcome_of(ask()))
            await asyncio.sleep(0.005)

    tasks = [asyncio.create_task(keep_asking()) for _ in range(callers)]
    try:
        yield outcomes
    finally:
        going = False
        await asyncio.gather(*tasks)
