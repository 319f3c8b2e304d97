"""A router that must end a scenario as it began it."""

import asyncio
import logging
from contextlib import asynccontextmanager, suppress
from functools import partial

import psutil

from expert_sdk.v1.admin_pb2 import ListExpertsRequest
from tests.support.cluster import Cluster
from tests.support.waiting import eventually


class _Errors(logging.Handler):
    def __init__(self):
        super().__init__(logging.ERROR)
        self.messages = []

    def emit(self, record):
        # The experts in this process fail on purpose.
        if not (record.name.startswith("expert_sdk") or "ExpertService" in record.getMessage()):
            self.messages.append(self.format(record))


def in_flight(router):
    parts = router.parts
    instances = parts.instances._instances.values()
    return {
        "slots": parts.admission.total.taken + parts.admission.supervised.taken,
        "waiting": parts.admission.waiting + parts.queues.waiting,
        "runs": len(parts.runner.active) + len(parts.runner.background),
        "calls": sum(instance.in_flight for instance in instances),
    }


async def idle(router):
    await eventually(lambda: not any(in_flight(router).values()))


async def _holdings(router):
    instances, process = router.parts.instances, psutil.Process()
    await instances.sweep()
    return in_flight(router) | {
        "channels": len(instances._retired) + sum(bool(each.link) for each in instances._instances.values()),
        "tasks": len(asyncio.all_tasks()),
        # The store's pool opens its files as it needs them.
        "descriptors": process.num_fds() - len(process.open_files()),
    }


@asynccontextmanager
async def watched_router(cluster, collector=None, **settings):
    """Yields a router, and a `serve` for experts that stop when the block ends.

    After that its in-flight counts, channels, tasks and descriptors must be back, with no error in its log.
    """
    router = await cluster.router(**settings)
    await router.client.explain("Connect.")
    await router.admin.ListExperts(ListExpertsRequest())
    await eventually(lambda: not collector or collector.spans)
    before, grown, errors = await _holdings(router), {}, _Errors()

    async def is_back():
        now = await _holdings(router)
        grown.clear()
        grown.update({name: count - before[name] for name, count in now.items() if count > before[name]})
        return not grown

    logging.getLogger().addHandler(errors)
    try:
        async with Cluster(cluster.store) as experts:
            yield router, partial(experts.serve, router)
        with suppress(AssertionError):
            await eventually(is_back)
    finally:
        logging.getLogger().removeHandler(errors)
    assert not grown, f"Left over: {grown}"
    assert not errors.messages, errors.messages[0]
