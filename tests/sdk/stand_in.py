"""A small real gRPC router for the SDK to talk to, and a way to call an expert as a router would."""

import asyncio
from contextlib import asynccontextmanager

import grpc

from expert_sdk import ExpertServer, wire
from expert_sdk.v1 import admin_pb2_grpc, expert_pb2_grpc, registry_pb2_grpc, router_pb2_grpc
from expert_sdk.v1.expert_pb2 import ExecuteRequest
from expert_sdk.v1.registry_pb2 import HeartbeatResponse
from expert_sdk.v1.router_pb2 import AskResponse
from expert_sdk.v1.run_pb2 import STATUS_COMPLETED, Answer

STOPPING = (grpc.StatusCode.UNAVAILABLE, "Stopping.", ((wire.REFUSAL_KEY, wire.BUSY),))


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.01)


class StandIn(
    registry_pb2_grpc.RegistryServiceServicer,
    router_pb2_grpc.RouterServiceServicer,
    admin_pb2_grpc.AdminServiceServicer,
):
    """Pass handlers by their RPC's name. By default it hears heartbeats and echoes Ask."""

    def __init__(self, port=0, credentials=None, **handlers):
        self.port, self.credentials = port, credentials
        self.beats, self.asked, self.warnings = [], [], []
        self.metadata, self.refusal = {}, None
        self.__dict__.update(handlers)

    async def __aenter__(self):
        self.server = grpc.aio.server(options=wire.server_options(wire.MAX_MESSAGE_BYTES))
        registry_pb2_grpc.add_RegistryServiceServicer_to_server(self, self.server)
        router_pb2_grpc.add_RouterServiceServicer_to_server(self, self.server)
        admin_pb2_grpc.add_AdminServiceServicer_to_server(self, self.server)
        if self.credentials:
            self.port = self.server.add_secure_port(self.address, self.credentials)
        else:
            self.port = self.server.add_insecure_port(self.address)
        await self.server.start()
        return self

    async def __aexit__(self, *exception):
        await self.server.stop(None)

    @property
    def address(self):
        return f"127.0.0.1:{self.port}"

    async def Heartbeat(self, request, context):
        await self._hear(self.beats, request, context)
        return HeartbeatResponse(interval={"nanos": 50_000_000}, warnings=self.warnings)

    async def Ask(self, request, context):
        await self._hear(self.asked, request, context)
        return AskResponse(answer=Answer(text=request.text, status=STATUS_COMPLETED))

    async def _hear(self, heard, request, context):
        heard.append(request)
        self.metadata = dict(context.invocation_metadata())
        self.peer = context.auth_context().get("x509_common_name")
        if self.refusal:
            await context.abort(*self.refusal)


class Caller:
    """Calls the instance that sent a heartbeat."""

    def __init__(self, beat, credentials=None):
        self.beat = beat
        options = wire.channel_options()
        if credentials:
            self.channel = grpc.aio.secure_channel(beat.address, credentials, options)
        else:
            self.channel = grpc.aio.insecure_channel(beat.address, options)

    async def __aenter__(self):
        return self

    async def __aexit__(self, *exception):
        await self.channel.close()

    def start(self, text="hello", *, secret=None, metadata=(), timeout=60, **fields):
        card = self.beat.cards[0]
        request = ExecuteRequest(**{"expert": card.name, "version": card.version, "text": text, **fields})
        metadata = [(wire.SECRET_KEY, self.beat.secret if secret is None else secret), *metadata]
        execute = expert_pb2_grpc.ExpertServiceStub(self.channel).Execute
        return execute(request, metadata=metadata, timeout=timeout)

    async def messages(self, *arguments, **options):
        return [message async for message in self.start(*arguments, **options)]

    async def text(self, *arguments, **options):
        return "".join(message.text for message in await self.messages(*arguments, **options))

    async def failure(self, *arguments, **options):
        try:
            await self.messages(*arguments, **options)
        except grpc.aio.AioRpcError as error:
            return error
        raise AssertionError("The call succeeded.")


def refusal_of(error):
    return error.trailing_metadata().get(wire.REFUSAL_KEY)


@asynccontextmanager
async def serving(*experts, **options):
    async with (
        StandIn() as router,
        ExpertServer(experts, router=router.address, **options),
        Caller(router.beats[0]) as caller,
    ):
        caller.router = router
        yield caller
