"""One soak: start, load and faults, recovery, and then the audit."""

import asyncio
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass

from tests.soak.approver import Approver
from tests.soak.audit import SIDE_EFFECTS, Audit, internal_failures
from tests.soak.callers import COMPOUND, NEEDS_APPROVAL, SINGLE, Callers
from tests.soak.deployment import Deployment
from tests.soak.faults import inflict_faults
from tests.soak.levels import Levels
from tests.support.waiting import eventually

REQUESTS_A_SECOND = 15
_BREACHES_SHOWN = 20


@dataclass
class Report:
    lines: list
    breaches: list

    def __str__(self):
        verdict = f"{len(self.breaches)} breaches:" if self.breaches else "No breach."
        shown = Counter(self.breaches).most_common(_BREACHES_SHOWN)
        return "\n".join([*self.lines, verdict, *(f"{count:>4} {breach}" for breach, count in shown)])


async def soak(folder, seconds, seed, encoder="none"):
    """The seed fixes the requests and the faults. How they interleave is up to the machine."""
    async with Deployment(folder, encoder) as deployment:
        await deployment.start()
        callers, approver, levels = Callers(deployment), Approver(deployment, seed), Levels(deployment)
        breaches = await _ask_everything(deployment, callers)
        held = [
            await callers.send(callers.new("held", text), router.client)
            for router in deployment.routers
            for text in NEEDS_APPROVAL
        ]
        approver.held = {run.run_id for run in held}
        await levels.note_start()

        began, calm, over = time.monotonic(), asyncio.Event(), asyncio.Event()
        async with asyncio.TaskGroup() as group:
            group.create_task(approver.keep_deciding(over))
            group.create_task(levels.keep_sampling(calm))
            load = group.create_task(callers.keep_asking(seed, REQUESTS_A_SECOND, calm))
            faults = await inflict_faults(deployment, seed, began + seconds)
            lasted = time.monotonic() - began
            calm.set()
            await deployment.until_whole()
            # These have waited through every fault, and for longer than retention keeps an ended run.
            approver.held = set()
            await load
            await _until_all_have_ended(approver)
            over.set()
        breaches += await _ask_everything(deployment, callers)
        await levels.note_end()
        for seat in deployment.routers:
            await asyncio.to_thread(seat.process.stop)
            breaches += [failure for process in seat.processes for failure in internal_failures(process)]
        entries, leaked = deployment.entries(), len(deployment.langsmith.requests)

    breaches += Audit(callers.requests, approver, entries).breaches()
    breaches += levels.breaches(seconds)
    outcomes = Counter(map(_outcome, callers.requests))
    if outcomes["completed"] < len(callers.requests) / 3:
        breaches.append("So few requests were completed that the soak proves nothing.")
    if leaked:
        breaches.append(f"LangSmith's stand-in got {leaked} requests.")
    steps = Counter(step.status for run in approver.runs.values() for step in run.steps)
    effects = Counter(entry["key"] for entry in entries if entry["expert"] in SIDE_EFFECTS)
    lines = [
        f"Seed {seed}, {lasted:.0f} s: {_listed(faults)}",
        f"{len(callers.requests):,} requests, as their callers last saw them: {_listed(outcomes)}",
        f"{len(approver.runs):,} stored runs, with steps: {_listed(steps)}",
        f"{len(effects):,} side effects; {effects.total() - len(effects)} repeated, which takes a person's approval",
        f"Decisions accepted: {_listed(Counter(v for each in approver.accepted.values() for v in each))}",
        f"{len(deployment.collector.spans):,} spans exported, and {leaked} requests to LangSmith's stand-in",
        *levels.lines(seconds),
    ]
    return Report(lines, breaches)


async def _ask_everything(deployment, callers):
    """With no fault under way, everything works on both routers."""
    breaches = []
    for router in deployment.routers:
        for text in SINGLE + COMPOUND:
            request = callers.new("calm", text)
            await callers.send(request, router.client)
            if _outcome(request) != "completed":
                breaches.append(f"With no fault under way, {text!r} ended as {_outcome(request)}.")
    return breaches


async def _until_all_have_ended(approver):
    """The audit names those that do not."""
    began = time.monotonic()
    with suppress(AssertionError):
        await eventually(lambda: approver.listed_at > began and not approver.unfinished, 60)


def _outcome(request):
    if request.answers:
        return str(request.answers[-1].status)
    return request.errors[-1].code.name if request.errors else "abandoned"


def _listed(counts):
    return ", ".join(f"{count:,} {name}" for name, count in counts.most_common())
