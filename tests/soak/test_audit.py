"""A soak that finds nothing means something only if its audit can find things."""

from types import SimpleNamespace

import pytest
from grpc import StatusCode

from expert_sdk import RouterError
from expert_sdk.answer import Answer, Approval, Step
from tests.soak.approver import Approver
from tests.soak.audit import Audit, internal_failures
from tests.soak.callers import Request


def audit(
    status="completed", step="completed", effects=1, verdict="approved", text="payout #0 r", error=None
):
    """Of one request, whose payout an approver was told that it had approved."""
    approval = Approval(id="a", kind="call", verdict=verdict)
    steps = [Step(id="1", expert="payout", status=step, text=text, approvals=[approval])]
    run = Answer(run_id="run", status=status, text=text, steps=steps, undone=["It."])
    request = Request(0, "plain", "Pay", {}, answers=[] if error else [run], errors=[error] if error else [])
    approver = Approver(None, seed=0)
    approver.runs["run"] = run
    approver.sent["run", "a"], approver.accepted["run", "a"] = {"approved"}, ["approved"]
    entry = dict(expert="payout", key="run/1", ticket=0, receipt="r", history=[], then_failed=False)  # noqa: C408
    return " ".join(Audit([request], approver, [entry] * effects).breaches())


@pytest.mark.parametrize(
    "story",
    [{}, {"status": "failed", "step": "unknown"}, {"status": "failed", "step": "unknown", "effects": 0}],
)
def test_a_true_story_passes(story):
    assert audit(**story) == ""


@pytest.mark.parametrize(
    ("story", "breach"),
    [
        ({"effects": 2}, "happened 2 times"),
        ({"effects": 0}, "the ledger has it 0 times"),
        ({"status": "failed", "step": "skipped"}, "the ledger has it 1 times"),
        ({"status": "failed", "step": "degraded"}, "the ledger has it 1 times"),
        ({"status": "failed"}, "it is failed, with the steps"),
        ({"status": "failed", "step": "skipped", "effects": 0}, "led to nothing"),
        ({"status": "running"}, "still running"),
        ({"verdict": "rejected"}, "with no approval"),
        ({"verdict": ""}, "it records otherwise"),
        ({"text": "payout #7 r"}, "its expert said"),
        ({"error": RouterError(StatusCode.INTERNAL, "Oops.")}, "it got INTERNAL"),
        ({"error": RouterError(StatusCode.UNAVAILABLE, "Nothing was started.")}, "an expert did work"),
    ],
)
def test_a_false_one_is_named(story, breach):
    assert breach in audit(**story)


def test_any_logged_error_but_an_outage_of_the_store_is_a_failure(tmp_path):
    lines = [
        '{"level": "error", "message": "The store is down (gone)."}',
        '{"level": "warning", "message": "An instance was ejected."}',
        '{"level": "error", "message": "A run failed inside the router."}',
        "Traceback (most recent call last):",
    ]
    process = SimpleNamespace(output="\n".join(lines), log=tmp_path)

    first, second = internal_failures(process)

    assert "A run failed" in first and "Traceback" in second
