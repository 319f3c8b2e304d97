import asyncio
import dataclasses
import inspect
import pickle
from datetime import UTC, datetime

import pytest
from grpc import StatusCode

from expert_sdk import AsyncClient, Client, PlannedStep, RouterError, Turn, answer, calls, tries
from expert_sdk.connection import Connection
from expert_sdk.v1 import admin_pb2, router_pb2, run_pb2
from tests.sdk.stand_in import STOPPING, StandIn, until


class Either:
    """Drives both clients from async tests."""

    def __init__(self, client):
        self.client = client

    def __getattr__(self, name):
        method = getattr(self.client, name)
        if isinstance(self.client, AsyncClient):
            return method
        return lambda *arguments, **options: asyncio.to_thread(method, *arguments, **options)

    async def take(self, name, *arguments, most=100):
        taken = []

        def blocking():
            for item in getattr(self.client, name)(*arguments):
                taken.append(item)
                if len(taken) == most:
                    break

        if isinstance(self.client, Client):
            await asyncio.to_thread(blocking)
            return taken
        async for item in getattr(self.client, name)(*arguments):
            taken.append(item)
            if len(taken) == most:
                break
        return taken


@pytest.fixture(params=[Client, AsyncClient])
async def connect(request):
    clients = []

    def connect(address, **options):
        clients.append(Either(request.param(address, **options)))
        return clients[-1]

    yield connect
    for client in clients:
        await client.close()


def replying(heard, reply):
    async def handler(request, context):
        heard.append(request)
        return reply

    return handler


def test_the_clients_are_twins_and_cover_the_contract():
    def methods(client):
        public = {name: value for name, value in vars(client).items() if not name.startswith("_")}
        return {name: inspect.signature(method).parameters for name, method in public.items()}

    assert methods(Client) == methods(AsyncClient)
    assert {"text", *calls.AskOptions.__annotations__} == set(router_pb2.AskRequest.DESCRIPTOR.fields_by_name)
    for name in ("Answer", "Step", "Attempt", "Approval"):
        fields = {field.name for field in dataclasses.fields(getattr(answer, name))}
        assert fields == set(getattr(run_pb2, name).DESCRIPTOR.fields_by_name)


async def test_ask_sends_every_option(connect):
    plain = {"conversation": "c", "request_id": "r", "max_cost": 0, "expert": "e", "user": "u", "budget": 3}
    plain |= {"serial": True, "critical": True, "detach": True, "record": True}
    plan = [PlannedStep("look"), {"task": "write", "after": ["1"]}]
    async with StandIn() as router:
        await connect(router.address, token="t").ask("hi", tier="high", data={}, plan=plan, **plain)
    sent_plan = [{"task": "look"}, {"task": "write", "after": ["1"]}]
    assert router.asked == [
        router_pb2.AskRequest(text="hi", tier=run_pb2.TIER_HIGH, data="{}", plan=sent_plan, **plain)
    ]
    assert router.metadata["authorization"] == "Bearer t"


async def test_an_answer_is_a_plain_object(connect):
    step = {
        "expert": "billing",
        "status": "STEP_STATUS_AWAITING_APPROVAL",
        "attempts": [{"outcome": "busy", "duration": {"nanos": 250_000_000}}],
        "approvals": [{"id": "old", "verdict": "VERDICT_APPROVED"}, {"id": "new", "input": '{"text":"x"}'}],
    }
    message = run_pb2.Answer(
        status="STATUS_OUT_OF_SCOPE",
        tier=99,
        data="[9007199254740993]",
        steps=[step],
        start_time={"seconds": 1},
    )
    async with StandIn(Ask=replying([], router_pb2.AskResponse(answer=message))) as router:
        got = await connect(router.address).ask("hi")
    assert (got.status, got.tier, got.data) == ("out_of_scope", "", [2**53 + 1])
    assert got.undone == []
    assert got.start_time == datetime(1970, 1, 1, 0, 0, 1, tzinfo=UTC)
    assert (got.steps[0].expert, got.steps[0].data, got.steps[0].attempts[0].duration) == (
        "billing",
        None,
        0.25,
    )
    assert [(approval.id, approval.input) for approval in got.open_approvals] == [("new", {"text": "x"})]
    assert pickle.loads(pickle.dumps(got)) == got


async def test_the_other_calls_send_what_they_are_given(connect):
    heard, run, tone = [], {"answer": {"run_id": "r"}}, {"preferences": {"tone": "dry"}}
    handlers = {
        "Explain": router_pb2.ExplainResponse(tier="TIER_LOW", scores=[{"capability": "billing"}]),
        "GetRun": router_pb2.GetRunResponse(**run),
        "CancelRun": router_pb2.CancelRunResponse(**run),
        "SendFeedback": router_pb2.SendFeedbackResponse(),
        "UpdatePreferences": router_pb2.UpdatePreferencesResponse(**tone),
        "GetPreferences": router_pb2.GetPreferencesResponse(**tone),
        "Decide": admin_pb2.DecideResponse(**run),
    }
    async with StandIn(**{name: replying(heard, reply) for name, reply in handlers.items()}) as router:
        client = connect(router.address)
        explained = await client.explain("yes", history=[Turn("Refund?", capability="billing")])
        assert (explained.tier, explained.scores[0].capability) == ("low", "billing")
        assert heard[-1].history[0].capability == "billing"
        assert (await client.get_run("r")).run_id == (await client.cancel_run("r")).run_id == "r"
        await client.feedback("r", "asked_again")
        assert heard[-1].feedback == router_pb2.FEEDBACK_ASKED_AGAIN
        assert await client.set_preferences("u", {"tone": "dry"}) == heard[-1].values
        await client.delete_preferences("u", "tone", "unit")
        assert heard[-1].remove == ["tone", "unit"]
        assert await client.get_preferences("u") == {"tone": "dry"}
        await client.approve("r", "a1", person="ops")
        await client.reject("r", comment="No.")
    assert heard[-2:] == [
        admin_pb2.DecideRequest(run_id="r", approval_id="a1", verdict="VERDICT_APPROVED", person="ops"),
        admin_pb2.DecideRequest(run_id="r", verdict="VERDICT_REJECTED", comment="No."),
    ]


