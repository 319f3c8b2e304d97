import asyncio
import re

from tests.support.cluster import card, echo
from tests.support.processes import ROOT
from tests.support.waiting import eventually
from tests.web.traffic import REFUND, broken, scrape


async def test_metrics_follow_runs_retries_and_instances(cluster, router, http):
    async def second_time_lucky(task):
        return await (broken if task.attempt == 1 else echo)(task)

    await cluster.serve(router, card(second_time_lucky, "billing", idempotent=True))
    weather = await cluster.serve(router, card(echo, "weather", requires_approval=True))
    await router.client.ask(**REFUND, expert="billing")
    await router.client.ask("Check the weather")
    assert (await scrape(http))["live_instances weather"] == 1
    await weather.stop()

    expected = {
        "runs_total completed low": 1,
        "runs_total failed low": 0,
        "run_duration_seconds_count low": 1,
        "run_duration_seconds_bucket 120 low": 1,
        "cost_total low": 0.002,
        "decisions_total caller low": 1,
        "routes_total named_expert": 1,
        "attempts_total billing ok": 1,
        "first_attempts_total billing failed": 1,
        "retries_total error": 1,
        "live_instances billing": 1,
        "live_instances weather": 0,
        "breaker_open billing 1": 0,
        "awaiting_approval": 1,
        "store_up": 1,
    }
    for _ in range(2):  # A scrape changes nothing.
        samples = await scrape(http)
        assert {name: samples.get(name) for name in expected} == expected


async def test_a_queue_and_an_open_breaker_show(cluster, router, http):
    release = asyncio.Event()

    async def slow(task):
        await release.wait()
        return "done"

    await cluster.serve(router, card(slow, "billing", max_concurrency=1), card(broken, "weather"))
    asking = asyncio.gather(*(router.client.ask(**REFUND, tier="high") for _ in range(3)))
    await eventually(lambda: router.parts.queues.waiting == 2)
    samples = await scrape(http)
    assert (samples["in_flight"], samples["queue_depth experts"]) == (3, 2)
    release.set()
    await asking

    for _ in range(30):
        await router.client.ask("Check the weather")
    assert (await scrape(http))["breaker_open weather 1"] == 1


async def test_no_series_comes_from_what_callers_send(cluster, router, http):
    await cluster.serve(router, card(echo, "billing"))
    for number in range(20):
        mark = f"secret{number}"
        await router.client.ask(f"Refund invoice {mark}", user=mark, conversation=mark, request_id=mark)
        await http.post("/v1/Ask", json={"text": mark, "expert": mark})
        await http.post(f"/v1/{mark}", json={})

    assert "secret" not in (await http.get("/metrics")).text


async def test_metrics_are_served_while_the_store_is_down(router, http, monkeypatch):
    monkeypatch.setattr(router.parts.database, "probe", lambda: asyncio.sleep(0))
    router.parts.database.is_up = False

    samples = await scrape(http)

    assert samples["store_up"] == 0 and "awaiting_approval" not in samples


async def test_alerts_and_docs_name_the_metrics_that_are_served(cluster, router, http):
    await cluster.serve(router, card(broken, "billing", idempotent=True))
    await router.client.ask(**REFUND)
    served = {name.split()[0] for name in await scrape(http)}

    alerts, docs = ((ROOT / path).read_text() for path in ("k8s/alerts.yaml", "docs/dashboard.md"))

    assert set(re.findall(r"expert_router_(\w+)", alerts)) <= served
    assert [name for name in served if re.sub("_(bucket|count|sum)$", "", name) not in docs] == []
