"""Compares what the routers said with what the experts did. Each check yields a sentence for each breach."""

import json
import re
from collections import defaultdict

from tests.soak.approver import UNFINISHED
from tests.soak.experts import CARDS

SIDE_EFFECTS = {name for name, card in CARDS.items() if not card.get("idempotent")}
# A call that arrives as a port closes is CANCELLED.
CLEAR_ERRORS = {"UNAVAILABLE", "DEADLINE_EXCEEDED", "RESOURCE_EXHAUSTED", "CANCELLED"}
LOST_RACES = {"ALREADY_EXISTS", "FAILED_PRECONDITION"}
_NOTHING_STARTED = re.compile("Nothing was started|is not taking requests|connection refused")


class Audit:
    def __init__(self, requests, approver, entries):
        self._requests, self._approver, self._entries = requests, approver, entries
        self._runs = approver.runs
        self._by_key, self._by_ticket = defaultdict(list), defaultdict(list)
        for entry in entries:
            self._by_key[entry["key"]].append(entry)
            self._by_ticket[entry["ticket"]].append(entry)

    def breaches(self):
        for request in self._requests:
            for breach in self._of_request(request):
                yield f"Request {request.ticket} ({request.kind}): {breach}"
        for run in self._runs.values():
            for breach in self._of_run(run):
                yield f"Stored run {run.run_id}: {breach}"
        yield from (f"Stored run {id}: it changed after it ended." for id in self._approver.rewritten)
        yield from self._of_decisions()

    def _of_request(self, request):
        entries = self._by_ticket[request.ticket]
        for error in request.errors:
            if error.code.name not in CLEAR_ERRORS:
                yield f"it got {error.code.name}: {error}"
        if not (request.answers or request.errors or request.kind == "abandoned"):
            yield "it got neither an answer nor an error."
        refused = request.errors and all(_NOTHING_STARTED.search(error.message) for error in request.errors)
        if refused and entries and not request.answers:
            yield f"an expert did work, although it was told: {request.errors[0]}"
        if len({answer.run_id for answer in request.answers}) > 1:
            yield "it became two runs."
        for expert in SIDE_EFFECTS:
            keys = [entry["key"] for entry in entries if entry["expert"] == expert]
            if len(keys) > 1 and (len(set(keys)) > 1 or len(keys) > 1 + self._approved(keys[0], "retry")):
                yield f"{expert}'s side effect happened {len(keys)} times: {keys}"
        for entry in entries:
            if entry["expert"] == "payout" and not self._approved(entry["key"], "call"):
                yield f"{entry['key']} was paid out with no approval."
            for ticket in re.findall(r"#(\d+)", " ".join(entry["history"])):
                if self._requests[int(ticket)].options.get("conversation") != request.options["conversation"]:
                    yield f"its expert saw request {ticket}, of another conversation."
        for answer in request.answers:
            yield from (f"run {answer.run_id}: {breach}" for breach in self._of_answer(request, answer))

    def _of_answer(self, request, answer):
        stored = self._runs.get(answer.run_id)
        if answer.status in UNFINISHED:
            if not stored:
                yield f"it was {answer.status}, and then it was lost."
            return
        yield from self._of_run(answer)
        if stored and answer.status == "completed" != stored.status:
            yield f"the caller was told completed, and the store says {stored.status}."
        for step in answer.steps:
            entries = self._by_key[f"{answer.run_id}/{step.id}"]
            said = [f"{step.expert} #{request.ticket} {entry['receipt']}" for entry in entries]
            if step.status == "completed" and not (step.text in said and step.text in answer.text):
                yield f"step {step.id} answers {step.text!r}, and its expert said {said}."
            if step.status == "completed" and request.streamed and request.streamed[step.id] != step.text:
                yield f"step {step.id} streamed {request.streamed[step.id]!r} for {step.text!r}."
        if answer.status != "completed" and not answer.undone:
            yield f"it is {answer.status}, and does not say what was left undone."

    def _of_run(self, run):
        if run.status in UNFINISHED:
            yield f"it is still {run.status}."
            return
        done = [step.status == "completed" for step in run.steps]
        true = {"completed": all(done), "partial": any(done) and not all(done), "failed": not any(done)}
        if not true.get(run.status, run.status == "cancelled") or not done:
            yield f"it is {run.status}, with the steps {[str(step.status) for step in run.steps]}."
        for step in run.steps:
            entries = self._by_key[f"{run.run_id}/{step.id}"]
            effects = [entry for entry in entries if entry["expert"] in SIDE_EFFECTS]
            true = {
                "completed": entries,
                "unknown": True,
                "skipped": not effects,
                "degraded": all(effect["then_failed"] for effect in effects),
            }
            if not true.get(step.status):
                yield f"{_described(step)}, and the ledger has it {len(entries)} times."

    def _of_decisions(self):
        approver = self._approver
        for error in approver.errors:
            if error.code.name not in CLEAR_ERRORS | LOST_RACES:
                yield f"A decision got {error.code.name}: {error}"
        cancelled = {a.run_id for r in self._requests if r.kind == "cancelled" for a in r.answers}
        for (run_id, id), verdicts in approver.accepted.items():
            steps = self._runs[run_id].steps
            found = [(step, approval) for step in steps for approval in step.approvals if approval.id == id]
            if verdicts != [approval.verdict for _, approval in found]:
                yield f"Run {run_id}: {verdicts} was accepted for {id}, and it records otherwise."
            elif verdicts == ["approved"] and run_id not in cancelled:
                [(step, _)] = found
                if not (self._by_key[f"{run_id}/{step.id}"] or step.status == "unknown"):
                    yield f"Run {run_id}: the approval {id} led to nothing: {_described(step)}."

    def _approved(self, key, kind):
        """How many approvals of that kind the step records, of those that the approver did send."""
        run_id, _, step_id = key.partition("/")
        steps = self._runs[run_id].steps if run_id in self._runs else []
        return sum(
            (approval.kind, approval.verdict) == (kind, "approved")
            and "approved" in self._approver.sent[run_id, approval.id]
            for step in steps
            if step.id == step_id
            for approval in step.approvals
        )


def internal_failures(process):
    """An outage of the store is the only error that a router has reason to log here."""
    for line in process.output.splitlines():
        logged = json.loads(line) if line.startswith("{") else {"level": "", "message": line}
        is_error = logged["level"] in ("error", "critical") or re.search("Traceback|Warning:", line)
        if is_error and not logged["message"].startswith("The store is down"):
            yield f"{process.log.name}: {logged['message']} {logged.get('error', '')}"


def _described(step):
    outcomes = [attempt.outcome for attempt in step.attempts]
    return f"step {step.id} on {step.expert} is {step.status} ({step.problem_code}) after {outcomes}"
