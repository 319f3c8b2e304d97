"""Each limit on the limits page: the greatest size passes, and one more is refused in words that name it."""

import json

import grpc
import pytest

from expert_sdk import Result
from expert_sdk.v1 import admin_pb2 as admin
from expert_sdk.v1 import router_pb2 as pb
from expert_sdk.v1.card_pb2 import Card
from expert_sdk.v1.expert_pb2 import ExecuteResponse, Need, Turn
from expert_sdk.v1.expert_pb2 import Result as ResultMessage
from expert_sdk.v1.registry_pb2 import HeartbeatRequest
from router_service.registry import registry
from router_service.service import run_desk
from router_service.store import registry as stored
from tests.support.bare_expert import BareExpert
from tests.support.cluster import card, echo
from tests.support.processes import ROOT, free_port

KIB, MIB = 1024, 1024 * 1024
REFUND = "Refund invoice 1042"
PAGE = (ROOT / "docs/limits.md").read_text()


def texts(count):
    return [f"n{number}" for number in range(count)]


def steps(count, **fields):
    return [pb.PlannedStep(capability="billing", **fields) for _ in range(count)]


def nested(depth):
    return "[" * depth + "]" * depth


def properties(schemas):
    return json.dumps({"properties": dict(zip(texts(len(schemas)), schemas, strict=True))})


def references(count, link):
    chain = {f"n{at}": link({"$ref": f"#/$defs/n{at + 1}"}) for at in range(count)}
    return json.dumps({"$ref": "#/$defs/n0", "$defs": chain | {f"n{count}": {}}})


async def refusal_of(call, code=grpc.StatusCode.INVALID_ARGUMENT):
    with pytest.raises(grpc.RpcError) as refusal:
        await call
    assert refusal.value.code() is code, refusal.value.details()
    return refusal.value.details()


async def check_each(send, limits):
    for field, most, make in limits:
        await send(make(most))
        details = await refusal_of(send(make(most + 1)))
        assert field in details and f"{most:,}" in details, details
        assert f"{most:,}" in PAGE or f"{most // KIB} KiB" in PAGE or f"{most // MIB} MiB" in PAGE


def heartbeat(*cards, id="one"):
    """Its address is never dialled, as these tests only explain."""
    filled = [Card(**{"name": "billing", "description": "Bills."} | each) for each in cards]
    return HeartbeatRequest(instance_id=id, address=f"127.0.0.1:{free_port()}", secret="s" * 16, cards=filled)


async def test_requests_and_plans(cluster):
    router = await cluster.router()
    await router.registry.Heartbeat(heartbeat({}))

    def explain(fields):
        history = fields.pop("history", ())
        return router.raw.Explain(pb.ExplainRequest(request={"text": REFUND} | fields, history=history))

    ids = [
        (name, 256, lambda n, name=name: {name: "x" * n}) for name in ("conversation", "request_id", "user")
    ]
    await check_each(
        explain,
        [
            ("text", 256 * KIB, lambda n: {"text": "x" * n}),
            ("data", MIB, lambda n: {"data": json.dumps("x" * (n - 2))}),
            ("data", 64, lambda n: {"data": nested(n)}),
            *ids,
            ("budget", 64, lambda n: {"budget": n}),
            ("history", 5, lambda n: {"history": [Turn(text="Hello")] * n}),
            ("plan", 64, lambda n: {"plan": steps(n), "budget": 64}),
            ("plan[0].task", 256 * KIB, lambda n: {"plan": steps(1, task="x" * n)}),
            ("plan[0].fields", 200, lambda n: {"plan": [*steps(1, fields=texts(n), after=["2"]), *steps(1)]}),
        ],
    )
    whole = router.raw.Ask(pb.AskRequest(text="x" * 16 * MIB))
    assert "larger than max" in await refusal_of(whole, grpc.StatusCode.RESOURCE_EXHAUSTED)


async def test_cards(cluster):
    router = await cluster.router()
    lists = [
        limit
        for name, most, longest in [
            ("examples", 1000, 2000),
            ("counter_examples", 1000, 2000),
            ("keywords", 200, 100),
        ]
        for limit in [
            (name, most, lambda n, name=name: {name: texts(n)}),
            (f"{name}[0]", longest, lambda n, name=name: {name: ["x" * n]}),
        ]
    ]
    await check_each(
        lambda fields: router.registry.Heartbeat(heartbeat({"capability": "billing"} | fields)),
        [
            ("name", 64, lambda n: {"name": "x" * n}),
            ("version", 64, lambda n: {"version": "1" * n}),
            ("description", 4000, lambda n: {"description": "x" * n}),
            *lists,
            ("must_contain", 200, lambda n: {"answer_rules": {"must_contain": texts(n)}}),
            ("judge", 4000, lambda n: {"answer_rules": {"judge": "x" * n}}),
            ("latency_ms", 3_600_000, lambda n: {"latency_ms": n}),
            ("max_concurrency", 100_000, lambda n: {"max_concurrency": n}),
            ("input_schema", 64 * KIB, lambda n: {"input_schema": "{}".ljust(n)}),
            ("output_schema", 64, lambda n: {"output_schema": '{"not":' * (n - 1) + "{}" + "}" * (n - 1)}),
            ("input_schema", 200, lambda n: {"input_schema": properties([{"pattern": t} for t in texts(n)])}),
        ],
    )


