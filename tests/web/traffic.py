"""What the tests of the HTTP edge share."""

import json

from prometheus_client.parser import text_string_to_metric_families

TOKENS = {role: f"{role}-token-0123456789" for role in ("caller", "operator", "expert")}
CREDENTIALS = [
    {"name": "shop", "role": "caller", "token": TOKENS["caller"]},
    {"name": "ops", "role": "operator", "token": TOKENS["operator"]},
    {"name": "team", "role": "expert", "token": TOKENS["expert"], "experts": ["*"]},
]
REFUND = {"text": "Refund invoice 1042"}


def bearer(role):
    return {"Authorization": f"Bearer {TOKENS[role]}"}


async def broken(task):
    raise RuntimeError("out of order")


def error_of(response):
    error = response.json()["error"]
    return response.status_code, error["code"], error["message"]


async def messages(response):
    async for line in response.aiter_lines():
        if line.startswith("data: "):
            yield json.loads(line.removeprefix("data: "))


async def scrape(http):
    """Each sample by its name without the prefix, followed by its labels' values in order of their names."""
    response = (await http.get("/metrics")).raise_for_status()
    return {
        " ".join([name.removeprefix("expert_router_"), *(labels[label] for label in sorted(labels))]): value
        for family in text_string_to_metric_families(response.text)
        for name, labels, value, *_ in family.samples
    }
