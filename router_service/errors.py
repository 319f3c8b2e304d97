"""Errors, split by whose fault they are. Each says what happened and what to do; the edges give it a status."""

from grpc import StatusCode


class SetupError(Exception):
    """The router cannot start as it was told to."""


class Refusal(Exception):
    """The router did not do what a call asked for."""

    code: StatusCode


class BadRequest(Refusal):
    code = StatusCode.INVALID_ARGUMENT


class NotFound(Refusal):
    code = StatusCode.NOT_FOUND


class Unauthenticated(Refusal):
    code = StatusCode.UNAUTHENTICATED


class NotAllowed(Refusal):
    code = StatusCode.PERMISSION_DENIED


class Conflict(Refusal):
    code = StatusCode.ALREADY_EXISTS


class WrongState(Refusal):
    code = StatusCode.FAILED_PRECONDITION


class OutOfTime(Refusal):
    code = StatusCode.DEADLINE_EXCEEDED


class Overloaded(Refusal):
    code = StatusCode.RESOURCE_EXHAUSTED


class Stopping(Refusal):
    code = StatusCode.UNAVAILABLE


class StoreDown(Refusal):
    code = StatusCode.UNAVAILABLE


class Unresolved(Refusal):
    """A new pod's name may take a moment to appear, so this is worth trying again."""

    code = StatusCode.UNAVAILABLE
