"""Values that databases and serialisers dislike come back exactly, or are refused by name."""

import grpc
import pytest

from expert_sdk import Result, wire
from expert_sdk.v1 import admin_pb2 as admin
from expert_sdk.v1.expert_pb2 import ExecuteResponse
from expert_sdk.v1.router_pb2 import AskRequest, GetRunRequest
from tests.support.bare_expert import BareExpert
from tests.support.cluster import card, echo
from tests.support.durable import refusal, until_ended

ODD_TEXT = "nul\x00 '); DROP TABLE runs; -- %s \\u0000 \ufeff\uffff\U0001f9fe 发票\r\n"


def nested(depth):
    return [nested(depth - 1)] if depth else 1


ODD_DATA = {"nul\x00": "\x00", "huge": 2**200, "edge": -(2**64), "tiny": 5e-324, "deep": nested(60)}


async def mirror(task):
    return Result(task.text, data=task.data, summary=task.text)


async def test_odd_values_come_back_exactly_through_a_pause(cluster_on_each_store):
    tasks = []

    async def guarded(task):
        tasks.append(task)
        return await mirror(task)

    router, odd_id = await cluster_on_each_store.router(), "会'%\\\"" + "\U0001f9fe" * 251
    client = router.client
    await cluster_on_each_store.serve(
        router,
        card(mirror, "mirror", examples=[ODD_TEXT]),
        card(guarded, "guarded", requires_approval=True),
    )
    ids = {"conversation": odd_id, "user": odd_id}
    assert await client.set_preferences(odd_id, {odd_id: ODD_TEXT}) == {odd_id: ODD_TEXT}
    await router.admin.Teach(admin.TeachRequest(capability="mirror", text=ODD_TEXT))
    await client.ask(ODD_TEXT, expert="mirror", **ids)
    plan = [{"expert": "mirror"}, {"expert": "guarded", "after": ["1"]}]

    paused = await client.ask(ODD_TEXT, data=ODD_DATA, plan=plan, request_id=odd_id, record=True, **ids)
    await client.approve(paused.run_id, comment=ODD_TEXT, person=odd_id)

    ended, [task] = await until_ended(router, paused.run_id), tasks
    assert [(step.text, step.data) for step in ended.steps] == [(ODD_TEXT, ODD_DATA)] * 2
    assert ended.steps[1].approvals[0].comment == ODD_TEXT
    assert (task.findings[0].data, task.history[0].text) == (ODD_DATA, ODD_TEXT)
    assert (task.user, task.preferences) == (odd_id, {odd_id: ODD_TEXT})
    assert (await router.admin.ListLessons(admin.ListLessonsRequest())).lessons[0].text == ODD_TEXT


async def test_what_cannot_be_kept_is_refused_by_name_and_the_store_stays_up(cluster_on_each_store):
    router = await cluster_on_each_store.router()
    await cluster_on_each_store.serve(router, card(echo, "billing"))

    for field, value in [
        ("data", "NaN"),
        ("data", '{"a": Infinity}'),
        ("data", '"\\ud800"'),
        ("data", "[" * 5_000 + "]" * 5_000),
        ("data", "9" * 100_000),
        ("max_cost", float("nan")),
        ("request_id", "a\x00b"),
        ("conversation", "c" * 8_000),
        ("user", "\x00"),
    ]:
        with pytest.raises(grpc.aio.AioRpcError) as refused:
            await router.raw.Ask(AskRequest(text="Refund invoice 1042", detach=True, **{field: value}))
        assert refused.value.code().name == "INVALID_ARGUMENT" and field in refused.value.details()
    for call in (
        router.raw.GetRun(GetRunRequest(run_id="a\x00")),
        router.admin.ListRuns(admin.ListRunsRequest(caller="\x00")),
        router.admin.RemoveLesson(admin.RemoveLessonRequest(id="\x00")),
    ):
        with pytest.raises(grpc.aio.AioRpcError, match="control character"):
            await call
    assert (await refusal(router.client.set_preferences("bo", {"\x00": "x"})))[0] == "INVALID_ARGUMENT"
    extreme = admin.ListRunsRequest(status=2**31 - 1, since={"seconds": 2**62, "nanos": -5})
    assert not (await router.admin.ListRuns(extreme)).runs
    assert router.parts.database.is_up


async def test_huge_answers_and_errors_end_a_stored_run_cleanly(cluster_on_each_store):
    large = "0123456789\x00" * 300_000

    async def misbehave(request, context):
        if request.text == "fail":
            await context.abort(grpc.StatusCode.INTERNAL, "internals " * 2_000)
        for _ in range(1 if request.text == "large" else 2 * wire.MAX_EXPERT_ANSWER_BYTES // len(large)):
            yield ExecuteResponse(text=large)

    router = await cluster_on_each_store.router()
    instance = await cluster_on_each_store.enter_async_context(BareExpert(misbehave))
    await instance.beat(router)

    async def stored(text):
        answer = await router.client.ask(text, expert="billing", request_id=text)
        assert await router.client.get_run(answer.run_id) == answer
        return answer

    assert (await stored("large")).text == large
    too_large, failed = await stored("endless"), await stored("fail")
    assert (too_large.status, failed.status) == ("failed", "failed")
    assert "MiB" in too_large.text
    assert len(failed.text) < 1_000 and "internals" not in failed.text


async def test_a_piece_that_cannot_be_decoded_is_not_taken_for_the_end_of_the_answer(cluster):
    async def in_latin_1(request, context):
        yield ExecuteResponse(text="Refunded ")
        yield ExecuteResponse(text="#40").SerializeToString().replace(b"#", "£".encode("latin-1"))

    router = await cluster.router()
    instance = await cluster.enter_async_context(BareExpert(in_latin_1))
    await instance.beat(router)

    answer = await router.client.ask("Refund invoice 1042")

    assert (answer.status, answer.steps[0].attempts[0].outcome) == ("failed", "invalid_answer")
    assert "UTF-8" in answer.text
