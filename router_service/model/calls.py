"""One question to the model: metered, timed, traced, and tried at most twice."""

import asyncio
import logging
import math
import time
from collections.abc import Callable
from typing import Any, Protocol, TypeVar

import langsmith
from langchain_core.exceptions import ContextOverflowError, ModelError, ModelRefusalError
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage
from opentelemetry import trace
from opentelemetry.trace import Span, SpanKind, StatusCode, Tracer

from expert_sdk import tracing
from router_service.model.chat import RESPONSE_FORMAT
from router_service.model.prompts import Question, clip

FAILURES_BEFORE_PAUSE = 3
PAUSE_SECONDS = 15.0

# The rest of a run's time is for the experts.
_SHARE_OF_TIME_LEFT = 0.4
_SHORTEST_CALL = 0.05
_RETRY_DELAY = 0.2
_LONGEST_RETRY_DELAY = 2.0
_CUT_OFF = "The reply was cut off. Be brief."

_log = logging.getLogger(__name__)
T = TypeVar("T")


class Meter(Protocol):
    """The run that pays for a call."""

    @property
    def route_reason(self) -> str: ...

    def take_model_call(self) -> bool:
        """Called before every call, repairs too. False when the budget or the cost cap is reached."""

    def time_left(self) -> float:
        """In seconds."""


class Outage:
    """After several failures in a row nobody asks for a while, and then one call finds out for all.

    A timeout speaks only for calls that would wait about as long, so one caller's short deadlines cannot
    take the model from the others.
    """

    def __init__(self) -> None:
        self._longest_waits: list[float] = []
        self._until = 0.0

    def is_on(self, now: float, seconds: float) -> bool:
        waits = self._longest_waits
        return len(waits) == FAILURES_BEFORE_PAUSE and now < self._until and seconds <= 1.5 * waits[0]

    def calling(self, now: float) -> None:
        if now >= self._until:
            self._until = now + PAUSE_SECONDS

    def failed(self, now: float, waited: float) -> None:
        self._longest_waits = sorted([*self._longest_waits, waited])[-FAILURES_BEFORE_PAUSE:]
        self._until = now + PAUSE_SECONDS

    def answered(self) -> None:
        self._longest_waits = []


