"""Calls to the expert, made by the real router's transport."""

import secrets
import time
from dataclasses import dataclass

from opentelemetry.trace import NonRecordingSpan, SpanContext

from expert_sdk import tracing, wire
from expert_sdk.tls import TlsFiles
from expert_sdk.v1.expert_pb2 import ExecuteRequest
from router_service.checks.mismatch import Mismatch
from router_service.conformance.report import NotChecked
from router_service.dispatch import transport
from router_service.dispatch.instances import Link
from router_service.registry.leases import Lease
from router_service.registry.listing import Listing


@dataclass(frozen=True, slots=True)
class Sample:
    """One call, and how it went."""

    listing: Listing
    text: str
    reply: transport.Reply
    seconds: float
    pieces: int

    @property
    def account(self) -> str:
        """A sentence, for a call that went wrong."""
        reply = self.reply
        return (
            f"Given {self.text!r:.100}, {self.listing.card.name} {reply.problem} {reply.correction}".strip()
        )


class Caller:
    def __init__(self, lease: Lease, data: str, timeout: float) -> None:
        self.lease = lease
        self.timeout = timeout
        self.link = Link(lease, TlsFiles(), None)
        self._data = data

    async def call(
        self, listing: Listing, text: str, timeout: float | None = None, secret: str | None = None
    ) -> Sample:
        """An empty secret is not sent at all."""
        card, run_id = listing.card, secrets.token_hex(16)
        task = ExecuteRequest(
            expert=card.name,
            version=card.version,
            text=text,
            request=text,
            data=self._data_for(listing),
            caller="check",
            key=f"{run_id}/1",
            attempt=1,
            route_reason="check",
            run_id=run_id,
        )
        metadata = tracing.inject(NonRecordingSpan(SpanContext(int(run_id, 16), 1, is_remote=False)))
        if secret != "":
            metadata.append((wire.SECRET_KEY, secret or self.lease.secret))
        pieces: list[str] = []
        began = time.monotonic()
        reply = await transport.connect(self.link, lambda: self.timeout) or await transport.execute(
            self.link, task, metadata, timeout or self.timeout, None, pieces.append
        )
        return Sample(listing, text, reply, time.monotonic() - began, len(pieces))

    def _data_for(self, listing: Listing) -> str:
        try:
            return listing.input_schema.conform(self._data or "{}") if listing.input_schema else self._data
        except Mismatch as mismatch:
            raise NotChecked(
                f"{listing.card.name} needs data. {mismatch.correction}",
                "Give its examples data with --data.",
            ) from None
