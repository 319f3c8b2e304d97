import asyncio
import sys
from pathlib import Path

import pytest

from router_service.conformance.suite import CHECKS, Options, check_expert

HANDMADE = Path(__file__).with_name("handmade.py")
# The flaws, the one line that must fail, and words that it must hold.
BROKEN = {
    "bad_name": ("card", "name must be 1 to 64 letters"),
    "claims_tls": ("examples", "Nothing takes TLS"),
    "fails_its_example": ("examples", "'Count these four words', counter failed with INTERNAL"),
    "wrong_data": ("schema", "At /words"),
    "slower_than_declared": ("latency", "declares 10 ms"),
    "slow ignores_deadline": ("deadline", "its work went on"),
    "slow ignores_cancellation": ("cancellation", "its work went on"),
    "slow crashes_at_cancellation": ("cancellation", "the next one failed"),
    "no_secret": ("secret", "with no secret"),
    "any_secret": ("secret", "with a wrong secret"),
    "beats_late": ("renewal", "No heartbeat came"),
    "new_id_each_beat": ("renewal", "differ in instance_id"),
    "gives_up": ("restart", "did not come back"),
    "no_draining": ("draining", "no heartbeat with draining"),
    "slow cuts_calls_off": ("draining", "cut off a running call"),
}


async def refuse(cards):
    return False


@pytest.fixture(scope="module")
def reports():
    """Side by side, as a check spends its time waiting."""
    cases = [*BROKEN, "slow", "no_trailer"]

    async def check_all():
        return await asyncio.gather(
            *(check_expert([sys.executable, HANDMADE, *flaws.split()], Options(refuse)) for flaws in cases)
        )

    return dict(zip(cases, asyncio.run(check_all()), strict=True))


def test_an_expert_written_from_the_contract_passes_every_line(reports):
    lines = {line.check: line for line in reports["slow"].lines}
    assert [(name, line.verdict) for name, line in lines.items()] == [(name, "pass") for name in CHECKS], (
        lines
    )
    assert "gave back the room" in lines["deadline"].detail
    assert "gave back the room" in lines["cancellation"].detail
    assert "finished a running call" in lines["draining"].detail


@pytest.mark.parametrize("flaws", BROKEN)
def test_a_flaw_fails_its_own_line_and_no_other(reports, flaws):
    report, (check, words) = reports[flaws], BROKEN[flaws]
    failed = [line for line in report.lines if line.verdict == "fail"]
    assert [line.check for line in failed] == [check], report.lines
    assert words in failed[0].detail
    assert failed[0].fix
    assert not report.passed
    assert tuple(line.check for line in report.lines) == CHECKS


def test_a_refusal_without_its_trailer_is_only_a_warning(reports):
    report = reports["no_trailer"]
    assert [line.check for line in report.lines if line.verdict == "warn"] == ["secret"]
    assert report.passed


def test_the_experts_own_log_is_kept(reports):
    assert "out of abacuses" in reports["fails_its_example"].output
