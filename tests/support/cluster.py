"""Routers and experts in the test's own process, talking real gRPC on loopback. Far quicker to start than processes."""

from contextlib import AsyncExitStack
from dataclasses import dataclass

import grpc

from expert_sdk import AsyncClient, ExpertServer, expert, wire
from expert_sdk.v1.admin_pb2_grpc import AdminServiceStub
from expert_sdk.v1.registry_pb2_grpc import RegistryServiceStub
from expert_sdk.v1.router_pb2_grpc import RouterServiceStub
from router_service.server import Serving, serving
from router_service.service.router import Router
from router_service.settings import Settings

EXAMPLES = {
    "billing": ["Refund invoice 1042", "Why was I charged twice?", "Send me a copy of my invoice"],
    "weather": ["Check the weather", "Will it rain tomorrow?", "What is the forecast for Oslo?"],
    "translate": ["Translate hello into French", "How do you say thanks in German?", "Translate this"],
    "writer": ["Write a post about it", "Draft an email to the team", "Write a short note"],
}


def card(function, name, capability=None, **fields):
    """An expert, with examples if its capability is one of EXAMPLES."""
    capability = capability or name
    usual = {
        "description": f"Handles {capability}.",
        "examples": EXAMPLES.get(capability, ()),
        "latency_ms": 50,
    }
    return expert(name=name, capability=capability, **usual | fields)(function)


async def echo(task):
    return f"did: {task.text}"


@dataclass
class RunningRouter:
    serving: Serving
    address: str
    parts: Router
    client: AsyncClient
    raw: RouterServiceStub
    admin: AdminServiceStub
    registry: RegistryServiceStub
    stop: object


class Cluster(AsyncExitStack):
    """Routers share one store. Whatever was started is stopped at the end, last first."""

    def __init__(self, store):
        super().__init__()
        self.store = store

    async def router(self, **settings):
        usual = {"listen": "127.0.0.1:0", "store": self.store, "encoder": "none", "drain_seconds": 2}
        stack = await self.enter_async_context(AsyncExitStack())
        running = await stack.enter_async_context(serving(Settings(**usual | settings)))
        channel = await self.enter_async_context(
            grpc.aio.insecure_channel(running.address, wire.channel_options())
        )
        client = await self.enter_async_context(AsyncClient(running.address))
        stubs = RouterServiceStub(channel), AdminServiceStub(channel), RegistryServiceStub(channel)
        return RunningRouter(running, running.address, running.router, client, *stubs, stack.aclose)

    async def serve(self, router, *experts, **options):
        """One instance. Returns its ExpertServer, with an async `stop()`."""
        stack = await self.enter_async_context(AsyncExitStack())
        server = ExpertServer(experts, router=router.address, **{"drain_seconds": 0.2} | options)
        await stack.enter_async_context(server)
        server.stop = stack.aclose
        return server
