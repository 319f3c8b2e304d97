"""Serves a file of cards through the SDK. Each expert answers at once with its name.

A request's data can ask for more: {"seconds": 1}, {"pieces": 10000} or {"bytes": 1000000}.
"""

import asyncio
import json
import signal
import sys
from pathlib import Path

import uvloop

from expert_sdk import ExpertServer, expert


def instant(card):
    async def answer(task):
        if not task.data:
            yield card["name"]
            return
        await asyncio.sleep(task.data.get("seconds", 0))
        for _ in range(task.data.get("pieces", 1)):
            yield "x" * task.data.get("bytes", 8)

    return expert(**card)(answer)


async def main(cards):
    stop = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)
    async with ExpertServer(map(instant, cards)) as server:
        print(f"The instance is listening on {server.address}", flush=True)
        await stop.wait()


uvloop.run(main(json.loads(Path(sys.argv[1]).read_bytes())))
