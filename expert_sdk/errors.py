"""The one error that a call to the router raises."""

from typing import Any, Self

import grpc
from grpc import StatusCode

from expert_sdk import wire


class RouterError(Exception):
    """The router did not take the request, or the deadline passed. A run that went badly is an answer."""

    def __init__(self, code: StatusCode, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = " ".join(message.split())

    def __str__(self) -> str:
        return self.message

    @classmethod
    def from_rpc(cls, error: grpc.RpcError, address: str) -> Self:
        """For an error of either a blocking or an asyncio stub."""
        code, details = error.code(), error.details() or ""
        if is_stopping(error):
            details = f"The router at {address} is not taking requests. {details}"
        elif code is StatusCode.UNAVAILABLE:
            details = _unavailable(details, address)
        elif code is StatusCode.DEADLINE_EXCEEDED:
            details = f"The router at {address} did not answer before the timeout."
        elif code is StatusCode.UNIMPLEMENTED:
            details = f"The server at {address} does not have this call. Is it an Expert Router? {details}"
        elif details in ("", code.name):
            details = f"The call to the router at {address} ended with {code.name}."
        return cls(code, details)


def is_stopping(error: grpc.RpcError) -> bool:
    """Whether the router said that it started nothing. The status code alone would not prove it."""
    trailers: Any = error.trailing_metadata() or ()
    return error.code() is StatusCode.UNAVAILABLE and (wire.REFUSAL_KEY, wire.BUSY) in tuple(trailers)


def _unavailable(details: str, address: str) -> str:
    lowered = details.lower()
    if "connection refused" in lowered:
        return (
            f"Cannot reach the router at {address}: connection refused. "
            "Start one with `expert-router serve`, or set EXPERT_ROUTER_ADDRESS."
        )
    if "last error: " in details:
        cause = details.rpartition("last error: ")[2]
        return f"Cannot reach the router at {address}. Check that both sides agree on TLS. ({cause})"
    return f"The router at {address} is unavailable: {details}"
