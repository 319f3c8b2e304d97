import json
import os
import pty
import subprocess
import sys
from pathlib import Path

import psutil

from router_service.conformance.suite import CHECKS
from tests.support.processes import COMMAND, Process, clean_environment
from tests.support.waiting import wait_until

LEDGER = [sys.executable, Path(__file__).with_name("ledger.py")]
DATA = ["--data", '{"account": 7}']


def check(*arguments, stdin=subprocess.DEVNULL, env=None):
    command = [*COMMAND, "check", *arguments]
    return subprocess.run(command, stdin=stdin, capture_output=True, text=True, env=clean_environment(env))


def verdicts(result):
    return {line["check"]: line["verdict"] for line in json.loads(result.stdout)["checks"]}


def test_an_sdk_expert_passes_once_a_person_agrees_to_call_it(tmp_path):
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"y\n")
    # The settings for a real router must not reach the expert.
    settings = {"EXPERT_ROUTER_TLS_CA": tmp_path / "absent.pem"}
    result = check(*DATA, "--", *LEDGER, tmp_path / "book", stdin=terminal, env=settings)
    os.close(keyboard)
    os.close(terminal)
    assert result.returncode == 0, result
    assert [line.split()[:2] for line in result.stdout.splitlines()[:10]] == [
        ["PASS", name] for name in CHECKS
    ]
    assert "Warning: ledger is not idempotent" in result.stderr
    assert "Call it?" in result.stderr
    assert "7 Book 40 euros for paper" in (tmp_path / "book").read_text()


def test_with_nobody_to_ask_an_expert_that_is_not_idempotent_is_never_called(tmp_path):
    result = check("--json", *DATA, "--", *LEDGER, tmp_path / "book")
    assert not (tmp_path / "book").exists()
    assert "ledger is not idempotent" in result.stderr
    assert "--yes" in result.stdout
    assert result.returncode == 1
    passed = [name for name, verdict in verdicts(result).items() if verdict == "pass"]
    assert passed == ["card", "renewal", "restart", "draining"]


def test_an_expert_that_needs_data_says_how_to_give_it(tmp_path):
    result = check("--yes", "--", *LEDGER, tmp_path / "book")
    assert "SKIP  examples      ledger needs data." in result.stdout
    assert "Fix: Give its examples data with --data." in result.stdout
    assert result.returncode == 1


def test_a_command_that_ends_at_once_has_its_output_shown_as_text():
    result = check("--", sys.executable, "-c", r"raise SystemExit('no \x1b[2Jdatabase')")
    assert "FAIL  card          No heartbeat came. It ended with status 1." in result.stdout
    assert r"| no \x1b[2Jdatabase" in result.stderr
    assert result.returncode == 1


def test_a_command_that_does_not_exist_is_one_line(tmp_path):
    result = check("--", tmp_path / "absent")
    assert result.stderr == f"Error: Cannot run {tmp_path / 'absent'}: No such file or directory.\n"
    assert result.returncode == 1


def test_an_interrupted_check_leaves_no_process_behind(tmp_path):
    started = tmp_path / "started"
    wrapper = ["sh", "-c", 'sleep 120 & echo $! > "$0"; wait', started]
    with Process(tmp_path, [*COMMAND, "check", "--", *wrapper]) as checking:
        grandchild = psutil.Process(int(wait_until(lambda: started.exists() and started.read_text(), 90)))
        assert checking.stop() == 1

    def has_ended():
        try:
            return grandchild.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_until(has_ended)
