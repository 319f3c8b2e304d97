"""An OTLP receiver that prints how many spans each batch held, and keeps none."""

from concurrent.futures import ThreadPoolExecutor

import grpc
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as otlp
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2_grpc as otlp_grpc


class Collector(otlp_grpc.TraceServiceServicer):
    def Export(self, request, context):
        print(
            sum(len(scope.spans) for each in request.resource_spans for scope in each.scope_spans), flush=True
        )
        return otlp.ExportTraceServiceResponse()


server = grpc.server(ThreadPoolExecutor(1))
otlp_grpc.add_TraceServiceServicer_to_server(Collector(), server)
port = server.add_insecure_port("127.0.0.1:0")
server.start()
print(f"The collector is listening on 127.0.0.1:{port}", flush=True)
server.wait_for_termination()
