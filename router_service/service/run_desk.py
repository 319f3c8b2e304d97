"""Everything that is done to a run after it has been asked: read, watch, cancel, decide, rate, list and replay."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable

from sqlalchemy import Connection

from expert_sdk.v1 import run_pb2 as pb
from expert_sdk.v1.admin_pb2 import DecideRequest, ListRunsRequest, ReplayRunResponse
from expert_sdk.v1.router_pb2 import ExplainRequest, SendFeedbackRequest
from expert_sdk.v1.run_pb2 import Answer
from router_service.access.admission import Admission, Slots
from router_service.access.identity import Identities, Identity
from router_service.dispatch.choice import FEEDBACK_SCORES
from router_service.errors import BadRequest, NotFound, Stopping, WrongState
from router_service.runs import approvals
from router_service.runs.recorder import FLUSH_SECONDS, Recorder
from router_service.runs.records import Inputs, copy_of, has_ended
from router_service.runs.run import stamp_duration
from router_service.runs.steps import Problem
from router_service.service.asking import Asking
from router_service.service.call import Call
from router_service.service.intake import MAX_NOTE_CHARS, check_id, check_length
from router_service.service.keeper import Keeper
from router_service.service.runner import Runner
from router_service.store import runs as stored
from router_service.store.callers import add_feedback
from router_service.store.database import Database
from router_service.store.runs import StoredRun
from router_service.store.tables import seconds_of

MAX_WATCHERS = 512
MAX_LISTED = 1_000
_CANCEL_WAIT_SECONDS = 3
_PAUSE_WAIT_SECONDS = 10


class RunDesk:
    def __init__(
        self,
        identities: Identities,
        admission: Admission,
        asking: Asking,
        runner: Runner,
        keeper: Keeper,
        recorder: Recorder,
        database: Database,
    ) -> None:
        self._identities = identities
        self._admission = admission
        self._asking = asking
        self._runner = runner
        self._keeper = keeper
        self._recorder = recorder
        self._database = database
        self._watchers = Slots(MAX_WATCHERS, "WatchRun")

    async def get(self, run_id: str, reader: Identity) -> Answer:
        check_id("run_id", run_id, required=True)
        run = self._runner.active.get(run_id)
        # One that has just ended or paused is shown once it is stored, so that what is shown can be acted on.
        if run and not (run.journal and run.journal.lost) and reader.may_see(run.caller.name):
            if run.answer.status == pb.STATUS_RUNNING:
                return _timed(copy_of(run.answer))
            while self._runner.active.get(run_id) is run:  # noqa: ASYNC110
                await asyncio.sleep(0.005)
        return _timed((await self._load(run_id, reader)).answer)

    async def watch(
        self, run_id: str, reader: Identity, deliver: Callable[[Answer], Awaitable[None]]
    ) -> None:
        async with self._watchers:
            shown, pause = None, 0.0
            while True:
                answer = await self.get(run_id, reader)
                state = _progress(answer)
                if state != shown:
                    await deliver(answer)
                    shown, pause = state, 0.02
                if has_ended(answer):
                    return
                if self._admission.stopping and run_id not in self._runner.active:
                    raise Stopping("This router is stopping. Watch the run again.")
                await asyncio.sleep(pause := min(1.5 * pause, 0.5))

    async def cancel(self, run_id: str, caller: Identity) -> Answer:
        answer = await self.get(run_id, caller)
        if has_ended(answer):
            return answer
        run = self._runner.active.get(run_id)
        if run and not run.journal:
            run.stop(Problem.CANCELLED)
        else:
            try:
                await self._database.write(stored.want_cancel, run_id)
            finally:
                if run:
                    run.stop(Problem.CANCELLED)
        return await self._wait_for(has_ended, run_id, caller, _CANCEL_WAIT_SECONDS)

    async def decide(self, request: DecideRequest, operator: Identity) -> Answer:
        if request.verdict not in (pb.VERDICT_APPROVED, pb.VERDICT_REJECTED):
            raise BadRequest("verdict must be approved or rejected.")
        check_id("approval_id", request.approval_id)
        check_id("person", request.person)
        check_length("comment", request.comment, MAX_NOTE_CHARS)
        by = f"{request.person} (as {operator.name})" if request.person else operator.name

        def decide_in(answer: Answer) -> None:
            step = approvals.decide(
                answer, request.approval_id, request.verdict, by, request.comment, time.time()
            )
            if step.status == pb.STEP_STATUS_PENDING and not self._keeper.has_expert_for(step):
                raise WrongState(
                    f"{step.expert or step.capability} is down or switched off, so the step would fail. "
                    "It still waits: approve it when the expert is back, or reject it."
                )

        def apply(found: StoredRun) -> bool:
            decide_in(found.answer)
            if found.cancel_wanted:
                raise WrongState("The run is being cancelled.")
            return True

        # Of several open approvals, the second can be decided once the first one's step has finished.
        seen = await self._wait_for(
            lambda answer: not approvals.is_too_early(answer, request.approval_id),
            request.run_id,
            operator,
            _PAUSE_WAIT_SECONDS,
        )
        decide_in(seen)  # On a copy, for its refusal: a run that never paused may have no row to claim.
        if self._admission.stopping:
            raise Stopping("This router is stopping. Nothing was changed: send it again.")
        # Once the claim is stored the run must go on, whether or not its caller waits.
        answer = await asyncio.shield(self._runner.spawn(self._keeper.claim(request.run_id, apply)))
        if answer is None:
            raise _no_such_run(request.run_id)
        return answer

    async def send_feedback(self, request: SendFeedbackRequest, caller: Identity) -> None:
        if request.feedback not in FEEDBACK_SCORES:
            raise BadRequest("feedback must be liked, adopted, asked_again or disliked.")
        answer = await self.get(request.run_id, caller)
        experts = {step.expert for step in answer.steps if step.status == pb.STEP_STATUS_COMPLETED}
        if not experts:
            raise WrongState("No expert has completed a step of that run, so there is nobody to rate.")
        await self._database.write(
            add_feedback, answer.run_id, experts, FEEDBACK_SCORES[request.feedback], time.time()
        )

    async def search(self, request: ListRunsRequest) -> list[Answer]:
        if request.limit > MAX_LISTED:
            raise BadRequest(f"limit is {request.limit:,}; the most is {MAX_LISTED:,}.")
        for field in ("expert", "caller", "route_reason"):
            check_id(field, getattr(request, field))
        await self._recorder.flush()
        found: list[Answer] = []
        before: float | None = seconds_of(request.before) if request.HasField("before") else math.inf
        while before is not None and (room := (request.limit or 50) - len(found)):
            more, before = await self._database.read(stored.search, request, before, room)
            found += more
        return [_timed(answer) for answer in found]

    async def replay(self, run_id: str, call: Call) -> ReplayRunResponse:
        check_id("run_id", run_id, required=True)
        found = await self._load(run_id, call.identity)
        if not found.inputs:
            raise WrongState("Only a summary of that run was kept. Ask with record to be able to replay.")
        inputs = Inputs.decode(found.inputs)
        inputs.request.conversation = ""
        as_then = Call(self._identities.caller_named(found.answer.caller), call.seconds, call.span)
        today = await self._asking.explain(
            ExplainRequest(request=inputs.request, history=inputs.history), as_then
        )
        return ReplayRunResponse(recorded=found.answer, today=today)

    async def _wait_for(
        self, wanted: Callable[[Answer], bool], run_id: str, reader: Identity, seconds: float
    ) -> Answer:
        """The run when it is as wanted, or as it stands when the time is up."""
        until, pause = time.monotonic() + seconds, 0.01
        while True:
            answer = await self.get(run_id, reader)
            if wanted(answer) or time.monotonic() >= until:
                return answer
            await asyncio.sleep(pause := min(1.5 * pause, 0.2))

    async def _load(self, run_id: str, reader: Identity) -> StoredRun:
        def visible(connection: Connection) -> StoredRun | None:
            found = stored.load(connection, run_id)
            return found if found and reader.may_see(found.answer.caller) else None

        if self._recorder.unwritten(run_id):
            await self._recorder.flush()
        found = await self._database.read(visible)
        if not found:
            await asyncio.sleep(2 * FLUSH_SECONDS)  # Another replica may not have written it yet.
            found = await self._database.read(visible)
        if not found:
            raise _no_such_run(run_id)
        return found


def _timed(answer: Answer) -> Answer:
    """A run that is still going has taken the time until now, whenever it was last stored."""
    if answer.status == pb.STATUS_RUNNING:
        stamp_duration(answer)
    return answer


def _progress(answer: Answer) -> object:
    """What a watcher is told of when it changes."""
    return answer.status, [
        (step.status, len(step.attempts), [approval.verdict for approval in step.approvals])
        for step in answer.steps
    ]


def _no_such_run(run_id: str) -> NotFound:
    return NotFound(f"run_id: there is no run {run_id} that you may see. Retention may have removed it.")
