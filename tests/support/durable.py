"""What tests of durable runs share: experts that can be held mid-call, and ways to follow a run."""

import asyncio
from contextlib import aclosing

import pytest
from sqlalchemy import text

from expert_sdk import AsyncClient, RouterError
from tests.support.cluster import card
from tests.support.processes import RouterProcess
from tests.support.waiting import eventually

# Short enough to wait out, and long enough to hold on a loaded machine.
QUICK_BEAT = 0.5


class Worker:
    """An expert that notes each task and, while `held`, does not answer until it is let go."""

    def __init__(self, name, capability=None, held=False, **fields):
        self.tasks = []
        self.cancelled = 0
        self._free = asyncio.Event()
        if not held:
            self._free.set()

        async def work(task):
            self.tasks.append(task)
            try:
                await self._free.wait()
            except asyncio.CancelledError:
                self.cancelled += 1
                raise
            return f"{name} did: {task.text}"

        self.expert = card(work, name, capability, **fields)

    @property
    def keys(self):
        return [task.key for task in self.tasks]

    async def called(self, times=1):
        await eventually(lambda: len(self.tasks) >= times)

    def let_go(self):
        self._free.set()


async def serve(cluster, router, *workers):
    return await cluster.serve(router, *(worker.expert for worker in workers))


def chain(*experts):
    """A plan in which each step needs the one before."""
    return [
        {"expert": name, "task": f"part {position + 1}", "after": [str(position)] if position else []}
        for position, name in enumerate(experts)
    ]


async def until_status(router, run_id, *statuses):
    async with aclosing(router.client.watch_run(run_id, timeout=60)) as changes:
        async for answer in changes:
            if answer.status in statuses:
                return answer
    pytest.fail(f"The run ended as {answer.status}: {answer.text}")


async def until_paused(router, run_id):
    return await until_status(router, run_id, "awaiting_approval")


async def until_ended(router, run_id):
    return [answer async for answer in router.client.watch_run(run_id, timeout=60)][-1]


async def refusal(call):
    """The code's name and the message of a call that must fail."""
    with pytest.raises(RouterError) as refused:
        await call
    return refused.value.code.name, refused.value.message


def open_approval(answer):
    [approval] = [each for step in answer.steps for each in step.approvals if not each.verdict]
    return approval


def instances_of(router, name):
    return sum(len(version.leases) for version in router.parts.registry.snapshot.experts.get(name, ()))


async def until_routable(router, name):
    await eventually(lambda: instances_of(router, name))
    await router.parts.registry.routable()


async def count_rows(router, table):
    return await router.parts.database.read(lambda c: c.scalar(text(f"SELECT count(*) FROM {table}")))


async def until_empty(router, *tables):
    async def empty():
        return not any([await count_rows(router, table) for table in tables])

    await eventually(empty)


async def router_process(cluster, folder, *arguments, **env):
    """A real process on the cluster's store, with `address` and `client` like the cluster's own routers."""
    usual = {"EXPERT_ROUTER_ENCODER": "none", "EXPERT_ROUTER_HEARTBEAT_SECONDS": QUICK_BEAT}
    process = RouterProcess(folder, "--store", cluster.store, *arguments, env=usual | env)
    cluster.callback(process.kill)
    address = await asyncio.to_thread(lambda: process.address)
    process.client = await cluster.enter_async_context(AsyncClient(address))
    return process
