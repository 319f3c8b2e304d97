"""Carries out the Dockerfile's instructions, each stage in an empty root folder."""

import json
import os
import re
import shlex
import shutil
from dataclasses import dataclass, field
from pathlib import Path

from tests.deployment.containers import BASE_PATH, Container, run
from tests.support.processes import ROOT

# How this machine reaches its package index and model hub. Its caches stay out.
_NETWORK_VARIABLE = re.compile(r"(PIP|UV|HF|SSL)_(?!.*(CACHE|HOME))\w+|\w+_proxy", re.IGNORECASE)


@dataclass
class Image:
    root: Path
    variables: dict = field(default_factory=lambda: {"PATH": BASE_PATH})
    cwd: str = "/"
    user: int = 0
    entrypoint: list = field(default_factory=list)
    arguments: list = field(default_factory=list)

    def container(self, command=None, arguments=None, variables=None, user=None, **mounts):
        """As in Kubernetes and Compose, a new command drops the image's arguments."""
        arguments = arguments or ([] if command else self.arguments)
        files = {f"/{path.name}": path for path in self.root.iterdir() if any(path.iterdir())}
        return Container(
            [*(command or self.entrypoint), *arguments],
            self.variables | (variables or {}),
            user or self.user,
            self.cwd,
            files | mounts.get("read_only", {}),
            mounts.get("writable", {}),
        )


def build(folder):
    context, stages = _context(folder / "context"), {}
    text = re.sub(r"(?m)^#.*\n|\\\n", "", (ROOT / "Dockerfile").read_text())
    for instruction, _, rest in (line.partition(" ") for line in text.splitlines() if line):
        match instruction, shlex.split(rest):
            case "FROM", [*_, name]:
                image = stages[name] = Image(folder / f"stage-{len(stages)}")
                image.root.mkdir()
            case "ENV", pairs:
                expanded = [pair.replace("$PATH", image.variables["PATH"]) for pair in pairs]
                image.variables |= dict(pair.split("=", 1) for pair in expanded)
            case "WORKDIR", [path]:
                image.cwd = path
                _inside(image, path).mkdir(exist_ok=True)
            case "COPY", [option, source, target] if option.startswith("--from="):
                stage = stages[option.removeprefix("--from=")]
                run(["cp", "--archive", "--link", _inside(stage, source), _inside(image, target)])
            case "COPY", [*sources, target]:
                run(["cp", "--recursive", *(context / source for source in sources), _inside(image, target)])
            case "RUN", _:
                _run(image, rest)
            case "USER", [user]:
                image.user = int(user.partition(":")[0])
            case "ENTRYPOINT", _:
                image.entrypoint = json.loads(rest)
            case "CMD", _:
                image.arguments = json.loads(rest)
            case _:
                raise NotImplementedError(f"{instruction} {rest}")
    return image


def _context(folder):
    everything, *rules = re.findall(r"(?m)^[^#\n].*", (ROOT / ".dockerignore").read_text())
    assert everything == "*"
    ignored = shutil.ignore_patterns(*(rule.removeprefix("**/") for rule in rules if rule[0] != "!"))
    folder.mkdir()
    for path in (rule[1:] for rule in rules if rule[0] == "!"):
        if (ROOT / path).is_dir():
            shutil.copytree(ROOT / path, folder / path, ignore=ignored)
        else:
            shutil.copy(ROOT / path, folder)
    return folder


def _inside(image, path):
    return image.root / os.path.join(image.cwd, path).lstrip("/")


def _run(image, script):
    network = {name: value for name, value in os.environ.items() if _NETWORK_VARIABLE.fullmatch(name)}
    named = [value for value in network.values() if value.startswith("/")]
    files = ["/etc", os.path.realpath("/etc/resolv.conf"), *named]
    _inside(image, "/tmp").mkdir(exist_ok=True)
    step = Container(
        ["sh", "-c", script],
        network | {"HOME": "/root"} | image.variables,
        cwd=image.cwd,
        read_only={path: path for path in files if os.path.exists(path) and not path.startswith("/etc/")},
    )
    run(step.launcher(image.root, writable_root=True))
