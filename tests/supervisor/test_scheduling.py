import asyncio
import random

from expert_sdk import Result
from tests.supervisor.scenes import Script, ended, fails, says, start, statuses, step
from tests.support.cluster import card, echo


async def test_b_follows_a_while_c_is_still_running(cluster):
    b_done, order = asyncio.Event(), []

    async def work(task):
        order.append(f"start {task.text}")
        if task.text == "task c":
            await b_done.wait()  # With a barrier between rounds, this would never end.
        order.append(f"end {task.text}")
        if task.text == "task b":
            b_done.set()
        return task.text

    router = await start(cluster, card(work, "billing"))
    plan = [step("a", "billing"), step("b", "billing", "a"), step("c", "billing")]

    answer = await router.client.ask("Do it all", plan=plan, timeout=30)

    assert (answer.status, answer.tier, answer.route_reason) == ("completed", "high", "caller_plan")
    assert order.index("end task a") < order.index("start task b") < order.index("end task c")
    assert answer.text == "task a\n\ntask b\n\ntask c"


async def test_the_independent_parts_of_a_request_run_side_by_side(cluster):
    both = asyncio.Barrier(2)

    async def meet(task):
        await both.wait()
        return task.text

    router = await start(cluster, card(meet, "billing"), card(meet, "weather"))

    answer = await router.client.ask("Refund invoice 1042, and also check the weather", timeout=30)

    assert (answer.status, answer.route_reason) == ("completed", "compound_parallel")
    assert [step.expert for step in answer.steps] == ["billing", "weather"]


async def test_serial_runs_one_step_at_a_time_in_plan_order(cluster):
    order = []

    async def work(task):
        order.append(task.text)
        await asyncio.sleep(0.02)
        order.append(task.text)
        return "done"

    router = await start(cluster, card(work, "billing"))
    plan = [step("a", "billing", "c"), step("b", "billing"), step("c", "billing")]

    answer = await router.client.ask("Do it all", plan=plan, serial=True)

    assert answer.status == "completed"
    assert order[::2] == order[1::2] == ["task c", "task a", "task b"]


async def test_a_named_expert_is_used_whatever_the_text_and_the_price(cluster):
    router = await start(cluster, card(echo, "cheap", "billing"), card(echo, "dear", "billing", cost_level=5))

    answer = await router.client.ask("Check the weather", expert="dear")

    assert (answer.route_reason, answer.tier, answer.steps[0].expert) == ("named_expert", "low", "dear")


async def test_a_named_expert_that_fails_is_not_replaced(cluster):
    router = await start(cluster, card(echo, "cheap", "billing"), fails("dear", "billing", idempotent=True))

    answer = await router.client.ask("Refund it", expert="dear")

    assert answer.status == "failed"
    assert {attempt.expert for attempt in answer.steps[0].attempts} == {"dear"}


async def test_a_callers_step_names_its_expert_or_its_capability_or_is_routed(cluster):
    router = await start(cluster, card(echo, "billing"), card(echo, "weather"), card(echo, "writer"))
    plan = [
        {"task": "Will it rain tomorrow?"},
        {"expert": "billing"},
        {"capability": "writer", "after": ["1"]},
    ]

    answer = await router.client.ask("The whole request", plan=plan)

    assert [(step.id, step.expert, step.task) for step in answer.steps] == [
        ("1", "weather", "Will it rain tomorrow?"),
        ("2", "billing", "The whole request"),
        ("3", "writer", "The whole request"),
    ]


async def test_a_step_receives_only_its_own_dependencies_findings(cluster):
    writer = Script("written")
    router = await start(cluster, card(echo, "billing"), writer.card("writer"))
    plan = [step("a", "billing"), step("b", "billing", "a"), step("c", "billing"), step("d", "writer", "b")]

    await router.client.ask("My own words", plan=plan)

    [task] = writer.tasks
    assert (task.text, task.request) == ("task d", "My own words")
    assert [(each.step, each.expert, each.text) for each in task.findings] == [
        ("b", "billing", "did: task b")
    ]


async def test_named_fields_are_all_that_a_step_receives(cluster):
    writer = Script("written")
    record = Result("Ann's card is 4111", data={"total": 12.5, "card": "4111"}, summary="card 4111")
    router = await start(cluster, says(record, "billing"), says("4111", "weather"), writer.card("writer"))
    plan = [step("a", "billing"), step("b", "weather"), step("c", "writer", "a", "b", fields=["total"])]

    answer = await router.client.ask("Write it up", plan=plan)

    [task] = writer.tasks
    assert [finding.data for finding in task.findings] == [{"total": 12.5}, None]
    assert "4111" not in task.prompt
    assert answer.steps[0].data == {"total": 12.5, "card": "4111"}


