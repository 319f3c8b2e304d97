"""This router's metrics, through OpenTelemetry, in Prometheus's text format.

An instrument costs the request path several microseconds a call, so only the histogram is recorded there.
All else is read from the router's own counts when somebody scrapes.
"""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial

from opentelemetry.exporter.prometheus import PrometheusMetricReader
from opentelemetry.metrics import CallbackOptions, Observation
from opentelemetry.sdk.metrics import (
    AlwaysOffExemplarFilter,
    MeterProvider,
    ObservableCounter,
    ObservableGauge,
)
from prometheus_client import CollectorRegistry, generate_latest

from router_service.errors import StoreDown
from router_service.service.counting import TIERS, of_kind
from router_service.service.router import Router
from router_service.store.statistics import paused_runs

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

Reading = tuple[str, Sequence[str], float]  # a metric's name, its labels' values, and its value

# The tiers' targets are among the bounds, so the share that met each is exact.
_BOUNDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2, 3, 5, 10, 15, 30, 60, 120)
_MOST_SERIES = 100_000
_STORE_WAIT_SECONDS = 1
# By the kind of count that each shows.
_COUNTERS = {
    "runs": ("runs", ("status", "tier"), "Runs that have ended."),
    "cost": ("cost", ("tier",), "What ended runs cost, in the unit of the router's prices."),
    "with_model": ("runs_with_model", ("tier",), "Ended runs that called the router's language model."),
    "reasons": ("routes", ("route_reason",), "Ended runs, by why they went where they did."),
    "decisions": ("decisions", ("stage", "tier"), "Requests, by the stage that settled their route."),
    "attempts": ("attempts", ("expert", "outcome"), "Calls to experts."),
    "first_attempts": ("first_attempts", ("expert", "result"), "The first attempts of steps."),
    "refusals": ("refusals", ("code",), "Calls that ended in an error instead of an answer."),
    "retries": ("retries", ("after",), "Further attempts, by the outcome of the one before."),
}
_GAUGES = {
    "in_flight": ((), "Requests that hold a slot."),
    "queue_depth": (("queue",), "Requests that wait for a slot, and steps that wait for a busy expert."),
    "live_instances": (("expert",), "Instances with a lease."),
    "breaker_open": (("expert", "version"), "1 while an expert is out of use for failing."),
    "ejected_instances": (("expert",), "Instances that are out of use for failing."),
    "awaiting_approval": ((), "Runs that wait for a person, on all replicas together."),
    "store_up": ((), "0 while the store is down."),
}


class Metrics:
    def __init__(self, router: Router) -> None:
        self._router = router
        self._readings: dict[str, list[tuple[Sequence[str], float]]] = {}
        self._one_at_a_time = asyncio.Lock()
        self._registry = CollectorRegistry()
        reader = PrometheusMetricReader(
            disable_target_info=True,
            scope_info_enabled=False,
            registry=self._registry,
            cardinality_limits=dict.fromkeys((ObservableCounter, ObservableGauge), _MOST_SERIES),
        )
        provider = MeterProvider([reader], exemplar_filter=AlwaysOffExemplarFilter(), shutdown_on_exit=False)
        meter = provider.get_meter("expert_router")
        for name, labels, meaning in _COUNTERS.values():
            observe = partial(self._observe, name, labels)
            meter.create_observable_counter(f"expert_router.{name}", [observe], description=meaning)
        for name, (labels, meaning) in _GAUGES.items():
            observe = partial(self._observe, name, labels)
            meter.create_observable_gauge(f"expert_router.{name}", [observe], description=meaning)
        latency = meter.create_histogram(
            "expert_router.run_duration",
            unit="s",
            description="From request to answer, less the time spent waiting for a person.",
            explicit_bucket_boundaries_advisory=_BOUNDS,
        )
        router.statistics.on_latency = lambda tier, seconds: latency.record(seconds, {"tier": tier})

    async def scrape(self) -> bytes:
        async with self._one_at_a_time:
            paused = await self._paused()
            self._readings = defaultdict(list)
            for name, labels, value in (*self._counts(), *self._levels(), *paused):
                self._readings[name].append((labels, value))
            # With thousands of experts this takes long enough to stall requests.
            return await asyncio.to_thread(generate_latest, self._registry)

    def _observe(self, name: str, labels: Sequence[str], _: CallbackOptions) -> Iterable[Observation]:
        return [
            Observation(value, dict(zip(labels, values, strict=True)))
            for values, value in self._readings[name]
        ]

    def _counts(self) -> Iterator[Reading]:
        # Prometheus sees no increase in a series' first sample, so those that alerts need start at 0.
        zeros = {
            f"runs {status} {tier}": 0
            for status in ("completed", "partial", "failed")
            for tier in TIERS.values()
        }
        zeros |= {"refusals RESOURCE_EXHAUSTED": 0}
        totals = zeros | self._router.statistics.totals()
        for kind, (name, *_) in _COUNTERS.items():
            for labels, value in of_kind(totals, kind):
                yield name, labels, value

    def _levels(self) -> Iterator[Reading]:
        router = self._router
        yield "in_flight", (), router.admission.total.taken
        yield "queue_depth", ("admission",), router.admission.waiting
        yield "queue_depth", ("experts",), router.queues.waiting
        yield "store_up", (), int(router.database.is_up)
        for name, versions in router.registry.snapshot.experts.items():
            serving = [(expert.key, lease) for expert in versions for lease in expert.leases]
            ejected = sum(router.instances.of(lease).is_ejected(key) for key, lease in serving)
            yield "live_instances", (name,), len(serving)
            yield "ejected_instances", (name,), ejected
            for expert in versions:
                yield "breaker_open", expert.key, int(router.picker.tracks[expert.key].breaker.tripped)

    async def _paused(self) -> list[Reading]:
        """Metrics matter most during an outage, so they go on without this one."""
        with suppress(StoreDown, TimeoutError):
            self._router.database.require_up()
            async with asyncio.timeout(_STORE_WAIT_SECONDS):
                return [("awaiting_approval", (), await self._router.database.read(paused_runs))]
        return []
