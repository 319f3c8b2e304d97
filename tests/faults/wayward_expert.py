"""Serves `billing` in a process that a test can kill, freeze or block. Its argument is the card's fields, as JSON."""

import asyncio
import json
import os
import sys
import time

from expert_sdk import expert, serve

fields = json.loads(sys.argv[1])


@expert(examples=["Refund invoice 1042", "Why was I charged twice?"], latency_ms=50, **fields)
async def billing(task):
    """Handles billing."""
    print("began", task.key, flush=True)
    orders = task.data or {}
    if orders.get("block") == os.getpid():
        time.sleep(60)  # noqa: ASYNC251
    await asyncio.sleep(orders.get("seconds", 0) if orders.get("only", os.getpid()) == os.getpid() else 0)
    return str(os.getpid())


serve(billing)
