"""A caller leaves at each stage of a run, with tracing on."""

import asyncio

import pytest

from tests.support.cluster import card
from tests.support.collector import Collector
from tests.support.leftovers import idle, watched_router
from tests.support.openai_server import OpenAIServer, Reply
from tests.support.waiting import eventually

REFUND = "Refund invoice 1042"


@pytest.fixture
def collector(monkeypatch):
    with Collector() as collector:
        for name, value in collector.variables.items():
            monkeypatch.setenv(name, value)
        yield collector


class Endless:
    def __init__(self):
        self.begun = self.cancelled = 0

    async def work(self, task):
        self.begun += 1
        try:
            while True:
                yield "more "
                await asyncio.sleep(0.002)
        finally:
            self.cancelled += 1


async def ended_spans(collector, requests):
    """A span is exported when it ends, so one that never did leaves its children without a parent."""

    def all_ended():
        spans = collector.spans[:]
        roots = [span for span in spans if not span.parent and "/Ask" in span.name]
        whole = {span.parent for span in spans} <= {"", *(span.id for span in spans)}
        return len(roots) == requests and whole and roots

    roots = await eventually(all_ended)
    assert {span.attributes["rpc.status_code"] for span in roots} == {"CANCELLED"}
    assert all(span.attributes["route_reason"] for span in roots)


def nobody_is_blamed(router):
    return not any(track.calls for track in router.parts.picker.tracks.values())


async def test_during_planning(cluster, collector):
    model, endless = await cluster.enter_async_context(OpenAIServer()), Endless()
    model.always(None, Reply(hang=True))
    settings = {"model": "test", "model_url": model.url, "model_timeout_seconds": 100}
    async with watched_router(cluster, collector, **settings) as (router, serve):
        await serve(card(endless.work, "billing"))
        asking = asyncio.create_task(router.client.ask(REFUND, tier="high"))
        request = await model.request()

        asking.cancel()

        await eventually(request.disconnected.is_set)
        await ended_spans(collector, 1)
    assert (endless.begun, len(model.requests)) == (0, 1)


async def test_during_a_fan_out(cluster, collector):
    endless = Endless()
    async with watched_router(cluster, collector) as (router, serve):
        await serve(card(endless.work, "billing", idempotent=True))
        plan = [{"capability": "billing", "task": f"Part {number}"} for number in range(6)]
        asking = asyncio.create_task(router.client.ask(REFUND, plan=plan))
        await eventually(lambda: endless.begun == 6)

        asking.cancel()

        await eventually(lambda: endless.cancelled == 6)
        await ended_spans(collector, 1)
        assert endless.begun == 6 and nobody_is_blamed(router)


async def test_during_a_stream_again_and_again(cluster, collector):
    endless = Endless()
    async with watched_router(cluster, collector) as (router, serve):
        await serve(card(endless.work, "billing"))
        for _ in range(15):
            stream = router.client.stream(REFUND)
            run_id = (await anext(stream)).answer.run_id
            while (await anext(stream)).kind != "text":
                pass
            await stream.aclose()

        await eventually(lambda: endless.cancelled == 15)
        await ended_spans(collector, 15)
        await idle(router)
        assert (await router.client.get_run(run_id)).status == "cancelled"
        assert nobody_is_blamed(router)
