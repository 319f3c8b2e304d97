"""Each thing that a client can do, as a request and a way to read its reply. No I/O happens here."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from enum import StrEnum
from typing import Any, Generic, TypedDict, TypeVar

from google.protobuf.message import Message
from grpc import StatusCode

from expert_sdk import json_text
from expert_sdk.answer import Answer, Explanation, Tier, Verdict
from expert_sdk.errors import RouterError
from expert_sdk.events import Event
from expert_sdk.reading import read, read_event
from expert_sdk.task import Turn
from expert_sdk.v1 import admin_pb2, expert_pb2, router_pb2
from expert_sdk.v1.admin_pb2_grpc import AdminServiceStub
from expert_sdk.v1.router_pb2_grpc import RouterServiceStub

Reply = TypeVar("Reply")
Built = TypeVar("Built", bound=Message)

# For the calls that wait on no expert.
QUICK_SECONDS = 30.0


class Feedback(StrEnum):
    LIKED = "liked"
    ADOPTED = "adopted"
    ASKED_AGAIN = "asked_again"
    DISLIKED = "disliked"


@dataclass(frozen=True, slots=True)
class PlannedStep:
    """A step of a caller's own plan. Ids default to positions, from "1"."""

    task: str = ""
    id: str = ""
    capability: str = ""
    expert: str = ""
    after: Sequence[str] = ()
    fields: Sequence[str] = ()


class AskOptions(TypedDict, total=False):
    tier: Tier | str | None
    conversation: str | None
    request_id: str | None
    max_cost: float | None
    expert: str | None
    data: Any
    user: str | None
    serial: bool
    plan: Sequence[PlannedStep | Mapping[str, Any]] | None
    budget: int | None
    critical: bool
    detach: bool
    record: bool


@dataclass(slots=True)
class Call(Generic[Reply]):
    method: str
    request: Message
    # For a stream, None skips the message.
    read: Callable[[Any], Reply | None]
    stub: type = RouterServiceStub


def ask(text: str, options: AskOptions) -> Call[Answer]:
    return Call("Ask", ask_request(text, options), _answer)


def stream(text: str, options: AskOptions) -> Call[Event]:
    request = router_pb2.AskStreamRequest(request=ask_request(text, options))
    return Call("AskStream", request, lambda reply: read_event(reply.event))


def explain(text: str, history: Sequence[Turn | Mapping[str, Any]], options: AskOptions) -> Call[Explanation]:
    request = router_pb2.ExplainRequest(
        request=ask_request(text, options), history=_each(expert_pb2.Turn, history, "history")
    )
    return Call("Explain", request, lambda reply: read(Explanation, reply))


def get_run(run_id: str) -> Call[Answer]:
    return Call("GetRun", _build(router_pb2.GetRunRequest, run_id=run_id), _answer)


def watch_run(run_id: str) -> Call[Answer]:
    return Call("WatchRun", _build(router_pb2.WatchRunRequest, run_id=run_id), _answer)


def cancel_run(run_id: str) -> Call[Answer]:
    return Call("CancelRun", _build(router_pb2.CancelRunRequest, run_id=run_id), _answer)


def feedback(run_id: str, given: Feedback | str) -> Call[None]:
    name = _enum_name("feedback", Feedback, given)
    request = _build(router_pb2.SendFeedbackRequest, run_id=run_id, feedback=name)
    return Call("SendFeedback", request, lambda _: None)


def get_preferences(user: str) -> Call[dict[str, str]]:
    return Call("GetPreferences", _build(router_pb2.GetPreferencesRequest, user=user), _preferences)


def update_preferences(user: str, values: Mapping[str, str], remove: Sequence[str]) -> Call[dict[str, str]]:
    request = _build(router_pb2.UpdatePreferencesRequest, user=user, values=values, remove=remove)
    return Call("UpdatePreferences", request, _preferences)


def decide(run_id: str, verdict: Verdict, approval_id: str, comment: str, person: str) -> Call[Answer]:
    request = _build(
        admin_pb2.DecideRequest,
        run_id=run_id,
        verdict=_enum_name("verdict", Verdict, verdict),
        approval_id=approval_id,
        comment=comment,
        person=person,
    )
    return Call("Decide", request, _answer, AdminServiceStub)


def ask_request(text: str, options: AskOptions) -> router_pb2.AskRequest:
    if unknown := options.keys() - AskOptions.__optional_keys__:
        known = ", ".join(AskOptions.__annotations__)
        raise TypeError(f"There is no option {min(unknown)!r}. The options are timeout, {known}.")
    fields: dict[str, Any] = dict(options)
    if tier := fields.pop("tier", None):
        fields["tier"] = _enum_name("tier", Tier, tier)
    if fields.get("plan"):
        fields["plan"] = _each(router_pb2.PlannedStep, fields["plan"], "plan")
    if fields.get("data") is not None:
        try:
            fields["data"] = json_text.dump(fields["data"])
        except ValueError as problem:
            raise invalid(str(problem)) from None
    return _build(router_pb2.AskRequest, text=text, **fields)


def invalid(message: str) -> RouterError:
    """What the router would say, for a value that cannot even be sent."""
    return RouterError(StatusCode.INVALID_ARGUMENT, message)


def _answer(reply: Any) -> Answer:
    return read(Answer, reply.answer)


def _preferences(reply: Any) -> dict[str, str]:
    return dict(reply.preferences)


def _enum_name(field: str, choices: type[StrEnum], value: str) -> str:
    allowed = [choice.value for choice in choices if choice]
    if str(value).lower() not in allowed:
        raise invalid(f"{field} must be one of {', '.join(allowed)}, not {value!r:.80}.")
    return f"{field}_{value}".upper()


def _each(shape: type[Built], entries: Sequence[Any], field: str) -> list[Built]:
    if not all(isinstance(entry, PlannedStep | Turn | Mapping) for entry in entries):
        raise invalid(f"{field} must be a list of {shape.__name__} objects or of dicts.")
    return [
        _build(shape, f"{field}[{position}].", **(entry if isinstance(entry, Mapping) else asdict(entry)))
        for position, entry in enumerate(entries)
    ]


def _build(shape: type[Built], place: str = "", /, **fields: Any) -> Built:
    """Field by field, because protobuf's own errors do not say which one is wrong."""
    message, known = shape(), shape.DESCRIPTOR.fields_by_name
    for name, value in fields.items():
        descriptor: Any = known.get(name)
        if descriptor is None:
            raise invalid(f"{place}{name:.80} is not a field. The fields are {', '.join(known)}.")
        if value is None:
            continue
        try:
            if not descriptor.is_repeated and not descriptor.enum_type:
                setattr(message, name, value)
            elif descriptor.is_repeated and isinstance(value, str):
                raise TypeError("it must be a list")
            else:
                message.MergeFrom(shape(**{name: value}))
        except UnicodeError:
            raise invalid(f"{place}{name} holds a lone surrogate, which is not Unicode text.") from None
        except (TypeError, ValueError) as error:
            if descriptor.type == descriptor.TYPE_STRING:
                kind = "a list of texts" if descriptor.is_repeated else "text"
                raise invalid(f"{place}{name} must be {kind}, not {value!r:.80}.") from None
            raise invalid(f"{place}{name} cannot take this {type(value).__name__}: {error!s:.120}.") from None
    return message
