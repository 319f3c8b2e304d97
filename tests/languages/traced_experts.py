"""The Python experts of the Jaeger test."""

from expert_sdk import expert, serve


@expert(
    examples=["Check the weather", "Will it rain tomorrow?", "What is the forecast for Oslo?"],
    idempotent=True,
)
async def weather(task):
    """Gives the weather forecast."""
    if task.attempt == 1:
        raise RuntimeError(f"The first try of {task.text!r} fails, in words that quote it.")
    return "Drizzle."


@expert(examples=["Refund invoice 1042", "Pay back a double charge"], requires_approval=True)
async def refunds(task):
    """Refunds invoices."""
    return "Refunded."


serve(weather, refunds)
