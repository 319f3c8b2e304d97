"""All that the supervisor asks of a model. No method raises for a fault of the model's."""

import re
import time
from collections.abc import Callable, Mapping, Sequence

from langchain_core.language_models import BaseChatModel
from opentelemetry.trace import Tracer

from expert_sdk.v1.expert_pb2 import Turn
from expert_sdk.v1.run_pb2 import Step
from router_service.checks.wording import figures
from router_service.model import prompts
from router_service.model.calls import Calls, Meter
from router_service.model.planner import Planner
from router_service.model.prompts import MAX_ANSWERS_CHARS, Offer, Question, clip
from router_service.model.replies import one_line, read_object

__all__ = ["Advisor", "Meter", "Offer"]

# A merged reply must fit the model's limit on output.
MAX_MERGED_CHARS = 6_000

_TASK_CHARS = 2_000
_TEXT = {"type": "string"}
_LIST_NUMBER = re.compile(r"^[ \t]*\d{1,2}[.)] (?=\S)", re.MULTILINE)


class Advisor:
    """`timeout` is the most seconds that one call may take. All runs share one advisor, on one event loop."""

    def __init__(
        self,
        model: BaseChatModel,
        tracer: Tracer,
        timeout: float = 10.0,
        *,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._calls = Calls(model, tracer, timeout, clock)
        self._planner = Planner(self._calls, clock)

    async def plan(
        self,
        meter: Meter,
        request: str,
        offers: Sequence[Offer],
        history: Sequence[Turn],
        preferences: Mapping[str, str],
        max_steps: int,
        scope: str,
    ) -> list[Step] | None:
        """Steps in dependency order; [] if nothing fits; None if the model gave no usable plan.

        Work that no offer does is a step with no capability. Plans are cached apart for each `scope`.
        """
        return await self._planner.plan(meter, request, offers, history, preferences, max_steps, scope)

    async def missing(
        self, meter: Meter, request: str, steps: Sequence[Step], offers: Sequence[Offer], max_steps: int
    ) -> list[Step]:
        """Up to `max_steps` new steps for what `steps` left undone; [] if nothing, or on failure.

        One may repeat an earlier step's task. It is returned, so that the run can say why it stops.
        """
        return await self._planner.missing(meter, request, steps, offers, max_steps)

    async def judge(self, meter: Meter, criterion: str, task: str, answer: str) -> str | None:
        """Empty if the answer passes, None if it was not judged, else a sentence that may quote it."""
        # A verdict on a part would be passed off as one on the whole.
        if len(answer) > MAX_ANSWERS_CHARS:
            return None

        def read(reply: str) -> str:
            verdict = read_object(reply, "passes")
            if not isinstance(verdict["passes"], bool):
                raise ValueError('"passes" must be true or false.')
            reason = one_line(str(verdict.get("reason") or ""), 400)
            return "" if verdict["passes"] else reason or "The answer does not meet the criterion."

        material = {"criterion": clip(criterion, 4_000), "task": clip(task, _TASK_CHARS), "answer": answer}
        fields = {"reason": _TEXT, "passes": {"type": "boolean"}}
        return await self._calls.ask(meter, Question("judge", prompts.JUDGE, material, fields), read)

    async def arbitrate(self, meter: Meter, task: str, answers: Sequence[str]) -> int | None:
        """The index of the right answer, or None if the model cannot say."""
        if not answers or sum(map(len, answers)) > MAX_ANSWERS_CHARS:
            return None
        choices = list(range(len(answers) + 1))

        def read(reply: str) -> int:
            choice = read_object(reply, "choice")["choice"]
            if str(choice) not in map(str, choices):
                raise ValueError(f'"choice" must be a whole number from 0 to {len(answers)}.')
            return int(choice)

        numbered = [{"number": number, "text": text} for number, text in enumerate(answers, 1)]
        material = {"task": clip(task, _TASK_CHARS), "answers": numbered}
        fields = {"reason": _TEXT, "choice": {"type": "integer", "enum": choices}}
        choice = await self._calls.ask(
            meter, Question("arbitrate", prompts.ARBITRATE, material, fields), read
        )
        return choice - 1 if choice else None

    async def merge(
        self, meter: Meter, request: str, steps: Sequence[Step], preferences: Mapping[str, str]
    ) -> str | None:
        """One reply from the steps' results. None on failure, or if it adds, alters or drops a figure."""
        results = [(step.task, step.text or step.data) for step in steps if step.text or step.data]
        if not results or sum(len(text) for _, text in results) > MAX_MERGED_CHARS:
            return None

        def read(reply: str) -> str:
            text = read_object(reply, "reply")["reply"]
            if not isinstance(text, str) or not text.strip():
                raise ValueError('"reply" must be the text of the reply.')
            return text.strip()

        request = clip(request, _TASK_CHARS)
        room = min(300, MAX_MERGED_CHARS // len(results))
        material = {
            "request": request,
            "preferences": prompts.show_preferences(preferences, request),
            "results": [{"task": clip(task, room), "result": text} for task, text in results],
        }
        question = Question("merge", prompts.MERGE, material, {"reply": _TEXT})
        # The answer is ready without it, so it is not held back for a second timeout.
        merged = await self._calls.ask(meter, question, read, wait_twice=False)
        found = "\n".join(text for _, text in results)
        return merged if merged and _keeps_figures(merged, found, request) else None


def _keeps_figures(merged: str, found: str, request: str) -> bool:
    """Every figure found is still there, and any other comes from the request. A list may be renumbered."""
    said, required = (figures(_LIST_NUMBER.sub("", text)) for text in (merged, found))
    return required <= said <= required | figures(request)
