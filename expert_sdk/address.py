"""Strict HOST:PORT addresses. gRPC reads a target as a URI, so "unix:50051" would open a file."""

import re
from ipaddress import IPv4Address, IPv6Address, ip_address

_ADDRESS = re.compile(r"(?:\[(?P<ipv6>[0-9a-f:.]{2,45})\]|(?P<host>[\w.-]{1,254})):(?P<port>\d{1,5})", re.A)
_LABEL = re.compile(r"(?!-)[\w-]{1,63}(?<!-)", re.A)
# Resolvers read "2130706433", "0x7f.1" and "127.1" as IP addresses, which would slip past rules on hosts.
_NUMBER = re.compile(r"\d+|0x[0-9a-f]*", re.A)
_SCHEMES = frozenset({"dns", "ipv4", "ipv6", "unix", "unix-abstract", "vsock", "xds", "http", "https"})


def split_address(text: str, *, allow_port_zero: bool = False) -> tuple[str, int]:
    """The host, in lower case and without brackets, and the port. Raises ValueError."""
    match = _ADDRESS.fullmatch(text.lower()) if text.isascii() else None
    if not match or not (_is_host(match["host"]) if match["host"] else _is_ipv6(match["ipv6"])):
        raise ValueError(
            f"{text!r:.80} is not an address. Write HOST:PORT with no scheme, "
            "such as localhost:50051 or [::1]:50051."
        )
    port, lowest = int(match["port"]), 0 if allow_port_zero else 1
    if not lowest <= port <= 65_535:
        raise ValueError(f"The port of {text!r:.80} must be from {lowest} to 65535.")
    return match["host"] or match["ipv6"], port


def join_address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def grpc_target(host: str, port: int) -> str:
    """What to give a channel."""
    return f"dns:///{join_address(host, port)}"


def ip_of(host: str) -> IPv4Address | IPv6Address | None:
    """None for a name. An IPv4 address in IPv6 form comes back as IPv4."""
    try:
        ip = ip_address(host)
    except ValueError:
        return None
    return ip.ipv4_mapped or ip if isinstance(ip, IPv6Address) else ip


def is_loopback(host: str) -> bool:
    """Looks nothing up, so the only name that counts is localhost."""
    ip = ip_of(host)
    return ip.is_loopback if ip else host.lower() == "localhost"


def _is_ipv6(host: str) -> bool:
    return ":" in host and ip_of(host) is not None


def _is_host(host: str) -> bool:
    labels = host.removesuffix(".").split(".")
    if _NUMBER.fullmatch(labels[-1]):
        return ip_of(host) is not None
    return host not in _SCHEMES and all(_LABEL.fullmatch(label) for label in labels)
