import asyncio
import json
import select
import socket
import subprocess

import grpc
import pytest
from cryptography.x509 import DNSName

from expert_sdk import AsyncClient
from expert_sdk.events import TextEvent
from expert_sdk.v1.admin_pb2 import ListExpertsRequest
from router_service.conformance.suite import CHECKS
from router_service.server import serving
from router_service.settings import Settings
from tests.support.certificates import Authority
from tests.support.collector import Collector
from tests.support.processes import COMMAND, Process, free_port
from tests.support.waiting import eventually

# The first test of a language builds it.
pytestmark = [pytest.mark.full, pytest.mark.timeout(900)]

# For each: its expert, a request, and the answer.
WORK = {
    "go": ("primes", "Factor 84 and 97 into primes", "84 = 2 × 2 × 3 × 7\n97 is prime"),
    "typescript": (
        "timezones",
        "Convert 09:30 UTC to local time in Tokyo and Nairobi",
        "Tokyo: 18:30 GMT+9\nNairobi: 12:30 GMT+3",
    ),
    "java": (
        "loans",
        "What is the monthly payment on a loan of 10,000 at 12% over 2 years?",
        "470.73 a month for 24 months.\nAfter year 1: 5,298.22 owed",
    ),
}
EXPERT_TOKEN, CALLER_TOKEN = "an-experts-test-token", "a-callers-test-token"


@pytest.fixture(params=WORK)
def language(request):
    return request.param


@pytest.fixture
def command(built, language):
    return built(language)


