"""Experts for the command's tests. One that is given a file's path as data waits until that file exists."""

import asyncio
import os

from expert_sdk import Result, expert, serve


async def gate(task):
    while task.data and not os.path.exists(task.data):  # noqa: ASYNC110, ASYNC240
        await asyncio.sleep(0.02)


@expert(examples=["Will it rain tomorrow?", "How warm is it outside?", "Check the weather in Lisbon"])
async def weather(task):
    """Gives the weather forecast."""
    yield "Sunny, "
    await gate(task)
    yield "then showers."


@expert(examples=["Write a poem about it", "Compose a haiku", "Make up a limerick"])
async def poet(task):
    """Writes poems."""
    for word in ("Roses ", "are ", "red."):
        yield word
        await asyncio.sleep(0.02)


@expert(description="Repeats \x1b[31m[bold]exactly[/bold] what it is told.")
async def echo(task):
    return Result(task.text, data={"data": task.data, "user": task.user, "turns": len(task.history)})


@expert
async def stock(task):
    """Counts what is in the warehouse."""
    return {"lamps": 4}


@expert(idempotent=True)
async def flaky(task):
    """Stumbles on its first try."""
    if task.attempt == 1:
        yield "A false\nstart"
        await asyncio.sleep(0.1)
        raise RuntimeError
    yield "The real answer"


@expert(requires_approval=True)
async def payout(task):
    """Transfers funds to a bank account."""
    return f"Paid: {task.text}"


@expert(examples=["Water the tomatoes", "When should I prune the roses?"])
async def gardener(task):
    """Looks after plants."""
    return "Watered."


if __name__ == "__main__":
    serve(weather, poet, echo, stock, flaky, payout, gardener)
