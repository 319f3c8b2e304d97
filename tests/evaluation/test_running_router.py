import asyncio
import json
import sys

from expert_sdk import expert
from tests.support.cluster import echo


async def test_cases_are_scored_against_a_running_router(cluster, tmp_path):
    router = await cluster.router()
    await cluster.serve(
        router,
        expert(name="clerk", capability="billing", description="Invoices.", examples=["Refund invoice 1042"])(
            echo
        ),
        expert(name="weather", description="Forecasts.", examples=["What's the weather in Lyon?"])(echo),
    )
    cases = [
        {"text": "refund invoice 7", "experts": ["clerk"]},
        {
            "text": "yes",
            "experts": ["billing"],
            "history": [{"text": "refund", "expert": "clerk", "answer": "Now?"}],
        },
        {"text": "refund invoice 7, then check the weather", "experts": ["weather", "billing"]},
        {"text": "teach me to juggle", "experts": []},
        {"text": "what's the weather in Quito", "experts": ["clerk"]},
    ]
    path = tmp_path / "cases.jsonl"
    path.write_text("\n".join(map(json.dumps, cases)))
    command = [
        sys.executable,
        "-m",
        "router_service",
        "eval",
        str(path),
        "--router",
        router.address,
        "--json",
    ]
    process = await asyncio.create_subprocess_exec(*command, stdout=asyncio.subprocess.PIPE)
    report = json.loads((await process.communicate())[0])
    assert report["overall"]["accuracy"] == 80
    assert [each["line"] for each in report["confusions"]] == [5]
