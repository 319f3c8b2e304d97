import json
import re
import signal

import pytest

from tests.cli.commands import ask_until
from tests.support.certificates import Authority
from tests.support.waiting import wait_until

ERASE = "\x1b[J"
HOSTILE = "\x1b]0;title\x07[bold]粗体[/bold]\r\n\x9b2J end "


def test_the_answer_goes_to_stdout_and_its_route_to_stderr(cli):
    done = cli.piped("ask", "Will it rain in Lisbon tomorrow?")
    assert done.stdout == "Sunny, then showers."
    assert re.search(r"status +completed \(low tier", done.stderr)
    assert re.search(r"step 1 +weather: completed in", done.stderr)
    assert re.search(r"trace +[0-9a-f]{32}", done.stderr)


@pytest.mark.parametrize("options", [["--stream"], []])
def test_text_arrives_before_the_expert_has_finished(cli, tmp_path, options):
    gate = tmp_path / "gate"
    with cli.start(*ask_until(gate), *options) as asking:
        assert asking.stdout.read(7) == b"Sunny, "
        gate.touch()
        assert asking.communicate()[0] == b"then showers."


def test_ctrl_c_cancels_the_run(cli, tmp_path):
    with cli.start(*ask_until(tmp_path / "never"), "--stream") as asking:
        asking.stdout.read(7)
        asking.send_signal(signal.SIGINT)
        assert b"Traceback" not in asking.communicate()[1]
    assert asking.returncode == 130
    wait_until(lambda: cli.json("runs", "--status=cancelled", "--expert=weather"))


def test_a_pipe_and_a_file_get_the_answer_byte_for_byte(cli, tmp_path):
    assert cli.piped("ask", HOSTILE, "--expert=echo").stdout == HOSTILE
    with (tmp_path / "answer").open("wb") as file:
        cli.start("ask", HOSTILE, "--expert=echo", stdout=file).communicate()
    assert (tmp_path / "answer").read_bytes() == HOSTILE.encode()


def test_an_answer_with_data_and_no_text_is_printed_as_json(cli):
    assert json.loads(cli("ask", "hello", "--expert=stock").stdout) == {"lamps": 4}


def test_output_that_cannot_be_written_gets_one_line(cli):
    with (
        open(__file__, "rb") as read_only,
        cli.start("ask", "hi", "--expert=echo", stdout=read_only) as asking,
    ):
        [line] = asking.communicate()[1].decode().splitlines()
    assert line.startswith("Error: ")
    assert asking.returncode == 1


def test_a_failed_tls_handshake_gets_one_line(cli, tmp_path, monkeypatch):
    monkeypatch.setitem(cli.env, "EXPERT_ROUTER_TLS_CA", str(Authority(tmp_path).path))
    [line] = cli.piped("ask", "hello", status=1).stderr.splitlines()
    assert "agree on TLS" in line


def test_a_mistake_in_a_plan_is_named_with_its_place(cli, tmp_path):
    (tmp_path / "plan.json").write_text('[{"expert": "poet"}, {"expert": "echo", "after": [1]}]')
    assert "plan[1].after must be a list of texts" in cli.error("ask", "hi", f"--plan={tmp_path}/plan.json")


def test_a_terminal_gets_no_control_characters(cli):
    shown = cli.in_terminal("ask", HOSTILE, "--expert=echo")
    assert shown == "\\x1b]0;title\\x07[bold]粗体[/bold]\n\\x9b2J end \n"


def test_json_is_exact_and_yet_safe_for_a_terminal(cli):
    printed = cli("ask", HOSTILE, "--expert=echo", "--json").stdout
    assert json.loads(printed)["text"] == HOSTILE
    assert printed.replace("\n", "").isprintable()


def test_a_retry_leaves_no_trace_in_a_pipe(cli):
    assert cli.piped("ask", "hello", "--expert=flaky").stdout == "The real answer"


def test_a_retry_is_erased_from_a_terminal(cli):
    assert (
        cli.in_terminal("ask", "hello", "--expert=flaky") == f"A false\nstart\r\x1b[A{ERASE}The real answer\n"
    )


def test_forced_streaming_says_when_text_is_void(cli):
    done = cli("ask", "hello", "--expert=flaky", "--stream")
    assert done.stdout == "A false\nstart\nThe real answer"
    assert "void" in done.stderr


@pytest.mark.parametrize("after", [[], ["1"]], ids=["parallel", "chain"])
def test_several_steps_are_neither_mixed_nor_doubled(cli, tmp_path, after):
    plan = tmp_path / "plan.json"
    plan.write_text(json.dumps([{"expert": "poet"}, {"expert": "weather", "after": after}]), "utf-8-sig")
    expected = "Roses are red.\n\nSunny, then showers."
    assert cli.piped("ask", "both", f"--plan={plan}").stdout == expected
    assert cli.in_terminal("ask", "both", f"--plan={plan}").rpartition(ERASE)[2] == expected + "\n"


def test_options_reach_the_expert(cli):
    options = ["--expert=echo", "--tier=medium", "--user=u7", "-c", "options", '--data={"n": 3}']
    cli("ask", "first", *options)
    answer = cli.json("ask", "-", *options, stdin="\ufeff第二\r\n".encode())
    assert (answer["text"], answer["status"], answer["tier"]) == ("第二", "completed", "medium")
    assert answer["data"] == {"data": {"n": 3}, "user": "u7", "turns": 1}
    assert answer["steps"][0]["attempts"][0]["duration"] > 0


def test_a_request_id_makes_a_repeat_the_same_run(cli):
    first, second = (cli.json("ask", "once", "--expert=echo", "--request-id=r1") for _ in range(2))
    assert first["run_id"] == second["run_id"]


def test_what_is_not_completed_exits_with_3(cli):
    assert "out_of_scope" in cli("ask", "Who won the chess championship in 1972?", status=3).stderr
    assert cli.json("ask", "hello", "--expert=echo", "--max-cost=0", status=3)["undone"]


@pytest.mark.parametrize(
    ("arguments", "stdin", "cause"),
    [
        ([""], b"", "text"),
        (["hello", "--expert=nobody"], b"", "nobody"),
        (["hello", "--data={"], b"", "--data is not valid JSON"),
        (["hello", "--plan=missing.json"], b"", "Cannot read the plan"),
        (["hello", "--router=http://x"], b"", "HOST:PORT"),
        ([b"caf\xe9"], b"", "UTF-8"),
        (["-"], b"caf\xe9", "UTF-8"),
        pytest.param(["-"], b"a" * 300_000, "262,144", id="too-long"),
    ],
)
def test_bad_input_gets_one_line(cli, arguments, stdin, cause):
    assert cause in cli.error("ask", *arguments, stdin=stdin)


def test_asking_loads_nothing_of_the_server(cli, monkeypatch):
    monkeypatch.setitem(cli.env, "PYTHONPROFILEIMPORTTIME", "1")
    loaded = set(re.findall(r"\| +(\w+)", cli.piped("ask", "hello", "--expert=echo").stderr))
    assert "grpc" in loaded
    assert not {"numpy", "sqlalchemy", "langgraph", "rich", "onnxruntime"} & loaded
