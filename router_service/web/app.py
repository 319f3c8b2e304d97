"""Every path that the router serves over HTTP."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path

from grpc import StatusCode
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Receive, Scope, Send

from router_service.api.edge import Context
from router_service.service.router import Router
from router_service.web.exchange import Exchange, Failure
from router_service.web.guard import Guard
from router_service.web.methods import Methods
from router_service.web.reports import Reports

_STATIC = Path(__file__).with_name("static")
_USAGE = "Nothing is served that way. Call a method with POST /v1/METHOD, such as POST /v1/Ask."


def build_app(router: Router) -> ASGIApp:
    async def page(_: Request) -> Response:
        return FileResponse(_STATIC / "index.html")

    async def health(_: Request) -> Response:
        return (
            PlainTextResponse("stopping\n", 503) if router.admission.stopping else PlainTextResponse("ok\n")
        )

    reports = Reports(router)
    routes = [
        Route("/v1/{method}", _Endpoint(Methods(router).serve), methods=["POST"]),
        _report("/metrics", reports.metrics),
        _report("/dashboard/identity", reports.identity),
        _report("/dashboard/waiting", reports.waiting),
        _report("/dashboard/figures", reports.figures),
        Route("/healthz", health),
        Route("/", page),
        Mount("/static", StaticFiles(directory=_STATIC)),
    ]
    app = Starlette(routes=routes, exception_handlers={HTTPException: _not_served})
    return Guard(app, router.identities.required)


@dataclass(frozen=True, slots=True)
class _Endpoint:
    work: Callable[[Exchange], Awaitable[Response | None]]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await Exchange(Request(scope, receive), send).serve(self.work)


def _report(path: str, report: Callable[[Request, Context], Awaitable[Response]]) -> Route:
    return Route(
        path, _Endpoint(lambda exchange: report(exchange.request, exchange.as_context())), methods=["GET"]
    )


async def _not_served(_: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    return Failure(StatusCode.NOT_FOUND, _USAGE, error.status_code).response(error.headers)
