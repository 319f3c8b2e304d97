"""An operator, who decides whatever waits for a person and copies each run before retention removes it."""

import asyncio
import time
from collections import defaultdict
from contextlib import suppress
from random import Random

import grpc

from expert_sdk import Answer, RouterError
from expert_sdk.reading import read
from expert_sdk.v1.admin_pb2 import ListRunsRequest

UNFINISHED = ("running", "awaiting_approval")


class Approver:
    def __init__(self, deployment, seed):
        self.runs = {}  # as last seen
        self.rewritten = set()  # runs that changed after they had ended
        self.held = set()  # runs to leave waiting
        self.sent = defaultdict(set)  # by run and approval: every verdict that a router may have received
        self.accepted = defaultdict(list)  # the same, for those that a router said it took
        self.errors = []
        self.listed_at = 0
        self._deployment = deployment
        self._random = Random(f"{seed} approver")
        self._deciding = set()

    @property
    def unfinished(self):
        return [run for run in self.runs.values() if run.status in UNFINISHED]

    async def keep_deciding(self, stop):
        async with asyncio.TaskGroup() as decisions:
            while not stop.is_set():
                with suppress(grpc.RpcError):
                    for run in await self._list_runs():
                        if run.status == "awaiting_approval" and run.run_id not in self.held | self._deciding:
                            self._deciding.add(run.run_id)
                            decisions.create_task(self._decide_twice(run))
                await asyncio.sleep(1.5)

    async def _list_runs(self):
        router, asked_at = self._deployment.any_router(self._random), time.monotonic()
        listed = await router.admin.ListRuns(ListRunsRequest(limit=1_000), timeout=3)
        runs = [read(Answer, run) for run in listed.runs]
        for run in runs:
            before = self.runs.get(run.run_id)
            if before and before.status not in UNFINISHED:
                if before != run:
                    self.rewritten.add(run.run_id)
            else:
                self.runs[run.run_id] = run
        self.listed_at = asked_at
        return runs

    async def _decide(self, run, verdict):
        approval = run.open_approvals[0]
        client = self._deployment.any_router(self._random).client
        self.sent[run.run_id, approval.id].add(verdict)
        try:
            send = client.approve if verdict == "approved" else client.reject
            await send(run.run_id, approval.id, timeout=8)
        except RouterError as error:
            self.errors.append(error)
        else:
            self.accepted[run.run_id, approval.id].append(verdict)

    async def _decide_twice(self, run):
        """Two people at once, who do not always agree."""
        await asyncio.sleep(self._random.uniform(0, 1.5))
        verdicts = self._random.choices(["approved", "rejected"], [4, 1], k=2)
        await asyncio.gather(*(self._decide(run, verdict) for verdict in verdicts))
        self._deciding.discard(run.run_id)
