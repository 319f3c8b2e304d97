"""This replica's connections to instances, and their load and health."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import grpc

from expert_sdk import wire
from expert_sdk.address import grpc_target, join_address, split_address
from expert_sdk.tls import TlsFiles
from expert_sdk.v1.expert_pb2_grpc import ExpertServiceStub
from router_service.dispatch.breakers import Gate, InstanceBreaker
from router_service.registry.leases import Lease
from router_service.registry.snapshot import Key

PING_SECONDS = 10
_UNREACHABLE_REST_SECONDS = 1.0
_READY = grpc.ChannelConnectivity.READY
_GIVEN_UP = (grpc.ChannelConnectivity.TRANSIENT_FAILURE, grpc.ChannelConnectivity.SHUTDOWN)
# Room for an answer of the greatest size in one message, with its framing.
_MAX_REPLY_BYTES = wire.MAX_EXPERT_ANSWER_BYTES + 64 * 1024


class Link:
    """A channel to one instance."""

    def __init__(self, lease: Lease, tls: TlsFiles, tls_name: str | None) -> None:
        self.host, self.port = split_address(lease.address)
        self.calls = 0
        options = wire.channel_options(_MAX_REPLY_BYTES, PING_SECONDS)
        target = _target(self.host, self.port, lease)
        if lease.tls:
            options.append(("grpc.ssl_target_name_override", tls_name or self.host))
            self.channel = grpc.aio.secure_channel(target, tls.channel_credentials(), options)
        else:
            self.channel = grpc.aio.insecure_channel(target, options)
        self.stub = ExpertServiceStub(self.channel)

    async def connected(self, seconds: float) -> bool:
        """Asked before sending, because only a call that was never sent is known not to have started."""
        if (state := self.channel.get_state(try_to_connect=True)) is _READY:
            return True
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while state is not _READY and state not in _GIVEN_UP:
                    await self.channel.wait_for_state_change(state)
                    state = self.channel.get_state(try_to_connect=True)
        return state is _READY


class Instance:
    """One process may serve several experts. It is reached or not as a whole, but each of them fails alone."""

    def __init__(self, lease: Lease) -> None:
        self.lease = lease
        self.reachability = Gate(_UNREACHABLE_REST_SECONDS)
        self.breakers: defaultdict[Key, InstanceBreaker] = defaultdict(InstanceBreaker)
        self.usual_seconds: dict[Key, float] = {}  # of calls that succeed, leaning to the slower ones
        self.in_flight = 0
        self.in_flight_by_expert: Counter[str] = Counter()
        self.link: Link | None = None

    def allows(self, expert: Key, now: float) -> bool:
        return self.reachability.allows(now) and self.breakers[expert].allows(now)

    def is_ejected(self, expert: Key) -> bool:
        return self.reachability.tripped or self.breakers[expert].tripped

    def note_success(self, expert: Key, seconds: float) -> None:
        self.usual_seconds[expert] = max(seconds, 0.9 * self.usual_seconds.get(expert, 0.0))


class Instances:
    def __init__(self, tls: TlsFiles, tls_name: str | None) -> None:
        self._tls = tls
        self._tls_name = tls_name
        self._tls_stamp = tls.stamp()
        self._instances: dict[Lease, Instance] = {}
        self._retired: list[Link] = []

    def of(self, lease: Lease) -> Instance:
        return self._instances.get(lease) or self._instances.setdefault(lease, Instance(lease))

    @contextmanager
    def occupied(self, instance: Instance, expert: str) -> Iterator[Link]:
        link = instance.link = instance.link or Link(instance.lease, self._tls, self._tls_name)
        link.calls += 1
        instance.in_flight += 1
        instance.in_flight_by_expert[expert] += 1
        try:
            yield link
        finally:
            link.calls -= 1
            instance.in_flight -= 1
            instance.in_flight_by_expert[expert] -= 1

    async def sweep(self, everything: bool = False) -> None:
        """Closes the channels of ended leases and old certificates, but only when idle: closing cancels calls."""
        stamp_before, self._tls_stamp = self._tls_stamp, self._tls.stamp()
        rotated = stamp_before != self._tls_stamp
        for lease, instance in list(self._instances.items()):
            if instance.link and (everything or lease.ended or (rotated and lease.tls)):
                self._retired.append(instance.link)
                instance.link = None
            if lease.ended:
                del self._instances[lease]
        for link in [link for link in self._retired if everything or not link.calls]:
            self._retired.remove(link)
            await link.channel.close()


def _target(host: str, port: int, lease: Lease) -> str:
    """The addresses that were checked at registration, so that a name cannot be pointed elsewhere later."""
    if host == "localhost":  # It may listen on either of two.
        return grpc_target(host, port)
    ipv4 = [ip for ip in lease.ips if ":" not in ip]
    return f"{'ipv4' if ipv4 else 'ipv6'}:{','.join(join_address(ip, port) for ip in ipv4 or lease.ips)}"
