"""Encodes spans for OTLP over gRPC. Most attributes recur from request to request, so each is encoded once."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import starmap

from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1 import trace_pb2 as otlp
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.trace import SpanKind

_KINDS = {kind: otlp.Span.SpanKind.Value(f"SPAN_KIND_{kind.name}") for kind in SpanKind}
_VALUE_FIELDS = {bool: "bool_value", int: "int_value", float: "double_value"}
_UNSET = otlp.Status()
_LOCAL_PARENT = otlp.SPAN_FLAGS_CONTEXT_HAS_IS_REMOTE_MASK
_REMOTE_PARENT = _LOCAL_PARENT | otlp.SPAN_FLAGS_CONTEXT_IS_REMOTE_MASK


class GrpcExporter(OTLPSpanExporter):
    def _translate_data(self, data: Sequence[ReadableSpan]) -> ExportTraceServiceRequest:
        try:
            return encode(data)
        except (TypeError, ValueError):
            return encode_spans(data)  # It takes lists, and drops a bad value without losing the batch.


def encode(spans: Sequence[ReadableSpan]) -> ExportTraceServiceRequest:
    """For the spans of one tracer. The library encodes what they share, and every span that is unusual."""
    usual: list[ReadableSpan] = []
    others = list(spans[:1])
    for span in spans[1:]:
        is_usual = span.status.is_unset and not (span.links or span.context.trace_state)
        (usual if is_usual else others).append(span)
    request = encode_spans(others)
    add = request.resource_spans[0].scope_spans[0].spans.add
    for span in usual:
        ids, parent = span.context, span.parent
        encoded = add(
            trace_id=ids.trace_id.to_bytes(16),
            span_id=ids.span_id.to_bytes(8),
            parent_span_id=parent.span_id.to_bytes(8) if parent else None,
            name=span.name,
            kind=_KINDS[span.kind],
            start_time_unix_nano=span.start_time,
            end_time_unix_nano=span.end_time,
            flags=_REMOTE_PARENT if parent and parent.is_remote else _LOCAL_PARENT,
            status=_UNSET,
        )
        encoded.MergeFromString(b"".join(starmap(_attribute, (span.attributes or {}).items())))
    return request


@lru_cache(maxsize=4_096, typed=True)
def _attribute(key: str, value: str | bool | int | float) -> bytes:
    """A span with this attribute alone. Messages that are joined as bytes are merged."""
    span = otlp.Span()
    field = _VALUE_FIELDS.get(type(value), "string_value")
    setattr(span.attributes.add(key=key).value, field, value)
    return span.SerializeToString()
