import json
import subprocess
import sys

import pytest

CARDS = [
    {
        "name": "clerk",
        "capability": "billing",
        "description": "Invoices.",
        "examples": ["Refund invoice 1042"],
    },
    {"name": "weather", "description": "Weather forecasts.", "examples": ["What's the weather in Lyon?"]},
]
CASES = [
    {"text": "refund invoice 7", "experts": ["clerk"], "tag": "plain"},
    {"text": "what's the weather in Quito", "experts": ["billing"], "tag": "plain"},
    {
        "text": "yes",
        "experts": ["weather"],
        "history": [{"text": "rain?", "expert": "weather", "answer": "Here?"}],
    },
    {"text": "refund invoice 7, then check the weather", "experts": ["weather", "billing"]},
    {"text": "teach me to juggle", "experts": []},
]


@pytest.fixture
def run(tmp_path):
    def run(*options, cards=CARDS, cases=CASES):
        (tmp_path / "experts.json").write_text(json.dumps(cards))
        (tmp_path / "cases.jsonl").write_text("\n".join(map(json.dumps, cases)))
        command = ["eval", "--experts", "experts.json", "cases.jsonl", "--encoder", "none", *options]
        return subprocess.run(
            [sys.executable, "-m", "router_service", *command], cwd=tmp_path, capture_output=True, text=True
        )

    return run


def test_scores_confusions_and_predictions(run, tmp_path):
    report = json.loads(run("--json", "--predictions", "out.jsonl").stdout)
    assert report["overall"] == {
        "cases": 5,
        "accuracy": 80,
        "top_1": pytest.approx(200 / 3),
        "exact": 75,
        "declined": 100,
    }
    assert report["tags"]["plain"]["accuracy"] == 50
    assert [(each["expected"], each["routed"], each["line"]) for each in report["confusions"]] == [
        (["billing"], ["weather"], 2)
    ]
    predictions = [json.loads(line) for line in (tmp_path / "out.jsonl").read_text().splitlines()]
    assert [each["experts"] for each in predictions] == [
        ["clerk"],
        ["weather"],
        ["weather"],
        ["clerk", "weather"],
        [],
    ]
    assert all(each["best"] for each in predictions)


@pytest.mark.parametrize(("minimum", "status"), [("80", 0), ("0.81", 1)])
def test_a_minimum_accuracy_fails_the_run(run, minimum, status):
    result = run("--min-accuracy", minimum)
    assert result.returncode == status
    assert "80.0%" in result.stdout
    assert ("below the minimum of 81%" in result.stderr) == bool(status)


def test_a_declined_case_counts_as_the_fallback_experts(run):
    cards = [*CARDS, {"name": "triage", "description": "The rest.", "fallback": True}]
    cases = [{"text": "teach me to juggle", "experts": label} for label in ([], ["triage"])]
    assert json.loads(run("--json", cards=cards, cases=cases).stdout)["overall"]["accuracy"] == 100


def test_a_label_that_names_no_expert_is_pointed_out_and_text_stays_text(run):
    result = run(cases=[{"text": "refund invoice \x1b[2J", "experts": ["biling"]}])
    assert "line 1: 'biling' names no expert" in result.stderr
    assert "refund invoice" in result.stdout and "\x1b" not in result.stdout


def test_predictions_never_overwrite_the_cases(run):
    result = run("--predictions", "cases.jsonl")
    assert (result.returncode, result.stderr) == (1, "Error: --predictions would overwrite cases.jsonl.\n")
