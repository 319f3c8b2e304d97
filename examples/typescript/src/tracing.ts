// Continues the router's trace. Spans are exported only when an OTLP endpoint is set.
import { type Metadata, status } from "@grpc/grpc-js";
import { propagation, ROOT_CONTEXT, SpanKind, SpanStatusCode } from "@opentelemetry/api";
import { OTLPTraceExporter } from "@opentelemetry/exporter-trace-otlp-grpc";
import { detectResources, envDetector, resourceFromAttributes } from "@opentelemetry/resources";
import { BatchSpanProcessor, NodeTracerProvider } from "@opentelemetry/sdk-trace-node";
import type { ExecuteRequest } from "./gen/expertrouter/v1/expert.js";

export class Tracing {
  private readonly provider: NodeTracerProvider;

  constructor(service: string) {
    const endpoint = process.env.OTEL_EXPORTER_OTLP_ENDPOINT || process.env.OTEL_EXPORTER_OTLP_TRACES_ENDPOINT;
    this.provider = new NodeTracerProvider({
      resource: resourceFromAttributes({ "service.name": service }).merge(detectResources({ detectors: [envDetector] })),
      spanProcessors: endpoint ? [new BatchSpanProcessor(new OTLPTraceExporter())] : [],
    });
    this.provider.register();
  }

  /** An error's own words could quote the request, so the span has only its code. */
  inSpan(metadata: Metadata, task: ExecuteRequest, run: (traceId: string) => Promise<status>): Promise<void> {
    const parent = propagation.extract(ROOT_CONTEXT, metadata.getMap());
    const tracer = this.provider.getTracer("expert");
    return tracer.startActiveSpan("expertrouter.v1.ExpertService/Execute", { kind: SpanKind.SERVER }, parent, async (span) => {
      const { traceId } = span.spanContext();
      span.setAttributes({ trace_id: traceId, route_reason: task.routeReason, run_id: task.runId });
      const code = await run(traceId);
      if (code !== status.OK) span.setStatus({ code: SpanStatusCode.ERROR, message: status[code] });
      span.end();
    });
  }

  flush(): Promise<void> {
    return this.provider.shutdown().catch((error) => console.error("Spans were lost:", error));
  }
}
