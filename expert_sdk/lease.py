"""Keeps an instance registered. Each beat carries its whole state, so it also repairs a router restart."""

import asyncio
import contextlib
import logging
import random

import grpc
from grpc import StatusCode

from expert_sdk.channels import Channels
from expert_sdk.connection import Connection
from expert_sdk.errors import RouterError, is_stopping
from expert_sdk.v1.registry_pb2 import HeartbeatRequest, HeartbeatResponse
from expert_sdk.v1.registry_pb2_grpc import RegistryServiceStub

log = logging.getLogger(__name__)

_NEEDS_A_PERSON = frozenset(
    {
        StatusCode.INVALID_ARGUMENT,
        StatusCode.ALREADY_EXISTS,
        StatusCode.UNAUTHENTICATED,
        StatusCode.PERMISSION_DENIED,
    }
)
_REGISTER_SECONDS = 60.0
_NOTICE_SECONDS = 15.0
_SHORTEST_TIMEOUT_SECONDS = 2.0
_FIRST_PAUSE_SECONDS = 0.05
_LONGEST_PAUSE_SECONDS = 1.0


class Lease:
    def __init__(self, connection: Connection, state: HeartbeatRequest) -> None:
        self._connection = connection
        self._state = state
        self._channels = Channels(connection.aio_channel, connection.stamp)
        self._warned: set[str] = set()
        self._renewal: asyncio.Task[None] | None = None

    async def begin(self) -> None:
        """Returns once registered, however long the router takes to come up.

        Raises RouterError for a refusal that needs a person. Later ones are logged and tried again.
        """
        notice = asyncio.get_running_loop().call_later(
            _NOTICE_SECONDS, log.info, "Still waiting for the router at %s.", self._connection.address
        )
        try:
            interval = await self._beat_until_heard(_REGISTER_SECONDS)
        finally:
            notice.cancel()
        self._renewal = asyncio.create_task(self._renew(interval))

    async def end(self) -> None:
        """Tells the router to send no more. If it cannot be told, the lease runs out."""
        if self._renewal:
            self._renewal.cancel()
            await asyncio.wait([self._renewal])
        self._state.draining = True
        try:
            with contextlib.suppress(grpc.RpcError):
                await self._beat(_SHORTEST_TIMEOUT_SECONDS)
        finally:
            for channel in self._channels.close():
                await channel.close()

    async def _renew(self, interval: float) -> None:
        while True:
            # Never late, and spread out so that instances which started together do not beat together.
            await asyncio.sleep(interval * random.uniform(0.7, 1.0))
            interval = await self._beat_until_heard(max(interval, _SHORTEST_TIMEOUT_SECONDS))

    async def _beat_until_heard(self, timeout: float) -> float:
        pause, reported = _FIRST_PAUSE_SECONDS, None
        while True:
            try:
                reply = await self._beat(timeout)
                break
            except grpc.RpcError as error:
                problem = RouterError.from_rpc(error, self._connection.address)
            if problem.code in _NEEDS_A_PERSON and not self._renewal:
                raise problem
            if problem.code is not reported:
                reported = problem.code
                log.warning("Not registered, and will keep trying. %s", problem)
            await asyncio.sleep(pause * random.uniform(0.5, 1.0))
            pause = min(pause * 2, _LONGEST_PAUSE_SECONDS)
            # A restarted router may have to learn the cards again.
            timeout = min(timeout * 2, _REGISTER_SECONDS)
        if reported and self._renewal:
            log.info("Registered again with the router at %s.", self._connection.address)
        for warning in reply.warnings:
            if warning not in self._warned:
                self._warned.add(warning)
                log.warning("The router warns: %s", warning)
        return max(reply.interval.ToNanoseconds() / 1e9 or _LONGEST_PAUSE_SECONDS, _FIRST_PAUSE_SECONDS)

    async def _beat(self, timeout: float) -> HeartbeatResponse:
        line = self._channels.take()
        try:
            heartbeat = line.method(RegistryServiceStub, "Heartbeat")
            reply: HeartbeatResponse = await heartbeat(
                self._state, timeout=timeout, metadata=self._connection.metadata
            )
            return reply
        except grpc.RpcError as error:
            line.refused |= is_stopping(error)
            raise
        finally:
            for channel in self._channels.give_back(line):
                await channel.close()
