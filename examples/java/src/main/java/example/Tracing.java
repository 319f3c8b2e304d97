package example;

import io.expertrouter.v1.ExecuteRequest;
import io.grpc.Metadata;
import io.grpc.Status;
import io.opentelemetry.api.trace.Span;
import io.opentelemetry.api.trace.SpanKind;
import io.opentelemetry.api.trace.StatusCode;
import io.opentelemetry.context.Context;
import io.opentelemetry.context.propagation.TextMapGetter;
import io.opentelemetry.sdk.OpenTelemetrySdk;
import io.opentelemetry.sdk.autoconfigure.AutoConfiguredOpenTelemetrySdk;
import java.util.Map;
import java.util.concurrent.TimeUnit;

/** Continues the router's trace. Spans are exported only when an OTLP endpoint is set. */
final class Tracing implements TextMapGetter<Metadata> {
  private final OpenTelemetrySdk telemetry;

  Tracing(String service) {
    boolean exports =
        System.getenv("OTEL_EXPORTER_OTLP_ENDPOINT") != null || System.getenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") != null;
    Map<String, String> defaults =
        Map.of(
            "otel.service.name", service,
            "otel.traces.exporter", exports ? "otlp" : "none",
            "otel.metrics.exporter", "none",
            "otel.logs.exporter", "none");
    telemetry =
        AutoConfiguredOpenTelemetrySdk.builder()
            .addPropertiesSupplier(() -> defaults)
            .disableShutdownHook() // It would drop the spans of calls that end while draining.
            .build()
            .getOpenTelemetrySdk();
  }

  Span startSpan(Metadata headers, ExecuteRequest task) {
    Span span =
        telemetry.getTracer("expert")
            .spanBuilder("expertrouter.v1.ExpertService/Execute")
            .setParent(telemetry.getPropagators().getTextMapPropagator().extract(Context.root(), headers, this))
            .setSpanKind(SpanKind.SERVER)
            .startSpan();
    return span.setAttribute("trace_id", span.getSpanContext().getTraceId())
        .setAttribute("route_reason", task.getRouteReason())
        .setAttribute("run_id", task.getRunId());
  }

  /** An error's own words could quote the request, so the span has only its code. */
  static void endSpan(Span span, Status.Code code) {
    if (code != Status.Code.OK) span.setStatus(StatusCode.ERROR, code.name());
    span.end();
  }

  void flush() {
    telemetry.shutdown().join(2, TimeUnit.SECONDS);
  }

  @Override
  public Iterable<String> keys(Metadata headers) {
    return headers.keys();
  }

  @Override
  public String get(Metadata headers, String name) {
    return headers.get(Environment.header(name));
  }
}
