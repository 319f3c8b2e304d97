"""Listens for gRPC, with health and reflection."""

import asyncio
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from expert_sdk import wire
from expert_sdk.address import ip_of, join_address, split_address
from expert_sdk.v1 import admin_pb2_grpc, registry_pb2_grpc, router_pb2_grpc
from router_service.access.addresses import check_exposure
from router_service.api.servicers import AdminServicer, RegistryServicer, RouterServicer
from router_service.errors import SetupError
from router_service.service.router import Router
from router_service.settings import Settings

MAX_REQUEST_BYTES = 16 * 1024 * 1024
_SERVICES = [servicer.service for servicer in (RouterServicer, RegistryServicer, AdminServicer)]
_LAST_REPLIES_SECONDS = 1
_LULL_SECONDS = 0.25
_SHORTEST_BACKLOG = 4_096
_BACKLOG_SECONDS = 10


@dataclass(frozen=True, slots=True)
class Listening:
    address: str
    _health: health.aio.HealthServicer

    async def report_not_serving(self) -> None:
        with suppress(TimeoutError):  # It waits for each watcher, and one may have stopped reading.
            async with asyncio.timeout(_LAST_REPLIES_SECONDS):
                await self._health.enter_graceful_shutdown()


@asynccontextmanager
async def serve_grpc(router: Router) -> AsyncIterator[Listening]:
    settings = router.settings
    check_exposure(settings)
    server = grpc.aio.server(options=_options(settings))
    router_pb2_grpc.add_RouterServiceServicer_to_server(RouterServicer(router), server)  # type: ignore[arg-type]
    registry_pb2_grpc.add_RegistryServiceServicer_to_server(RegistryServicer(router), server)  # type: ignore[arg-type]
    admin_pb2_grpc.add_AdminServiceServicer_to_server(AdminServicer(router), server)  # type: ignore[arg-type]
    reflection.enable_server_reflection([*_SERVICES, health.SERVICE_NAME, reflection.SERVICE_NAME], server)
    checks = health.aio.HealthServicer()
    for service in _SERVICES:
        await checks.set(service, health_pb2.HealthCheckResponse.SERVING)

    credentials = (
        router.tls.server_credentials(settings.require_client_certificate) if settings.tls_cert else None
    )
    servers = [server]
    address = _bind(router, server, "listen", settings.listen, credentials)
    if settings.probe_listen:
        # Kubernetes cannot probe gRPC over TLS, so health alone is served in plaintext too.
        servers.append(grpc.aio.server(options=wire.server_options(1_024)))
        _bind(router, servers[1], "probe_listen", settings.probe_listen, None)
    try:
        for each in servers:
            health_pb2_grpc.add_HealthServicer_to_server(checks, each)
            await each.start()
        yield Listening(address, checks)
    finally:
        # A call that arrives as gRPC stops is cancelled with no proof that it never started. So refusals, which
        # carry that proof, go on until callers have turned to other replicas.
        lull = min(_LULL_SECONDS, settings.drain_seconds / 50)
        await router.admission.lull(lull, at_most=8 * lull)
        for each in servers:
            await each.stop(_LAST_REPLIES_SECONDS)


def _options(settings: Settings) -> wire.Options:
    backlog = max(_SHORTEST_BACKLOG, settings.max_in_flight)
    return [
        *wire.server_options(MAX_REQUEST_BYTES),
        # Callers must reconnect now and then, or they would never find new replicas. Calls under way are not cut.
        ("grpc.max_connection_age_ms", int(min(settings.connection_age_seconds, 86_400) * 1_000)),
        # A caller that has vanished would otherwise keep a WatchRun, which needs no deadline, for two hours.
        ("grpc.keepalive_time_ms", 60_000),
        ("grpc.http2.max_pings_without_data", 0),
        # Each method has a backlog of calls that the event loop has yet to see, from which gRPC drops calls as
        # CANCELLED. By default that starts at 1,000, within a burst that is allowed, and they may wait 30 s.
        ("grpc.server.max_pending_requests", backlog),
        ("grpc.server.max_pending_requests_hard_limit", 2 * backlog),
        ("grpc.server_max_unrequested_time_in_server", _BACKLOG_SECONDS),
    ]


def check_port_free(name: str, address: str) -> None:
    """gRPC would print a page about a taken port, and for localhost would settle for one of two addresses."""
    host, port = split_address(address, allow_port_zero=True)
    try:
        family, *_, place = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
        socket.create_server(place[:2], family=family).close()
    except OSError as error:
        cause = (error.strerror or "").partition(" (while")[0]
        raise SetupError(f"Cannot listen on {address}: {cause}. Set {name} to another address.") from None


def _bind(
    router: Router,
    server: grpc.aio.Server,
    name: str,
    address: str,
    credentials: grpc.ServerCredentials | None,
) -> str:
    try:
        port = (
            server.add_secure_port(address, credentials) if credentials else server.add_insecure_port(address)
        )
    except RuntimeError:
        raise SetupError(
            f"Cannot listen on {address}: the port is taken. Set {name} to another address."
        ) from None
    host, _ = split_address(address, allow_port_zero=True)
    router.addresses.own_ports.add(port)
    if ip := ip_of(host):
        router.addresses.own_ips.add(ip)
    return join_address(host, port)
