"""What an edge knows about one incoming call."""

import asyncio
import logging
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

from opentelemetry.trace import Span, SpanKind, StatusCode, Tracer

from expert_sdk import tracing
from router_service.access.identity import Identity
from router_service.errors import Overloaded, Refusal

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Call:
    identity: Identity
    seconds: float | None  # until the caller's deadline
    span: Span


class OverloadLog:
    """At most one line a second. A line for each refusal would add to the load that it reports."""

    def __init__(self) -> None:
        self._unlogged = 0
        self._quiet_until = float("-inf")

    def note(self, refusal: Overloaded, caller: str) -> None:
        self._unlogged += 1
        if (now := time.monotonic()) >= self._quiet_until:
            fields = {tracing.ROUTE_REASON: "refused", "caller": caller, "refusals": self._unlogged}
            log.warning("Overloaded. %s", refusal, extra={"fields": fields})
            self._unlogged, self._quiet_until = 0, now + 1


@contextmanager
def server_span(
    tracer: Tracer, name: str, headers: Mapping[str, str], attributes: Mapping[str, str]
) -> Iterator[Span]:
    """Continues the caller's trace. A request that is refused gets its route_reason and its log line here."""
    span = tracer.start_span(name, tracing.extract(headers), SpanKind.SERVER, attributes)
    trace_id = tracing.trace_id_of(span)
    span.set_attributes({tracing.TRACE_ID: trace_id, tracing.ROUTE_REASON: "undecided"})
    code = "OK"
    try:
        yield span
    except asyncio.CancelledError:
        code = "CANCELLED"
        raise
    except Refusal as refusal:
        code = refusal.code.name
        span.set_attribute(tracing.ROUTE_REASON, "refused")
        if not isinstance(refusal, Overloaded):
            fields = {tracing.TRACE_ID: trace_id, tracing.ROUTE_REASON: "refused", "code": code}
            log.info("refused", extra={"fields": fields})
        raise
    except Exception:
        code = "INTERNAL"
        raise
    finally:
        span.set_attribute(tracing.RPC_STATUS_CODE, code)
        if code in tracing.SERVER_ERROR_CODES:
            span.set_attribute(tracing.ERROR_TYPE, code)
            span.set_status(StatusCode.ERROR)
        span.end()
