"""The soak's experts, as one process. Each writes what it did to the ledger, the file that its argument names."""

import asyncio
import json
import secrets
import sys

from expert_sdk import expert, serve

CARDS = {
    "weather": {"idempotent": True, "examples": ["Check the weather", "Will it rain tomorrow?"]},
    "translate": {"idempotent": True, "examples": ["Translate hello into French", "Translate this"]},
    "billing": {"examples": ["Refund invoice 1042", "Why was I charged twice?"]},
    "writer": {"examples": ["Write a post about it", "Draft an email to the team"]},
    "payout": {"requires_approval": True, "examples": ["Pay the supplier", "Transfer the wages"]},
}


def declare(name, ledger):
    async def work(task):
        orders, receipt = task.data, secrets.token_hex(4)
        yield f"{name} "
        await asyncio.sleep(orders["seconds"] / 2)
        entry = {
            "expert": name,
            "key": task.key,
            "ticket": orders["ticket"],
            "receipt": receipt,
            "history": [turn.answer for turn in task.history],
            "then_failed": orders["fails"],
        }
        ledger.write(f"{json.dumps(entry)}\n".encode())
        yield f"#{orders['ticket']} "
        await asyncio.sleep(orders["seconds"] / 2)
        if orders["fails"]:
            raise RuntimeError("Told to fail.")
        yield receipt

    return expert(name=name, description=f"Handles {name}.", latency_ms=300, **CARDS[name])(work)


if __name__ == "__main__":
    # Unbuffered, so that a kill loses no entry.
    with open(sys.argv[1], "ab", buffering=0) as ledger:
        serve([declare(name, ledger) for name in CARDS])
