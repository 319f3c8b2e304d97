"""An SDK expert that is not idempotent: it writes each task into the file that its argument names."""

import sys
from pathlib import Path

from expert_sdk import expert, serve


@expert(
    examples=["Book 12 euros for stamps", "Book 40 euros for paper"],
    input_schema={"type": "object", "required": ["account"]},
    output_schema={"type": "object", "required": ["booked"]},
)
def ledger(task):
    """Books expenses."""
    with Path(sys.argv[1]).open("a") as book:
        print(task.data["account"], task.text, file=book)
    return {"booked": True}


serve(ledger)
