import asyncio

from expert_sdk import Busy, Need, Result
from expert_sdk.v1.router_pb2 import AskRequest
from tests.supervisor.scenes import CHAIN, NONSENSE, REFUND, Script, events_of, fails, says, start, step
from tests.support.cluster import card, echo

TABLE = "  item\t| amount \r\n---|---\nA | 1,234.50\nB | 0.10000000000000000001\nÇ | -9007199254740993 €\n\n"


async def test_a_table_of_exact_figures_arrives_byte_for_byte(cluster, model):
    async def rows(task):
        for line in TABLE.splitlines(keepends=True):
            yield line
        yield Result(data={"big": 9007199254740993, "whole": 3})

    router = await start(cluster, card(rows, "billing"), **model.settings)

    for tier in ("low", "medium", "high"):
        events = await events_of(router, "Give me the table", expert="billing", tier=tier)
        assert "".join(event.text for event in events if event.kind == "text") == TABLE
        assert events[-1].answer.text == TABLE
    raw = (await router.raw.Ask(AskRequest(text=REFUND))).answer
    assert raw.data.replace(" ", "") == '{"big":9007199254740993,"whole":3}' and not model.requests


async def test_several_results_are_joined_and_each_keeps_its_own_output(cluster):
    router = await start(cluster, says({"rain": True}, "weather"), says("Bring a coat.", "writer"))

    answer = await router.client.ask(CHAIN)

    assert answer.text.replace(": ", ":") == '{"rain":true}\n\nBring a coat.'
    assert [(each.text, each.data) for each in answer.steps] == [
        ("", {"rain": True}),
        ("Bring a coat.", None),
    ]


async def test_a_request_that_fits_nobody_is_out_of_scope(cluster):
    router = await start(cluster, card(echo, "billing"), card(echo, "weather"))

    answer = await router.client.ask(NONSENSE)

    assert (answer.status, answer.route_reason, list(answer.steps)) == ("out_of_scope", "no_match", [])
    assert answer.text == "No expert here does this kind of work."


async def test_the_fallback_expert_takes_what_fits_nobody(cluster):
    router = await start(cluster, card(echo, "billing"), card(echo, "chat", fallback=True))

    answer = await router.client.ask(NONSENSE)

    assert (answer.text, answer.route_reason, answer.tier) == (f"did: {NONSENSE}", "fallback", "low")


async def test_a_part_that_fits_nobody_is_named(cluster):
    router = await start(cluster, card(echo, "billing"), card(echo, "weather"))

    answer = await router.client.ask("Refund invoice 1042, and then book a flight to Paris")

    assert answer.status == "partial" and "flight to Paris" in answer.undone[0]


async def test_a_run_that_finds_nothing_says_what_was_tried_and_why(cluster):
    router = await start(cluster, fails("weather"), card(echo, "writer"))

    answer = await router.client.ask(CHAIN)

    assert answer.status == "failed"
    assert answer.text.splitlines() == ["Not done:", *(f"- {sentence}" for sentence in answer.undone)]
    assert "weather failed" in answer.undone[0] and "It needs step 1 (weather)" in answer.undone[1]


async def test_a_question_comes_with_what_was_found_and_what_waits(cluster):
    router = await start(cluster, says("Refunded.", "billing"), says(Result(needs_input="Where?"), "weather"))
    plan = [step("a", "billing"), step("b", "weather"), step("c", "billing", "b")]

    answer = await router.client.ask("Do it all", plan=plan)

    assert answer.status == "needs_input"
    assert answer.text.startswith('Refunded.\n\nWhere?\n\nNot done:\n- "task c"')


async def test_preferences_are_kept_for_each_user_and_reach_experts(cluster):
    billing = Script("done")
    router = await start(cluster, billing.card("billing"))
    client = router.client

    await client.ask(REFUND, user="ann")
    await client.set_preferences("ann", {"language": "French", "tone": "brief"})
    await client.ask(REFUND, user="ann")
    await client.ask(REFUND, user="bo")
    await client.delete_preferences("ann", "tone")
    await client.ask(REFUND, user="ann")

    both, one = {"language": "French", "tone": "brief"}, {"language": "French"}
    assert [task.preferences for task in billing.tasks] == [{}, both, {}, one]
    assert await client.get_preferences("ann") == one


async def test_events_come_in_order(cluster):
    weather = Script(Busy(), Result("sunny", needs=[Need("Say it", "translate")]))
    router = await start(
        cluster,
        weather.card("first", "weather"),
        weather.card("second", "weather", cost_level=2),
        says("soleil", "translate"),
        says("post", "writer"),
    )

    events = await events_of(router, CHAIN)

    one_step = ["step_start", "text", "step_end"]
    assert [event.kind for event in events] == [
        *["decision", "plan"],
        *["step_start", "retry", "text", "step_end"],
        "plan",
        *one_step * 2,
        "answer",
    ]
    assert (events[0].answer.tier, events[0].answer.run_id) == ("high", events[-1].answer.run_id)
    assert (events[3].expert, events[3].problem) == ("second", "first was busy.")
    assert [len(event.steps) for event in events if event.kind == "plan"] == [2, 3]
    assert [event.step_id for event in events if event.kind == "text"] == ["1", "3", "2"]


async def test_text_reaches_the_caller_while_the_expert_is_still_at_work(cluster):
    heard = asyncio.Event()

    async def speak(task):
        yield "one "
        await heard.wait()
        yield "two"

    router = await start(cluster, card(speak, "billing"))

    for tier in ("low", "high"):
        heard.clear()
        async for event in router.client.stream(REFUND, tier=tier, timeout=30):
            if event.kind == "text":
                heard.set()
        assert event.answer.text == "one two"
