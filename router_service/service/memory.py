"""What the router remembers for a caller: conversations and users' preferences."""

import asyncio
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import partial

from expert_sdk.v1 import run_pb2 as pb
from expert_sdk.v1.expert_pb2 import Turn
from expert_sdk.v1.router_pb2 import GetPreferencesRequest, UpdatePreferencesRequest
from router_service.access.identity import Identity
from router_service.errors import BadRequest, StoreDown
from router_service.runs.journal import Write
from router_service.runs.run import Run
from router_service.service.intake import MAX_NOTE_CHARS, check_id, check_length
from router_service.store import callers as stored
from router_service.store.database import Database
from router_service.supervisor.answering import results

_TURN_CHARS = 4_000
_CACHED_USERS = 10_000
_PREFERENCES_WAIT_SECONDS = 1


class Memory:
    def __init__(self, database: Database, conversation_seconds: float) -> None:
        self._database = database
        self._conversation_seconds = conversation_seconds
        self._preferences: dict[str, Mapping[str, str]] = {}

    async def recall(self, run: Run) -> None:
        request = run.request
        if request.conversation:
            key, since = (
                stored.key_of(run.caller.name, request.conversation),
                time.time() - self._conversation_seconds,
            )
            run.history = await self._database.read(stored.read_turns, key, since)
        if request.user:
            run.preferences = await self._cached_preferences(stored.key_of(run.caller.name, request.user))

    async def remember(self, run: Run) -> None:
        """Written before the answer is sent, so that the next turn finds it on any replica."""
        if write := turn_write(run):
            with suppress(StoreDown):  # The work is done, and the caller must hear of it.
                await self._database.write(write)

    async def get_preferences(self, request: GetPreferencesRequest, caller: Identity) -> Mapping[str, str]:
        check_id("user", request.user, required=True)
        return await self._database.read(stored.read_preferences, stored.key_of(caller.name, request.user))

    async def update_preferences(
        self, request: UpdatePreferencesRequest, caller: Identity
    ) -> Mapping[str, str]:
        check_id("user", request.user, required=True)
        if max(len(request.values), len(request.remove)) > stored.MAX_PREFERENCES:
            raise BadRequest(f"values and remove may each have up to {stored.MAX_PREFERENCES} entries.")
        for name in (*request.values, *request.remove):
            check_id("A preference's name", name, required=True)
            check_length(f"values[{name}]", request.values.get(name, ""), MAX_NOTE_CHARS)
        owner = stored.key_of(caller.name, request.user)
        try:
            return await self._database.write(
                stored.update_preferences, owner, dict(request.values), list(request.remove)
            )
        finally:
            self.forget_cached_preferences()

    def forget_cached_preferences(self) -> None:
        self._preferences = {}  # A new dict, so that a read already under way cannot put back what is stale.

    async def _cached_preferences(self, owner: str) -> Mapping[str, str]:
        """While the store is down, a request goes on without them."""
        cache = self._preferences
        if owner not in cache and self._database.is_up:
            with suppress(StoreDown, TimeoutError):
                async with asyncio.timeout(_PREFERENCES_WAIT_SECONDS):
                    cache[owner] = await self._database.read(stored.read_preferences, owner)
            if len(cache) > _CACHED_USERS:
                del cache[next(iter(cache))]
        return cache.get(owner, {})


def turn_write(run: Run) -> Write | None:
    """What adds an ended or paused run to its conversation, if it has one."""
    if not run.request.conversation or run.answer.status == pb.STATUS_RUNNING:
        return None
    asking = [step for step in run.steps if step.status == pb.STEP_STATUS_NEEDS_INPUT]
    speaker = (asking or results(run) or run.steps or [pb.Step()])[-1]
    turn = Turn(
        text=run.request.text[:_TURN_CHARS],
        expert=speaker.expert,
        capability=speaker.capability,
        answer=run.answer.text[:_TURN_CHARS],
        needs_input=bool(asking),
    )
    key, now = stored.key_of(run.caller.name, run.request.conversation), time.time()
    if run.resumed:
        since = now - run.settings.conversation_seconds
        return partial(stored.renew_turn, key=key, run_id=run.id, turn=turn, now=now, since=since)
    return partial(stored.add_turn, key=key, run_id=run.id, turn=turn, now=now)
