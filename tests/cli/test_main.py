import re
import socket
from importlib.metadata import version
from pathlib import Path

import pytest
from typer.testing import CliRunner

from router_service.cli.main import app
from tests.cli.commands import Cli

COMMANDS = "serve dev ask explain experts teach runs approve reject rollout eval check".split()  # noqa: SIM905
MANUAL = (Path(__file__).parents[2] / "docs/commands.md").read_text(encoding="utf-8")


@pytest.fixture
def routerless():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield Cli(f"127.0.0.1:{reserved.getsockname()[1]}")


def test_version(routerless):
    assert routerless("--version").stdout == f"expert-router {version('expert-router')}\n"


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help_and_is_in_the_manual(command):
    assert re.search(rf"^  {command} ", CliRunner().invoke(app, ["--help"]).output, re.MULTILINE)
    assert CliRunner().invoke(app, [command, "--help"]).exit_code == 0
    assert f"expert-router {command}" in MANUAL


def test_a_mistyped_command_gets_a_suggestion(routerless):
    assert "'explain'" in routerless("explian", status=2).stderr


@pytest.mark.parametrize("arguments", [["ask", "hello"], ["experts"], ["runs", "watch", "1"]])
def test_an_unreachable_router_gets_one_line(routerless, arguments):
    assert f"Cannot reach the router at {routerless.address}" in routerless.error(*arguments)


@pytest.mark.parametrize(
    "arguments",
    [
        ["teach"],
        ["teach", "weather"],
        ["teach", "weather", "hello", "--list"],
        ["rollout", "--promote"],
        ["rollout", "weather", "--promote", "--percent=0"],
        ["runs", "--since=soon"],
        ["ask", "hello", "--tier=top"],
        # The option must not be dropped in silence, which would switch off another router's expert.
        ["experts", "--router=localhost:1", "off", "weather"],
    ],
)
def test_a_mistake_in_the_arguments_is_caught_before_any_call(routerless, arguments):
    assert "Error:" in routerless(*arguments, status=2).stderr
