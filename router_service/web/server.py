"""Listens for HTTP, on the router's own event loop."""

import asyncio
import math
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import h11
import uvicorn
from uvicorn.protocols.http.h11_impl import H11Protocol

from expert_sdk.address import ip_of, join_address, split_address
from router_service.api.server import check_port_free
from router_service.service.router import Router
from router_service.web import tls
from router_service.web.app import build_app
from router_service.web.exchange import PEER_NAMES

IDLE_SECONDS = 75  # Longer than load balancers keep a connection, so that they are the ones to close it.
_LAST_REPLIES_SECONDS = 1


class _Connection(H11Protocol):
    """Adds a client certificate's names, and drops a client that stalls in sending its request or reading the reply."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.app_state = {PEER_NAMES: tls.names_on(transport.get_extra_info("ssl_object"))}
        self._check = self.loop.call_later(IDLE_SECONDS, self._drop_if_stalled, (None, 0))

    def connection_lost(self, exc: Exception | None) -> None:
        self._check.cancel()
        super().connection_lost(exc)

    def _drop_if_stalled(self, before: tuple[object, int]) -> None:
        unsent = self.transport.get_write_buffer_size()
        waits_for_client = unsent or self.conn.our_state in (h11.IDLE, h11.DONE)
        if waits_for_client and (self.cycle, unsent) == before:
            self.transport.abort()
        else:
            self._check = self.loop.call_later(IDLE_SECONDS, self._drop_if_stalled, (self.cycle, unsent))


@asynccontextmanager
async def serve_http(router: Router, address: str) -> AsyncIterator[str]:
    """Gives the dashboard's URL. Raises SetupError."""
    settings = router.settings
    config = uvicorn.Config(
        build_app(router),
        http=_Connection,
        ws="none",
        lifespan="off",
        interface="asgi3",
        log_config=None,
        log_level="error",  # Its warnings are about malformed requests, a line each.
        access_log=False,
        proxy_headers=False,
        timeout_keep_alive=IDLE_SECONDS,
        timeout_graceful_shutdown=_LAST_REPLIES_SECONDS,
        limit_connection_max_age=math.ceil(settings.connection_age_seconds),
    )
    config.load()
    if settings.tls_cert:
        config.ssl = tls.server_context(router.tls, settings.require_client_certificate)
    host, listener = _bind(router, address)
    url = f"{'https' if config.ssl else 'http'}://{join_address(host, listener.getsockname()[1])}/"
    # Not its serve(), which would take over the signals and wake ten times a second.
    server = uvicorn.Server(config)
    server.lifespan = config.lifespan_class(config)
    await server.startup([listener])
    try:
        yield url
    finally:
        await server.shutdown()


def _bind(router: Router, address: str) -> tuple[str, socket.socket]:
    check_port_free("http", address)  # Again, because gRPC may have been given the same one.
    host, port = split_address(address, allow_port_zero=True)
    family, *_, place = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
    listener = socket.create_server(place[:2], family=family, dualstack_ipv6=host == "::")
    router.addresses.own_ports.add(listener.getsockname()[1])
    if ip := ip_of(host):
        router.addresses.own_ips.add(ip)
    return host, listener
