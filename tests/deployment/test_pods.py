"""The base's router and the template's expert, run from the image under TLS."""

import json
import signal

import pytest

from tests.deployment.backends import POSTGRES, start_postgres
from tests.deployment.kubelet import Pod, on_own_address
from tests.support.waiting import wait_until

pytestmark = [pytest.mark.full, pytest.mark.timeout(1_200)]

SCRAPE = """
import os, ssl, urllib.request as http
token = {"Authorization": "Bearer " + os.environ["EXPERT_ROUTER_TOKEN"].strip()}
trust = ssl.create_default_context(cafile=os.environ["EXPERT_ROUTER_TLS_CA"])
print(http.urlopen(http.Request("https://expert-router-http:8050/metrics", headers=token), context=trust).read())
"""
HELD_EXPERT = """
import os, time
from expert_sdk import expert, serve

@expert(examples=["Refund invoice 1042"])
def billing(task):
    "Handles refunds."
    print("Holding a call.")
    while not os.path.exists("/tmp/release"):
        time.sleep(0.05)
    return "Finished."

serve(billing)
"""
STEADY_CALLER = """
import time
from expert_sdk import Client

with Client() as router:
    while True:
        print(router.ask("What is the tallest mountain on Mars?").status)
        time.sleep(0.1)
"""


@pytest.fixture
def pod(network, image, production):
    network.name("database", start_postgres(network, POSTGRES))
    return lambda name: Pod(network, image, production, production.pods[name])


@pytest.fixture
def caller(network, image, by_hand):
    variables = {
        "EXPERT_ROUTER_ADDRESS": "expert-router.production.svc:50051",
        "EXPERT_ROUTER_TLS_CA": "/ca.crt",
        "EXPERT_ROUTER_TOKEN": (by_hand / "operator.token").read_text(),
    }
    mounts = {"read_only": {"/ca.crt": by_hand / "ca.crt"}, "writable": {"/tmp": network.new_folder()}}
    return image.container(variables=variables, **mounts)


def until_ready(network, router, process):
    process.wait_for("Expert Router is listening", 180)
    assert all(router.passes(kind) for kind in ("startup", "readiness", "liveness"))
    for name in ("expert-router", "expert-router.production.svc", "expert-router-http"):
        network.name(name, router.address)
    return process


def test_the_pods_as_written_answer_probes_a_request_and_a_scrape(network, pod, caller):
    router, expert = pod("expert-router"), pod("expert")
    assert not router.passes("startup") and not expert.passes("readiness")
    routing = until_ready(network, router, network.start(router.container))
    serving = network.start(expert.container)
    assert serving.wait_for("Serving billing at").startswith(f"{expert.address}:50061 ")
    assert expert.passes("readiness")

    answer = json.loads(network.run(caller.running("expert-router", "ask", "--json", "Refund invoice 1042")))
    assert answer["status"] == "completed" and answer["steps"][0]["expert"] == "billing"
    assert "# TYPE expert_router_" in network.run(caller.running("python", "-c", SCRAPE))

    assert (serving.stop(), routing.stop()) == (0, 0)
    assert len(serving.output.splitlines()) <= 2, serving.output
    lines = [
        line for line in routing.output.splitlines() if not line.startswith(("Dashboard", "Expert Router"))
    ]
    assert {json.loads(line)["level"] for line in lines} == {"info"}, routing.output


def test_stopping_pods_fail_readiness_and_finish_the_call_under_way(network, pod, caller):
    router, expert = pod("expert-router"), pod("expert")
    routing = until_ready(network, router, network.start(router.container))
    serving = network.start(expert.container.running("python", "-c", HELD_EXPERT))
    serving.wait_for("Serving billing at")
    asking = network.start(caller.running("expert-router", "ask", "Refund invoice 1042"))
    serving.wait_for("Holding a call")

    routing.signal(signal.SIGTERM)
    serving.signal(signal.SIGTERM)
    wait_until(lambda: not router.passes("readiness"))
    (expert.container.writable["/tmp"] / "release").touch()

    assert [each.popen.wait(60) for each in (asking, serving, routing)] == [0, 0, 0], asking.output
    assert "Finished." in asking.output


def test_a_connected_caller_finds_a_new_replica_and_outlives_the_old_one(network, pod, caller):
    old, new = pod("expert-router"), pod("expert-router")
    sooner = {"EXPERT_ROUTER_CONNECTION_AGE_SECONDS": "2"}
    first, second = (
        network.start(on_own_address(each.container, each.address).running(**sooner)) for each in (old, new)
    )
    until_ready(network, old, first)
    calling = network.start(caller.running("python", "-c", STEADY_CALLER))
    calling.wait_for("out_of_scope")

    until_ready(network, new, second)
    second.wait_for("out_of_scope")

    assert first.stop() == 0
    answered = calling.output.count("\n")
    wait_until(lambda: calling.output.count("\n") > answered + 5)
    assert set(calling.output.split()) == {"out_of_scope"}, calling.output
