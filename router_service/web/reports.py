"""What operators read over HTTP that gRPC does not offer."""

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from router_service.api.edge import Context, Servicer, rpc
from router_service.errors import BadRequest
from router_service.service.call import Call
from router_service.service.figures import Figures
from router_service.service.router import Router
from router_service.service.statistics import WINDOWS
from router_service.store.statistics import paused_runs
from router_service.web.metrics import CONTENT_TYPE, Metrics


class Reports(Servicer):
    def __init__(self, router: Router) -> None:
        super().__init__(router)
        self._metrics = Metrics(router)
        self._figures = {name: Figures(window) for name, window in WINDOWS.items()}

    @rpc("operator")
    async def metrics(self, request: Request, call: Call, _: Context) -> Response:
        return Response(await self._metrics.scrape(), media_type=CONTENT_TYPE)

    @rpc("caller")
    async def identity(self, request: Request, call: Call, _: Context) -> Response:
        return JSONResponse({"name": call.identity.name, "roles": sorted(call.identity.roles)})

    @rpc("operator")
    async def waiting(self, request: Request, call: Call, _: Context) -> Response:
        return JSONResponse({"awaitingApproval": await self.router.database.read(paused_runs)})

    @rpc("operator")
    async def figures(self, request: Request, call: Call, _: Context) -> Response:
        if not (figures := self._figures.get(request.query_params.get("window", "15m"))):
            raise BadRequest(f"window must be one of {', '.join(WINDOWS)}.")
        if self.router.database.is_up:
            await self.router.statistics.write()
        return JSONResponse(await self.router.database.read(figures.read))
