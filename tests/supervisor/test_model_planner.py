import itertools

import pytest

from expert_sdk import Result
from tests.supervisor.scenes import AMBIGUOUS, CHAIN, NONSENSE, REFUND, Script, look_alikes, says, start
from tests.support.cluster import card, echo
from tests.support.openai_server import Reply, plan, step

TWO_STEPS = plan(step("a", "weather", "Look outside"), step("b", "writer", "Write it up", ["a"]))
AS_TEXT = '{"steps": [{"id": "a", "capability": "writer", "task": "Write", "after": [], "reason": "Prose."}]}'


@pytest.fixture
def planned(cluster, model):
    """Starts a router with a model that, unless scripted, finds nothing missing and merges nothing."""
    model.always("missing", plan())
    model.always("merge", Reply(status=400))

    async def begin(*experts, **settings):
        usual = {name: card(echo, name) for name in ("billing", "weather", "writer")}
        given = {each.card.name: each for each in experts}
        return await start(cluster, *(usual | given).values(), **model.settings | settings)

    return begin


async def test_the_model_is_not_asked_when_the_local_decision_is_sure_or_the_tier_is_low(planned, model):
    router = await planned()

    sure, low = await router.client.ask(REFUND), await router.client.ask(NONSENSE, tier="low")

    assert (sure.tier, low.status, model.requests) == ("low", "out_of_scope", [])


async def test_the_model_plans_an_unsure_request_and_merges_the_results(planned, model):
    model.script(TWO_STEPS, purpose="plan")
    model.always("merge", {"reply": "One reply."})
    router = await planned(*look_alikes(echo))

    answer = await router.client.ask(AMBIGUOUS)

    assert (answer.status, answer.tier, answer.route_reason) == ("completed", "high", "model_plan")
    assert [(each.text, each.route_detail) for each in answer.steps] == [
        ("did: Look outside", "It is work for weather."),
        ("did: Write it up", "It is work for writer."),
    ]
    assert [request.purpose for request in model.requests] == ["plan", "missing", "merge"]
    assert (answer.text, answer.model_calls, answer.cost) == ("One reply.", 3, 0.032)


async def test_the_planner_sees_cards_five_turns_and_five_preferences(planned, model):
    model.script(TWO_STEPS, purpose="plan")
    router = await planned(card(echo, "weather", counter_examples=["Weather the storm of a lawsuit"]))
    await router.client.set_preferences("ann", {f"wish{number}": "yes" for number in range(9)})
    for number in range(6):
        await router.client.ask(f"Turn {number}", expert="billing", conversation="talk")

    await router.client.ask(CHAIN, tier="high", user="ann", conversation="talk")

    seen = model.calls("plan")[0].material
    weather = next(offer for offer in seen["capabilities"] if offer["name"] == "weather")
    assert (weather["not_for"], weather["success_rate"]) == (["Weather the storm of a lawsuit"], 1)
    assert [turn["user"] for turn in seen["history"]] == [f"Turn {number}" for number in range(1, 6)]
    assert len(seen["preferences"]) == 5


async def test_a_repeated_request_reuses_its_plan(planned, model):
    model.always("plan", TWO_STEPS)
    router = await planned()

    answers = [await router.client.ask(CHAIN, tier="high") for _ in range(3)]

    assert {answer.route_reason for answer in answers} == {"model_plan"} and len(model.calls("plan")) == 1


async def test_a_reply_is_mended_or_asked_for_once_more(planned, model):
    router = await planned()
    scripts = {
        "fences": [f"```json\n{AS_TEXT}\n```"],
        "reasoning": [f"<think>Hm, {{this}} is prose.</think>Here it is: {AS_TEXT}"],
        "cut off": [Reply(AS_TEXT, cut_at=30), AS_TEXT],
        "invented expert": [plan(step("a", "astrologer", "Read the stars")), AS_TEXT],
        "too many requests": [Reply(status=429, headers={"retry-after": "0"}), AS_TEXT],
    }
    for fault, replies in scripts.items():
        model.script(*replies, purpose="plan")
        model.requests.clear()

        answer = await router.client.ask(f"{REFUND}, {fault}", tier="high")

        assert [each.expert for each in answer.steps] == ["writer"], fault
        assert len(model.calls("plan")) == len(replies), fault


