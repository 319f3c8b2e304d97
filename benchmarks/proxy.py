"""A bare grpc.aio proxy, untraced: the floor under any router written in Python. The peers are built on it."""

import gc

import grpc
import uvloop

from expert_sdk import wire
from expert_sdk.v1 import (
    expert_pb2,
    expert_pb2_grpc,
    registry_pb2,
    registry_pb2_grpc,
    router_pb2,
    router_pb2_grpc,
    run_pb2,
)


class Proxy(router_pb2_grpc.RouterServiceServicer, registry_pb2_grpc.RegistryServiceServicer):
    """Sends every request to the first expert of the one instance that registers."""

    cards = None

    def prepare(self):
        """Called once the cards are known."""

    async def answer(self, text):
        return await self.call(self.cards[0].name, text)

    async def call(self, expert, text):
        replies = self._stub.Execute(
            expert_pb2.ExecuteRequest(expert=expert, text=text), metadata=self._secret, timeout=120
        )
        return "".join([reply.text async for reply in replies])

    async def Ask(self, request, context):
        return router_pb2.AskResponse(answer=run_pb2.Answer(text=await self.answer(request.text)))

    async def Heartbeat(self, request, context):
        if not self.cards:
            self.cards, self._secret = list(request.cards), ((wire.SECRET_KEY, request.secret),)
            self._stub = expert_pb2_grpc.ExpertServiceStub(
                grpc.aio.insecure_channel(request.address, wire.channel_options())
            )
            self.prepare()
            gc.freeze()  # As the router does.
            gc.set_threshold(20_000)
        return registry_pb2.HeartbeatResponse(interval={"seconds": 60})

    async def serve(self):
        server = grpc.aio.server(options=wire.server_options(wire.MAX_MESSAGE_BYTES))
        router_pb2_grpc.add_RouterServiceServicer_to_server(self, server)
        registry_pb2_grpc.add_RegistryServiceServicer_to_server(self, server)
        port = server.add_insecure_port("127.0.0.1:0")
        await server.start()
        print(f"The proxy is listening on 127.0.0.1:{port}", flush=True)
        await server.wait_for_termination()


if __name__ == "__main__":
    uvloop.run(Proxy().serve())
