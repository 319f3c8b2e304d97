"""semantic-router's side of routing_speed.py. It runs in an environment of its own.

    python routing_peer.py MODEL_FOLDER SUITE

For each line "START END" on standard input it routes those cases, and prints their seconds, CPU seconds and routes.
"""

import json
import sys
import time
from pathlib import Path

from peers.same_encoder import semantic_router

model, suite = map(Path, sys.argv[1:])
cards = json.loads((suite / "experts.json").read_bytes())
texts = [json.loads(line)["text"] for line in (suite / "cases.jsonl").read_bytes().splitlines()]
router = semantic_router(model, {card["name"]: [*card["examples"], card["description"]] for card in cards})
for line in sys.stdin:
    start, end = map(int, line.split())
    wall, cpu = time.perf_counter(), time.process_time()
    chosen = [getattr(router(text), "name", "") for text in texts[start:end]]
    print(json.dumps([time.perf_counter() - wall, time.process_time() - cpu, chosen]), flush=True)
