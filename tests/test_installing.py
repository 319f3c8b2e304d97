"""What a new user does: install without the checkout's environment, and run the README's code."""

import re
import subprocess
import sys

import pytest

from expert_sdk import Client
from tests.support.processes import ROOT, Process, clean_environment
from tests.support.waiting import wait_until

EXPERT, CALLER = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
UV = [sys.executable, "-m", "uv", "--quiet"]
REQUEST = "I was billed two times this month"


def run(*command, cwd, env=None):
    ended = subprocess.run(
        command, cwd=cwd, env=clean_environment(env), capture_output=True, text=True, timeout=600
    )
    assert ended.returncode == 0, ended.stderr
    return ended.stdout


def install(folder, requirement):
    run(*UV, "venv", "--python", sys.executable, folder, cwd=folder.parent)
    run(*UV, "pip", "install", "--python", folder / "bin" / "python", requirement, cwd=folder.parent)
    return folder / "bin" / "python"


def wheel_of(source, folder):
    run(*UV, "build", "--wheel", "--out-dir", folder, source, cwd=folder.parent)
    [wheel] = folder.glob("*.whl")
    return wheel


def follow_the_readme(folder, command, python):
    (folder / "billing.py").write_text(EXPERT)
    with Process(folder, [*command, "serve", "--listen", "127.0.0.1:0"]) as router:
        address = router.wait_for("Expert Router is listening on")
        variables = {"EXPERT_ROUTER_ADDRESS": address}
        with Process(folder, [python, "billing.py"], variables):
            with Client(address) as client:
                wait_until(lambda: client.explain(REQUEST).steps)
            printed = run(python, "-c", CALLER.replace("localhost:50051", address), cwd=folder)
            asked = run(*command, "ask", REQUEST, cwd=folder, env=variables)
    assert printed.startswith(f"Opened a case for: {REQUEST} completed ")
    assert asked.strip() == f"Opened a case for: {REQUEST}"


def test_the_readmes_expert_answers_the_readmes_caller(tmp_path):
    follow_the_readme(tmp_path, [sys.executable, "-m", "router_service"], sys.executable)


@pytest.mark.full
@pytest.mark.timeout(900)
def test_the_router_from_its_wheel_serves_an_expert_on_the_light_wheel(tmp_path):
    whole = install(tmp_path / "whole", wheel_of(ROOT, tmp_path / "whole-wheel"))
    light = install(tmp_path / "light", wheel_of(ROOT / "expert_sdk", tmp_path / "light-wheel"))

    follow_the_readme(tmp_path, [whole.with_name("expert-router")], light)

    installed = run(*UV[:-1], "pip", "freeze", "--python", light, cwd=tmp_path)
    assert "grpcio" in installed and not re.search("langgraph|numpy|onnx", installed)


@pytest.mark.full
@pytest.mark.timeout(900)
def test_an_install_from_a_git_url_works(tmp_path):
    python = install(tmp_path / "environment", f"git+{ROOT.as_uri()}")
    follow_the_readme(tmp_path, [python.with_name("expert-router")], python)
