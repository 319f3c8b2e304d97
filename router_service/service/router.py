"""Puts the router's parts together, and keeps their background work going."""

import asyncio
import time
from collections.abc import AsyncIterator, Coroutine, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from typing import Any, Self

import httpx
from opentelemetry.trace import Tracer

from expert_sdk.tls import TlsFiles
from router_service.access.addresses import AddressRules
from router_service.access.admission import Admission
from router_service.access.identity import Identities
from router_service.dispatch.attempts import Attempts
from router_service.dispatch.choice import FEEDBACK_SECONDS
from router_service.dispatch.dispatcher import Dispatcher
from router_service.dispatch.instances import Instances
from router_service.dispatch.performer import Performer
from router_service.dispatch.picker import Picker
from router_service.dispatch.queues import Queues
from router_service.dispatch.versions import Versions
from router_service.errors import SetupError, StoreDown
from router_service.model.advisor import Advisor
from router_service.model.chat import load_chat_model
from router_service.periodic import every
from router_service.registry.registry import NotFitted, Registry
from router_service.registry.sharing import RegistrySharing
from router_service.routing.encoders import Encoder, EncoderError, load_encoder
from router_service.routing.fitting import Fitter
from router_service.runs.recorder import FLUSH_SECONDS, Recorder
from router_service.runs.steps import Problem
from router_service.service.asking import Asking
from router_service.service.keeper import Keeper
from router_service.service.memory import Memory
from router_service.service.operating import Operating
from router_service.service.retention import apply_retention, retention_interval
from router_service.service.run_desk import RunDesk
from router_service.service.runner import Runner
from router_service.service.statistics import WRITE_SECONDS, Statistics
from router_service.service.webhook import notify_due, webhook_client
from router_service.settings import Settings
from router_service.spans.recording import RouterTracing
from router_service.store.callers import feedback_totals
from router_service.store.database import Database
from router_service.store.migrate import migrate
from router_service.store.vectors import StoredVectors
from router_service.supervisor.checkpoints import Checkpoints
from router_service.supervisor.consulting import Consultant
from router_service.supervisor.graph import Supervisor
from router_service.supervisor.scheduler import Scheduler

_LAST_WRITES_SECONDS = 2


