"""`serve`: an instance as a whole process, with its signals, its log and its exit."""

import asyncio
import contextlib
import logging
import signal
import threading
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Unpack

from expert_sdk import wire
from expert_sdk.declaration import Expert
from expert_sdk.errors import RouterError
from expert_sdk.server import ExpertServer, ServerOptions
from expert_sdk.threads import MAX_THREADS


def serve(*experts: Expert[Any] | Iterable[Expert[Any]], **options: Unpack[ServerOptions]) -> None:
    """Serves until SIGTERM or Ctrl-C, then lets running calls finish. A second signal cuts that short.

    A bad setting, or a refusal by the router at start, ends the process with one line and status 1.
    Inside a running event loop, use ExpertServer.
    """
    _log_to_stderr()
    wire.quieten_grpc()
    listed = [each for given in experts for each in (given if isinstance(given, Iterable) else [given])]
    try:
        asyncio.run(_serve_until_signal(ExpertServer(listed, **options)))
    except RouterError as refusal:
        raise SystemExit(f"The router refused this expert: {refusal}") from None
    except ValueError as problem:
        raise SystemExit(str(problem)) from None


async def _serve_until_signal(server: ExpertServer) -> None:
    loop, serving = asyncio.get_running_loop(), asyncio.current_task()
    assert serving
    # asyncio.to_thread and LangGraph's blocking nodes run here, by default on a handful of threads.
    loop.set_default_executor(ThreadPoolExecutor(MAX_THREADS))
    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGTERM, signal.SIGINT):
            # On Windows there are no such handlers, and asyncio cancels this task on Ctrl-C itself.
            with contextlib.suppress(NotImplementedError):
                loop.add_signal_handler(number, serving.cancel)
    with contextlib.suppress(asyncio.CancelledError):
        async with server:
            await loop.create_future()


def _log_to_stderr() -> None:
    """Unless the application has set up logging."""
    log = logging.getLogger("expert_sdk")
    if not log.hasHandlers():
        handler = logging.StreamHandler()
        handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
        log.addHandler(handler)
        log.setLevel(logging.INFO)
        log.propagate = False
