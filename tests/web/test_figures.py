import asyncio
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy import func, select

from router_service.errors import StoreDown
from router_service.service import counting
from router_service.service.figures import Figures, headline
from router_service.service.statistics import WINDOWS, Statistics
from router_service.store import tables
from tests.support.cluster import card, echo
from tests.support.waiting import eventually
from tests.web.traffic import REFUND, broken, error_of


async def figures_of(router, window="15m"):
    await router.parts.statistics.write()
    return await router.parts.database.read(Figures(WINDOWS[window]).read)


async def test_figures_cover_every_replica_even_one_that_has_stopped(cluster_on_each_store):
    cluster = cluster_on_each_store
    one, other = await cluster.router(), await cluster.router()
    await cluster.serve(one, card(echo, "billing", cost_level=3))
    await cluster.serve(other, card(broken, "weather"))
    reader = Figures(WINDOWS["15m"])
    for _ in range(3):
        await one.client.ask(**REFUND, expert="billing")
    await one.parts.statistics.write()
    assert (await one.parts.database.read(reader.read))["total"]["runs"] == 3

    await other.client.ask("Check the weather", expert="weather")
    await other.client.ask("zzz qqq")
    await other.stop()

    total = (await one.parts.database.read(reader.read))["total"]
    assert total["statuses"] == {
        "completed": 3,
        "failed": 1,
        "out_of_scope": 1,
        "partial": 0,
        "needs_input": 0,
    }
    assert (total["successRate"], total["firstAttemptRate"], total["modelShare"]) == (0.75, 0.75, 0)
    assert total["costPerRun"] == pytest.approx(0.031 / 5)
    for window in WINDOWS:
        figures = await figures_of(one, window)
        assert figures["total"]["runs"] == sum(each["runs"] for each in figures["intervals"]) == 5
        assert figures["reasons"]["named_expert"] == 4


async def test_an_expert_whose_first_attempts_fail_is_flagged_though_retries_hide_it(cluster, router, http):
    async def second_time_lucky(task):
        return await (broken if task.attempt == 1 and "1" in task.text else echo)(task)

    await cluster.serve(router, card(second_time_lucky, "billing", idempotent=True), card(echo, "weather"))
    for number in "010102":
        await router.client.ask(f"Refund {number}", expert="billing")
        await router.client.ask("Check the weather")

    figures = (await http.get("/dashboard/figures")).json()

    assert figures["total"]["successRate"] == 1
    shown = [(each["name"], each["calls"], each["failures"], each["flagged"]) for each in figures["experts"]]
    assert shown == [("billing", 8, 2, True), ("weather", 6, 0, False)]
    assert "window must be one of" in error_of(await http.get("/dashboard/figures?window=1y"))[2]


async def test_a_paused_run_counts_once_and_without_its_wait(cluster):
    asked, approving = await cluster.router(), await cluster.router()
    await cluster.serve(asked, card(echo, "billing", requires_approval=True))
    await eventually(lambda: approving.parts.registry.snapshot.experts)
    latencies = []
    approving.parts.statistics.on_latency = lambda tier, seconds: latencies.append(seconds)
    paused = await asked.client.ask(**REFUND)
    assert (await figures_of(asked))["total"]["runs"] == 0
    await asyncio.sleep(0.5)

    await approving.client.approve(paused.run_id)

    await eventually(lambda: latencies)
    assert latencies[0] <= (await asked.client.get_run(paused.run_id)).duration - 0.49
    figures = await figures_of(approving)
    assert (figures["total"]["runs"], figures["experts"][0]["calls"]) == (1, 1)
    decisions = [
        sum(value for _, value in counting.of_kind(each.parts.statistics.totals(), "decisions"))
        for each in (asked, approving)
    ]
    assert decisions == [1, 0]


async def test_counts_outlast_an_outage_and_expire_with_their_window(cluster):
    router, now = await cluster.router(), time.time()
    database = router.parts.database
    statistics = Statistics(database, clock=lambda: now)
    router.parts.runner.observers[:] = [statistics.observe]

    async def rows():
        query = select(tables.statistics.c.width, func.count()).group_by(tables.statistics.c.width)
        return dict(await database.read(lambda connection: connection.execute(query).all()))

    now -= 2 * 3_600
    await router.client.ask("two hours ago")
    await statistics.write()
    now += 2 * 3_600
    await router.client.ask("during the outage")
    database.is_up = False
    with pytest.raises(StoreDown):
        await statistics.write()
    await database.probe()
    await statistics.write()
    await statistics.expire()

    totals = [(await figures_of(router, window))["total"]["runs"] for window in WINDOWS]
    assert totals == [1, 1, 2, 2]
    assert await rows() == {10: 1, 60: 1, 900: 2, 7_200: 2}
    now += 8 * 86_400
    await statistics.expire()
    assert await rows() == {}


@given(st.lists(st.floats(0.001, 3_600), min_size=1, max_size=300))
def test_quantiles_are_within_five_percent(times):
    counts = counting.no_counts()
    for seconds in times:
        counts[f"latency low {counting.bucket_of(seconds)}"] += 1

    latency = headline(counts)["latency"]["low"]

    for name, share in (("median", 0.5), ("p95", 0.95), ("p99", 0.99)):
        exact = next(each for rank, each in enumerate(sorted(times), 1) if rank >= share * len(times))
        assert latency[name] == pytest.approx(exact, rel=0.05)
