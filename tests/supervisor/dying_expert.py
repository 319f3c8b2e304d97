"""An idempotent or other expert whose process dies after some pieces of text: dying_expert.py PIECES IDEMPOTENT"""

import asyncio
import os
import sys
from pathlib import Path

from expert_sdk import expert, serve


@expert(capability="billing", examples=["Refund invoice 1042"], idempotent=sys.argv[2] == "True")
async def dying(task):
    """Handles billing."""
    for number in range(int(sys.argv[1])):
        yield f"piece{number} "
    while not await asyncio.to_thread(Path("die").exists):  # noqa: ASYNC110
        await asyncio.sleep(0.01)
    os._exit(1)


serve(dying)
