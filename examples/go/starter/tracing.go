package starter

import (
	"context"
	"os"

	"go.opentelemetry.io/otel/attribute"
	otelcodes "go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc/codes"

	pb "example.com/expert/gen/expertrouter/v1"
)

// Spans are exported only when an OTLP endpoint is set.
func newTraces(service string) (*sdktrace.TracerProvider, error) {
	if os.Getenv("OTEL_EXPORTER_OTLP_ENDPOINT")+os.Getenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") == "" {
		return sdktrace.NewTracerProvider(), nil
	}
	exporter, err := otlptracegrpc.New(context.Background())
	if err != nil {
		return nil, err
	}
	named, err := resource.Merge(resource.NewSchemaless(attribute.String("service.name", service)), resource.Environment())
	return sdktrace.NewTracerProvider(sdktrace.WithBatcher(exporter), sdktrace.WithResource(named)), err
}

func startSpan(ctx context.Context, tracer trace.Tracer, task *pb.ExecuteRequest) (context.Context, trace.Span) {
	parent := propagation.MapCarrier{"traceparent": header(ctx, "traceparent"), "tracestate": header(ctx, "tracestate")}
	ctx = propagation.TraceContext{}.Extract(ctx, parent)
	ctx, span := tracer.Start(ctx, "expertrouter.v1.ExpertService/Execute", trace.WithSpanKind(trace.SpanKindServer))
	span.SetAttributes(
		attribute.String("trace_id", span.SpanContext().TraceID().String()),
		attribute.String("route_reason", task.RouteReason),
		attribute.String("run_id", task.RunId),
	)
	return ctx, span
}

// An error's own words could quote the request, so the span has only its code.
func endSpan(span trace.Span, code codes.Code) {
	if code != codes.OK {
		span.SetStatus(otelcodes.Error, code.String())
	}
	span.End()
}
