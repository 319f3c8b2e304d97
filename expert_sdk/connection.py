"""How to reach the router: address, token and TLS, from arguments or else from variables."""

import os

import grpc

from expert_sdk import wire
from expert_sdk.address import grpc_target, is_loopback, join_address, split_address
from expert_sdk.tls import TlsFiles

_PREFIX = "EXPERT_ROUTER_"
VARIABLES = frozenset(
    _PREFIX + name
    for name in (
        "ADDRESS",
        "TOKEN",
        "TLS_CA",
        "TLS_CERT",
        "TLS_KEY",
        "TLS_SERVER_NAME",
        "ALLOW_PLAINTEXT",
        "EXPERT_LISTEN",
        "EXPERT_ADVERTISE",
        "EXPERT_DRAIN_SECONDS",
    )
)
PLAINTEXT_ADVICE = "If a service mesh encrypts the traffic, set EXPERT_ROUTER_ALLOW_PLAINTEXT=true."
_HEALTH_CHECKING = ("grpc.service_config", '{"healthCheckConfig": {"serviceName": ""}}')


def variable(name: str) -> str:
    return os.environ.get(_PREFIX + name, "").strip()


class Connection:
    """Opens nothing until a channel is asked for. A bad setting raises ValueError."""

    def __init__(
        self,
        address: str | None = None,
        token: str | None = None,
        tls: TlsFiles | None = None,
        allow_plaintext: bool | None = None,
        *,
        server_name: str | None = None,
    ) -> None:
        host, port = _router_address(address)
        self.address = join_address(host, port)
        self.tls = tls or _tls_from_variables()
        self.allow_plaintext = _flag("ALLOW_PLAINTEXT") if allow_plaintext is None else allow_plaintext
        self.metadata = _authorization(variable("TOKEN") if token is None else token.strip())
        if not (self.tls or self.allow_plaintext or is_loopback(host)):
            raise ValueError(
                f"The router at {self.address} is not on this machine, so it needs TLS: "
                f"set EXPERT_ROUTER_TLS_CA. {PLAINTEXT_ADVICE}"
            )
        # Set after a stopping router's refusal. New channels then pass over replicas that are not serving.
        self.watches_health = False
        self._target = grpc_target(host, port)
        self._options: wire.Options = [
            *wire.channel_options(),
            ("grpc.lb_policy_name", "round_robin"),
            # By default replicas that replace others would stay unknown for 30 s.
            ("grpc.dns_min_time_between_resolutions_ms", 1_000),
        ]
        if self.tls and (server_name := server_name or variable("TLS_SERVER_NAME")):
            self._options.append(("grpc.ssl_target_name_override", server_name))

    def channel(self) -> grpc.Channel:
        """A new channel, which the caller closes. Pass `metadata` on each call."""
        if self.tls:
            return grpc.secure_channel(self._target, self.tls.channel_credentials(), self._options_now())
        return grpc.insecure_channel(self._target, self._options_now())

    def aio_channel(self) -> grpc.aio.Channel:
        """The same, for the running event loop."""
        if self.tls:
            return grpc.aio.secure_channel(self._target, self.tls.channel_credentials(), self._options_now())
        return grpc.aio.insecure_channel(self._target, self._options_now())

    def stamp(self) -> object:
        """Changes when a new channel would have other certificates or options."""
        return self.tls and self.tls.stamp(), self.watches_health

    def _options_now(self) -> wire.Options:
        return [*self._options, _HEALTH_CHECKING] if self.watches_health else self._options


def _router_address(address: str | None) -> tuple[str, int]:
    if address:
        return split_address(address)
    try:
        return split_address(variable("ADDRESS") or wire.DEFAULT_ADDRESS)
    except ValueError as problem:
        raise ValueError(f"{_PREFIX}ADDRESS: {problem}") from None


def _tls_from_variables() -> TlsFiles | None:
    files = [variable(name) or None for name in ("TLS_CA", "TLS_CERT", "TLS_KEY")]
    return TlsFiles(*files) if any(files) or variable("TLS_SERVER_NAME") else None


def _flag(name: str) -> bool:
    value = variable(name).lower()
    if value in ("1", "true", "yes", "on"):
        return True
    if value in ("", "0", "false", "no", "off"):
        return False
    raise ValueError(f"{_PREFIX}{name} must be true or false, not {value!r:.80}.")


def _authorization(token: str) -> tuple[tuple[str, str], ...]:
    if not (token.isascii() and token.isprintable()):
        raise ValueError("The token must be printable ASCII, on one line.")
    return (("authorization", f"Bearer {token}"),) if token else ()
