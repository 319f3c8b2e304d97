import re
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest

from expert_sdk import Client
from tests.languages.jaeger import Jaeger
from tests.support.processes import COMMAND, Process, RouterProcess
from tests.support.waiting import wait_until

pytestmark = [pytest.mark.full, pytest.mark.timeout(900)]

ROUTER = "expert-router"
EXECUTE = "expertrouter.v1.ExpertService/Execute"
REQUEST = (
    "Check the weather in Ulvik, then factor 9876543210123 into primes, and then tell me the time in Tokyo"
)


@pytest.fixture(scope="module")
def jaeger(tmp_path_factory):
    with Jaeger(tmp_path_factory.mktemp("jaeger")) as server:
        server.wait_for("Everything is ready")
        yield server


@pytest.fixture(scope="module")
def router(built, jaeger, tmp_path_factory):
    folder = tmp_path_factory.mktemp("traced")
    commands = [
        [sys.executable, Path(__file__).with_name("traced_experts.py")],
        built("go"),
        built("typescript"),
    ]
    with ExitStack() as running:
        variables = jaeger.variables | {"EXPERT_ROUTER_JAEGER_URL": jaeger.url}
        address = running.enter_context(RouterProcess(folder, env=variables)).address
        variables = jaeger.variables | {"EXPERT_ROUTER_ADDRESS": address}
        for expert in [running.enter_context(Process(folder, command, variables)) for command in commands]:
            expert.wait_for("Serving")
        yield running.enter_context(Client(address))


@pytest.fixture(scope="module")
def answer(router):
    answer = router.ask(REQUEST)
    assert answer.status == "completed", answer
    tried = [[attempt.expert for attempt in step.attempts] for step in answer.steps]
    assert tried == [["weather", "weather"], ["primes"], ["timezones"]]
    return answer


@pytest.fixture(scope="module")
def spans(jaeger, answer):
    return whole_trace(jaeger, answer.trace_id, calls=4)


def whole_trace(jaeger, trace_id, calls):
    """Each process sends its spans in its own time. The router's root is the last of its own to end."""

    def arrived():
        spans = jaeger.trace(trace_id)
        whole = (
            any(not span.parent for span in spans) and sum(span.name == EXECUTE for span in spans) >= calls
        )
        return whole and spans

    return wait_until(arrived)


def path_of(span, spans):
    """The names from the root down. A parent that is not in the trace raises KeyError."""
    by_id = {each.id: each for each in spans}
    return [*(path_of(by_id[span.parent], spans) if span.parent else ()), span.name]


def test_three_languages_make_one_trace_with_the_right_parents(answer, spans):
    assert {span.trace_id for span in spans} == {answer.trace_id}
    assert {path_of(span, spans)[0] for span in spans} == {"expertrouter.v1.RouterService/Ask"}
    assert sum(not span.parent for span in spans) == 1
    hops = sorted((span.service, path_of(span, spans)[1:]) for span in spans if span.service != ROUTER)
    assert hops == [
        (name, ["invoke_workflow supervisor", f"step {name}", f"invoke_agent {name}", EXECUTE])
        for name in ("primes", "timezones", "weather", "weather")
    ]


def test_every_attempt_has_a_span_and_the_experts_own_under_it(spans):
    attempts = [span for span in spans if span.name.startswith("invoke_agent")]
    assert sorted((span.name.split()[1], int(span.tags["attempt"]), span.failed) for span in attempts) == [
        ("primes", 1, False),
        ("timezones", 1, False),
        ("weather", 1, True),
        ("weather", 2, False),
    ]
    for attempt in attempts:
        assert [span.failed for span in spans if span.parent == attempt.id] == [attempt.failed]


def test_every_hop_carries_the_trace_id_and_a_route_reason(answer, spans):
    for span in spans:
        assert span.tags["trace_id"] == answer.trace_id, span
        assert span.tags["route_reason"], span


def test_a_search_by_route_reason_finds_the_trace(jaeger, answer, spans):
    assert answer.trace_id in jaeger.search(ROUTER, route_reason=answer.route_reason)
    assert answer.trace_id in jaeger.search("primes", route_reason=answer.steps[1].route_reason)
    assert not jaeger.search(ROUTER, route_reason="no_such_reason")


def test_the_trace_holds_no_text_of_the_request_or_the_answer(jaeger, answer, spans):
    stored = jaeger.get(f"/api/v3/traces/{answer.trace_id}").text
    assert "invoke_agent weather" in stored
    for word in ("Ulvik", "9876543210123", "Tokyo", "Drizzle"):
        assert word in REQUEST + answer.text
        assert word.lower() not in stored.lower()


def test_a_run_resumed_after_approval_links_to_its_first_trace(jaeger, router):
    paused = router.ask("Refund invoice 7731")
    assert paused.status == "awaiting_approval"
    [first] = [span for span in whole_trace(jaeger, paused.trace_id, calls=0) if not span.parent]
    router.approve(paused.run_id)
    assert list(router.watch_run(paused.run_id, timeout=60))[-1].text == "Refunded."

    [trace_id] = wait_until(lambda: jaeger.search("weather", run_id=paused.run_id))
    resumed = whole_trace(jaeger, trace_id, calls=1)
    assert trace_id != paused.trace_id
    assert [span.links for span in resumed if not span.parent] == [[(paused.trace_id, first.id)]]


def test_ask_prints_a_link_to_the_trace(jaeger, router):
    command = [*COMMAND, "ask", "--router", router.connection.address, "Is 7919 a prime number?"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    [(link, trace_id)] = re.findall(rf"{re.escape(jaeger.url)}(/trace/([0-9a-f]{{32}}))", result.stderr)
    assert jaeger.get(link).status_code == 200
    assert {span.service for span in whole_trace(jaeger, trace_id, calls=1)} == {ROUTER, "primes"}


def test_the_tests_jaeger_listens_on_loopback_only(jaeger):
    sockets = psutil.Process(jaeger.popen.pid).net_connections()
    assert {each.laddr.ip for each in sockets} == {"127.0.0.1"}
