"""The demo overlay and the Compose file, which are to be the same demo."""

import json
import stat

import pytest

from tests.deployment.backends import start_jaeger, start_postgres
from tests.deployment.containers import run
from tests.deployment.kubelet import Pod, container_of, on_own_address, passes, variables_of
from tests.support.waiting import wait_until

REQUEST = "Look up Q3 sales, then draft an email to the regional manager about it"
READ_TRACE = """
import sys, urllib.request as http, contextlib
with contextlib.suppress(OSError):
    print(http.urlopen("http://jaeger:16686/api/v3/traces/" + sys.argv[1]).read().decode())
"""

pytestmark = pytest.mark.timeout(1_200)


def start_experts_and_ask(network, image, checkout, experts):
    for process in [network.start(expert) for expert in experts]:
        process.wait_for("Serving ", 180)
    name, token = (checkout / "k8s/demo/secrets/operator.env").read_text().strip().split("=")
    # From loopback, as through a published or forwarded port.
    caller = image.container(variables={name: token}, writable={"/tmp": network.new_folder()})
    answer = json.loads(network.run(caller.running("expert-router", "ask", "--json", REQUEST)))
    assert answer["status"] == "completed"
    assert [step["expert"] for step in answer["steps"]] == ["data", "writer"]

    def is_traced():
        trace = network.run(caller.running("python", "-c", READ_TRACE, answer["trace_id"]))
        return "RouterService/Ask" in trace and trace.count('"expertrouter.v1.ExpertService/Execute"') >= 2

    wait_until(is_traced, 90)


def test_the_secrets_are_private_ignored_by_git_and_kept_on_a_second_run(checkout):
    folder = checkout / "k8s/demo/secrets"
    before = {path: path.read_text() for path in folder.iterdir()}
    run([checkout / "k8s/demo/make-secrets.sh"])
    assert {path: path.read_text() for path in folder.iterdir()} == before
    assert len(set(before.values())) == len(before) == 8
    assert {stat.S_IMODE(path.stat().st_mode) for path in before} == {0o600}
    assert "secrets/" in (checkout / "k8s/demo/.gitignore").read_text().split()


@pytest.mark.full
def test_the_overlays_pods_answer_and_trace_a_compound_request(network, image, checkout, demo):
    network.name("postgres", start_postgres(network, variables_of(demo, demo.pods["postgres"], None)))
    jaeger = start_jaeger(network, variables_of(demo, demo.pods["jaeger"], None))
    network.name("jaeger", jaeger)
    wait_until(lambda: passes(network, demo.pods["jaeger"], jaeger, "readiness"))
    router, *experts = (Pod(network, image, demo, pod) for pod in (demo.router, *demo.experts))
    network.start(router.container).wait_for("Expert Router is listening", 180)
    assert router.passes("readiness")
    network.name("expert-router", router.address)

    start_experts_and_ask(network, image, checkout, [on_own_address(e.container, e.address) for e in experts])


@pytest.mark.full
def test_composes_services_answer_and_trace_a_compound_request(network, image, checkout, compose):
    services = dict(compose["services"])
    network.name("postgres", start_postgres(network, services.pop("postgres")["environment"]))
    network.name("jaeger", start_jaeger(network, services.pop("jaeger")["environment"]))
    addresses, containers = {}, {}
    for name, service in services.items():
        addresses[name] = network.new_address()
        network.name(name, addresses[name])
        writable = {path: network.new_folder() for path in service["tmpfs"]}
        containers[name] = image.container(
            service["entrypoint"], service["command"], service["environment"], writable=writable
        )
    router = containers.pop("router")
    network.start(router).wait_for("Expert Router is listening", 180)
    network.run(router.running(*services["router"]["healthcheck"]["test"][1:]))

    experts = [on_own_address(container, addresses[name]) for name, container in containers.items()]
    start_experts_and_ask(network, image, checkout, experts)


@pytest.mark.full
def test_compose_runs_the_overlays_images_and_commands(compose, demo):
    def in_compose(service):
        return service["image"], service["entrypoint"] or []

    def in_pod(pod):
        return container_of(pod)["image"], container_of(pod).get("command", [])

    assert sorted(map(in_compose, compose["services"].values())) == sorted(map(in_pod, demo.pods.values()))


@pytest.mark.full
def test_compose_publishes_on_loopback_only_and_keeps_experts_from_the_store(compose):
    services = compose["services"]
    assert {port["host_ip"] for each in services.values() for port in each.get("ports", [])} == {"127.0.0.1"}
    assert all(each["read_only"] and each["cap_drop"] == ["ALL"] for each in services.values())

    def neighbours(name):
        networks = services[name]["networks"].keys()
        return {other for other, each in services.items() if networks & each["networks"].keys()}

    assert neighbours("postgres") == {"postgres", "router"}
    assert neighbours("router") == services.keys()
    assert neighbours("jaeger") == services.keys() - {"postgres"}
