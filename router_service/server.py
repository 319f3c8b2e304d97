"""A running router: its parts, its edges, and an orderly stop."""

import asyncio
import gc
import signal
import socket
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from dataclasses import dataclass

from router_service.access.addresses import check_listen_address, resolve
from router_service.api.server import check_port_free, serve_grpc
from router_service.service.router import Router
from router_service.settings import Settings


@dataclass(frozen=True, slots=True)
class Serving:
    router: Router
    address: str
    dashboard: str | None  # its URL


@asynccontextmanager
async def serving(settings: Settings) -> AsyncIterator[Serving]:
    """Raises SetupError. Leaving it drains."""
    check_listen_address("listen", settings.listen, settings)
    check_port_free("listen", settings.listen)
    if settings.probe_listen:
        check_port_free("probe_listen", settings.probe_listen)
    if settings.http:
        check_listen_address("http", settings.http, settings)
        check_port_free("http", settings.http)
    async with Router.open(settings) as router, serve_grpc(router) as listening, _http(router) as dashboard:
        if settings.credentials:
            router.addresses.own_ips.update(await resolve(socket.gethostname()))
        try:
            yield Serving(router, listening.address, dashboard)
        finally:
            await listening.report_not_serving()
            await router.drain()


def _http(router: Router) -> AbstractAsyncContextManager[str | None]:
    if not router.settings.http:
        return nullcontext()
    from router_service.web.server import serve_http  # Slow to import.

    return serve_http(router, router.settings.http)


async def serve_until_signal(settings: Settings) -> None:
    stop = asyncio.Event()
    async with serving(settings) as running:
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, _on_signal, stop)
        gc.freeze()  # The libraries' objects are many and stay for good. Scanning them again would pause requests.
        gc.set_threshold(20_000)  # By default it runs several times in one request, and finds nothing.
        if running.dashboard:
            print(f"Dashboard: {running.dashboard}")
        print(f"Expert Router is listening on {running.address}", flush=True)
        await stop.wait()


def _on_signal(stop: asyncio.Event) -> None:
    stop.set()
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # A second Ctrl-C does not wait for the drain.
