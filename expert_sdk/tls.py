"""Certificates in files, which are read again when they change."""

import codecs
import logging
import os
import ssl
from pathlib import Path
from typing import NamedTuple

import grpc

log = logging.getLogger(__name__)

FilePath = str | os.PathLike[str]
Stamp = tuple[tuple[int, int, int] | None, ...]


class _Pems(NamedTuple):
    ca: bytes | None
    cert: bytes | None
    key: bytes | None


class TlsFiles:
    """PEM files: the CA that vouches for peers, and this side's certificate and key.

    A missing or bad file raises a ValueError that names it. After that first reading, the last good set
    stays in use while a rotation is half written. A client with no CA trusts the public ones.
    """

    def __init__(
        self, ca: FilePath | None = None, cert: FilePath | None = None, key: FilePath | None = None
    ) -> None:
        self.ca, self.cert, self.key = (Path(path).expanduser() if path else None for path in (ca, cert, key))
        if bool(cert) != bool(key):
            missing = "key" if cert else "certificate"
            raise ValueError(f"The TLS file {cert or key} needs its {missing}: set both or neither.")
        self._stamp = self.stamp()
        self._pems = self._read()

    def stamp(self) -> Stamp:
        """Changes when the files do. A client then opens a new channel."""
        return tuple(_stamp_of(path) for path in (self.ca, self.cert, self.key) if path)

    def channel_credentials(self) -> grpc.ChannelCredentials:
        pems = self._current()
        return grpc.ssl_channel_credentials(pems.ca, pems.key, pems.cert)

    def server_credentials(self, require_client_certificate: bool) -> grpc.ServerCredentials:
        """Each new connection gets the files as they are then."""
        if not self.cert:
            raise ValueError("Serving TLS needs a certificate and its key.")
        if require_client_certificate and not self.ca:
            raise ValueError("Requiring client certificates needs a CA file to check them against.")
        served = self._current()

        def changed_configuration() -> grpc.ServerCertificateConfiguration | None:
            nonlocal served
            before, served = served, self._current()
            return None if served == before else _server_configuration(served)

        return grpc.dynamic_ssl_server_credentials(
            _server_configuration(served),
            changed_configuration,  # type: ignore[arg-type]  # The stubs omit None, which means "unchanged".
            require_client_certificate,
        )

    def _current(self) -> _Pems:
        stamp = self.stamp()
        if stamp != self._stamp:
            try:
                pems = self._read()
            except ValueError as problem:
                log.warning("%s The earlier certificates stay in use.", problem)
            else:
                # The check opens the files a second time, so it holds only if they have not moved since.
                if self.stamp() == stamp:
                    self._pems = pems
            self._stamp = stamp
        return self._pems

    def _read(self) -> _Pems:
        pems = _Pems(*(_contents(path) if path else None for path in (self.ca, self.cert, self.key)))
        # gRPC takes any bytes, and fails later with no word of which file is wrong.
        checker = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        for path in filter(None, (self.ca, self.cert)):
            try:
                checker.load_verify_locations(path)
            except OSError:
                raise ValueError(f"The TLS file {path} is not a PEM certificate.") from None
        if self.cert:
            try:
                checker.load_cert_chain(self.cert, self.key, password="")
            except OSError:
                raise ValueError(
                    f"The TLS file {self.key} is not the unencrypted PEM key of {self.cert}."
                ) from None
        return pems


def _server_configuration(pems: _Pems) -> grpc.ServerCertificateConfiguration:
    assert pems.key and pems.cert
    return grpc.ssl_server_certificate_configuration([(pems.key, pems.cert)], pems.ca)


def _contents(path: Path) -> bytes:
    try:
        return path.read_bytes().removeprefix(codecs.BOM_UTF8)
    except OSError as error:
        raise ValueError(f"Cannot read the TLS file {path}: {error.strerror}.") from None


def _stamp_of(path: Path) -> tuple[int, int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns, status.st_size
