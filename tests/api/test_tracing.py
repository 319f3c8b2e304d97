import json

import grpc
import pytest

from expert_sdk import RouterError
from expert_sdk.v1.router_pb2 import AskRequest
from expert_sdk.v1.router_pb2_grpc import RouterServiceStub
from tests.support.cluster import card, echo
from tests.support.collector import Collector
from tests.support.durable import until_ended
from tests.support.processes import COMMAND, Process, RouterProcess
from tests.support.waiting import eventually

TRACE, CALLER_SPAN = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
TRACEPARENT = (("traceparent", f"00-{TRACE}-{CALLER_SPAN}-01"),)
ASK, EXECUTE = "expertrouter.v1.RouterService/Ask", "expertrouter.v1.ExpertService/Execute"


@pytest.fixture
def collector(monkeypatch):
    with Collector() as running:
        for name, value in running.variables.items():
            monkeypatch.setenv(name, value)
        yield running


def paths(spans):
    """Each span's name under those of its ancestors."""
    by_id = {span.id: span for span in spans}

    def path(span):
        return (*path(by_id[span.parent]), span.name) if span.parent in by_id else (span.name,)

    return sorted(map(path, spans))


async def spans_of(collector, trace_id, count):
    await eventually(lambda: len(collector.trace(trace_id)) >= count)
    return collector.trace(trace_id)


async def test_a_compound_request_with_a_retry_is_one_trace_under_the_callers_span(collector, cluster):
    async def flaky(task):
        if task.attempt == 1:
            raise RuntimeError(task.text)
        return "sleet in Tromsø"

    router = await cluster.router()
    await cluster.serve(
        router, card(flaky, "weather", idempotent=True), card(echo, "writer"), card(echo, "billing")
    )

    request = AskRequest(text="Check the weather in Tromsø, then write a post about it")
    answer = (await router.raw.Ask(request, metadata=TRACEPARENT)).answer

    spans = await spans_of(collector, TRACE, 12)
    graph = (ASK, "invoke_workflow supervisor")
    weather, writer = (*graph, "step weather"), (*graph, "step writer")
    calls = [(*weather, "invoke_agent weather")] * 2 + [(*writer, "invoke_agent writer")]
    expected = [(ASK,), (ASK, "decide"), graph, (*graph, "plan supervisor"), weather, writer]
    assert paths(spans) == sorted(expected + calls + [(*call, EXECUTE) for call in calls])
    assert answer.trace_id == TRACE
    assert [span.parent for span in spans if span.name == ASK] == [CALLER_SPAN]
    for span in spans:
        assert span.attributes["trace_id"] == TRACE and span.attributes["route_reason"], span.name
        assert "Tromsø".encode() not in span.raw.SerializeToString()
    attempts = sorted(
        (span.attributes for span in spans if span.name == "invoke_agent weather"), key=lambda a: a["attempt"]
    )
    assert [attempt["rpc.status_code"] for attempt in attempts] == ["INTERNAL", "OK"]
    assert attempts[1].items() >= {
        ("rpc.system.name", "grpc"),
        ("rpc.method", EXECUTE),
        ("gen_ai.operation.name", "invoke_agent"),
        ("gen_ai.agent.name", "weather"),
        ("route_reason", "retry"),
    }


async def test_the_low_tier_has_no_span_of_the_graph(collector, cluster):
    router = await cluster.router()
    await cluster.serve(router, card(echo, "billing"))

    answer = await router.client.ask("Refund invoice 1042")

    spans = await spans_of(collector, answer.trace_id, 5)
    assert {span.name for span in spans} == {ASK, "decide", "step billing", "invoke_agent billing", EXECUTE}
    assert [span.attributes["route_reason"] for span in spans if span.name == ASK] == [answer.route_reason]


@pytest.mark.parametrize(
    ("sampler", "flags", "exported"),
    [("parentbased_always_on", "00", False), ("parentbased_always_off", "01", True)],
)
async def test_a_resumed_run_is_sampled_as_its_first_trace_was(
    collector, cluster, monkeypatch, sampler, flags, exported
):
    monkeypatch.setenv("OTEL_TRACES_SAMPLER", sampler)
    router = await cluster.router()
    instance = await cluster.serve(router, card(echo, "billing", requires_approval=True))
    metadata = (("traceparent", f"00-{TRACE}-{CALLER_SPAN}-{flags}"), ("tracestate", "vendor=1"))
    paused = (await router.raw.Ask(AskRequest(text="Refund invoice 1042"), metadata=metadata)).answer

    await router.client.approve(paused.run_id)
    await until_ended(router, paused.run_id)
    await instance.stop()
    await router.stop()

    resumed = [span for span in collector.spans if span.name in ("resume", EXECUTE)]
    assert [span.raw.trace_state for span in resumed] == ["vendor=1"] * 2 * exported
    if exported:
        [root] = [span for span in resumed if span.name == "resume"]
        assert not root.parent and root.trace_id != TRACE
        assert [link.trace_id.hex() for link in root.raw.links] == [TRACE]


async def test_both_spans_of_a_detached_request_name_its_run(collector, cluster):
    router = await cluster.router()
    await cluster.serve(router, card(echo, "billing"))

    answer = await router.client.ask("Refund invoice 1042", detach=True)

    spans = {span.name: span.attributes for span in await spans_of(collector, answer.trace_id, 6)}
    assert spans[ASK].get("run_id") == spans["detached"]["run_id"] == answer.run_id


async def test_a_refused_request_has_a_span_that_says_so(collector, cluster):
    router = await cluster.router()

    with pytest.raises(RouterError):
        await router.client.ask("hello", expert="nobody")

    [span] = await eventually(lambda: [span for span in collector.spans if span.name == ASK])
    assert (span.attributes["route_reason"], span.attributes["rpc.status_code"]) == ("refused", "NOT_FOUND")


async def test_the_router_exports_without_compression(collector, cluster, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_COMPRESSION", "none")
    router = await cluster.router()

    assert await spans_of(collector, (await router.client.ask("hello")).trace_id, 1)


@pytest.mark.parametrize("name", ["OTEL_EXPORTER_OTLP_COMPRESSION", "OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT"])
def test_a_bad_variable_stops_the_router_with_one_line(collector, tmp_path, name):
    command = [*COMMAND, "serve", "--listen", "127.0.0.1:0", "--encoder", "none"]
    with Process(tmp_path, command, env=collector.variables | {name: "junk"}) as router:
        assert router.popen.wait(60) == 1

    [line] = router.output.splitlines()
    assert line.startswith(f"Error: {name} must be")


def test_each_request_logs_one_line_with_its_trace_and_reason_and_no_text(tmp_path):
    with (
        RouterProcess(tmp_path, "--encoder", "none") as router,
        grpc.insecure_channel(router.address) as channel,
    ):
        answer = RouterServiceStub(channel).Ask(AskRequest(text="a private matter")).answer

    [line] = [line for line in router.log_lines if line["message"] == "request"]
    assert (line["trace_id"], line["route_reason"]) == (answer.trace_id, answer.route_reason)
    assert int(answer.trace_id, 16) and line["status"] == "out_of_scope"
    assert "private" not in json.dumps(router.log_lines)
