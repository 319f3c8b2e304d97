"""One call to an expert, and what its ending shows."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import grpc
from grpc import StatusCode

from expert_sdk import wire
from expert_sdk.v1.expert_pb2 import ExecuteRequest, ExecuteResponse, Result
from router_service.dispatch.instances import Link
from router_service.runs.steps import Outcome

_CONNECT_SECONDS = 2.0
_REFUSALS = {
    wire.BUSY: (Outcome.BUSY, "was busy."),
    wire.DECLINED: (Outcome.DECLINED, "declined it."),
}
_FAILURES = {
    StatusCode.INVALID_ARGUMENT: (Outcome.REFUSED_INPUT, "refused the input."),
    StatusCode.DEADLINE_EXCEEDED: (Outcome.TIMEOUT, "did not answer in time."),
    StatusCode.UNAVAILABLE: (Outcome.LOST, "was lost during the call."),
    StatusCode.CANCELLED: (Outcome.LOST, "was lost during the call."),
}


@dataclass(slots=True)
class Reply:
    outcome: Outcome
    problem: str = ""  # the end of a sentence about the expert, with none of its text
    correction: str = ""  # for the expert or the caller; may quote text
    code: StatusCode = StatusCode.OK
    text: str = ""
    result: Result = field(default_factory=Result)


async def connect(link: Link, time_left: Callable[[], float]) -> Reply | None:
    """None once a call can be sent. Half of the time is kept back for another instance."""
    if await link.connected(min(_CONNECT_SECONDS, time_left() / 2)) and time_left() > 0:
        return None
    return Reply(Outcome.UNREACHABLE, "could not be reached.", code=StatusCode.UNAVAILABLE)


async def execute(
    link: Link,
    task: ExecuteRequest,
    metadata: Sequence[tuple[str, str]],
    seconds: float,
    patience: float | None,
    on_text: Callable[[str], None] | None,
) -> Reply:
    """`patience` is how long the expert may be silent before somebody else is tried."""
    reply, size, began = Reply(Outcome.OK), 0, False
    pieces: list[str] = []
    call = link.stub.Execute(task, timeout=seconds, metadata=tuple(metadata))
    try:
        while True:
            if patience is None:
                message = await call.read()
            else:
                async with asyncio.timeout(patience):
                    message = await call.read()
            if message is None:  # gRPC's way to say that it could not decode one.
                return _unreadable()
            if not isinstance(message, ExecuteResponse):
                break
            piece, began = message.text, True
            size += len(piece.encode()) if piece else message.result.ByteSize()
            if size > wire.MAX_EXPERT_ANSWER_BYTES:
                return _too_large()
            if piece:
                pieces.append(piece)
                if on_text:
                    on_text(piece)
            elif message.HasField("result"):
                reply.result = message.result
    except TimeoutError:
        return Reply(Outcome.TIMEOUT, f"was silent for {patience:.3g} s.", code=StatusCode.CANCELLED)
    except grpc.aio.AioRpcError as error:
        return _failure(error, began)
    finally:
        call.cancel()  # Leaving a stream does not end it.
    reply.text = "".join(pieces)
    return reply


def broken_off(out_of_time: bool) -> Reply:
    """For a call whose task was cancelled. The run's own clock may reach the deadline before gRPC's does."""
    if out_of_time:
        return Reply(*_FAILURES[StatusCode.DEADLINE_EXCEEDED], code=StatusCode.DEADLINE_EXCEEDED)
    return Reply(Outcome.CANCELLED, "was stopped.", code=StatusCode.CANCELLED)


def _too_large() -> Reply:
    problem = f"sent an answer over the limit of {wire.MAX_EXPERT_ANSWER_BYTES >> 20} MiB."
    return Reply(Outcome.INVALID_ANSWER, problem, "The answer was too large.", StatusCode.RESOURCE_EXHAUSTED)


def _unreadable() -> Reply:
    problem = "sent a message that cannot be decoded, such as text that is not UTF-8."
    return Reply(Outcome.INVALID_ANSWER, problem, "The answer could not be decoded.", StatusCode.INTERNAL)


def _failure(error: grpc.aio.AioRpcError, began: bool) -> Reply:
    code, details = error.code(), error.details() or ""
    refusal = str((error.trailing_metadata() or grpc.aio.Metadata()).get(wire.REFUSAL_KEY))
    if refusal in _REFUSALS and not began:
        if code is StatusCode.UNAUTHENTICATED:
            return Reply(Outcome.UNREACHABLE, "has been replaced at its address.", code=code)
        return Reply(*_REFUSALS[refusal], code=code)
    if code is StatusCode.RESOURCE_EXHAUSTED and "larger than max" in details:
        return _too_large()
    outcome, problem = _FAILURES.get(code, (Outcome.ERROR, f"failed with {code.name}."))
    return Reply(outcome, problem, details[:1_000] if outcome is Outcome.REFUSED_INPUT else "", code)
