import asyncio

from tests.support.cluster import card, echo


async def test_a_simple_request_takes_the_low_tier_to_one_expert(cluster):
    router = await cluster.router()
    await cluster.serve(router, card(echo, "billing"), card(echo, "weather"))

    answer = await router.client.ask("Refund invoice 1042")

    assert (answer.text, answer.status, answer.tier) == ("did: Refund invoice 1042", "completed", "low")
    assert [step.expert for step in answer.steps] == ["billing"]
    assert len(answer.trace_id) == 32 and int(answer.trace_id, 16)
    assert (await router.client.get_run(answer.run_id)).status == "completed"


async def test_a_chain_passes_its_findings_on(cluster_on_each_store):
    async def write(task):
        return "Post: " + "; ".join(f"{finding.expert} says {finding.text}" for finding in task.findings)

    router = await cluster_on_each_store.router()
    await cluster_on_each_store.serve(
        router, card(echo, "weather"), card(write, "writer"), card(echo, "billing")
    )

    answer = await router.client.ask("Check the weather, then write a post about it")

    assert (answer.status, answer.tier) == ("completed", "high")
    assert answer.steps[1].text == "Post: weather says did: Check the weather"
    assert (await router.client.get_run(answer.run_id)).status == "completed"


async def test_an_approved_call_runs_once(cluster_on_each_store):
    calls = []

    async def refund(task):
        calls.append(task.key)
        return "refunded"

    router = await cluster_on_each_store.router()
    await cluster_on_each_store.serve(router, card(refund, "billing", requires_approval=True))

    paused = await router.client.ask("Refund invoice 1042")
    assert (paused.status, calls) == ("awaiting_approval", [])
    await asyncio.gather(*(router.client.approve(paused.run_id) for _ in range(5)), return_exceptions=True)

    ended = [answer async for answer in router.client.watch_run(paused.run_id)][-1]
    assert (ended.status, ended.text, len(calls)) == ("completed", "refunded", 1)