class Router:
    """Use `async with Router.open(settings)`. It listens nowhere: the edges in api/ and web/ do."""

    def __init__(
        self,
        settings: Settings,
        tracer: Tracer,
        database: Database,
        checkpoints: Checkpoints,
        encoder: Encoder | None,
    ) -> None:
        self.settings = settings
        self.tracer = tracer
        self.database = database
        self.tls = TlsFiles(settings.tls_ca, settings.tls_cert, settings.tls_key)
        self.identities = Identities(settings.credentials)
        self.admission = Admission(settings.max_in_flight, several_callers=self.identities.required)
        self.addresses = AddressRules(
            settings.expert_hosts, not self.identities.required, settings.allow_plaintext
        )
        self._checkpoints = checkpoints
        self._tick_seconds = min(0.4, settings.heartbeat_seconds / 2)
        self._seen_revisions: dict[str, int] = {}

        self.registry = Registry(settings, Fitter(encoder, StoredVectors(database)), self.addresses)
        self._sharing = RegistrySharing(self.registry, database, self._tick_seconds)
        self._versions = Versions(self.registry, database, settings)
        self.instances = Instances(self.tls, settings.expert_tls_name)
        self.picker = Picker(self.registry, self._versions, self.instances, settings.prices)
        self.queues = Queues()

        advisor = _advisor(settings, tracer)
        attempts = Attempts(self.picker, self._versions, self.instances, self.queues, advisor)
        performer = Performer(Dispatcher(self.picker, self._versions, attempts, self.queues), advisor)
        scheduler = Scheduler(performer, self.registry, database)
        supervisor = Supervisor(
            scheduler, Consultant(advisor, self.registry, self.picker) if advisor else None, checkpoints
        )

        self._recorder = Recorder(database)
        self.memory = Memory(database, settings.conversation_seconds)
        self.runner = Runner(scheduler, supervisor, self.memory, self._recorder, database)
        self.statistics = Statistics(database)
        self.runner.observers.append(self.statistics.observe)
        self._keeper = Keeper(
            settings,
            tracer,
            self.identities,
            self.admission,
            self.registry,
            self.picker,
            self.runner,
            database,
        )
        self.asking = Asking(
            settings, tracer, self.admission, self.registry, self.picker, self.memory, self.runner, database
        )
        self.runs = RunDesk(
            self.identities, self.admission, self.asking, self.runner, self._keeper, self._recorder, database
        )
        self.operating = Operating(
            self.registry, self._sharing, self.picker, self.instances, self._versions, database
        )

    @classmethod
    @asynccontextmanager
    async def open(cls, settings: Settings) -> AsyncIterator[Self]:
        """Raises SetupError. On entry the experts that the store knows can be routed to."""
        async with AsyncExitStack() as stack:
            try:
                tracing = RouterTracing("expert-router")
                stack.callback(tracing.shutdown)
                database = Database(settings.store.get_secret_value())
                stack.callback(database.close)
                await asyncio.to_thread(migrate, database)
                encoder = await asyncio.to_thread(load_encoder, settings.encoder)
                checkpoints = await stack.enter_async_context(Checkpoints.open(database))
                router = cls(settings, tracing.tracer, database, checkpoints, encoder)
                await stack.enter_async_context(router._working())
            except (ValueError, EncoderError, StoreDown, NotFitted) as error:
                raise SetupError(str(error)) from None
            yield router

    async def drain(self) -> None:
        """Refuses new requests and waits for those under way. Durable runs that outlast the wait are handed on."""
        self.admission.stopping = True
        await self._idle(self.settings.drain_seconds)
        for run in list(self.runner.active.values()):
            run.stop(Problem.STOPPING)
        await self._idle(_LAST_WRITES_SECONDS)

    async def _idle(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        while (self.admission.is_busy or self.runner.background) and time.monotonic() < until:  # noqa: ASYNC110
            await asyncio.sleep(0.02)

    @asynccontextmanager
    async def _working(self) -> AsyncIterator[None]:
        tasks = [asyncio.create_task(self.registry.keep_fitted())]
        try:
            await self._sharing.forget_old_cards()
            await self._sync()
            await self.registry.routable()
            tasks += map(asyncio.create_task, self._chores())
            yield
        finally:
            for task in (*tasks, *self.runner.background):
                task.cancel()
            await asyncio.gather(*tasks, *self.runner.background, return_exceptions=True)
            with suppress(StoreDown, TimeoutError):
                async with asyncio.timeout(_LAST_WRITES_SECONDS):
                    await self._recorder.flush()
                    await self._sharing.sync()
                    await self.statistics.write()
            await self.instances.sweep(everything=True)

    def _chores(self) -> Iterator[Coroutine[Any, Any, None]]:
        settings = self.settings
        yield every(self._tick_seconds, self._sync, sooner=self.registry.unsaved)
        yield every(self._tick_seconds, self._keeper.tick)
        yield every(FLUSH_SECONDS, self._recorder.flush)
        yield every(WRITE_SECONDS, self.statistics.write)
        yield every(60, self.statistics.expire)
        yield every(1, self._tidy)
        yield every(60, self._sharing.forget_old_cards)
        yield every(
            retention_interval(settings), partial(apply_retention, settings, self.database, self._checkpoints)
        )
        if settings.webhook_url:
            yield self._notify(webhook_client())

    async def _sync(self) -> None:
        await self._sharing.sync()
        await self._versions.sync()
        current, seen = dict(self._sharing.revisions), self._seen_revisions
        if current.get("preferences") != seen.get("preferences"):
            self.memory.forget_cached_preferences()
        if current.get("feedback") != seen.get("feedback"):
            self.picker.feedback = await self.database.read(feedback_totals, time.time() - FEEDBACK_SECONDS)
        self._seen_revisions = current

    async def _tidy(self) -> None:
        self.picker.forget_departed()
        await self.instances.sweep()

    async def _notify(self, client: httpx.AsyncClient) -> None:
        async with client:
            await every(self._tick_seconds, partial(notify_due, self.settings, client, self.database))


def _advisor(settings: Settings, tracer: Tracer) -> Advisor | None:
    if not settings.model:
        return None
    model = load_chat_model(
        name=settings.model,
        url=settings.model_url,
        key=settings.model_key.get_secret_value() if settings.model_key else None,
        max_tokens=settings.model_max_tokens,
        response_format=settings.model_response_format,
        token_limit_field=settings.model_token_limit_field,
    )
    return Advisor(model, tracer, settings.model_timeout_seconds)