async def test_streams_yield_typed_events_and_answers(connect):
    kinds = [field.name for field in run_pb2.Event.DESCRIPTOR.fields]

    async def events(request, context):
        await context.write(router_pb2.AskStreamResponse())
        for kind in kinds:
            content = {"text": "piece", "step": "1"} if kind == "text" else {}
            await context.write(router_pb2.AskStreamResponse(event={kind: content}))

    async def changes(request, context):
        for status in ("STATUS_RUNNING", "STATUS_COMPLETED"):
            await context.write(router_pb2.WatchRunResponse(answer={"status": status}))

    async with StandIn(AskStream=events, WatchRun=changes) as router:
        client = connect(router.address)
        got = await client.take("stream", "hi")
        assert [run.status for run in await client.take("watch_run", "r")] == ["running", "completed"]
    assert [event.kind for event in got] == kinds
    assert (got[3].text, got[3].step_id) == ("piece", "1")


async def test_leaving_a_stream_cancels_the_call(connect):
    ended = []

    async def endless(request, context):
        try:
            await context.write(router_pb2.AskStreamResponse(event={"decision": {}}))
            await asyncio.sleep(600)
        finally:
            ended.append(True)

    async with StandIn(AskStream=endless) as router:
        await connect(router.address).take("stream", "hi", most=1)
        await until(lambda: ended)


async def test_a_timeout_or_closing_ends_a_call(connect):
    started = []

    async def hang(request, context):
        started.append(request.text)
        await asyncio.sleep(600)

    async with StandIn(Ask=hang) as router:
        client = connect(router.address)
        for timeout in (0, 0.05):
            with pytest.raises(RouterError) as raised:
                await client.ask(str(timeout), timeout=timeout)
            assert raised.value.code is StatusCode.DEADLINE_EXCEEDED
        waiting = asyncio.ensure_future(client.ask("long", timeout=1e12))
        await until(lambda: "long" in started)
        await client.close()
        with pytest.raises(RouterError) as raised:
            await waiting
    assert raised.value.code is StatusCode.CANCELLED
    assert "0" not in started


async def test_an_unreachable_router_is_named_in_one_line(connect, free_port):
    with pytest.raises(RouterError, match=f"^Cannot reach the router at 127.0.0.1:{free_port}.*$") as raised:
        await connect(f"127.0.0.1:{free_port}").ask("hi")
    assert pickle.loads(pickle.dumps(raised.value)).code is StatusCode.UNAVAILABLE


async def test_only_a_stopping_routers_refusal_is_tried_again(connect, monkeypatch):
    async with StandIn() as router:
        client = connect(router.address)
        router.refusal = (StatusCode.UNAVAILABLE, "It may have begun.")
        with pytest.raises(RouterError, match="may have begun"):
            await client.ask("once")
        assert len(router.asked) == 1
        router.refusal = STOPPING
        asking = asyncio.ensure_future(client.ask("again"))
        await until(lambda: len(router.asked) > 3)
        router.refusal = None
        assert (await asking).text == "again"
        router.refusal = STOPPING
        monkeypatch.setattr(tries, "PATIENCE_SECONDS", 0.1)
        with pytest.raises(RouterError, match="not taking requests"):
            await client.ask("in vain")


async def test_a_stream_that_has_begun_is_never_sent_again(connect):
    asked = []

    async def refuse(request, context):
        asked.append(request)
        if len(asked) > 1:
            await context.write(router_pb2.AskStreamResponse(event={"decision": {}}))
        await context.abort(*STOPPING)

    async with StandIn(AskStream=refuse) as router:
        with pytest.raises(RouterError):
            await connect(router.address).take("stream", "hi")
    assert len(asked) == 2


@pytest.mark.parametrize(
    "options",
    [
        {"tier": "urgent"},
        {"budget": -1},
        {"data": float("nan")},
        {"data": {1, 2}},
        {"user": "\ud800"},
        {"conversation": 7},
        {"plan": ["look it up"]},
    ],
    ids=ascii,
)
def test_a_value_that_cannot_be_sent_is_named(options, free_port):
    with Client(f"127.0.0.1:{free_port}") as client, pytest.raises(RouterError) as raised:
        client.ask("hi", **options)
    assert raised.value.code is StatusCode.INVALID_ARGUMENT
    assert str(raised.value).startswith(*options)


def test_plaintext_off_loopback_takes_a_setting(monkeypatch):
    monkeypatch.setenv("EXPERT_ROUTER_ADDRESS", "router.invalid:50051")
    with pytest.raises(ValueError, match="EXPERT_ROUTER_ALLOW_PLAINTEXT"):
        Connection()
    monkeypatch.setenv("EXPERT_ROUTER_ALLOW_PLAINTEXT", "True")
    assert Connection().address == "router.invalid:50051"


def test_a_bad_token_is_not_quoted():
    with pytest.raises(ValueError, match="token") as raised:
        Connection(token="hunter2\nmore")
    assert "hunter2" not in str(raised.value)
