import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

import grpc
import pytest
from opentelemetry import trace
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as otlp
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2_grpc as otlp_grpc
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from expert_sdk import AsyncClient, expert
from expert_sdk.tracing import Tracing, extract, inject, trace_id_of
from tests.sdk.stand_in import StandIn, serving

TRACE, PARENT = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
CALLER = {"traceparent": f"00-{TRACE}-{PARENT}-01", "tracestate": "vendor=1"}


@pytest.fixture(params=["grpc", "http/protobuf"])
def exported(request, monkeypatch):
    received = []

    class OverGrpc(otlp_grpc.TraceServiceServicer):
        def Export(self, request, context):
            received.extend(request.resource_spans)
            return otlp.ExportTraceServiceResponse()

    class OverHttp(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            received.extend(otlp.ExportTraceServiceRequest.FromString(body).resource_spans)
            self.send_response(200)
            self.end_headers()

    if request.param == "grpc":
        server = grpc.server(ThreadPoolExecutor(1))
        otlp_grpc.add_TraceServiceServicer_to_server(OverGrpc(), server)
        port = server.add_insecure_port("127.0.0.1:0")
        server.start()
        request.addfinalizer(lambda: server.stop(None))
    else:
        server = HTTPServer(("127.0.0.1", 0), OverHttp)
        port = server.server_port
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        request.addfinalizer(server.server_close)
        request.addfinalizer(server.shutdown)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{port}")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", request.param)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return received


@expert
def leaky(task):
    """Fails with the request in its exception."""
    if task.text != "fine":
        raise RuntimeError(task.text)
    with trace.get_tracer("application").start_as_current_span("inner") as span:
        return trace_id_of(span)


def strings(attributes):
    return {attribute.key: attribute.value.string_value for attribute in attributes}


async def test_an_experts_span_continues_the_trace_and_holds_no_text(exported):
    async with serving(leaky) as caller:
        await caller.failure("hunter2", route_reason="keyword", metadata=CALLER.items())
    [batch] = exported
    [span] = batch.scope_spans[0].spans
    assert strings(batch.resource.attributes)["service.name"] == "leaky"
    assert (span.trace_id.hex(), span.parent_span_id.hex()) == (TRACE, PARENT)
    expected = {"trace_id": TRACE, "route_reason": "keyword", "rpc.status_code": "INTERNAL"}
    assert strings(span.attributes).items() >= expected.items()
    assert span.status.code == span.status.STATUS_CODE_ERROR
    assert "hunter2" not in str(batch)


def test_the_service_name_can_be_set(exported, monkeypatch):
    monkeypatch.setenv("OTEL_SERVICE_NAME", "chosen")
    tracing = Tracing("default")
    tracing.tracer.start_span("work").end()
    tracing.shutdown()
    assert strings(exported[0].resource.attributes)["service.name"] == "chosen"
    assert isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider)


@pytest.mark.parametrize(
    "setting",
    [
        "OTEL_SDK_DISABLED=true",
        "OTEL_TRACES_EXPORTER=none",
        "OTEL_TRACES_EXPORTER=console",
        "OTEL_TRACES_SAMPLER=always_off",
    ],
)
def test_export_can_be_switched_off_and_ids_remain(exported, setting, monkeypatch):
    monkeypatch.setenv(*setting.split("="))
    tracing = Tracing("quiet")
    with tracing.tracer.start_as_current_span("work") as span:
        assert int(trace_id_of(span), 16)
    tracing.shutdown()
    assert not exported


@pytest.mark.parametrize(
    "setting",
    [
        "OTEL_EXPORTER_OTLP_COMPRESSION=none",
        "OTEL_EXPORTER_OTLP_TRACES_COMPRESSION=none",
        "OTEL_EXPORTER_OTLP_COMPRESSION=",
        "OTEL_TRACES_EXPORTER=console, otlp",
    ],
)
def test_standard_settings_leave_export_on(exported, setting, monkeypatch):
    monkeypatch.setenv(*setting.split("="))
    tracing = Tracing("usual")
    tracing.tracer.start_span("work").end()
    tracing.shutdown()
    assert exported


@pytest.mark.parametrize(
    ("setting", "named"),
    [
        ("OTEL_EXPORTER_OTLP_COMPRESSION=zip", "COMPRESSION must be"),
        ("OTEL_BSP_SCHEDULE_DELAY=5s", "OTEL_BSP_SCHEDULE_DELAY must be"),
        ("OTEL_BSP_MAX_QUEUE_SIZE=0", "OTEL_.*max_queue_size"),
    ],
)
def test_a_bad_setting_is_a_value_error_that_names_it(exported, setting, named, monkeypatch):
    monkeypatch.setenv(*setting.split("="))
    with pytest.raises(ValueError, match=named):
        Tracing("mistaken")


def test_with_no_exporter_a_trace_passes_through_or_begins():
    tracer = Tracing("plain").tracer
    assert dict(inject(tracer.start_span("hop", extract(CALLER)))) == CALLER
    fresh = [tracer.start_span("hop", extract(bad)) for bad in ({}, {"traceparent": "junk"})]
    assert len({TRACE, "0" * 32, *map(trace_id_of, fresh)}) == 4


def test_shutdown_gives_up_on_a_silent_collector(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{silent.getsockname()[1]}")
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "4")
        tracing = Tracing("patient")
        tracing.tracer.start_span("work").end()
        tracing.shutdown()
        still_flushing = [thread for thread in threading.enumerate() if thread.name == "flush-traces"]
        assert still_flushing
        still_flushing[-1].join()


async def test_an_applications_provider_is_used_by_experts_and_clients(monkeypatch):
    provider, finished = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(finished))
    monkeypatch.setattr(trace, "_TRACER_PROVIDER", provider)
    async with serving(leaky) as caller:
        assert await caller.text("fine", metadata=CALLER.items()) == TRACE
    inner, outer = finished.get_finished_spans()
    assert inner.parent == outer.context
    async with StandIn() as router, AsyncClient(router.address) as client:
        with trace.get_tracer("application").start_as_current_span("caller") as span:
            await client.ask("hi")
    assert router.metadata["traceparent"] == dict(inject(span))["traceparent"]
