"""Every version must open the stores that earlier ones wrote, and resume their paused runs."""

import sqlite3
from contextlib import closing

import psycopg
import pytest

from expert_sdk.v1.admin_pb2 import ListRunsRequest
from router_service.store.migrate import LATEST
from tests.support.durable import Worker, chain, count_rows, serve, until_status
from tests.support.processes import ROOT

FIXTURES = ROOT / "tests" / "fixtures"


def restore(store, format):
    kind = store.partition(":")[0]
    script = (FIXTURES / f"store-{format}.{kind}.sql").read_text()
    if kind == "sqlite":
        with closing(sqlite3.connect(store.removeprefix("sqlite:///"))) as connection:
            connection.executescript(script)
    else:
        with psycopg.connect(store) as connection:
            connection.execute(script)


@pytest.mark.parametrize("format", [f"{number:04}" for number in range(1, int(LATEST) + 1)])
async def test_a_fixture_store_opens_and_its_paused_run_resumes(cluster_on_each_store, format):
    restore(cluster_on_each_store.store, format)
    router = await cluster_on_each_store.router()
    client = router.client

    assert (await client.explain("Zorblax the quux")).steps[0].capability == "weather"
    assert await client.get_preferences("bo") == {"tone": "dry"}
    assert await count_rows(router, "checkpoints") == 1
    [listed] = (await router.admin.ListRuns(ListRunsRequest())).runs
    same = {"plan": chain("weather", "billing"), "data": {"sum": 40}, "conversation": "chat", "user": "bo"}
    paused = await client.ask("Refund the trip", request_id="order-7", **same)
    assert (paused.run_id, paused.status) == (listed.run_id, "awaiting_approval")

    weather, billing = Worker("weather"), Worker("billing", requires_approval=True)
    await serve(cluster_on_each_store, router, weather, billing)
    await client.approve(paused.run_id, paused.open_approvals[0].id)

    assert (await until_status(router, paused.run_id, "completed", "awaiting_approval")).status == "completed"
    [task] = billing.tasks
    assert (weather.tasks, task.findings[0].text) == ([], "weather did: part 1")
    assert (task.data, task.preferences) == ({"sum": 40}, {"tone": "dry"})
    await client.ask("Check the weather", conversation="chat")
    assert {turn.text for turn in weather.tasks[0].history} == {"Check the weather", "Refund the trip"}
