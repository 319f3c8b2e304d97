import asyncio
from types import SimpleNamespace

from router_service.dispatch.queues import SHORTEST, Queues
from tests.support.waiting import eventually

EXPERT = SimpleNamespace(key=("billing", "1"), card=SimpleNamespace(max_concurrency=1), leases=["one"])


class Counter:
    """Takes its callers as the dispatcher does."""

    def __init__(self):
        self.queues, self.room, self.served = Queues(), 0, []

    async def take(self, name, seconds=30):
        waited = False
        while not self.room:
            if not await self.queues.wait(EXPERT, seconds, again=waited):
                return False
            waited = True
        self.room -= 1
        self.served.append(name)
        return True

    async def line_up(self, count):
        tasks = [asyncio.create_task(self.take(name)) for name in range(count)]
        await eventually(lambda: self.queues.waiting == count)
        return tasks

    def open(self, room):
        self.room += room
        self.queues.wake_one(EXPERT)


async def test_they_are_served_in_order_and_one_too_many_is_refused():
    counter = Counter()
    tasks = await counter.line_up(SHORTEST)
    assert not await counter.take("late")
    for task in tasks:
        counter.open(1)
        await task
    assert (counter.served, counter.queues.waiting) == (list(range(SHORTEST)), 0)


async def test_one_wake_fills_all_the_room_that_there_is():
    counter = Counter()
    tasks = await counter.line_up(5)
    counter.open(3)
    await eventually(lambda: counter.served == [0, 1, 2] and counter.queues.waiting == 2)
    counter.open(2)
    assert all(await asyncio.gather(*tasks))


async def test_a_turn_that_comes_as_its_owner_leaves_goes_to_the_next():
    counter = Counter()
    first, second = await counter.line_up(2)
    counter.open(1)
    first.cancel()
    assert await second


async def test_a_wait_that_runs_out_leaves_nothing():
    counter = Counter()
    assert not await counter.take("hasty", seconds=0.01)
    assert not counter.queues._lines
