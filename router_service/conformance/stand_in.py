"""A router that only takes heartbeats. It judges them by the real one's rules, and keeps them all."""

import asyncio
import time
from typing import Any, NamedTuple

import grpc

from expert_sdk import wire
from expert_sdk.v1.registry_pb2 import HeartbeatRequest, HeartbeatResponse
from expert_sdk.v1.registry_pb2_grpc import add_RegistryServiceServicer_to_server
from router_service.access.addresses import AddressRules
from router_service.errors import Refusal
from router_service.registry.leases import Lease, lease_from
from router_service.settings import Settings

INTERVAL_SECONDS = 1
LEASE_SECONDS = Settings(heartbeat_seconds=INTERVAL_SECONDS).lease_seconds


class Beat(NamedTuple):
    time: float
    state: HeartbeatRequest


class StandIn:
    """`lease` is the first that it granted, and `refusal` the reason for the last beat that it refused."""

    def __init__(self) -> None:
        self.beats: list[Beat] = []
        self.lease: Lease | None = None
        self.refusal = ""
        self._port = 0

    @property
    def address(self) -> str:
        return f"127.0.0.1:{self._port}"

    async def start(self) -> None:
        """After a stop, it comes back on the same port."""
        self._server = grpc.aio.server(options=wire.server_options(wire.MAX_MESSAGE_BYTES))
        servicer: Any = self
        add_RegistryServiceServicer_to_server(servicer, self._server)
        self._port = self._server.add_insecure_port(self.address)
        await self._server.start()

    async def stop(self) -> None:
        await self._server.stop(None)

    async def Heartbeat(
        self, state: HeartbeatRequest, context: grpc.aio.ServicerContext[HeartbeatRequest, HeartbeatResponse]
    ) -> HeartbeatResponse:
        now = time.monotonic()
        if not (state.draining or (self.lease and self.lease.heartbeat == state.SerializeToString())):
            try:
                rules = AddressRules(loopback_only=True, own_ports={self._port})
                ips = await rules.approve(state.address, state.tls)
                lease = await asyncio.to_thread(lease_from, state, ips, now, now)
            except Refusal as refusal:
                self.refusal = str(refusal)
                await context.abort(refusal.code, self.refusal)
            self.lease = self.lease or lease
        self.beats.append(Beat(now, state))
        reply = HeartbeatResponse()
        reply.interval.FromSeconds(INTERVAL_SECONDS)
        return reply
