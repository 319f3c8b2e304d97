"""The router's tracer and encoder are held to the output of OpenTelemetry's own."""

import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator
from opentelemetry.trace import Link, SpanKind, StatusCode

from expert_sdk import tracing
from router_service.spans import encoding
from router_service.spans.encoding import GrpcExporter, encode
from router_service.spans.recording import PlainTracer
from tests.support.collector import Collector

PARENT = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331"
CALLERS = [
    {},
    {"traceparent": f"{PARENT}-01"},
    {"traceparent": f"{PARENT}-00"},
    {"traceparent": f"{PARENT}-03", "tracestate": "vendor=a,other=b"},
]
VALUES = st.sampled_from([1, 1.0, True, 0, "", "1"]) | st.text(max_size=8) | st.integers(-(2**63), 2**63 - 1)


class CountedIds(RandomIdGenerator):
    def __init__(self):
        self._numbers = itertools.count(1)

    def generate_span_id(self):
        return next(self._numbers)

    generate_trace_id = generate_span_id


def record(plain, caller, attributes):
    """The finished spans of one request, and the metadata that its expert would get."""
    finished, provider = (
        InMemorySpanExporter(),
        TracerProvider(id_generator=CountedIds(), shutdown_on_exit=False),
    )
    provider.add_span_processor(processor := SimpleSpanProcessor(finished))
    tracer = PlainTracer(provider, processor) if plain else provider.get_tracer(tracing.PROVIDER_NAME)
    request = tracer.start_span("request", tracing.extract(caller), SpanKind.SERVER, {"first": "draft"})
    request.set_attribute("first", "final")
    with trace.use_span(request):
        calls = [tracer.start_span("call", kind=SpanKind.CLIENT) for _ in range(3)]
        linked = tracer.start_span("resume", links=[Link(request.get_span_context())])
    calls[1].set_status(StatusCode.ERROR, "It failed.")
    for span in (*calls, linked, request):
        span.set_attributes(attributes)
        span.end()
    request.set_attribute("late", True)
    request.end()
    assert not request.is_recording()
    return finished.get_finished_spans(), tracing.inject(calls[0])


def timeless(request):
    spans = request.resource_spans[0].scope_spans[0].spans
    spans.sort(key=lambda span: span.span_id)
    for span in spans:
        assert 0 < span.start_time_unix_nano <= span.end_time_unix_nano
        span.start_time_unix_nano = span.end_time_unix_nano = 0
    request.resource_spans[0].ClearField("resource")  # Each provider has an instance id of its own.
    return request


@pytest.mark.parametrize("caller", [CALLERS[0], CALLERS[1], CALLERS[3]])
@given(st.dictionaries(st.sampled_from("abc"), VALUES))
def test_a_collector_gets_the_same_spans(caller, attributes):
    (ours, _), (theirs, _) = record(True, caller, attributes), record(False, caller, attributes)

    assert encode(ours).resource_spans[0].resource == encode_spans(ours).resource_spans[0].resource
    assert timeless(encode(ours)) == timeless(encode_spans(ours)) == timeless(encode_spans(theirs))


@pytest.mark.parametrize("caller", CALLERS)
@pytest.mark.parametrize(
    "sampler",
    ["parentbased_always_on", "always_on", "always_off", "traceidratio", "parentbased_traceidratio"],
)
def test_samplers_keep_and_pass_on_the_same(sampler, caller, monkeypatch):
    monkeypatch.setenv("OTEL_TRACES_SAMPLER", sampler)
    monkeypatch.setenv("OTEL_TRACES_SAMPLER_ARG", "0.25")

    (ours, sent), (theirs, expected) = record(True, caller, {}), record(False, caller, {})

    assert (len(ours), sent) == (len(theirs), expected)


@pytest.mark.parametrize("odd", ["plain", 2**63, ["a", "b"], "\ud800"])
def test_the_exporter_uses_the_quick_encoder_and_an_odd_value_loses_no_span(odd, monkeypatch):
    batches = []
    monkeypatch.setattr(encoding, "encode", lambda spans: batches.append(spans) or encode(spans))
    spans, _ = record(True, {}, {"odd": odd, "after": "kept"})

    with Collector() as collector:
        exporter = GrpcExporter(collector.variables["OTEL_EXPORTER_OTLP_ENDPOINT"])
        exporter.export(spans)
        exporter.shutdown()

    assert batches == [spans]
    assert [span.attributes["after"] for span in collector.spans] == ["kept"] * len(spans)