async def test_a_failing_and_a_slow_branch_hold_up_only_their_own_dependants(cluster):
    chain_done = asyncio.Event()

    async def slow(task):
        await chain_done.wait()
        return "slow but done"

    async def last(task):
        chain_done.set()
        return "chain done"

    router = await start(
        cluster, card(slow, "weather"), fails("translate"), card(echo, "billing"), card(last, "writer")
    )
    plan = [
        step("grandchild", "billing", "child"),
        step("child", "billing", "failing"),
        step("failing", "translate"),
        step("slow", "weather"),
        step("first", "billing"),
        step("second", "writer", "first"),
    ]

    answer = await router.client.ask("Do it all", plan=plan, timeout=30)

    assert answer.status == "partial"
    assert [(each.status, each.problem_code) for each in answer.steps] == [
        *[("skipped", "dependency")] * 2,
        ("degraded", "failed"),
        *[("completed", "")] * 3,
    ]
    assert [sentence.split('"')[1] for sentence in answer.undone] == [each["task"] for each in plan[:3]]
    assert all(part in answer.text for part in ["slow but done", "chain done", *answer.undone])


async def test_at_the_deadline_the_answer_holds_what_was_found(cluster):
    async def never(task):
        await asyncio.Event().wait()

    router = await start(cluster, card(echo, "billing"), card(never, "weather"), timeout_seconds=1.5)
    plan = [step("a", "billing"), step("b", "weather"), step("c", "billing", "b")]

    answer = await router.client.ask("Do it all", plan=plan)

    assert answer.status == "partial" and answer.text.startswith("did: task a")
    assert statuses(answer) == {"a": "completed", "b": "unknown", "c": "skipped"}
    assert answer.steps[1].problem_code == "out_of_time"


async def test_every_result_stays_with_its_step_across_a_pause(cluster):
    delays, calls = random.Random(4), []

    async def work(task):
        calls.append(task.key)
        await asyncio.sleep(delays.random() / 50)
        return "".join(finding.text for finding in task.findings) + task.text[-2:]

    router = await start(cluster, card(work, "billing"), card(work, "writer", requires_approval=True))
    chains = "abcd"
    plan = [step(f"{chain}1", "billing") for chain in chains]
    plan += [step(f"{chain}2", "billing", f"{chain}1") for chain in chains]
    plan += [step("ok", "writer", "a2")]
    plan += [step(f"{chain}3", "billing", f"{chain}2", "ok") for chain in chains]

    paused = await router.client.ask("Do it all", plan=plan, budget=len(plan))
    assert paused.status == "awaiting_approval" and len(calls) == 8
    await router.client.approve(paused.run_id)
    answer = await ended(router, paused.run_id)

    texts = {each.id: each.text for each in answer.steps}
    for chain in chains:
        assert texts[f"{chain}2"] == f"{chain}1{chain}2"
        assert texts[f"{chain}3"] == f"{chain}1{chain}2a1a2ok{chain}3"
    assert len(calls) == len(set(calls)) == len(plan)


async def test_the_budget_wraps_up_a_long_plan_and_a_request_can_raise_it(cluster):
    router = await start(cluster, card(echo, "billing"))
    plan = [step(f"s{number}", "billing") for number in range(10)]

    cut, whole = [await router.client.ask("Do it all", plan=plan, budget=budget) for budget in (None, 10)]

    assert (cut.status, whole.status) == ("partial", "completed")
    assert [each.problem_code for each in cut.steps] == [""] * 8 + ["budget"] * 2
    assert "The budget of 8 steps" in cut.text


async def test_a_setting_raises_the_budget_to_the_longest_chain(cluster):
    router = await start(cluster, card(echo, "billing"), budget=64)
    plan = [step(f"s{n}", "billing", *([f"s{n + 1}"] if n < 63 else [])) for n in range(64)]

    answer = await router.client.ask("Do it all", plan=plan)

    assert answer.status == "completed" and answer.text.startswith("did: task s63\n\ndid: task s62")


async def test_parallel_steps_cannot_pass_the_cost_cap_together(cluster):
    billing = Script("done")
    router = await start(cluster, billing.card("billing", cost_level=3))
    plan = [step(f"s{number}", "billing") for number in range(6)]

    answer = await router.client.ask("Do it all", plan=plan, max_cost=0.03)

    assert (answer.status, answer.cost, len(billing.tasks)) == ("partial", 0.03, 3)
    assert [each.problem_code for each in answer.steps] == [""] * 3 + ["cost_cap"] * 3


async def test_the_cost_that_an_expert_reports_counts_against_the_cap(cluster):
    router = await start(cluster, says(Result("done", cost=0.4), "billing"), max_cost=1)
    plan = [step("a", "billing"), step("b", "billing", "a"), step("c", "billing", "b")]

    answer = await router.client.ask("Do it all", plan=plan)

    assert (answer.status, answer.cost) == ("partial", 0.8)
    assert answer.steps[2].problem_code == "cost_cap"


async def test_a_cap_of_nothing_calls_nobody(cluster):
    billing = Script("done")
    router = await start(cluster, billing.card("billing"))

    answer = await router.client.ask("Refund invoice 1042", max_cost=0)

    assert (answer.status, answer.cost, billing.tasks) == ("partial", 0, [])
    assert "cost cap of 0" in answer.text