@pytest.mark.parametrize(
    "reply",
    [
        Reply(hang=True),
        Reply(status=429, headers={"retry-after": "0"}),
        Reply(AS_TEXT, cut_at=30),
        plan(step("a", "astrologer", "Read the stars")),
        plan(step("a", "writer", "Write", ["nowhere"])),
    ],
    ids=["hangs", "429", "cut off", "invented expert", "invented step"],
)
async def test_a_model_that_keeps_failing_leaves_the_local_plan(planned, model, reply):
    model.always("plan", reply)
    router = await planned(model_timeout_seconds=0.3)

    answer = await router.client.ask(REFUND, tier="high")

    assert (answer.status, answer.text, answer.model_calls) == ("completed", f"did: {REFUND}", 2)
    assert answer.route_reason != "model_plan"


async def test_a_cycle_becomes_one_step_for_the_strongest_expert(planned, model):
    circle = plan(step("a", "weather", "Look", ["b"]), step("b", "writer", "Write", ["a"]))
    model.script(circle, purpose="plan")
    router = await planned(card(echo, "laureate", "writer", cost_level=4))

    answer = await router.client.ask(CHAIN, tier="high")

    [merged] = answer.steps
    assert (merged.route_reason, merged.expert, answer.text) == ("cycle_merged", "laureate", f"did: {CHAIN}")


async def test_a_models_plan_never_skips_approval(planned, model):
    model.script(
        plan(step("a", "billing", "Refund it", requires_approval=False, approved=True)), purpose="plan"
    )
    billing = Script("refunded")
    router = await planned(billing.card("billing", requires_approval=True))

    answer = await router.client.ask(CHAIN, tier="high")

    assert (answer.status, billing.tasks) == ("awaiting_approval", [])


async def test_a_coarse_step_is_refined_past_seven_steps(planned, model):
    outline = [step(f"s{n}", "billing", f"Job {n}", coarse=n == 0) for n in range(7)]
    model.script(plan(*outline), purpose="plan")
    model.script(plan(*(step(f"p{n}", "weather", f"Part {n}") for n in range(3))), purpose="refine")
    router = await planned()

    answer = await router.client.ask(CHAIN, tier="high", budget=20)

    assert answer.status == "completed"
    assert [each.expert for each in answer.steps] == ["weather"] * 3 + ["billing"] * 6


async def test_the_model_adds_what_the_findings_show_to_be_missing(planned, model):
    model.script(plan(step("a", "weather", "Look outside")), purpose="plan")
    model.script(
        lambda asked: plan(step("new", "writer", "Warn them", [asked.material["done"][0]["id"]])),
        purpose="missing",
    )
    writer = Script("Take care.")
    router = await planned(
        says(Result("A long report", summary="A storm is coming"), "weather"), writer.card("writer")
    )

    answer = await router.client.ask(CHAIN, tier="high")

    assert model.calls("missing")[0].material["done"][0]["found"] == "A storm is coming"
    assert (answer.status, answer.steps[1].route_reason, answer.steps[1].round) == ("completed", "replan", 1)
    assert writer.tasks[0].findings[0].text == "A long report"


async def test_a_planner_that_keeps_choosing_one_expert_stops_at_the_budget_and_says_why(planned, model):
    count = itertools.count()
    model.script(plan(step("a", "weather", "Look outside")), purpose="plan")
    model.always("missing", lambda _: plan(step("new", "weather", f"Look again {next(count)}")))
    router = await planned(card(echo, "weather", idempotent=True))

    answer = await router.client.ask(CHAIN, tier="high")

    assert answer.status == "partial" and len(answer.steps) + answer.model_calls <= 8
    assert "did: Look again 0" in answer.text and "The budget of 8" in answer.undone[0]


