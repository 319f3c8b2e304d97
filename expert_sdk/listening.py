"""Where an instance listens, and what address it gives the router."""

import logging
import socket

import grpc

from expert_sdk.address import ip_of, is_loopback, join_address, split_address
from expert_sdk.connection import PLAINTEXT_ADVICE, Connection, variable

log = logging.getLogger(__name__)


class Listening:
    """A bad or unsafe setting raises ValueError."""

    def __init__(self, listen: str | None, advertise: str | None, connection: Connection) -> None:
        listen = listen or variable("EXPERT_LISTEN") or "127.0.0.1:0"
        advertise = advertise or variable("EXPERT_ADVERTISE")
        self._host, self._port = _split(listen, "listen")
        self._advertised_host, self._advertised_port = (
            _split(_with_port(advertise), "advertise") if advertise else (self._host, 0)
        )
        self.tls = connection.tls if connection.tls and connection.tls.cert else None
        if (ip := ip_of(self._advertised_host)) and ip.is_unspecified:
            raise ValueError(
                f"The router cannot call {self._advertised_host}. "
                "Set EXPERT_ROUTER_EXPERT_ADVERTISE to this machine's own address."
            )
        if not (self.tls or connection.allow_plaintext or is_loopback(self._host)):
            raise ValueError(
                f"Listening on {self._host} needs TLS: set EXPERT_ROUTER_TLS_CERT and EXPERT_ROUTER_TLS_KEY. "
                + PLAINTEXT_ADVICE
            )
        if is_loopback(self._host) and not is_loopback(self._advertised_host):
            log.warning(
                "This instance advertises %s but listens on loopback only. Set EXPERT_ROUTER_EXPERT_LISTEN.",
                self._advertised_host,
            )

    def bind(self, server: grpc.aio.Server) -> str:
        """The address to advertise. Raises ValueError when the port cannot be had."""
        address = join_address(self._host, self._port)
        try:
            # gRPC would log a page about it, and raise an error with no cause.
            family = socket.AF_INET6 if ":" in self._host else socket.AF_INET
            socket.create_server((self._host, self._port), family=family).close()
        except OSError as error:
            cause = str(error.strerror).partition(" (")[0]
            raise ValueError(f"Cannot listen on {address}: {cause}.") from None
        if self.tls:
            port = server.add_secure_port(address, self.tls.server_credentials(bool(self.tls.ca)))
        else:
            port = server.add_insecure_port(address)
        return join_address(self._advertised_host, self._advertised_port or port)


def _with_port(advertise: str) -> str:
    """Port 0 stands for the one that gets bound. An IPv6 pod address comes with no brackets."""
    if ip_of(advertise):
        return join_address(advertise, 0)
    return advertise if ":" in advertise and not advertise.endswith("]") else f"{advertise}:0"


def _split(address: str, setting: str) -> tuple[str, int]:
    try:
        return split_address(address, allow_port_zero=True)
    except ValueError as problem:
        raise ValueError(f"{setting} (EXPERT_ROUTER_EXPERT_{setting.upper()}): {problem}") from None
