"""Background work that outlives its own failures."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress

from router_service.errors import StoreDown

log = logging.getLogger(__name__)


async def every(
    seconds: float, work: Callable[[], Awaitable[None]], sooner: asyncio.Event | None = None
) -> None:
    """Runs until cancelled. Setting `sooner` cuts a wait short."""
    sooner = sooner or asyncio.Event()
    while True:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await sooner.wait()
        sooner.clear()
        try:
            await work()
        except StoreDown:
            pass  # The store logs an outage once, not at every tick.
        except Exception:
            log.exception("Background work failed, and will be tried again.")
