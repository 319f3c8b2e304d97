import pytest

from expert_sdk import Declined, Need, Result
from router_service.supervisor.graph import Supervisor
from tests.supervisor.scenes import AMBIGUOUS, CHAIN, REFUND, Script, declines, look_alikes, says, start, step
from tests.support.cluster import card, echo


@pytest.fixture
def supervised(monkeypatch):
    """The ids of the runs that have entered the graph."""
    entered, supervise = [], Supervisor.supervise

    async def noting(self, run):
        entered.append(run.id)
        await supervise(self, run)

    monkeypatch.setattr(Supervisor, "supervise", noting)
    return entered


async def test_the_router_picks_the_lowest_tier_that_does_the_whole_job(cluster, supervised):
    router = await start(
        cluster,
        card(echo, "billing"),
        card(echo, "translate", latency_ms=3_000),
        card(echo, "weather", latency_ms=9_000),
        card(echo, "writer"),
    )
    tiers = {
        REFUND: "low",
        "Translate hello into French": "medium",
        "Will it rain tomorrow?": "high",
        "Refund invoice 1042, then write a post about it": "high",
    }
    for text, tier in tiers.items():
        answer = await router.client.ask(text)
        assert (answer.status, answer.tier, answer.run_id in supervised) == ("completed", tier, tier != "low")


async def test_an_unsure_match_stays_in_the_low_tier_when_there_is_no_model_to_ask(cluster):
    router = await start(cluster, *look_alikes(echo))

    answer = await router.client.ask(AMBIGUOUS)

    assert (answer.tier, answer.route_reason, len(answer.steps)) == ("low", "unsure_match", 1)


async def test_an_unsure_match_moves_up_to_try_the_runner_up_when_it_is_declined(cluster):
    calls = []

    async def second_takes_it(task):
        calls.append(task)
        if len(calls) == 1:
            raise Declined
        return "Done."

    router = await start(cluster, *look_alikes(second_takes_it))

    answer = await router.client.ask(AMBIGUOUS)

    assert (answer.tier, answer.route_reason, answer.text) == ("medium", "backtrack", "Done.")


async def test_a_named_tier_is_kept_and_low_never_enters_the_graph(cluster, supervised):
    router = await start(cluster, card(echo, "billing", latency_ms=9_000))

    for tier in ("low", "medium", "high"):
        answer = await router.client.ask(REFUND, tier=tier)
        assert (answer.text, answer.tier, answer.run_id in supervised) == (
            f"did: {REFUND}",
            tier,
            tier != "low",
        )


@pytest.mark.parametrize("tier", ["low", "medium"])
async def test_work_beyond_a_named_tier_is_named_and_not_done(cluster, supervised, tier):
    writer = Script("post")
    hinting = Result("refunded", needs=[Need("Write to them", "writer")])
    router = await start(cluster, card(echo, "weather"), writer.card("writer"), says(hinting, "billing"))
    plan = [step("later", "writer", "first"), step("first", "weather")]

    for text, options in [(CHAIN, {}), (REFUND, {}), ("Do both", {"plan": plan})]:
        answer = await router.client.ask(text, tier=tier, **options)
        assert (answer.status, answer.tier, len(answer.steps)) == ("partial", tier, 1)
        assert f"It needs writer too, and the {tier} tier calls one expert." in answer.text

    assert not writer.tasks and bool(supervised) == (tier == "medium")


async def test_medium_backtracks_and_low_does_not(cluster):
    router = await start(cluster, declines("billing"), says("chatted", "chat", fallback=True))

    low, medium = [await router.client.ask(REFUND, tier=tier) for tier in ("low", "medium")]

    assert (low.status, medium.text) == ("out_of_scope", "chatted")


async def test_approval_holds_in_every_tier(cluster):
    billing = Script("refunded")
    router = await start(
        cluster,
        billing.card("guarded", "billing", requires_approval=True),
        billing.card("dear", "billing", cost_level=5),
    )

    for tier in ("low", "medium", "high", None):
        answer = await router.client.ask(REFUND, tier=tier)
        assert (answer.status, answer.tier, billing.tasks) == ("awaiting_approval", tier or "medium", [])
