"""The manifests as a real API server holds them: admitted, and in agreement with one another and the router."""

import copy
import json
from unittest.mock import patch

import pytest
from sqlalchemy import make_url

from expert_sdk.address import split_address
from router_service.settings import load_settings
from tests.deployment.api_server import pod_of
from tests.deployment.kubelet import container_of, port_number, variables_of

pytestmark = [pytest.mark.full, pytest.mark.timeout(600)]

CLIENT = {"expert-router/client": "true"}


@pytest.fixture(params=["production", "demo"])
def namespace(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def settings(namespace):
    with patch.dict("os.environ", variables(namespace, namespace.router)):
        return load_settings()


def variables(namespace, pod):
    return variables_of(namespace, pod, "10.244.0.2")


def port_of(address):
    return split_address(address.removeprefix("http://"))[1]


def labels_of(pod):
    return pod["metadata"]["labels"]


def selects(selector, labels):
    wanted = {name: [value] for name, value in selector.get("matchLabels", {}).items()}
    for expression in selector.get("matchExpressions", []):
        assert expression["operator"] == "In"
        wanted[expression["key"]] = expression["values"]
    return all(labels.get(name) in values for name, values in wanted.items())


def selected(namespace, selector):
    return [name for name, pod in namespace.pods.items() if selects(selector, labels_of(pod))]


def lets(namespace, direction, labels, peer, port, elsewhere=None):
    """Whether a pod's policies pass TCP to or from a peer. `elsewhere` labels the peer's namespace, if another."""

    def is_peer(rule):
        namespaces = rule.get("namespaceSelector")
        is_covered = elsewhere is None if namespaces is None else selects(namespaces, elsewhere or {})
        return is_covered and selects(rule.get("podSelector", {}), peer)

    policies = [
        policy["spec"]
        for policy in namespace.all("NetworkPolicy").values()
        if selects(policy["spec"]["podSelector"], labels)
        and direction.title() in policy["spec"]["policyTypes"]
    ]
    side = "from" if direction == "ingress" else "to"
    return not policies or any(
        {"port": port, "protocol": "TCP"} in rule["ports"]
        and (side not in rule or any(map(is_peer, rule[side])))
        for policy in policies
        for rule in policy.get(direction, [])
    )


def reaches(namespace, source, target, port):
    return lets(namespace, "egress", source, target, port) and lets(
        namespace, "ingress", target, source, port
    )


def behind(namespace, address):
    """The pod and port that a Service's HOST:PORT leads to."""
    host, port = split_address(address.removeprefix("http://"))
    service = namespace.all("Service")[host]["spec"]
    [name] = selected(namespace, {"matchLabels": service["selector"]})
    [target] = [each["targetPort"] for each in service["ports"] if each["port"] == port]
    target = port_number(namespace.pods[name], target)
    assert target == port or service["clusterIP"] != "None", "A headless Service cannot map ports."
    return labels_of(namespace.pods[name]), target


def test_every_pod_is_admitted_read_only_with_resources_and_no_api_token(production, demo):
    assert sorted(production.pods) == ["expert", "expert-router"]
    assert len(demo.experts) == 5 and {"postgres", "jaeger"} < demo.pods.keys()
    for pod in [*production.pods.values(), *demo.pods.values()]:
        container = container_of(pod)
        assert container["securityContext"]["readOnlyRootFilesystem"]
        assert container["resources"]["requests"].keys() == {"cpu", "memory"}
        assert container["resources"]["limits"]["memory"]
        assert pod["spec"]["automountServiceAccountToken"] is False


def test_a_pod_that_could_gain_privileges_is_refused(kubernetes, namespace):
    pod = copy.deepcopy(pod_of(namespace.all("Deployment")["expert-router"]))
    pod["metadata"]["name"] = "bad"
    container_of(pod)["securityContext"]["allowPrivilegeEscalation"] = True
    refusal = kubernetes.attempt("-n", namespace.name, "create", "-f", "-", given=json.dumps(pod))
    assert refusal.returncode and 'violates PodSecurity "restricted' in refusal.stderr


def test_each_selector_picks_its_own_pods_alone(namespace):
    for kind in ("Deployment", "PodDisruptionBudget"):
        for name, each in namespace.all(kind).items():
            assert selected(namespace, each["spec"]["selector"]) == [name]
    for name, pod in namespace.pods.items():
        for spread in pod["spec"].get("topologySpreadConstraints", []):
            assert selected(namespace, spread["labelSelector"]) == [name]
    for policy in namespace.all("NetworkPolicy").values():
        assert selected(namespace, policy["spec"]["podSelector"])
    scaler = namespace.all("HorizontalPodAutoscaler")["expert-router"]["spec"]
    assert scaler["scaleTargetRef"]["name"] in namespace.all("Deployment") and scaler["minReplicas"] >= 2


def test_services_and_probes_lead_to_the_ports_that_the_router_listens_on(namespace, settings):
    router = labels_of(namespace.router)
    assert behind(namespace, "expert-router:50051") == (router, port_of(settings.listen))
    assert behind(namespace, "expert-router-http:8050") == (router, port_of(settings.http))
    assert namespace.all("Service")["expert-router"]["spec"]["clusterIP"] == "None"
    for kind in ("startup", "readiness", "liveness"):
        assert container_of(namespace.router)[f"{kind}Probe"]["grpc"]["port"] == port_of(
            settings.probe_listen
        )


def test_drains_end_before_the_grace_period_and_that_before_liveness_fails(namespace, settings):
    container, grace = (
        container_of(namespace.router),
        namespace.router["spec"]["terminationGracePeriodSeconds"],
    )
    assert container["lifecycle"]["preStop"]["sleep"]["seconds"] + settings.drain_seconds + 15 <= grace
    liveness = container["livenessProbe"]
    assert (liveness["failureThreshold"] - 1) * liveness["periodSeconds"] > grace
    for pod in namespace.experts:
        drain = float(variables(namespace, pod)["EXPERT_ROUTER_EXPERT_DRAIN_SECONDS"])
        assert drain + 10 <= pod["spec"]["terminationGracePeriodSeconds"]


def test_the_autoscaler_waits_for_callers_to_find_new_replicas(namespace, settings):
    scaler = namespace.all("HorizontalPodAutoscaler")["expert-router"]["spec"]
    [growth] = scaler["behavior"]["scaleUp"]["policies"]
    assert growth["periodSeconds"] > settings.connection_age_seconds


def test_policies_pass_the_routers_own_traffic_and_no_way_round_it(namespace, settings):
    router = labels_of(namespace.router)
    for port in (port_of(settings.listen), port_of(settings.http)):
        assert reaches(namespace, CLIENT, router, port)
        assert lets(namespace, "ingress", router, {}, port, elsewhere=CLIENT)
        assert not reaches(namespace, {}, router, port)
        assert not lets(namespace, "ingress", router, CLIENT, port, elsewhere={})
    assert lets(namespace, "egress", router, {}, 53, elsewhere={})
    for pod in namespace.experts:
        expert, given = labels_of(pod), variables(namespace, pod)
        port = port_number(pod, port_of(given["EXPERT_ROUTER_EXPERT_LISTEN"]))
        assert reaches(namespace, expert, *behind(namespace, given["EXPERT_ROUTER_ADDRESS"]))
        assert reaches(namespace, router, expert, port)
        assert lets(namespace, "egress", expert, {}, 53, elsewhere={})
        assert not reaches(namespace, CLIENT, expert, port)
        assert not reaches(namespace, expert, expert, port)
        assert not reaches(namespace, expert, router, port_of(settings.http))
        assert not lets(namespace, "egress", expert, {}, 443, elsewhere={})


def test_in_the_demo_all_reach_jaeger_and_only_the_router_reaches_postgres(demo):
    url = make_url(variables(demo, demo.router)["EXPERT_ROUTER_STORE"])
    for pod in (demo.router, *demo.experts):
        collector = behind(demo, variables(demo, pod)["OTEL_EXPORTER_OTLP_ENDPOINT"])
        assert reaches(demo, labels_of(pod), *collector)
        assert reaches(demo, labels_of(pod), *behind(demo, f"{url.host}:{url.port}")) == (pod is demo.router)
    assert not reaches(demo, CLIENT, *behind(demo, "jaeger:16686"))


def test_the_base_and_the_template_hold_no_secret_and_allow_no_plaintext(kubernetes, checkout):
    for folder in ("base", "expert"):
        rendered = kubernetes.kubectl("kustomize", checkout / "k8s" / folder)
        assert "EXPERT_ROUTER_TLS_CERT" in rendered
        assert "kind: Secret" not in rendered and "PLAINTEXT" not in rendered


def test_the_docs_overlay_makes_an_expert_of_its_own(kubernetes, production, checkout, documented):
    (checkout / "refunds").mkdir()
    (checkout / "refunds/kustomization.yaml").write_text(documented("nameSuffix"))
    trial = ["-n", production.name, "apply", "--dry-run=server", "--warnings-as-errors", "-o", "json"]
    deployment, _ = json.loads(kubernetes.kubectl(*trial, "-k", checkout / "refunds"))["items"]
    container = container_of(pod_of(deployment))
    assert deployment["metadata"]["name"] == container["envFrom"][0]["secretRef"]["name"] == "expert-refunds"
    assert container["image"] == "your-team/refunds:1.0" and "command" not in container
    assert selected(production, deployment["spec"]["selector"]) == []