async def test_schemas_that_would_cost_too_much(cluster):
    router = await cluster.router()
    for schema, words in [
        (references(200, lambda next: {"items": next}), "128 levels"),
        (references(12, lambda next: {"allOf": [next, next]}), "2,000 subschemas for one value"),
        (references(18, lambda next: {"properties": {"a": next, "b": next}}), "100,000 subschemas"),
        (json.dumps({"pattern": "(a{1,900}b?){1,900}"}), "too costly a pattern"),
    ]:
        assert words in await refusal_of(router.registry.Heartbeat(heartbeat({"input_schema": schema})))


async def test_the_registry(cluster, monkeypatch):
    monkeypatch.setattr(registry, "MAX_EXAMPLES", 10)
    router = await cluster.router(max_instances=2, max_experts=3)
    send, full = router.registry.Heartbeat, grpc.StatusCode.RESOURCE_EXHAUSTED

    assert "1,000" in await refusal_of(send(heartbeat(*({"name": name} for name in texts(1001)))))
    assert "max_experts is 3" in await refusal_of(send(heartbeat(*({"name": n} for n in texts(4)))), full)
    assert "the limit is 10" in await refusal_of(send(heartbeat({"examples": texts(11)})), full)
    for id in ("one", "two", "two"):
        await send(heartbeat({"examples": texts(10)}, {"name": "b"}, {"name": "c"}, id=id))
    assert "max_instances" in await refusal_of(send(heartbeat({}, id="three")), full)


async def test_preferences_lessons_and_lists(cluster, monkeypatch):
    monkeypatch.setattr(stored, "MAX_LESSONS", 1)
    router = await cluster.router()
    await router.registry.Heartbeat(heartbeat({}))
    await check_each(
        lambda values: router.raw.UpdatePreferences(pb.UpdatePreferencesRequest(user="ann", values=values)),
        [
            ("values", 50, lambda n: dict.fromkeys(texts(n), "x")),
            ("values[n0]", 2000, lambda n: {"n0": "x" * n}),
        ],
    )
    await check_each(router.admin.ListRuns, [("limit", 1000, lambda n: admin.ListRunsRequest(limit=n))])
    lesson = [("text", 2000, lambda n: admin.TeachRequest(capability="billing", text="x" * n))]
    await check_each(router.admin.Teach, lesson)
    another = router.admin.Teach(admin.TeachRequest(capability="billing", text="One more"))
    assert "its limit" in await refusal_of(another)
    comment = admin.DecideRequest(run_id="any", verdict="VERDICT_APPROVED", comment="x" * 2001)
    assert "2,000" in await refusal_of(router.admin.Decide(comment))


async def test_watchers(cluster, monkeypatch):
    monkeypatch.setattr(run_desk, "MAX_WATCHERS", 1)
    router = await cluster.router()
    await cluster.serve(router, card(echo, "billing", requires_approval=True))
    watch = pb.WatchRunRequest(run_id=(await router.client.ask(REFUND)).run_id)
    first = router.raw.WatchRun(watch)
    await first.read()

    assert "WatchRun" in await refusal_of(
        router.raw.WatchRun(watch).read(), grpc.StatusCode.RESOURCE_EXHAUSTED
    )
    first.cancel()


async def test_an_experts_answer(cluster):
    async def execute(request, context):
        for size in json.loads(request.data):
            yield ExecuteResponse(text="x" * size)

    router = await cluster.router()
    await (await cluster.enter_async_context(BareExpert(execute))).beat(router)

    assert len((await router.client.ask(REFUND, data=[8 * MIB])).text) == 8 * MIB
    for pieces in ([8 * MIB + 1], [9 * MIB], [8 * MIB - 10] + [1] * 11):
        answer = await router.client.ask(REFUND, data=pieces)
        assert answer.status == "failed" and "limit of 8 MiB" in answer.steps[0].problem


async def test_an_experts_summary_and_needs(cluster):
    async def execute(request, context):
        needs = [Need(text=text, capability="weather") for text in texts(9)]
        yield ExecuteResponse(result=ResultMessage(summary="x" * 2001, needs=needs))

    router = await cluster.router()
    await cluster.serve(router, card(echo, "weather"))
    await (await cluster.enter_async_context(BareExpert(execute))).beat(router)

    answer = await router.client.ask(REFUND, budget=20)

    assert (answer.status, len(answer.steps), len(answer.steps[0].summary)) == ("partial", 9, 2000)
    assert "more than 8" in answer.undone[0]


async def test_a_runs_output_and_a_steps_findings(cluster):
    async def bulky(task):
        return Result("x" * 7 * MIB)

    router = await cluster.router()
    await cluster.serve(router, card(bulky, "billing"))
    plan = [{"capability": "billing", "task": task} for task in texts(4)]
    plan.append({"capability": "billing", "after": ["1", "2", "3"]})

    answer = await router.client.ask(REFUND, plan=plan, serial=True)

    assert answer.status == "partial"
    assert "24 MiB" in answer.steps[3].problem and "16 MiB" in answer.steps[4].problem