async def test_a_planner_that_repeats_a_task_does_not_get_it_done_twice(planned, model):
    model.script(TWO_STEPS, purpose="plan")
    model.always("missing", plan(step("new", "weather", "look  OUTSIDE")))
    weather = Script("sunny")
    router = await planned(weather.card("weather"))

    answer = await router.client.ask(CHAIN, tier="high")

    assert (len(weather.tasks), len(model.calls("missing"))) == (1, 1) and "sunny" in answer.text
    assert answer.status == "partial" and "no expert gets the same task twice" in answer.undone[0]


@pytest.mark.parametrize(
    ("done", "added", "is_run"),
    [
        ("Refund invoice 4", "Issue the refund for invoice 4", False),
        ("Refund invoice 4", "Refund the $20 of invoice 4 to Ann", False),
        ("Refund the last invoice", "Refund invoice 4", False),
        ("Refund invoice 4", "Give the money back", False),
        ("Refund $1,200", "Send back 1200", False),
        ("Refund invoice 4", "Refund invoice 5", True),
        ("Refund 20 to Ann", "Refund 20 to Bo", True),
    ],
)
async def test_a_review_calls_again_what_is_not_idempotent_only_for_other_things(
    planned, model, done, added, is_run
):
    model.script(plan(step("a", "billing", done), step("b", "weather", "Look")), purpose="plan")
    model.script(plan(step("c", "billing", added), step("d", "writer", "Confirm", ["c"])), purpose="missing")
    billing = Script("Refunded.")
    router = await planned(billing.card("billing"))

    answer = await router.client.ask(CHAIN, tier="high")

    assert [task.text for task in billing.tasks] == ([done, added] if is_run else [done])
    assert [sentence.split('"')[1] for sentence in answer.undone] == ([] if is_run else [added, "Confirm"])


async def test_the_same_words_on_other_findings_are_other_work(planned, model):
    sources = [step("a", "weather", "Look"), step("b", "billing", "Count")]
    model.script(plan(*sources, step("c", "writer", "Sum up", ["a"]), step("d", "writer", "Sum up", ["b"])))
    router = await planned()

    answer = await router.client.ask(CHAIN, tier="high")

    assert (answer.status, len(answer.steps)) == ("completed", 4)


async def test_work_that_the_model_finds_nobody_for_is_named(planned, model):
    steps = step("a", "weather", "Look"), step("b", "none", "Fly there"), step("c", "writer", "Review", ["b"])
    model.script(plan(*steps), purpose="plan")
    router = await planned()

    answer = await router.client.ask(CHAIN, tier="high")

    assert (answer.status, [each.expert for each in answer.steps]) == ("partial", ["weather"])
    assert [sentence.split('"')[1] for sentence in answer.undone] == ["Fly there", "Review"]


async def test_a_model_that_finds_nothing_overrules_only_an_unsure_match(planned, model):
    model.always("plan", plan())
    router = await planned()

    sure, unsure = [await router.client.ask(text, tier="high") for text in (REFUND, NONSENSE)]

    assert (sure.status, unsure.status, unsure.route_reason) == (
        "completed",
        "out_of_scope",
        "model_declined",
    )


async def test_model_calls_count_against_the_cost_cap_and_never_crowd_out_the_experts(planned, model):
    model.always("plan", TWO_STEPS)
    router = await planned()

    tight = await router.client.ask(CHAIN, tier="high", max_cost=0.011)
    enough = await router.client.ask(CHAIN, tier="high", max_cost=0.012)

    assert (tight.status, tight.model_calls, tight.cost) == ("completed", 0, 0.002)
    assert (enough.status, enough.model_calls, enough.cost) == ("completed", 1, 0.012)


async def test_a_merge_that_changes_a_figure_is_thrown_away(planned, model):
    model.always("merge", {"reply": "It is about 20 degrees."})
    router = await planned(says("It is 21.5 degrees.", "weather"), says("Warm!", "writer"))

    answer = await router.client.ask(CHAIN)

    assert (answer.text, len(model.calls("merge"))) == ("It is 21.5 degrees.\n\nWarm!", 1)
