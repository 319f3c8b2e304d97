"""One instance: serves experts and holds their lease, on the application's own event loop."""

import asyncio
import logging
import math
import secrets
import time
from collections import Counter
from collections.abc import Iterable
from contextlib import AsyncExitStack
from typing import Any, Self, TypedDict, cast

import grpc

from expert_sdk import wire
from expert_sdk.connection import Connection, variable
from expert_sdk.declaration import Expert
from expert_sdk.lease import Lease
from expert_sdk.listening import Listening
from expert_sdk.servicer import Servicer
from expert_sdk.tls import TlsFiles
from expert_sdk.tracing import Tracing
from expert_sdk.v1.expert_pb2_grpc import ExpertServiceServicer, add_ExpertServiceServicer_to_server
from expert_sdk.v1.registry_pb2 import HeartbeatRequest

log = logging.getLogger(__name__)

MAX_EXPERTS = 1_000
# With the time to leave and to send traces, this fits Kubernetes' default grace of 30 s.
DEFAULT_DRAIN_SECONDS = 25.0
_QUIET_SECONDS = 0.25
_LAST_WRITES_SECONDS = 0.5


class ServerOptions(TypedDict, total=False):
    router: str | None
    token: str | None
    tls: TlsFiles | None
    allow_plaintext: bool | None
    listen: str | None
    advertise: str | None
    drain_seconds: float | None


class ExpertServer:
    """`async with` enters once the router can route here, and drains on leaving.

    What is not passed comes from the EXPERT_ROUTER_* variables. A bad setting raises ValueError, and a
    refusal by the router RouterError.
    """

    def __init__(
        self,
        experts: Iterable[Expert[Any]] | Expert[Any],
        *,
        router: str | None = None,
        token: str | None = None,
        tls: TlsFiles | None = None,
        allow_plaintext: bool | None = None,
        listen: str | None = None,
        advertise: str | None = None,
        drain_seconds: float | None = None,
    ) -> None:
        self.experts = _checked(list(experts) if isinstance(experts, Iterable) else [experts])
        self.instance_id = ""
        self.address = ""
        self._connection = Connection(router, token, tls, allow_plaintext)
        self._listening = Listening(listen, advertise, self._connection)
        self._drain_seconds = _drain_seconds(drain_seconds)
        self._leaving = AsyncExitStack()

    async def __aenter__(self) -> Self:
        self.instance_id, secret = secrets.token_hex(8), secrets.token_urlsafe(32)
        async with AsyncExitStack() as leaving:
            tracing = Tracing(self.experts[0].card.name, prefer_global=True)
            leaving.push_async_callback(asyncio.to_thread, tracing.shutdown)
            servicer = Servicer(self.experts, secret, tracing.tracer)
            server = grpc.aio.server(options=wire.server_options(wire.MAX_TASK_BYTES))
            add_ExpertServiceServicer_to_server(cast(ExpertServiceServicer, servicer), server)
            self.address = self._listening.bind(server)
            await server.start()
            state = HeartbeatRequest(
                instance_id=self.instance_id,
                address=self.address,
                cards=[each.card.to_proto() for each in self.experts],
                secret=secret,
                tls=bool(self._listening.tls),
            )
            lease = Lease(self._connection, state)
            leaving.push_async_callback(self._drain, server, servicer, lease)
            await lease.begin()
            self._leaving = leaving.pop_all()
        names = ", ".join(each.card.name for each in self.experts[:5])
        more = f" and {len(self.experts) - 5} more" if len(self.experts) > 5 else ""
        log.info(
            "Serving %s%s at %s for the router at %s.", names, more, self.address, self._connection.address
        )
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self._leaving.aclose()

    async def _drain(self, server: grpc.aio.Server, servicer: Servicer, lease: Lease) -> None:
        deadline = time.monotonic() + self._drain_seconds
        servicer.draining = True
        try:
            await lease.end()
            # Other replicas hear of it later. While they still call, a refusal proves to them that
            # nothing started, which a closing connection would not.
            while (now := time.monotonic()) < deadline:
                if servicer.running:
                    await asyncio.wait(servicer.running, timeout=deadline - now)
                elif (until_quiet := servicer.last_arrival + _QUIET_SECONDS - now) > 0:
                    await asyncio.sleep(min(until_quiet, deadline - now))
                else:
                    break
        finally:
            if servicer.running:
                log.warning("Calls cut off by stopping: %d.", len(servicer.running))
            await server.stop(0 if servicer.running else _LAST_WRITES_SECONDS)
            if servicer.running:
                await asyncio.wait(servicer.running, timeout=_LAST_WRITES_SECONDS)


def _checked(experts: list[Expert[Any]]) -> list[Expert[Any]]:
    for each in experts:
        if not isinstance(each, Expert):
            name = getattr(each, "__name__", type(each).__name__)
            raise ValueError(f"{name} is not an expert. Put @expert on it, above any other decorator.")
    if not 1 <= len(experts) <= MAX_EXPERTS:
        raise ValueError(f"An instance serves 1 to {MAX_EXPERTS:,} experts, not {len(experts):,}.")
    [((name, _), count)] = Counter((each.card.name, each.card.version) for each in experts).most_common(1)
    if count > 1:
        raise ValueError(f"{count} experts are named {name}. Give each its own name=.")
    return experts


def _drain_seconds(given: float | None) -> float:
    setting = (variable("EXPERT_DRAIN_SECONDS") or DEFAULT_DRAIN_SECONDS) if given is None else given
    try:
        seconds = float(setting)
    except ValueError:
        seconds = math.nan
    if not 0 <= seconds < math.inf:
        raise ValueError(
            "drain_seconds (EXPERT_ROUTER_EXPERT_DRAIN_SECONDS) must be a number of seconds from 0 up, "
            f"not {setting!r:.80}."
        )
    return seconds
