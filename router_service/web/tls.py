"""TLS for HTTP, from the files that gRPC uses."""

import logging
import ssl
from typing import Any

from expert_sdk.tls import TlsFiles

log = logging.getLogger(__name__)

_NAME_KINDS = ("DNS", "URI", "IP Address", "email")


def server_context(files: TlsFiles, require_client_certificate: bool) -> ssl.SSLContext:
    """Each new connection gets the files as they are then, or the last good ones during a rotation."""

    def load() -> ssl.SSLContext:
        assert files.cert
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(files.cert, files.key, password="")
        if require_client_certificate:
            context.load_verify_locations(files.ca)
            context.verify_mode = ssl.CERT_REQUIRED
        # A resumed session would skip the check against a CA that has been replaced.
        context.num_tickets = 0
        context.options |= ssl.OP_NO_TICKET
        return context

    stamp, current = files.stamp(), load()

    def on_hello(connection: ssl.SSLSocket | ssl.SSLObject, *_: object) -> None:
        nonlocal stamp, current
        if (now := files.stamp()) != stamp:
            stamp = now
            try:
                current = load()
            except OSError:
                log.warning(
                    "The TLS files changed and cannot be used yet. HTTP keeps the earlier certificates."
                )
        connection.context = current

    current.sni_callback = on_hello
    return current


def names_on(connection: ssl.SSLObject | None) -> list[bytes]:
    """Those on the client's certificate, in the order in which gRPC gives them."""
    certificate: Any = (connection and connection.getpeercert()) or {}
    alternative = [name for kind, name in certificate.get("subjectAltName", ()) if kind in _NAME_KINDS]
    common = [name for part in certificate.get("subject", ()) for kind, name in part if kind == "commonName"]
    return [name.encode(errors="replace") for name in (*alternative, *common)]
