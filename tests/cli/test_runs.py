"""The runs, approve and reject commands."""

import json
import re
import shlex

from tests.cli.commands import ask_until
from tests.support.waiting import wait_until


def paused_run(cli):
    return cli.json("ask", "Send 40 to account 7", "--expert=payout", status=3)["run_id"]


def detached_run(cli, gate):
    return cli(*ask_until(gate), "--detach").stdout.strip()


def test_runs_are_listed_and_filtered(cli):
    run = cli.json("ask", "hello", "--expert=poet", "--tier=medium")["run_id"]
    wait_until(lambda: run in cli("runs", "--expert=poet", "--tier=medium", "--since=1h").stdout)
    assert cli.json("runs", "list", "--status=completed", "--limit=1")[0]["run_id"] == run
    assert run not in cli("runs", "--status=failed").stdout
    assert cli.json("runs", "--before=2020-01-01") == []


def test_a_run_is_shown_attempt_by_attempt(cli):
    run = cli.json("ask", "hello", "--expert=flaky", "--record")["run_id"]
    shown = cli("runs", "show", run).stdout
    assert re.search(r"try 1 +flaky .*: error in .*\n +try 2 +flaky .*: ok in", shown)
    assert re.search(r"answer +The real answer", shown)
    assert "nothing" in cli.error("runs", "show", "nothing")


def test_a_replay_shows_what_has_changed(cli):
    text = "Is it raining on the allotment?"
    run = cli.json("ask", text, "--record")["run_id"]
    assert re.search(r"today +weather \(the same\)", cli("runs", "replay", run).stdout)
    lesson = cli.json("teach", "gardener", text)
    assert re.search(r"then +weather .*\ntoday +gardener \(changed\)", cli("runs", "replay", run).stdout)
    cli("teach", "--remove", lesson["id"])


def test_a_detached_run_is_watched_to_its_end(cli, tmp_path):
    with cli.start("runs", "watch", detached_run(cli, tmp_path / "gate")) as watching:
        assert any(b"running" in line for line in watching.stderr)
        (tmp_path / "gate").touch()
        assert watching.communicate()[0] == b"Sunny, then showers."
    assert watching.returncode == 0


def test_a_run_is_cancelled(cli, tmp_path):
    run = detached_run(cli, tmp_path / "never")
    assert cli("runs", "cancel", run).stdout == f"Run {run} is cancelled.\n"
    assert json.loads(cli("runs", "watch", run, "--json", status=3).stdout)["status"] == "cancelled"


def test_the_commands_that_a_paused_ask_suggests_work(cli):
    advice = cli("ask", "Send 40 to account 7", "--expert=payout", status=3).stderr
    show, approve, _ = (shlex.split(line) for line in re.findall("expert-router (.*)", advice))
    assert re.search(r'input +\{.*"text": "Send 40 to account 7"', cli(*show).stdout, re.DOTALL)
    done = cli(*approve, "--comment=Checked")
    assert done.stdout == "Paid: Send 40 to account 7"
    assert re.search(r"approved .*operator-one.*\(Checked\)", done.stderr)
    assert "already approved" in cli.error(*approve)


def test_a_rejected_run_does_nothing(cli):
    answer = cli.json("reject", paused_run(cli), "--person=auditor")
    [step] = answer["steps"]
    assert (answer["status"], step["attempts"]) == ("cancelled", [])
    assert step["approvals"][0]["verdict"] == "rejected"
    assert "auditor" in step["approvals"][0]["decided_by"]


def test_approving_without_waiting(cli):
    run = paused_run(cli)
    assert cli("approve", run, "--no-wait").stdout == ""
    assert cli("runs", "watch", run).stdout == "Paid: Send 40 to account 7"


def test_approve_returns_at_the_next_pause(cli, tmp_path):
    plan = tmp_path / "plan.json"
    plan.write_text(json.dumps([{"expert": "payout"}, {"expert": "payout", "task": "Again", "after": ["1"]}]))
    run = cli.json("ask", "Once", f"--plan={plan}", status=3)["run_id"]
    first, second = cli.json("approve", run, status=3)["steps"]
    assert (first["status"], second["status"]) == ("completed", "awaiting_approval")
    assert "approval_id" in cli.error("approve", run)
    assert "Paid: Again" in cli("approve", run, "--approval", second["approvals"][0]["id"]).stdout
