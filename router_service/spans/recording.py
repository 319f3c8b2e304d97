"""Records a span as plain fields.

The SDK's spans lock, validate and bound every attribute, which is a large part of a simple request's cost.
The router's are written on one thread, with a few short values of its own and no events.
"""

import os
from collections.abc import Mapping, Sequence
from time import time_ns
from typing import Any

import grpc
from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.export import SpanExporter
from opentelemetry.sdk.trace.sampling import Decision
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import (
    Link,
    NonRecordingSpan,
    Span,
    SpanContext,
    SpanKind,
    Status,
    StatusCode,
    TraceFlags,
    Tracer,
)
from opentelemetry.util.types import Attributes, AttributeValue

from expert_sdk.tracing import PROVIDER_NAME, Tracing

_SCOPE = InstrumentationScope(PROVIDER_NAME)
_UNSET = Status()


class RouterTracing(Tracing):
    def _exporting_tracer(self, provider: TracerProvider, processor: SpanProcessor) -> Tracer:
        return PlainTracer(provider, processor)

    def _grpc_exporter(self, compression: grpc.Compression) -> SpanExporter:
        from router_service.spans.encoding import GrpcExporter

        return GrpcExporter(compression=compression)


class PlainTracer(trace.NoOpTracer):
    """Asks the sampler where a trace enters the router. The spans below follow that answer."""

    def __init__(self, provider: TracerProvider, processor: SpanProcessor) -> None:
        self.resource = provider.resource
        self.processor = processor
        self._sampler = provider.sampler
        self._ids = provider.id_generator

    def start_span(
        self,
        name: str,
        context: Context | None = None,
        kind: SpanKind = SpanKind.INTERNAL,
        attributes: Attributes = None,
        links: Sequence[Link] | None = None,
        start_time: int | None = None,
        *args: Any,
        **kwargs: Any,
    ) -> Span:
        above = trace.get_current_span(context).get_span_context()
        parent = above if above.is_valid else None
        if parent and not parent.is_remote:
            trace_id, flags, state = parent.trace_id, parent.trace_flags, parent.trace_state
        else:
            trace_id = parent.trace_id if parent else self._ids.generate_trace_id()
            verdict = self._sampler.should_sample(context, trace_id, name, kind, attributes, links)
            random_id = parent.trace_flags.random_trace_id if parent else self._ids.is_trace_id_random()
            sampled = verdict.decision is Decision.RECORD_AND_SAMPLE
            flags = TraceFlags(sampled * TraceFlags.SAMPLED | random_id * TraceFlags.RANDOM_TRACE_ID)
            state = verdict.trace_state or above.trace_state
        ids = SpanContext(trace_id, self._ids.generate_span_id(), False, flags, state)
        if not flags.sampled:
            return NonRecordingSpan(ids)
        return _PlainSpan(self, name, ids, parent, kind, dict(attributes or {}), links or (), start_time)


def start_sequel(tracer: Tracer, name: str, first: SpanContext) -> Span:
    """The root of a new trace that links to the first, and keeps its sampling decision and its tracestate."""
    random = os.urandom(16)
    # The id's low half is kept too, since an expert's sampler may decide by that alone.
    trace_id = int.from_bytes(random[:8] + first.trace_id.to_bytes(16)[8:])
    ids = SpanContext(trace_id, int.from_bytes(random[8:]), False, first.trace_flags, first.trace_state)
    if isinstance(tracer, PlainTracer) and first.trace_flags.sampled:
        return _PlainSpan(tracer, name, ids, None, SpanKind.INTERNAL, {}, [Link(first)], None)
    return NonRecordingSpan(ids)


class _PlainSpan(NonRecordingSpan):
    def __init__(
        self,
        tracer: PlainTracer,
        name: str,
        ids: SpanContext,
        parent: SpanContext | None,
        kind: SpanKind,
        attributes: dict[str, AttributeValue],
        links: Sequence[Link],
        start_time: int | None,
    ) -> None:
        super().__init__(ids)
        self._tracer = tracer
        self._name = name
        self._parent = parent
        self._kind = kind
        self._attributes = attributes
        self._links = links
        self._status = _UNSET
        self._start_time = start_time or time_ns()
        self._ended = False

    def is_recording(self) -> bool:
        return not self._ended

    def set_attribute(self, key: str, value: AttributeValue) -> None:
        self._attributes[key] = value

    def set_attributes(self, attributes: Mapping[str, AttributeValue]) -> None:
        self._attributes.update(attributes)

    def set_status(self, status: Status | StatusCode, description: str | None = None) -> None:
        self._status = status if isinstance(status, Status) else Status(status, description)

    def end(self, end_time: int | None = None) -> None:
        if self._ended:
            return
        self._ended = True
        ended = ReadableSpan(
            self._name,
            self.get_span_context(),
            self._parent,
            self._tracer.resource,
            self._attributes.copy(),  # The exporter's thread reads it, and a run may outlive its call.
            links=self._links,
            kind=self._kind,
            status=self._status,
            start_time=self._start_time,
            end_time=end_time or time_ns(),
            instrumentation_scope=_SCOPE,
        )
        self._tracer.processor.on_end(ended)
