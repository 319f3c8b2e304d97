"""Tracing for the router and for experts, set by the standard OTEL_* variables.

The OpenTelemetry SDK and its exporters are slow to import, so they load only when an endpoint is set.
"""

import os
import re
import threading
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import grpc
from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.trace import NonRecordingSpan, Span, SpanContext, TraceFlags
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import SpanProcessor, TracerProvider
    from opentelemetry.sdk.trace.export import SpanExporter

TRACE_ID = "trace_id"
ROUTE_REASON = "route_reason"
RUN_ID = "run_id"
ERROR_TYPE = "error.type"
RPC_SYSTEM = "rpc.system.name"
RPC_METHOD = "rpc.method"
RPC_STATUS_CODE = "rpc.status_code"
SERVER_ADDRESS = "server.address"
SERVER_PORT = "server.port"
GEN_AI_OPERATION = "gen_ai.operation.name"
GEN_AI_PROVIDER = "gen_ai.provider.name"
GEN_AI_AGENT_NAME = "gen_ai.agent.name"
GEN_AI_AGENT_VERSION = "gen_ai.agent.version"
GEN_AI_WORKFLOW_NAME = "gen_ai.workflow.name"
GEN_AI_REQUEST_MODEL = "gen_ai.request.model"
GEN_AI_INPUT_TOKENS = "gen_ai.usage.input_tokens"
GEN_AI_OUTPUT_TOKENS = "gen_ai.usage.output_tokens"

PROVIDER_NAME = "expert_router"
# The status codes that make a server's span an error. On a client's, every code but OK does.
SERVER_ERROR_CODES = frozenset(
    {"UNKNOWN", "DEADLINE_EXCEEDED", "UNIMPLEMENTED", "INTERNAL", "UNAVAILABLE", "DATA_LOSS"}
)

_SHUTDOWN_SECONDS = 2
_SAMPLED = TraceFlags(TraceFlags.SAMPLED)
_W3C = TraceContextTextMapPropagator()
_NUMBER_VARIABLE = re.compile(r"OTEL_(BSP_\w+|\w+_(COUNT|LENGTH)_LIMIT)")
_GRPC_COMPRESSIONS = {
    "none": grpc.Compression.NoCompression,
    "gzip": grpc.Compression.Gzip,
    "deflate": grpc.Compression.Deflate,
}


class Tracing:
    """A tracer whose spans always have a trace id. It never sets the global provider.

    With `prefer_global`, a provider that the application has set is used, and is left to it to shut down.
    A variable whose value cannot be used raises ValueError.
    """

    def __init__(self, service_name: str, *, prefer_global: bool = False) -> None:
        self._provider: TracerProvider | None = None
        self.tracer: trace.Tracer
        if _variable("OTEL_SDK_DISABLED") == "true":
            self.tracer = _IdOnlyTracer()
        elif prefer_global and _application_has_provider():
            self.tracer = trace.get_tracer(PROVIDER_NAME)
        elif _exports_by_otlp():
            check_numbers()
            protocol = _otlp_choice("PROTOCOL", "grpc", "http/protobuf")
            compression = _otlp_choice("COMPRESSION", "none", "gzip", "deflate")
            try:
                from opentelemetry.sdk.trace.export import BatchSpanProcessor

                processor = BatchSpanProcessor(self._exporter(protocol, compression))
                self._provider = _provider(service_name, processor)
            except Exception as error:  # OpenTelemetry has no one type for a bad setting.
                raise ValueError(f"An OTEL_* variable cannot be used: {error}") from error
            self.tracer = self._exporting_tracer(self._provider, processor)
        else:
            self.tracer = _IdOnlyTracer()

    def shutdown(self) -> None:
        """Sends what is queued. Blocks for at most 2 s, where a silent collector would hold it for 30."""
        provider, self._provider = self._provider, None
        if provider:
            flush = threading.Thread(target=provider.shutdown, name="flush-traces", daemon=True)
            flush.start()
            flush.join(_SHUTDOWN_SECONDS)

    def _exporting_tracer(self, provider: "TracerProvider", processor: "SpanProcessor") -> trace.Tracer:
        return provider.get_tracer(PROVIDER_NAME)

    def _exporter(self, protocol: str, compression: str) -> "SpanExporter":
        if protocol == "grpc":
            # Left to read the variable itself, this exporter refuses "none".
            return self._grpc_exporter(_GRPC_COMPRESSIONS[compression])
        from opentelemetry.exporter.otlp.proto.http import Compression, trace_exporter

        return trace_exporter.OTLPSpanExporter(compression=Compression(compression))

    def _grpc_exporter(self, compression: grpc.Compression) -> "SpanExporter":
        from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter

        return OTLPSpanExporter(compression=compression)


def check_numbers() -> None:
    """Raises ValueError. OpenTelemetry meets these with a traceback, one of them as it is imported."""
    for name in filter(_NUMBER_VARIABLE.fullmatch, os.environ):
        if (value := _variable(name)) and not value.isdecimal():
            raise ValueError(f"{name} must be a whole number from 0 up, not {value!r:.80}.")


def extract(metadata: Mapping[str, str]) -> Context:
    """The caller's trace, to pass as a span's `context`. Empty when it sent none or a malformed one."""
    return _W3C.extract(metadata) if "traceparent" in metadata else Context()


def inject(span: Span) -> list[tuple[str, str]]:
    """The metadata that makes the next hop a child of this span."""
    carrier: dict[str, str] = {}
    _W3C.inject(carrier, trace.set_span_in_context(span, Context()))
    return list(carrier.items())


def trace_id_of(span: Span) -> str:
    return f"{span.get_span_context().trace_id:032x}"


class _IdOnlyTracer(trace.NoOpTracer):
    """Records nothing. It passes the parent on unchanged, so a hop that exports has no missing parent."""

    def start_span(self, name: str, context: Context | None = None, *args: Any, **kwargs: Any) -> Span:
        parent = trace.get_current_span(context).get_span_context()
        if parent.is_valid:
            return NonRecordingSpan(parent)
        ids = os.urandom(24)
        # Marked as sampled, or later hops that do export would drop their spans.
        return NonRecordingSpan(
            SpanContext(int.from_bytes(ids[:16]), int.from_bytes(ids[16:]), False, _SAMPLED)
        )


def _application_has_provider() -> bool:
    return not isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider | trace.NoOpTracerProvider)


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip().lower()


def _otlp_variable(name: str) -> str:
    return _variable(f"OTEL_EXPORTER_OTLP_TRACES_{name}") or _variable(f"OTEL_EXPORTER_OTLP_{name}")


def _otlp_choice(name: str, default: str, *others: str) -> str:
    value = _otlp_variable(name) or default
    if value != default and value not in others:
        choices = " or ".join((default, *others))
        raise ValueError(f"OTEL_EXPORTER_OTLP_{name} must be {choices}, not {value!r:.80}.")
    return value


def _exports_by_otlp() -> bool:
    exporters = (_variable("OTEL_TRACES_EXPORTER") or "otlp").split(",")
    return bool(_otlp_variable("ENDPOINT")) and "otlp" in map(str.strip, exporters)


def _provider(service_name: str, processor: "SpanProcessor") -> "TracerProvider":
    from opentelemetry.sdk.resources import SERVICE_NAME, Resource
    from opentelemetry.sdk.trace import TracerProvider

    resource = Resource.create()
    if str(resource.attributes[SERVICE_NAME]).startswith("unknown_service"):
        resource = resource.merge(Resource({SERVICE_NAME: service_name}))
    provider = TracerProvider(resource=resource, shutdown_on_exit=False)
    provider.add_span_processor(processor)
    return provider
