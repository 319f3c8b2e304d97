"""One probe, run inside the pods' network: METHOD HOST PORT PATH. Prints whether it passed."""

import socket
import sys
from http.client import HTTPConnection

import grpc
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub

SECONDS = 10


def passes(method, host, port, path):
    if method == "grpc":
        with grpc.insecure_channel(f"{host}:{port}", [("grpc.enable_http_proxy", 0)]) as channel:
            reply = HealthStub(channel).Check(HealthCheckRequest(), timeout=SECONDS)
        return reply.status == HealthCheckResponse.SERVING
    if method == "httpGet":
        connection = HTTPConnection(host, int(port), timeout=SECONDS)
        connection.request("GET", path)
        return connection.getresponse().status < 400
    socket.create_connection((host, int(port)), SECONDS).close()
    return True


if __name__ == "__main__":
    try:
        print(passes(*sys.argv[1:]))
    except (OSError, grpc.RpcError):
        print(False)
