import json
import re
import shutil

import pytest

from tests.deployment import image as dockerfile
from tests.deployment.api_server import api_server
from tests.deployment.backends import STORE
from tests.deployment.containers import Network, run
from tests.support.processes import ROOT


@pytest.fixture(scope="session")
def checkout(tmp_path_factory):
    """A copy of the deployment files, after the demo's one command."""
    folder = tmp_path_factory.mktemp("checkout")
    shutil.copytree(ROOT / "k8s", folder / "k8s", ignore=shutil.ignore_patterns("secrets"))
    shutil.copy(ROOT / "compose.yaml", folder)
    run([folder / "k8s/demo/make-secrets.sh"])
    return folder


@pytest.fixture(scope="session")
def documented():
    """The block of code in the docs that holds some text."""
    blocks = re.findall(r"```\w+\n(.*?)```", (ROOT / "docs/kubernetes.md").read_text(), re.DOTALL)
    return lambda text: next(block for block in blocks if text in block)


@pytest.fixture(scope="session")
def kubernetes(tmp_path_factory):
    with api_server(tmp_path_factory.mktemp("kubernetes")) as server:
        yield server


@pytest.fixture(scope="session")
def by_hand(tmp_path_factory):
    """Where the docs' commands leave their certificates and tokens."""
    return tmp_path_factory.mktemp("by-hand")


@pytest.fixture(scope="session")
def production(kubernetes, checkout, documented, by_hand):
    """The base and the expert template as they are, with Secrets from the docs' commands."""
    levels = [f"pod-security.kubernetes.io/{mode}=restricted" for mode in ("enforce", "warn")]
    kubernetes.kubectl("create", "namespace", "production")
    kubernetes.kubectl("label", "namespace", "production", *levels)
    variables = kubernetes.variables | {"NAMESPACE": "production", "STORE": STORE}
    run(["bash", "-ec", documented("openssl req")], cwd=by_hand, env=variables)
    kubernetes.apply("production", checkout / "k8s/base")
    kubernetes.apply("production", checkout / "k8s/expert")
    return kubernetes.populate("production")


@pytest.fixture(scope="session")
def demo(kubernetes, checkout):
    kubernetes.apply("expert-router-demo", checkout / "k8s/demo")
    return kubernetes.populate("expert-router-demo")


@pytest.fixture(scope="session")
def compose(checkout):
    return json.loads(run(["docker-compose", "config", "--format=json"], cwd=checkout))


@pytest.fixture(scope="session")
def image(tmp_path_factory):
    folder = tmp_path_factory.mktemp("image")
    yield dockerfile.build(folder)
    shutil.rmtree(folder)


@pytest.fixture
def network(tmp_path):
    with Network(tmp_path) as closed:
        yield closed
