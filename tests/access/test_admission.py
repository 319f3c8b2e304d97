import asyncio
from contextlib import AsyncExitStack

import pytest
from hypothesis import given
from hypothesis import strategies as st

from router_service.access import admission
from router_service.access.admission import Admission, Slots
from router_service.access.identity import Identity
from router_service.errors import Overloaded, Stopping


async def test_the_line_is_a_quarter_of_the_limit_and_is_served_in_order(monkeypatch):
    monkeypatch.setattr(admission, "WAIT_SECONDS", 30)
    slots, served = Slots(8, "The router"), []

    async def visit(name):
        async with slots:
            served.append(name)

    async with AsyncExitStack() as held:
        for _ in range(8):
            await held.enter_async_context(slots)
        visits = [asyncio.create_task(visit(name)) for name in "ab"]
        await asyncio.sleep(0)
        with pytest.raises(Overloaded, match="The router is at its limit of 8"):
            await visit("c")
    await asyncio.gather(*visits)

    assert (served, slots.taken, slots.waiting) == (["a", "b"], 0, 0)


async def test_a_wait_is_short():
    slots = Slots(1, "The router")
    async with slots:
        with pytest.raises(Overloaded):
            await slots.__aenter__()
    assert (slots.taken, slots.waiting) == (0, 0)


@given(
    st.lists(st.tuples(st.sampled_from(["arrive", "arrive", "finish", "cancel", "pass"]), st.integers(0, 99)))
)
def test_no_order_of_events_passes_the_limit_or_loses_a_slot(events):
    async def play():
        slots, inside, tasks, doors = Slots(4, "It"), set(), [], []

        async def visit(door):
            async with slots:
                inside.add(door)
                try:
                    assert len(inside) <= 4
                    await door.wait()
                finally:
                    inside.remove(door)

        for event, which in [("arrive", 0)] * 4 + events:
            if event == "arrive":
                doors.append(asyncio.Event())
                tasks.append(asyncio.create_task(visit(doors[-1])))
            elif event == "finish":
                doors[which % len(doors)].set()
            elif event == "cancel":
                tasks[which % len(tasks)].cancel()
            if which % 2:
                await asyncio.sleep(0)
        for door in doors:
            door.set()
        endings = await asyncio.gather(*tasks, return_exceptions=True)
        assert not any(isinstance(ending, AssertionError) for ending in endings)
        assert (slots.taken, slots.waiting) == (0, 0)

    asyncio.run(play())


@pytest.mark.parametrize(("own_limit", "quota"), [(None, 6), (2, 2)])
async def test_no_caller_can_take_everything(own_limit, quota):
    gate = Admission(8, several_callers=True)
    greedy, other = Identity("greedy", frozenset(), max_in_flight=own_limit), Identity("other", frozenset())
    async with AsyncExitStack() as held:
        for _ in range(quota):
            await held.enter_async_context(gate.quota(greedy))
        with pytest.raises(Overloaded, match=f"greedy is at its limit of {quota}"):
            await held.enter_async_context(gate.quota(greedy))
        await held.enter_async_context(gate.quota(other))


def test_a_router_that_is_stopping_admits_nobody():
    gate = Admission(8, several_callers=False)
    gate.stopping = True
    with pytest.raises(Stopping):
        gate.quota(Identity("shop", frozenset()))
