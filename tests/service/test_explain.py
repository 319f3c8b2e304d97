import re

from expert_sdk import Result, Turn
from expert_sdk.v1.admin_pb2 import UpdateExpertRequest
from tests.supervisor.scenes import CHAIN, NONSENSE, REFUND, Script, says, serve, start
from tests.support.cluster import card, echo
from tests.support.openai_server import OpenAIServer
from tests.support.waiting import eventually


async def test_explain_says_what_ask_then_does_and_calls_nobody(cluster):
    anybody = Script("done")
    router = await start(cluster, *(anybody.card(name) for name in ("billing", "weather", "writer")))

    def outline(seen):
        steps = [(step.expert, step.task, list(step.after)) for step in seen.steps]
        return seen.tier, seen.route_reason, seen.route_detail, steps, list(seen.undone)

    requests = [
        (REFUND, {}),
        (CHAIN, {}),
        (CHAIN, {"tier": "low"}),
        (NONSENSE, {}),
        (CHAIN, {"expert": "billing"}),
        (CHAIN, {"budget": 1}),
        (CHAIN, {"max_cost": 0.0015}),
        (CHAIN, {"max_cost": 0, "serial": True}),
        (REFUND, {"critical": True}),
        (REFUND, {"plan": [{"expert": "billing", "task": f"Refund {n}"} for n in range(10)]}),
    ]
    explained = [await router.client.explain(text, **options) for text, options in requests]
    assert not anybody.tasks

    for explanation, (text, options) in zip(explained, requests, strict=True):
        assert outline(explanation) == outline(await router.client.ask(text, **options))


async def test_explain_names_what_an_expert_that_is_down_would_leave_undone(cluster):
    router = await start(cluster, card(echo, "writer"))
    await (await serve(cluster, router, card(echo, "weather"))).stop()

    explanation = await router.client.explain(CHAIN)

    assert [step.problem_code for step in explanation.steps] == ["unavailable", "dependency"]
    assert explanation.undone == (await router.client.ask(CHAIN)).undone


async def test_explain_asks_no_language_model(cluster):
    async with OpenAIServer() as model:
        router = await start(cluster, card(echo, "billing"), model="test", model_url=model.url)

        explanation = await router.client.explain(REFUND, tier="high")

        assert (explanation.steps[0].expert, model.requests) == ("billing", [])


async def test_each_candidate_says_why_it_won_or_lost(cluster):
    router = await start(
        cluster,
        card(echo, "winner", "billing", cost_level=2, requires_approval=True),
        card(echo, "dearer", "billing", cost_level=3),
        card(echo, "dearest", "billing", cost_level=5),
        card(echo, "slow", "billing", latency_ms=4_000),
        card(echo, "off", "billing"),
    )
    await (await serve(cluster, router, card(echo, "gone", "billing"))).stop()
    await router.admin.UpdateExpert(UpdateExpertRequest(name="off", enabled=False))
    await eventually(lambda: not router.parts.registry.snapshot.experts["off"][0].enabled)

    explanation = await router.client.explain(REFUND, max_cost=0.05)

    assert {each.expert: each.note for each in explanation.candidates} == {
        "winner": "The lowest expected cost among those fast enough for the tier. It needs approval.",
        "dearer": "Expected cost 0.01, against 0.003.",
        "dearest": "Over the cost cap, at an estimated 0.1 a call.",
        "slow": "Takes about 4 s, over the tier's target of 2 s.",
        "off": "Switched off by an operator.",
        "gone": "Unavailable: no instance is running.",
    }


async def test_a_refusal_for_cost_states_the_estimate_which_fades(cluster, monkeypatch):
    router = await start(cluster, says(Result(text="done", cost=1), "billing", cost_level=1))
    await router.client.ask(REFUND)

    refused = await router.client.ask(REFUND, max_cost=0.05)
    [candidate] = (await router.client.explain(REFUND, max_cost=0.05)).candidates

    stated = re.search(r"cost cap of 0.05, at an estimated ([\d.]+) for the call", refused.text)
    assert 0.5 < float(stated[1]) <= 1 and 0.5 < candidate.expected_cost <= 1
    assert f"estimated {candidate.expected_cost:.3g} a call" in candidate.note
    monkeypatch.setattr("router_service.dispatch.track.COST_HALF_LIFE_SECONDS", 1e-6)
    assert (await router.client.ask(REFUND, max_cost=0.05)).status == "completed"


async def test_explain_draws_the_plan_as_mermaid(cluster):
    router = await start(cluster, card(echo, "weather"), card(echo, "writer"))

    first, weather, writer, edge = (await router.client.explain(CHAIN)).mermaid.splitlines()

    assert (first, edge.strip()) == ("flowchart TD", "n1 --> n2")
    assert "weather<br/>Check the weather" in weather and "writer" in writer


async def test_a_declined_request_still_shows_its_scores(cluster):
    router = await start(cluster, card(echo, "weather"), card(echo, "writer"))

    explanation = await router.client.explain(NONSENSE)

    assert not explanation.steps and {score.capability for score in explanation.scores} == {
        "weather",
        "writer",
    }


async def test_explain_can_assume_a_history(cluster):
    router = await start(cluster, card(echo, "billing"), card(echo, "weather"))
    asked = Turn("Check the weather", "Where?", "weather", "weather", needs_input=True)

    explanation = await router.client.explain("Bergen", history=[asked])

    assert (explanation.steps[0].expert, explanation.stage) == ("weather", "conversation")
