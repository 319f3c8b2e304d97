"""The calls in docs/other-callers.md, run as they are written there."""

import asyncio
import json
import re
import subprocess
import textwrap
from pathlib import Path

import pytest

from tests.support.cluster import card, echo
from tests.support.processes import ROOT

pytestmark = [pytest.mark.full, pytest.mark.timeout(900)]

PAGE = (ROOT / "docs" / "other-callers.md").read_text()


@pytest.fixture
async def router(cluster):
    running = await cluster.router()
    await cluster.serve(running, card(echo, "billing"), card(echo, "weather"))
    return running


async def output_of(*command):
    result = await asyncio.to_thread(subprocess.run, command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


async def documented(router, ending):
    commands = re.findall(r"^grpcurl -plaintext (?:.*\\\n)*.*", PAGE, re.MULTILINE)
    [command] = [each for each in commands if each.endswith(ending)]
    return await output_of("sh", "-c", command.replace("localhost:50051", router.address))


async def test_grpcurl_sees_that_the_router_is_healthy(router):
    assert json.loads(await documented(router, "Health/Check")) == {"status": "SERVING"}


async def test_grpcurl_learns_the_contract_by_reflection(router):
    services = (await documented(router, "list")).split()
    assert {f"expertrouter.v1.{name}Service" for name in ("Router", "Registry", "Admin")} <= set(services)
    assert "string request_id = 4;" in await documented(router, "AskRequest")


async def test_grpcurl_asks(router):
    answer = json.loads(await documented(router, "/Ask"))["answer"]
    assert (answer["status"], answer["text"]) == ("STATUS_COMPLETED", "did: Refund invoice 1042")
    assert answer["steps"][0]["expert"] == "billing"
    assert answer["route_reason"] and answer["trace_id"]


async def test_grpcurl_streams(router):
    printed = await documented(router, "/AskStream")
    events = [json.loads(each) for each in re.split(r"\n(?=\{)", printed)]
    assert len(events) > 1
    assert events[-1]["event"]["answer"]["text"] == "did: Refund invoice 1042"


async def test_the_go_caller_asks(built, router):
    [shown] = re.findall(r"```go\n(connection.*?)```", PAGE, re.DOTALL)
    source = (ROOT / "examples" / "go" / "ask" / "main.go").read_text()
    assert textwrap.indent(shown, "\t") in source
    [expert] = await asyncio.to_thread(built, "go")
    output = await output_of(Path(expert).with_name("ask"), "-router", router.address, "Refund invoice 1042")
    assert output.startswith("did: Refund invoice 1042\nSTATUS_COMPLETED ")
