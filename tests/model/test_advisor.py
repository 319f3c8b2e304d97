import pytest

from expert_sdk.v1.run_pb2 import Step
from router_service.model.advisor import Advisor
from router_service.model.chat import load_chat_model
from tests.support.openai_server import Reply

RESULTS = [Step(task="Count", text="1. Returns were 1,204."), Step(task="Why", text="Damage rose 4.5%.")]


@pytest.mark.parametrize(
    ("reply", "verdict"),
    [
        ({"passes": True, "reason": "Fine."}, ""),
        ({"passes": False, "reason": "It cites\nnothing."}, "It cites nothing."),
        ({"passes": False}, "The answer does not meet the criterion."),
        ({"passes": "false"}, None),
    ],
)
async def test_the_judge_passes_objects_or_cannot_say(server, advisor, run, reply, verdict):
    server.always("judge", reply)
    assert await advisor.judge(run, "Cites a source", "Explain", "Because.") == verdict


@pytest.mark.parametrize(
    ("choice", "index"), [(1, 0), ("2", 1), (0, None), (3, None), (-1, None), (True, None)]
)
async def test_the_arbiter_picks_an_answer_or_none(server, advisor, run, choice, index):
    server.always("arbitrate", {"choice": choice})
    assert await advisor.arbitrate(run, "Add 2 and 2", ["4", "5"]) == index


@pytest.mark.parametrize(
    ("reply", "is_kept"),
    [
        ("In 2026 returns were 1204, as damage rose 4.5%.", True),
        ("1. Returns: 1,204\n2. Damage: up 4.50%", True),
        ("One cause of the 1,204 returns: damage rose 4.5%.", True),
        ("Returns were 1,240, as damage rose 4.5%.", False),
        ("Returns were 1,204, as damage rose 4.5%, to 80 cases.", False),
        ("Returns were 1,204, as damage rose $4.5.", False),
        ("Returns were 1,204.", False),
        ("", False),
    ],
)
async def test_a_merged_reply_stands_only_with_its_figures_intact(server, advisor, run, reply, is_kept):
    server.always("merge", {"reply": reply})
    assert await advisor.merge(run, "Returns in 2026?", RESULTS, {}) == (reply if is_kept else None)


async def test_a_finished_answer_waits_for_a_silent_model_only_once(server, tracer, run):
    server.always("merge", Reply(hang=True))
    advisor = Advisor(load_chat_model(name="small", url=server.url), tracer, timeout=0.1)
    assert await advisor.merge(run, "Returns in 2026?", RESULTS, {}) is None
    assert run.calls == 1


async def test_what_the_model_cannot_see_whole_it_is_not_asked_about(advisor, run):
    long = "word " * 10_000
    assert await advisor.judge(run, "Is polite", "Write", long) is None
    assert await advisor.arbitrate(run, "Write", [long, long + "!"]) is None
    assert await advisor.merge(run, "Write", [*RESULTS, Step(text=long)], {}) is None
    assert run.calls == 0
