import signal
import socket
from pathlib import Path

import psutil
import pytest

from tests.cli.commands import Cli, Dev, ask_until
from tests.support.waiting import wait_until

SCRIPTED = Path(__file__).with_name("scripted_experts.py")
LIGHT = {"EXPERT_ROUTER_ENCODER": "none"}
GREETER = """
import os
from expert_sdk import expert, serve
print("my id is", os.getpid())
serve(expert(lambda task: "Hello.", name="greeter", description="Says hello."))
"""


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "greeter.py").write_text(GREETER)
    (tmp_path / "library.py").write_text("print('A library was run.')  # serve() is only mentioned")
    return tmp_path


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_ctrl_c_lets_a_call_finish_and_leaves_nothing_behind(tmp_path):
    home, gate = tmp_path / "home", tmp_path / "gate"
    home.mkdir()
    with Dev(SCRIPTED, cwd=home, TMPDIR=str(home)) as dev:
        children = psutil.Process(dev.process.pid).children()
        with Cli(dev.address).start(*ask_until(gate), "--stream") as asking:
            asking.stdout.read(7)
            dev.process.send_signal(signal.SIGINT)
            dev.wait_for("Stopping")
            gate.touch()
            assert asking.communicate()[0] == b"then showers."
        assert dev.wait() == 0
    assert len(children) == 2
    assert all(map(is_gone, children))
    assert list(home.iterdir()) == []


def test_a_folder_runs_its_experts_and_those_that_die_are_reported(folder):
    (folder / "broken.py").write_text("serve(")
    with Dev(folder, **LIGHT) as dev:
        assert "SyntaxError" in dev.output
        assert "broken exited with status 1" in dev.output
        assert "Registered: greeter (1 of the files did not start)" in dev.output
        assert "A library was run" not in dev.output
        psutil.Process(int(dev.wait_for(r"greeter +\| my id is (\d+)")[1])).kill()
        dev.wait_for("greeter was ended by signal 9")
        assert Cli(dev.address).json("experts")[0]["name"] == "greeter"
    assert dev.process.returncode == 0


@pytest.mark.skipif(not psutil.LINUX, reason="Only Linux tells a process that its parent has died.")
def test_its_processes_stop_even_when_it_is_killed(folder):
    with Dev(folder, TMPDIR=str(folder), **LIGHT) as dev:
        children = psutil.Process(dev.process.pid).children()
        dev.process.kill()
    assert len(children) == 2
    wait_until(lambda: all(map(is_gone, children)))


def test_a_taken_port_ends_it_with_the_cause(folder):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        dev = Dev(folder, f"--listen={address}", **LIGHT)
        assert dev.wait() == 1
    assert address in dev.output
    assert "Traceback" not in dev.output


@pytest.mark.parametrize(("name", "cause"), [("missing.py", "no file or folder"), ("", "calls serve()")])
def test_nothing_to_run_gets_one_line(tmp_path, name, cause):
    dev = Dev(tmp_path / name)
    assert dev.wait() == 1
    [line] = dev.output.splitlines()
    assert cause in line
