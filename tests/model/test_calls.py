import asyncio

import pytest
from opentelemetry.trace import SpanKind, StatusCode

from router_service.model.advisor import Advisor
from router_service.model.calls import PAUSE_SECONDS, Outage
from router_service.model.chat import load_chat_model
from tests.support.openai_server import Reply, plan, step

GOOD = plan(step("a", "data", "Count returns"))


@pytest.mark.parametrize(
    "fault",
    [
        Reply(status=429, headers={"Retry-After": "0"}),
        Reply(status=500),
        Reply(drop=True),
        Reply(body=b"<html>"),
        Reply(body=b'{"choices": []}'),
    ],
)
async def test_a_fault_gets_one_counted_retry(server, ask, run, fault):
    server.script(fault, GOOD, fault, fault)
    assert await ask("first")
    assert await ask("second") is None
    assert run.calls == len(server.requests) == 4


@pytest.mark.parametrize(
    "fault", [Reply(status=401), Reply(status=400), Reply(status=429, headers={"Retry-After": "60"})]
)
async def test_a_fault_that_a_retry_cannot_mend_gets_none(server, ask, run, fault):
    server.script(fault, GOOD)
    assert (await ask(), run.calls) == (None, 1)


async def test_a_hung_model_gets_one_retry_and_is_soon_left_alone(server, ask, run, tracer):
    server.always(None, Reply(hang=True))
    advisor = Advisor(load_chat_model(name="small", url=server.url), tracer, timeout=0.3)
    assert (await ask(advisor=advisor), run.calls) == (None, 2)
    assert (await ask(advisor=advisor), await ask(advisor=advisor), run.calls) == (None, None, 3)
    for request in server.requests:
        await asyncio.wait_for(request.disconnected.wait(), 30)


async def test_a_hang_takes_only_a_part_of_the_time_left(server, ask, run):
    server.always(None, Reply(hang=True))
    run.seconds = 1
    assert (await ask(), run.calls) == (None, 1)
    run.seconds = 0.01
    assert (await ask(), run.calls) == (None, 1)


async def test_no_call_is_made_past_the_budget_not_even_a_repair(server, ask, run):
    server.script("Hm", GOOD)
    run.budget = 1
    assert await ask() is await ask() is None
    assert len(server.requests) == 1


async def test_cancelling_closes_the_connection_and_ends_the_span(server, ask, spans):
    server.script(Reply(hang=True))
    planning = asyncio.create_task(ask())
    request = await server.request()
    planning.cancel()
    with pytest.raises(asyncio.CancelledError):
        await planning
    await asyncio.wait_for(request.disconnected.wait(), 30)
    assert [span.attributes["outcome"] for span in spans.get_finished_spans()] == ["cancelled"]


async def test_a_model_that_refuses_connections_is_left_alone(server, ask, run):
    await server.stop()
    assert [await ask() for _ in range(5)] == [None] * 5
    assert run.calls == 3


async def test_after_the_pause_one_call_finds_out_for_all(server, ask, run, clock):
    await ask(), await ask()
    server.always("plan", GOOD)
    assert await ask() is None
    clock.now += PAUSE_SECONDS
    assert [bool(steps) for steps in await asyncio.gather(ask("a"), ask("b"))] == [True, False]
    assert await ask("b")


async def test_bad_replies_and_refused_prompts_are_no_outage(server, ask):
    server.script(*["Hm"] * 4, *[Reply(status=400)] * 4, GOOD)
    assert [bool(await ask()) for _ in range(7)] == [False] * 6 + [True]


def test_short_deadlines_do_not_take_the_model_from_patient_callers():
    outage = Outage()
    for _ in range(10):
        outage.failed(now=0, waited=0.4)
    assert outage.is_on(1, seconds=0.4) and not outage.is_on(1, seconds=10)


async def test_each_call_is_a_client_span_with_no_text(server, ask, tracer, spans, caplog):
    server.script(Reply("secret", status=500), GOOD)
    with tracer.start_as_current_span("plan") as parent:
        await ask("secret")
    failed, passed, _ = spans.get_finished_spans()
    assert (passed.name, passed.kind, passed.parent) == ("chat small", SpanKind.CLIENT, parent.context)
    assert passed.attributes["trace_id"] == f"{parent.context.trace_id:032x}"
    assert passed.attributes["route_reason"] == "unsure"
    assert passed.attributes["gen_ai.usage.output_tokens"] == 12
    assert failed.status.status_code == StatusCode.ERROR
    assert "secret" not in failed.to_json() + passed.to_json() + caplog.text
