"""Deletes what has had its time, so that the store's size levels off."""

import time

from router_service.dispatch.choice import FEEDBACK_SECONDS
from router_service.settings import Settings
from router_service.store import callers, runs, vectors
from router_service.store.database import Database
from router_service.supervisor.checkpoints import Checkpoints


def retention_interval(settings: Settings) -> float:
    shortest = min(
        settings.conversation_seconds, settings.text_retention_seconds, settings.run_retention_seconds
    )
    return min(60.0, max(0.5, shortest / 4))


async def apply_retention(settings: Settings, database: Database, checkpoints: Checkpoints) -> None:
    now = time.time()
    cutoff = await database.read(
        runs.retention_cutoff, now - settings.run_retention_seconds, settings.max_stored_runs
    )
    while await database.write(runs.drop_old, now, cutoff):
        pass
    await database.write(callers.drop_old, now - settings.conversation_seconds, now - FEEDBACK_SECONDS)
    await database.write(vectors.drop_unused, now)
    await database.erase_deleted()
    await checkpoints.drop_ended()
