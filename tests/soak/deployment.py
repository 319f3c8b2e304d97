"""Two routers, four expert processes and PostgreSQL, each of which can be replaced while the others go on."""

import asyncio
import json
import sys
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path

import grpc
import psycopg

from expert_sdk import AsyncClient, wire
from expert_sdk.v1.admin_pb2 import ListExpertsRequest
from expert_sdk.v1.admin_pb2_grpc import AdminServiceStub
from tests.soak.experts import CARDS
from tests.support.collector import Collector
from tests.support.openai_server import OpenAIServer
from tests.support.postgres import Postgres
from tests.support.processes import ExpertProcess, Process, free_port
from tests.support.waiting import eventually

HERE = Path(__file__).parent
RETENTION_SECONDS = 20
EXPERT_PROCESSES = 4
_SETTINGS = {
    "heartbeat_seconds": 1,
    "timeout_seconds": 20,
    "drain_seconds": 2,
    "conversation_seconds": RETENTION_SECONDS,
    "text_retention_seconds": RETENTION_SECONDS,
    "run_retention_seconds": RETENTION_SECONDS,
}


class Seat:
    """A place that one process after another fills."""

    def __init__(self, launch, ready):
        self.processes = []
        self.is_up = False
        self._launch, self._ready = launch, ready

    @property
    def process(self):
        return self.processes[-1]

    async def fill(self):
        self.processes.append(self._launch())
        await asyncio.to_thread(self.process.wait_for, self._ready)
        self.is_up = True

    def clear(self):
        for process in self.processes:
            process.kill()


class Deployment(AsyncExitStack):
    def __init__(self, folder, encoder):
        super().__init__()
        self.folder, self._encoder = folder, encoder
        self.ledger = folder / "ledger.jsonl"

    async def start(self):
        self.postgres = self.enter_context(Postgres())
        self.store = self.postgres.new_database()
        # Vacuuming has to keep pace with retention, which is far shorter here than in real use.
        self.execute("ALTER SYSTEM SET autovacuum_naptime = '5s'")
        self.execute("SELECT pg_reload_conf()")
        self.langsmith = await self.enter_async_context(OpenAIServer())
        self.collector = self.enter_context(Collector())
        self.routers = [await self._router(f"127.0.0.1:{free_port()}") for _ in range(2)]
        self.experts = [self._expert(self.routers[n % 2].address) for n in range(EXPERT_PROCESSES)]
        for seats in (self.routers, self.experts):
            await asyncio.gather(*(seat.fill() for seat in seats))
        await self.until_whole()

    @property
    def steady(self):
        """The router that is frozen but never replaced, so that a leak has time to show."""
        return self.routers[0]

    def any_router(self, random):
        """Like a load balancer that is slow to notice: a router that is down still gets some calls."""
        return random.choices(self.routers, [5 if router.is_up else 1 for router in self.routers])[0]

    def execute(self, statement):
        with psycopg.connect(self.store, autocommit=True) as connection:
            connection.execute(statement)

    def entries(self):
        return [json.loads(line) for line in self.ledger.read_text().splitlines()]

    async def until_whole(self):
        async def every_router_has_every_instance():
            for router in self.routers:
                listed = await router.admin.ListExperts(ListExpertsRequest(), timeout=30, wait_for_ready=True)
                if [len(each.instances) for each in listed.experts] != [EXPERT_PROCESSES] * len(CARDS):
                    return False
            return True

        await eventually(every_router_has_every_instance, 60)

    async def _router(self, address):
        variables = {f"EXPERT_ROUTER_{name.upper()}": value for name, value in _SETTINGS.items()}
        variables |= self.collector.variables | {"OTEL_BSP_SCHEDULE_DELAY": 1_000}
        aimed = {"TRACING": "true", "TRACING_V2": "true", "ENDPOINT": self.langsmith.url, "API_KEY": "key"}
        for prefix in ("LANGSMITH", "LANGCHAIN"):
            variables |= {f"{prefix}_{name}": value for name, value in aimed.items()}
        command = [sys.executable, HERE / "counted_router.py", "serve", "--listen", address]
        command += ["--store", self.store, "--encoder", self._encoder]
        seat = self._seat(partial(Process, self.folder, command, variables), "Expert Router is listening on")
        seat.address = address
        seat.client = await self.enter_async_context(AsyncClient(address))
        channel = await self.enter_async_context(grpc.aio.insecure_channel(address, wire.channel_options()))
        seat.admin = AdminServiceStub(channel)
        return seat

    def _expert(self, router):
        variables = {"EXPERT_ROUTER_EXPERT_DRAIN_SECONDS": 2}
        launch = partial(ExpertProcess, self.folder, HERE / "experts.py", router, self.ledger, env=variables)
        return self._seat(launch, "Serving")

    def _seat(self, launch, ready):
        seat = Seat(launch, ready)
        self.callback(seat.clear)
        return seat