class Calls:
    def __init__(
        self, model: BaseChatModel, tracer: Tracer, timeout: float, clock: Callable[[], float]
    ) -> None:
        self._model = model
        self._tracer = tracer
        self._timeout = timeout
        self._clock = clock
        self._outage = Outage()
        self._name = str(getattr(model, "model_name", "") or getattr(model, "model", "") or model._llm_type)
        self._format = (model.metadata or {}).get(RESPONSE_FORMAT)

    async def ask(
        self, meter: Meter, question: Question, read: Callable[[str], T], *, wait_twice: bool = True
    ) -> T | None:
        """What `read` makes of the reply, or None. A ValueError from `read` asks the model for a repair."""
        messages: list[BaseMessage] = [SystemMessage(question.instruction), HumanMessage(question.text)]
        # Both tries share one part of the run's time.
        end = time.monotonic() + meter.time_left() * _SHARE_OF_TIME_LEFT
        delay = 0.0
        for _ in range(2):
            seconds = min(self._timeout, end - time.monotonic() - delay)
            if seconds < min(self._timeout, _SHORTEST_CALL) or self._outage.is_on(self._clock(), seconds):
                break
            if delay:
                await asyncio.sleep(delay)
            if not meter.take_model_call():
                break
            span, reply = self._start_span(meter, question), None
            try:
                reply = await self._call(span, messages, question, seconds)
                return read(_whole_text(reply))
            except asyncio.CancelledError:
                span.set_attribute("outcome", "cancelled")
                raise
            except Exception as error:
                if reply is not None or _is_cut_off(error):
                    _report(span, question, "invalid_reply")
                    self._outage.answered()
                    messages += _repair(reply, _CUT_OFF if reply is None else str(error))
                    continue
                status = getattr(error, "status_code", "")
                _report(span, question, f"{type(error).__name__} {status}".strip())
                if not _blames_the_question(error):
                    self._outage.failed(
                        self._clock(), seconds if isinstance(error, TimeoutError) else math.inf
                    )
                wait = _retry_delay(error)
                if wait is None or (isinstance(error, TimeoutError) and not wait_twice):
                    break
                delay = wait
            finally:
                span.end()
        return None

    async def _call(
        self, span: Span, messages: list[BaseMessage], question: Question, seconds: float
    ) -> AIMessage:
        self._outage.calling(self._clock())
        with (
            trace.use_span(span, record_exception=False, set_status_on_exception=False),
            langsmith.tracing_context(enabled=False),
        ):
            async with asyncio.timeout(seconds):
                reply = await self._model.ainvoke(messages, **self._options(question))
        self._outage.answered()
        if usage := reply.usage_metadata:
            span.set_attribute(tracing.GEN_AI_INPUT_TOKENS, usage["input_tokens"])
            span.set_attribute(tracing.GEN_AI_OUTPUT_TOKENS, usage["output_tokens"])
        return reply

    def _options(self, question: Question) -> dict[str, Any]:
        if self._format == "json_schema":
            schema = {"name": question.purpose, "strict": True, "schema": question.schema}
            return {"response_format": {"type": "json_schema", "json_schema": schema}}
        return {"response_format": {"type": "json_object"}} if self._format == "json_object" else {}

    def _start_span(self, meter: Meter, question: Question) -> Span:
        attributes = {
            tracing.GEN_AI_OPERATION: "chat",
            tracing.GEN_AI_PROVIDER: self._model._llm_type.removesuffix("-chat"),
            tracing.GEN_AI_REQUEST_MODEL: self._name,
            tracing.ROUTE_REASON: meter.route_reason,
            "purpose": question.purpose,
        }
        span = self._tracer.start_span(f"chat {self._name}", kind=SpanKind.CLIENT, attributes=attributes)
        span.set_attribute(tracing.TRACE_ID, tracing.trace_id_of(span))
        return span


def _blames_the_question(error: Exception) -> bool:
    refused = isinstance(error, ContextOverflowError | ModelRefusalError) or _is_filtered(error)
    return refused or getattr(error, "status_code", None) in (400, 413, 422)


def _whole_text(reply: AIMessage) -> str:
    metadata = reply.response_metadata
    if metadata.get("finish_reason") == "length" or metadata.get("stop_reason") == "max_tokens":
        raise ValueError(_CUT_OFF)
    return str(reply.text)


# The OpenAI client raises these in place of a reply. They are known by name, so that it need not be imported.
def _is_cut_off(error: Exception) -> bool:
    return type(error).__name__ == "LengthFinishReasonError"


def _is_filtered(error: Exception) -> bool:
    return type(error).__name__ == "ContentFilterFinishReasonError"


def _repair(reply: AIMessage | None, fault: str) -> list[BaseMessage]:
    # Some chat templates refuse an empty turn, or two of the user's in a row.
    said = clip(str(reply.text), 2_000).encode(errors="replace").decode() if reply else ""
    return [AIMessage(said or "…"), HumanMessage(f"{fault} Reply again with the whole JSON object only.")]


def _retry_delay(error: Exception) -> float | None:
    """None if another try would not help, or the server asks for too long a wait."""
    if (isinstance(error, ModelError) and not error.is_retryable) or _is_filtered(error):
        return None
    try:
        delay = float(error.response.headers["retry-after"])  # type: ignore[attr-defined]
    except (AttributeError, LookupError, TypeError, ValueError):
        return _RETRY_DELAY
    return max(delay, 0) if delay <= _LONGEST_RETRY_DELAY else None


def _report(span: Span, question: Question, kind: str) -> None:
    """Only the kind of fault: a server's own message may quote the prompt."""
    span.set_attribute(tracing.ERROR_TYPE, kind)
    span.set_status(StatusCode.ERROR)
    _log.warning("The model's %s call failed: %s.", question.purpose, kind)
