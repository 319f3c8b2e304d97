"""An instance with no SDK, for tests that send its heartbeats and its messages by hand."""

import secrets

import grpc

from expert_sdk import wire
from expert_sdk.v1.card_pb2 import Card
from expert_sdk.v1.expert_pb2 import ExecuteRequest
from expert_sdk.v1.registry_pb2 import HeartbeatRequest
from tests.support.cluster import EXAMPLES


def _encoded(message):
    return message if isinstance(message, bytes) else message.SerializeToString()


class BareExpert:
    """Serves `billing`. `execute(request, context)` is the gRPC handler. Bytes that it yields go as they are."""

    def __init__(self, execute, **card):
        self.Execute = execute
        self._card = Card(
            name="billing", description="Handles billing.", examples=EXAMPLES["billing"], **card
        )
        self._server = grpc.aio.server(options=wire.server_options(wire.MAX_TASK_BYTES))

    async def __aenter__(self):
        handler = grpc.unary_stream_rpc_method_handler(self.Execute, ExecuteRequest.FromString, _encoded)
        self._server.add_generic_rpc_handlers(
            [grpc.method_handlers_generic_handler("expertrouter.v1.ExpertService", {"Execute": handler})]
        )
        self.address = f"127.0.0.1:{self._server.add_insecure_port('127.0.0.1:0')}"
        self.id, self._secret = secrets.token_hex(4), secrets.token_hex(16)
        await self._server.start()
        return self

    async def __aexit__(self, *_):
        await self._server.stop(None)

    async def beat(self, router, **changes):
        state = {
            "instance_id": self.id,
            "address": self.address,
            "secret": self._secret,
            "cards": [self._card],
        }
        await router.registry.Heartbeat(HeartbeatRequest(**state | changes))
