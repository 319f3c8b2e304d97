"""Where the router may listen, and which addresses an expert may ask it to dial.

A name is resolved once, at registration, and the router dials the addresses that were checked.
"""

import asyncio
import re
import socket
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

from expert_sdk.address import ip_of, is_loopback, split_address
from router_service.access.identity import matches
from router_service.errors import BadRequest, SetupError, Unresolved
from router_service.settings import Settings

Ip = IPv4Address | IPv6Address
# Clouds serve instance credentials here, outside the link-local ranges.
_METADATA = frozenset(map(ip_address, ("100.100.100.200", "168.63.129.16", "fd00:ec2::254", "fd20:ce::254")))
_NAT64 = ip_network("64:ff9b::/96")
_NAME_PATTERN = re.compile(r"[\w*?.-]*[a-z*][\w*?.-]*", re.ASCII | re.IGNORECASE)


def check_listen_address(name: str, address: str, settings: Settings) -> None:
    if is_loopback(split_address(address, allow_port_zero=True)[0]):
        return
    if not settings.credentials:
        raise SetupError(
            f"{name} is {address}, which is not loopback, and anybody could register or call. "
            "Set credentials (see docs/security.md), or listen on localhost."
        )
    if not (settings.tls_cert or settings.allow_plaintext):
        raise SetupError(
            f"{name} is {address}, which is not loopback, and tokens would travel in the clear. "
            "Set tls_cert and tls_key, or allow_plaintext = true behind a service mesh."
        )


def check_exposure(settings: Settings) -> None:
    """Refuses settings that would protect less than they seem to."""
    for credential in settings.credentials:
        if credential.certificate is not None and not settings.require_client_certificate:
            raise SetupError(
                f"The credential {credential.name} is a certificate, and no client is asked for one. "
                "Set require_client_certificate = true."
            )
    if settings.probe_listen and not settings.credentials:
        check_listen_address("probe_listen", settings.probe_listen, settings)


@dataclass(frozen=True, slots=True)
class AddressRules:
    allowed: Sequence[str] = ()  # networks and host name patterns; empty allows all
    loopback_only: bool = False
    allow_plaintext: bool = False
    own_ports: set[int] = field(default_factory=set)
    own_ips: set[Ip] = field(default_factory=set)

    def __post_init__(self) -> None:
        for rule in self.allowed:
            if not (_network(rule) or _NAME_PATTERN.fullmatch(rule)):
                raise SetupError(
                    f"Bad setting expert_hosts: {rule!r:.80} is neither a network, such as 10.0.0.0/8, "
                    "nor a host name pattern, such as *.experts.svc. It takes no port."
                )

    def problem(self, host: str, ip: Ip, port: int, tls: bool) -> str | None:
        """Why this may not be dialled, as the end of a sentence about the address."""
        is_local = ip.is_loopback
        if ip in _NAT64:
            ip = IPv4Address(ip.packed[-4:])
        if ip.is_unspecified or (ip.version == 4 and ip.packed[0] == 0):
            return "is a wildcard: advertise one at which the router can reach this instance"
        if ip.is_link_local or ip in _METADATA:
            return "is link-local, or a cloud's metadata service"
        if ip.is_multicast or ip == IPv4Address("255.255.255.255"):
            return "is not one host"
        if port in self.own_ports and (ip.is_loopback or ip in self.own_ips):
            return "is the router's own"
        if self.allowed and not any(_covers(rule, host, ip) for rule in self.allowed):
            return "is outside the router's expert_hosts"
        if not is_local and self.loopback_only:
            return "is not loopback, and a router with no credentials dials loopback only"
        if not (is_local or tls or self.allow_plaintext):
            return "is not loopback and does not serve TLS: serve TLS, or set the router's allow_plaintext"
        return None

    async def approve(self, address: str, tls: bool) -> list[str]:
        """The IP addresses to dial for an advertised HOST:PORT."""
        try:
            host, port = split_address(address)
        except ValueError as error:
            raise BadRequest(f"address: {error}") from None
        ips = await resolve(host)
        if not ips:
            raise Unresolved(f"address {address} has a name that the router cannot resolve.")
        for ip in ips:
            if problem := self.problem(host, ip, port, tls):
                raise BadRequest(f"address {address} {problem}.")
        return [str(ip) for ip in ips]


async def resolve(host: str) -> list[Ip]:
    if ip := ip_of(host):
        return [ip]
    with suppress(OSError):
        found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
        return list(dict.fromkeys(ip for *_, place in found if (ip := ip_of(str(place[0])))))
    return []


def _network(rule: str) -> IPv4Network | IPv6Network | None:
    with suppress(ValueError):
        return ip_network(rule, strict=False)
    return None


def _covers(rule: str, host: str, ip: Ip) -> bool:
    if network := _network(rule):
        return ip in network
    return ip_of(host) is None and matches(host.removesuffix("."), [rule.lower().removesuffix(".")])