def passing_check(command):
    """The sentence of each line, and what the expert printed."""
    result = subprocess.run([*COMMAND, "check", "--json", "--", *command], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    report = json.loads(result.stdout)
    assert [line["verdict"] for line in report["checks"]] == ["pass"] * len(CHECKS), result.stdout
    return {line["check"]: line["detail"] for line in report["checks"]}, report["output"]


def test_it_passes_check(command):
    details, _ = passing_check(command)
    assert "answered 4 of 4" in details["examples"]
    assert "question" not in details["examples"]


def test_slow_work_stops_when_abandoned_and_finishes_when_draining(built, language):
    details, output = passing_check(built(language, slow=True))
    assert output.count("The work stopped.") == 2
    assert "finished a running call" in details["draining"]


async def test_text_streams_as_it_comes_and_an_errors_words_stay_in_the_log(
    built, language, cluster, tmp_path
):
    command, router = built(language, slow=True), await cluster.router()
    with Process(tmp_path, command, {"EXPERT_ROUTER_ADDRESS": router.address}) as process:
        await asyncio.to_thread(process.wait_for, "Serving slow")
        events = [event async for event in router.client.stream("Wait", expert="slow")]
        failed = await router.client.ask("Fail", expert="slow")
        await asyncio.to_thread(process.stop)
    assert [event.text for event in events if isinstance(event, TextEvent)] == ["Waiting. ", "Done."]
    assert "INTERNAL" in failed.steps[0].attempts[0].problem
    assert "a private cause" not in repr(failed)
    assert "a private cause" in process.output
    assert failed.trace_id in process.output


async def test_a_panic_in_go_fails_only_its_own_call(built, cluster, tmp_path):
    command, router = built("go", slow=True), await cluster.router()
    with Process(tmp_path, command, {"EXPERT_ROUTER_ADDRESS": router.address}) as process:
        await asyncio.to_thread(process.wait_for, "Serving slow")
        answers = await asyncio.gather(
            *(router.client.ask(text, expert="slow") for text in ("Wait", "Panic"))
        )
        await asyncio.to_thread(process.stop)
    assert [answer.status for answer in answers] == ["completed", "failed"]
    assert "a private cause" in process.output
    assert "a private cause" not in repr(answers)


async def test_it_serves_through_the_router_continues_the_trace_and_leaves(
    command, language, cluster, tmp_path
):
    name, request, expected = WORK[language]
    # Long enough that only its own goodbye can end the lease.
    router = await cluster.router(heartbeat_seconds=60)
    with Collector() as collector:
        variables = {"EXPERT_ROUTER_ADDRESS": router.address, **collector.variables}
        with Process(tmp_path, command, variables) as process:
            await asyncio.to_thread(process.wait_for, f"Serving {name}")
            events = [event async for event in router.client.stream(request)]
            vague = await router.client.ask("Work it out for me", expert=name)
            await asyncio.to_thread(process.stop)
    answer = events[-1].answer
    assert (answer.status, answer.text, answer.steps[0].expert) == ("completed", expected, name)
    assert answer.data
    pieces = [event.text for event in events if isinstance(event, TextEvent)]
    assert "".join(pieces) == expected
    assert vague.status == "needs_input"
    [span] = collector.trace(answer.trace_id)
    assert (span.service, span.attributes["trace_id"]) == (name, answer.trace_id)
    assert span.attributes["route_reason"] == answer.steps[0].route_reason
    assert span.parent
    [known] = (await router.admin.ListExperts(ListExpertsRequest())).experts
    assert not known.instances


async def test_it_uses_a_token_and_mutual_tls_and_ends_when_refused(command, language, tmp_path, monkeypatch):
    name, request, expected = WORK[language]
    authority = Authority(tmp_path)
    own, routers = authority.issue("expert"), authority.issue("router", host=DNSName("router.test"))
    monkeypatch.setenv("EXPERT_ROUTER_TLS_SERVER_NAME", "router.test")
    settings = Settings(
        listen="127.0.0.1:0",
        store=f"sqlite:///{tmp_path}/router.db",
        encoder="none",
        tls_ca=routers.ca,
        tls_cert=routers.cert,
        tls_key=routers.key,
        require_client_certificate=True,
        credentials=[
            {"name": "team", "role": "expert", "token": EXPERT_TOKEN, "experts": [name]},
            {"name": "app", "role": "caller", "token": CALLER_TOKEN},
        ],
    )
    async with serving(settings) as router:
        port = free_port()
        variables = {
            "EXPERT_ROUTER_ADDRESS": router.address,
            "EXPERT_ROUTER_TOKEN": EXPERT_TOKEN,
            "EXPERT_ROUTER_TLS_CA": own.ca,
            "EXPERT_ROUTER_TLS_CERT": own.cert,
            "EXPERT_ROUTER_TLS_KEY": own.key,
            "EXPERT_ROUTER_TLS_SERVER_NAME": "router.test",
            "EXPERT_ROUTER_EXPERT_LISTEN": f"localhost:{port}",
            "EXPERT_ROUTER_EXPERT_ADVERTISE": "127.0.0.1",
        }
        with Process(tmp_path, command, variables) as process:
            assert (await asyncio.to_thread(process.wait_for, f"Serving {name} at")) == f"127.0.0.1:{port}."
            async with AsyncClient(router.address, token=CALLER_TOKEN, tls=authority.issue("app")) as client:
                assert (await client.ask(request)).text == expected
            no_certificate = grpc.ssl_channel_credentials(own.ca.read_bytes())
            async with grpc.aio.secure_channel(f"127.0.0.1:{port}", no_certificate) as channel:
                with pytest.raises(grpc.RpcError) as refusal:
                    await channel.unary_stream("/expertrouter.v1.ExpertService/Execute")(
                        b"", timeout=30
                    ).read()
            assert refusal.value.code() is grpc.StatusCode.UNAVAILABLE
            await asyncio.to_thread(process.stop)

        with Process(
            tmp_path, command, variables | {"EXPERT_ROUTER_TOKEN": "not-the-token-at-all"}
        ) as process:
            assert await eventually(process.popen.poll, 90) == 1
            assert "router refused this expert" in process.output


@pytest.mark.parametrize(
    ("variable", "allowed", "complaint"),
    [
        ("ADDRESS", "", "is not loopback, so it needs TLS"),
        ("EXPERT_LISTEN", "false", "is not loopback, so it needs TLS"),
        ("EXPERT_LISTEN", "true", "already in use"),
    ],
)
def test_plaintext_off_loopback_must_be_allowed(command, variable, allowed, complaint, tmp_path):
    # The wildcard is not loopback. With the port held here, it can neither be bound nor lead elsewhere.
    with socket.create_server(("127.0.0.1", 0)) as held:
        port = held.getsockname()[1]
        variables = {
            "EXPERT_ROUTER_ADDRESS": f"127.0.0.1:{port}",
            "EXPERT_ROUTER_TOKEN": EXPERT_TOKEN,
            "EXPERT_ROUTER_ALLOW_PLAINTEXT": allowed,
            f"EXPERT_ROUTER_{variable}": f"0.0.0.0:{port}",
        }
        with Process(tmp_path, command, variables) as process:
            assert process.popen.wait(90) == 1
        assert complaint in process.output
        assert not select.select([held], [], [], 0)[0], "It connected."
