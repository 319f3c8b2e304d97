"""A real kube-apiserver with etcd, on loopback. There are no controllers and no nodes."""

import json
import os
import secrets
import subprocess
from contextlib import ExitStack, contextmanager

from tests.deployment.containers import run
from tests.support.certificates import Authority
from tests.support.processes import Process, free_port
from tests.support.waiting import wait_until

KINDS = "deployments,services,networkpolicies,poddisruptionbudgets,horizontalpodautoscalers,secrets,pods"


class ApiServer:
    def __init__(self, folder):
        # Its own settings and cache, so that the developer's clusters are out of reach.
        self.variables = os.environ | {"KUBECONFIG": str(folder / "config"), "KUBECACHEDIR": str(folder)}

    def kubectl(self, *arguments, given=None):
        return run(["kubectl", *arguments], env=self.variables, input=given)

    def attempt(self, *arguments, given=None):
        command = ["kubectl", *arguments]
        return subprocess.run(command, env=self.variables, input=given, capture_output=True, text=True)

    def is_ready(self):
        return self.attempt("get", "--raw=/readyz").returncode == 0

    def apply(self, namespace, folder):
        """Pod security only warns about a Deployment, so warnings are errors here."""
        self.kubectl("-n", namespace, "apply", "--warnings-as-errors", "--validate=strict", "-k", folder)

    def populate(self, namespace):
        """Does the controllers' part, a service account and a pod for each Deployment, and reads everything back."""
        self.kubectl("-n", namespace, "create", "serviceaccount", "default")
        pods = [pod_of(deployment) for deployment in self._list(namespace, "deployments")]
        self.kubectl("-n", namespace, "create", "-f", "-", given="".join(map(json.dumps, pods)))
        return Namespace(namespace, self._list(namespace, KINDS))

    def _list(self, namespace, kinds):
        return json.loads(self.kubectl("-n", namespace, "get", kinds, "-o", "json"))["items"]


def pod_of(deployment):
    template = deployment["spec"]["template"]
    metadata = template["metadata"] | {"name": deployment["metadata"]["name"]}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]}


class Namespace:
    """Its objects as the server holds them, with their defaults filled in."""

    def __init__(self, name, objects):
        self.name, self._objects = name, objects
        self.pods = self.all("Pod")
        self.router = self.pods["expert-router"]
        self.experts = [
            pod
            for pod in self.pods.values()
            if pod["metadata"]["labels"]["app.kubernetes.io/name"] == "expert"
        ]

    def all(self, kind):
        return {each["metadata"]["name"]: each for each in self._objects if each["kind"] == kind}


@contextmanager
def api_server(folder):
    tls = Authority(folder).issue("server")
    token, port = secrets.token_hex(), free_port()
    (folder / "tokens.csv").write_text(f"{token},test,test,system:masters\n")
    config = {
        "clusters": [
            {
                "name": "test",
                "cluster": {"server": f"https://127.0.0.1:{port}", "certificate-authority": str(tls.ca)},
            }
        ],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }
    (folder / "config").write_text(json.dumps(config))
    clients, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    etcd = [
        "etcd",
        f"--listen-client-urls={clients}",
        f"--advertise-client-urls={clients}",
        f"--listen-peer-urls={peers}",
        f"--initial-advertise-peer-urls={peers}",
        f"--initial-cluster=default={peers}",
    ]
    kube_apiserver = [
        "kube-apiserver",
        f"--etcd-servers={clients}",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        f"--secure-port={port}",
        f"--tls-cert-file={tls.cert}",
        f"--tls-private-key-file={tls.key}",
        "--token-auth-file=tokens.csv",
        "--authorization-mode=RBAC",
        "--service-cluster-ip-range=10.96.0.0/24",
        "--service-account-issuer=test",
        f"--service-account-key-file={tls.cert}",
        f"--service-account-signing-key-file={tls.key}",
    ]
    with ExitStack() as stack:
        stack.callback(Process(folder, etcd).kill)
        process = Process(folder, kube_apiserver)
        stack.callback(process.kill)
        process.wait_for("Serving securely", 180)
        server = ApiServer(folder)
        wait_until(server.is_ready, 180)
        yield server
