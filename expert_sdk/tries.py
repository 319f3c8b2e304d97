"""One call's deadline and metadata, and the only retry that is safe: after a stopping router's refusal."""

import math
import random
import time
from typing import Any

import grpc
from opentelemetry import trace

from expert_sdk import tracing
from expert_sdk.calls import invalid
from expert_sdk.channels import Line
from expert_sdk.connection import Connection
from expert_sdk.errors import RouterError, is_stopping

PATIENCE_SECONDS = 5.0
_FIRST_PAUSE_SECONDS = 0.01
_LONGEST_PAUSE_SECONDS = 0.25
# gRPC fails a call at once when its timeout is huge.
_LONGEST_TIMEOUT_SECONDS = 30 * 86_400


class Tries:
    def __init__(self, connection: Connection, timeout: float | None) -> None:
        if timeout is not None and math.isnan(timeout):
            raise invalid("timeout must be a number of seconds.")
        self._connection = connection
        self._metadata = (*connection.metadata, *tracing.inject(trace.get_current_span()))
        self._deadline = math.inf if timeout is None else time.monotonic() + timeout
        self._give_up = math.inf
        self._pause = _FIRST_PAUSE_SECONDS
        self.accepted = False

    def arguments(self) -> dict[str, Any]:
        """For the stub."""
        left = self._deadline - time.monotonic()
        if left <= 0:
            raise RouterError(
                grpc.StatusCode.DEADLINE_EXCEEDED, "The timeout passed before the call was sent."
            )
        timeout = None if left == math.inf else min(left, _LONGEST_TIMEOUT_SECONDS)
        return {"metadata": self._metadata, "timeout": timeout}

    def pause_after(self, error: grpc.RpcError, line: Line[Any]) -> float:
        """The seconds to wait before the next try. Raises RouterError when there is to be none."""
        now = time.monotonic()
        self._give_up = min(self._give_up, now + PATIENCE_SECONDS, self._deadline)
        nobody_serves = _found_all_stopping(error)
        if self.accepted or not (nobody_serves or is_stopping(error)):
            raise RouterError.from_rpc(error, self._connection.address) from None
        out_of_patience = now + self._pause >= self._give_up
        # A replica can stop without losing a call only once callers have ceased to send it any.
        # But if there is no other, it must stay reachable for reading and cancelling runs.
        self._connection.watches_health = not out_of_patience
        if out_of_patience:
            raise _still_stopping(self._connection.address) from None
        line.refused = True
        pause, self._pause = self._pause, min(self._pause * 2, _LONGEST_PAUSE_SECONDS)
        return pause * random.uniform(0.5, 1.0)


def _found_all_stopping(error: grpc.RpcError) -> bool:
    """These are the channel's own words for a call that it did not send."""
    return error.code() is grpc.StatusCode.UNAVAILABLE and "backend unhealthy" in (error.details() or "")


def _still_stopping(address: str) -> RouterError:
    message = f"The router at {address} is not taking requests, as it is stopping. Nothing was started."
    return RouterError(grpc.StatusCode.UNAVAILABLE, message)
