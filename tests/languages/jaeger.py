"""A real Jaeger v2 on loopback, read through its query API."""

import json
from dataclasses import dataclass

import httpx

from tests.support.processes import Process, free_port


@dataclass
class Span:
    name: str
    service: str
    trace_id: str
    id: str
    parent: str
    tags: dict
    links: list
    failed: bool


class Jaeger(Process):
    def __init__(self, folder):
        otlp, http, query = (f"127.0.0.1:{free_port()}" for _ in range(3))
        # Without a file it would open a dozen fixed ports, some on every interface.
        config = {
            "receivers": {"otlp": {"protocols": {"grpc": {"endpoint": otlp}}}},
            "exporters": {"jaeger_storage_exporter": {"trace_storage": "memory"}},
            "extensions": {
                "jaeger_storage": {"backends": {"memory": {"memory": {"max_traces": 1_000}}}},
                "jaeger_query": {
                    "storage": {"traces": "memory"},
                    "http": {"endpoint": http},
                    "grpc": {"endpoint": query},
                },
            },
            "service": {
                "extensions": ["jaeger_storage", "jaeger_query"],
                "pipelines": {"traces": {"receivers": ["otlp"], "exporters": ["jaeger_storage_exporter"]}},
                "telemetry": {"metrics": {"level": "none"}},
            },
        }
        (folder / "jaeger.yaml").write_text(json.dumps(config))
        self.url = f"http://{http}"
        self.variables = {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://{otlp}", "OTEL_BSP_SCHEDULE_DELAY": "50"}
        untraced = self.variables | {"OTEL_TRACES_SAMPLER": "always_off"}
        super().__init__(folder, ["jaeger", "--config", folder / "jaeger.yaml"], untraced)

    def get(self, path, **query):
        return httpx.get(f"{self.url}{path}", params=query, trust_env=False, timeout=30)

    def trace(self, trace_id):
        return _spans(self.get(f"/api/v3/traces/{trace_id}"))

    def search(self, service, **tags):
        """The ids of the traces that have these tags, as the search page finds them."""
        response = self.get("/api/traces", service=service, tags=json.dumps(tags)).raise_for_status()
        return {trace["traceID"].zfill(32) for trace in response.json()["data"]}


def _spans(response):
    if response.status_code == 404:
        return []
    return [
        Span(
            span["name"],
            _tags(resource["resource"])["service.name"],
            span["traceId"],
            span["spanId"],
            span.get("parentSpanId", ""),
            _tags(span),
            [(link["traceId"], link["spanId"]) for link in span.get("links", ())],
            span.get("status", {}).get("code") == 2,
        )
        for resource in response.raise_for_status().json()["result"]["resourceSpans"]
        for scope in resource["scopeSpans"]
        for span in scope["spans"]
    ]


def _tags(holder):
    return {tag["key"]: next(iter(tag["value"].values())) for tag in holder.get("attributes", ())}
