import asyncio

import pytest

from router_service.access import pacing as pacing_module
from router_service.access.pacing import BATCH, BURST_SECONDS, Pacing, longest_wait
from router_service.errors import Overloaded
from tests.support.cluster import card, echo


@pytest.mark.parametrize(
    ("queued_for", "time_left", "allowed"),
    [(0, None, 10), (0, 120, 10), (0, 3, 1.5), (BURST_SECONDS, None, 0.25), (BURST_SECONDS, 0.2, 0.1)],
)
def test_a_burst_may_wait_long_and_a_standing_queue_may_not(queued_for, time_left, allowed):
    assert longest_wait(queued_for, time_left) == allowed


@pytest.fixture
async def busy(monkeypatch):
    """A Pacing whose process has kept a core busy."""
    monkeypatch.setattr(pacing_module.Load, "share", lambda load: 1.0)
    pacing = Pacing()
    await asyncio.sleep(0.06)
    return pacing


async def goes_at_once(turn):
    task = asyncio.create_task(turn)
    await asyncio.sleep(0)
    at_once = task.done()
    await task
    return at_once


async def test_with_cpu_to_spare_nobody_queues():
    pacing = Pacing()
    await asyncio.sleep(0.2)
    assert await goes_at_once(pacing.turn("shop", in_flight=1_000, time_left=60))


async def test_a_lone_caller_never_queues(busy):
    assert await goes_at_once(busy.turn("shop", in_flight=0, time_left=60))
    assert not await goes_at_once(busy.turn("shop", in_flight=1, time_left=60))


async def test_a_crowd_is_served_in_order_and_only_who_could_not_wait_is_refused(busy):
    pacing, served = busy, []

    async def request(number):
        await pacing.turn("shop", in_flight=1_000, time_left=60)
        served.append(number)

    requests = [asyncio.create_task(request(number)) for number in range(20 * BATCH)]
    await asyncio.sleep(0)
    pacing.check_room("shop", time_left=None)
    with pytest.raises(Overloaded, match="CPU"):
        pacing.check_room("shop", time_left=0.1)
    requests.pop().cancel()

    await asyncio.gather(*requests)
    assert served == list(range(20 * BATCH - 1))
    assert pacing.waiting == 0
    pacing.check_room("shop", time_left=0.1)


async def test_one_callers_flood_neither_refuses_nor_holds_up_another(busy):
    served = []

    async def request(caller):
        await busy.turn(caller, in_flight=1_000, time_left=60)
        served.append(caller)

    flood = [asyncio.create_task(request("crawler")) for _ in range(20 * BATCH)]
    await asyncio.sleep(0)
    with pytest.raises(Overloaded, match="CPU"):
        busy.check_room("crawler", time_left=0.1)
    busy.check_room("shop", time_left=0.1)

    await asyncio.gather(*flood, *(request("shop") for _ in range(3)))
    assert served[:BATCH].count("shop") == 3
    assert (len(served), busy.waiting) == (20 * BATCH + 3, 0)


async def test_reading_ends_when_no_call_arrives_though_another_thread_keeps_the_cpu_busy(busy, monkeypatch):
    monkeypatch.setattr(pacing_module, "_READING_SECONDS", 3_600)
    async with asyncio.timeout(30):
        assert not await goes_at_once(busy.turn("shop", in_flight=1, time_left=60))


async def test_a_burst_is_answered_whole(cluster):
    router = await cluster.router()
    await cluster.serve(router, card(echo, "billing"))

    asks = (router.client.ask(f"Refund invoice {number}") for number in range(300))
    answers = await asyncio.gather(*asks)

    assert [answer.text for answer in answers] == [f"did: Refund invoice {number}" for number in range(300)]
