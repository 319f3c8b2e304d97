"""Turns a bearer token or a client certificate's names into an identity with a role."""

import hashlib
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from expert_sdk.card import Card
from router_service.errors import NotAllowed, SetupError, Unauthenticated
from router_service.settings import Credential, Role

_TOKEN = re.compile(r"[ -~]{16,}")


@dataclass(frozen=True, slots=True)
class Identity:
    name: str
    roles: frozenset[Role]
    experts: tuple[str, ...] = ()
    capabilities: tuple[str, ...] | None = None
    max_in_flight: int | None = None

    def require(self, role: Role) -> None:
        if role not in self.roles:
            raise NotAllowed(f"This call needs the {role} role, which {self.name} does not have.")

    def may_use(self, capability: str) -> bool:
        return self.capabilities is None or matches(capability, self.capabilities)

    def may_see(self, caller: str) -> bool:
        return caller == self.name or "operator" in self.roles

    def reading_as(self, caller: str) -> "Identity":
        """For reading what belongs to a caller. An empty name means its own."""
        if caller and not self.may_see(caller):
            raise NotAllowed(f"caller: only an operator may name another caller, and {self.name} is none.")
        return replace(self, name=caller or self.name)

    def check_owns(self, card: Card) -> None:
        if not matches(card.name, self.experts):
            raise NotAllowed(
                f"{self.name} does not own the name {card.name}: add it to that credential's experts."
            )
        owned = self.experts if self.capabilities is None else self.capabilities
        # A fallback receives every caller's unmatched text, so it is owned like a capability.
        for capability in [card.capability, *["fallback"] * card.fallback]:
            if not matches(capability, owned):
                raise NotAllowed(
                    f"{self.name} does not own the capability {capability}: add it to that credential's capabilities."
                )


LOCAL = Identity("local", frozenset({"caller", "expert", "operator"}), experts=("*",))


def matches(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


class Identities:
    """With no credentials everybody is LOCAL, and the router listens on loopback only."""

    def __init__(self, credentials: Sequence[Credential]) -> None:
        self.required = bool(credentials)
        self._by_token: dict[bytes, Identity] = {}
        self._by_certificate: dict[str, Identity] = {}
        self._callers: dict[str, Identity] = {} if credentials else {LOCAL.name: LOCAL}
        for credential in credentials:
            self._add(credential)

    def authenticate(self, authorization: str | None, certificate_names: Iterable[str] = ()) -> Identity:
        if not self.required:
            return LOCAL
        if authorization:
            scheme, _, token = authorization.partition(" ")
            if scheme.lower() == "bearer" and (identity := self._by_token.get(_digest(token))):
                return identity
            raise Unauthenticated("The bearer token is not one of this router's credentials.")
        for name in certificate_names:
            if name in self._by_certificate:
                return self._by_certificate[name]
        raise Unauthenticated(
            "This router needs a token (EXPERT_ROUTER_TOKEN) or a client certificate that it knows."
        )

    def caller_named(self, name: str) -> Identity:
        """For a run that is resumed. A caller whose credential has since been removed may use nothing."""
        return self._callers.get(name) or Identity(name, frozenset(), capabilities=())

    def _add(self, credential: Credential) -> None:
        roles: set[Role] = {"operator", "caller"} if credential.role == "operator" else {credential.role}
        identity = Identity(
            credential.name,
            frozenset(roles),
            credential.experts,
            credential.capabilities,
            credential.max_in_flight,
        )
        if credential.certificate is not None:
            holder = self._by_certificate.setdefault(credential.certificate, identity)
        else:
            holder = self._by_token.setdefault(_digest(_token_of(credential)), identity)
        if holder is not identity:
            raise SetupError(
                f"The credentials {holder.name} and {identity.name} share a token or certificate."
            )
        if "caller" in roles and self._callers.setdefault(identity.name, identity) != identity:
            raise SetupError(f"The credentials named {identity.name} must have the same role and limits.")


def _digest(token: str) -> bytes:
    """Tokens are looked up by digest, so the time that a lookup takes says nothing about them."""
    return hashlib.sha256(token.strip().encode(errors="replace")).digest()


def _token_of(credential: Credential) -> str:
    token = credential.token.get_secret_value() if credential.token else ""
    if path := credential.token_file:
        try:
            token = path.expanduser().read_text(encoding="utf-8-sig")
        except OSError as error:
            raise SetupError(f"Cannot read the token file {path}: {error.strerror}.") from None
        except ValueError:
            raise SetupError(f"The token file {path} is not in UTF-8.") from None
    if not _TOKEN.fullmatch(token.strip()):
        raise SetupError(
            f"The token of {credential.name} must be at least 16 printable ASCII characters, on one line."
        )
    return token
