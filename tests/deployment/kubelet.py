"""Stands in for a kubelet: turns a pod into a container, and makes its probes."""

import base64
import sys
from pathlib import Path

from tests.deployment.containers import run


def container_of(pod):
    [container] = pod["spec"]["containers"]
    return container


def port_number(pod, port):
    """Fails unless the pod declares it."""
    [found] = [each for each in container_of(pod)["ports"] if port in (each["name"], each["containerPort"])]
    return found["containerPort"]


def variables_of(namespace, pod, address):
    variables = {}
    for source in container_of(pod).get("envFrom", []):
        variables |= secret_of(namespace, source["secretRef"]["name"])
    for variable in container_of(pod)["env"]:
        match variable:
            case {"valueFrom": {"secretKeyRef": {"name": name, "key": key}}}:
                variables[variable["name"]] = secret_of(namespace, name)[key]
            case {"valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}:
                variables[variable["name"]] = address
            case _:
                variables[variable["name"]] = variable["value"]
    return variables


def secret_of(namespace, name):
    data = namespace.all("Secret")[name]["data"]
    return {key: base64.b64decode(value).decode() for key, value in data.items()}


class Pod:
    def __init__(self, network, image, namespace, pod):
        self._network, self._pod = network, pod
        self.address = network.new_address()
        spec, mounts = container_of(pod), {"read_only": {}, "writable": {}}
        volumes = {volume["name"]: volume for volume in pod["spec"]["volumes"]}
        for mount in spec["volumeMounts"]:
            folder, secret = network.new_folder(), volumes[mount["name"]].get("secret")
            for key, text in secret_of(namespace, secret["secretName"]).items() if secret else ():
                (folder / key).write_text(text)
            mounts["read_only" if secret else "writable"][mount["mountPath"]] = folder
        self.container = image.container(
            spec.get("command"),
            spec.get("args"),
            variables_of(namespace, pod, self.address),
            pod["spec"]["securityContext"]["runAsUser"],
            **mounts,
        )

    def passes(self, kind):
        return passes(self._network, self._pod, self.address, kind)


def passes(network, pod, address, kind):
    probe = container_of(pod)[f"{kind}Probe"]
    [method] = probe.keys() & {"grpc", "tcpSocket", "httpGet"}
    place = [address, port_number(pod, probe[method]["port"]), probe[method].get("path", "")]
    answer = run([*network.inside, sys.executable, Path(__file__).with_name("probe.py"), method, *place])
    return answer.strip() == "True"


def on_own_address(container, address):
    """All pods here share one network namespace, so two cannot listen on the same port of every address."""
    variables = {
        name: value.replace("0.0.0.0:", f"{address}:") for name, value in container.variables.items()
    }
    return container.running(**variables)
