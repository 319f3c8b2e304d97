import asyncio
import sys
import threading

import pytest
from grpc import StatusCode

from expert_sdk import BadInput, Busy, Declined, Finding, Need, Result, Task, Turn, expert
from tests.sdk.stand_in import refusal_of, serving, until

carded = expert(name="sample", description="A sample.")


async def coroutine(task):
    return f"got {task.text}"


def blocking(task):
    return f"got {task.text}"


async def async_generator(task):
    yield "got "
    yield task.text


def generator(task):
    yield "got "
    return task.text


class Callable:
    async def __call__(self, task):
        return f"got {task.text}"


async def returns_a_generator(task):
    return async_generator(task)


HIDDEN = [lambda task: coroutine(task), lambda task: async_generator(task), Callable(), returns_a_generator]


@pytest.mark.parametrize("function", [coroutine, blocking, async_generator, generator, *HIDDEN])
async def test_every_kind_of_function_answers(function):
    async with serving(carded(function)) as caller:
        assert await caller.text("你好") == "got 你好"


async def test_the_task_holds_all_that_was_sent():
    tasks = []
    plain = {"request": "r", "caller": "c", "user": "u", "key": "k", "attempt": 2, "correction": "x"}
    plain |= {"conversation": "v", "run_id": "i", "preferences": {"tone": "dry"}}
    async with serving(carded(tasks.append)) as caller:
        await caller.messages(
            "t",
            data='{"n":9007199254740993}',
            findings=[{"step": "1", "expert": "sales", "text": "up", "data": "[1]"}],
            history=[{"text": "hi", "answer": "yes?", "needs_input": True}],
            **plain,
        )
    assert tasks == [
        Task(
            "t",
            data={"n": 2**53 + 1},
            findings=[Finding(step="1", expert="sales", text="up", data=[1])],
            history=[Turn("hi", "yes?", needs_input=True)],
            **plain,
        )
    ]
    assert 0 < tasks[0].time_left < 61


async def test_a_result_follows_the_text():
    def report(task):
        yield "a"
        yield Result("b", data={"n": 1}, summary="s", cost=0, settles=True, needs=[Need("more", "docs")])

    async with serving(carded(report)) as caller:
        *pieces, last = await caller.messages()
    assert "".join(piece.text for piece in pieces) == "ab"
    assert (last.result.data, last.result.summary, last.result.settles) == ('{"n":1}', "s", True)
    assert last.result.HasField("cost")
    assert last.result.needs[0].capability == "docs"


async def test_only_the_router_may_call():
    tasks = []
    async with serving(carded(tasks.append)) as caller:
        for secret in ("", "guess"):
            failure = await caller.failure(secret=secret)
            assert (failure.code(), refusal_of(failure)) == (StatusCode.UNAUTHENTICATED, "busy")
    assert not tasks


async def test_calls_go_to_the_card_that_they_name():
    first = expert(name="a", description="A.")(lambda task: "first")
    second = expert(name="b", description="B.")(lambda task: "second")
    async with serving(first, second) as caller:
        assert await caller.text(expert="b") == "second"
        assert refusal_of(await caller.failure(expert="b", version="9")) == "declined"


@pytest.mark.parametrize("blocks", [False, True])
@pytest.mark.parametrize(
    ("error", "code", "refusal"),
    [
        (Busy(), StatusCode.RESOURCE_EXHAUSTED, "busy"),
        (Declined("Not mine."), StatusCode.FAILED_PRECONDITION, "declined"),
        (BadInput("错\ud800" * 20_000), StatusCode.INVALID_ARGUMENT, None),
        (RuntimeError("hunter2"), StatusCode.INTERNAL, None),
        (StopIteration("hunter2"), StatusCode.INTERNAL, None),
        (SystemExit("hunter2"), StatusCode.INTERNAL, None),
        (asyncio.CancelledError("hunter2"), StatusCode.INTERNAL, None),
    ],
    ids=lambda value: type(value).__name__,
)
async def test_an_exception_becomes_a_status_without_its_text(error, code, refusal, blocks, caplog):
    def fail(task):
        raise error

    async def fail_async(task):
        raise error

    async with serving(carded(fail if blocks else fail_async)) as caller:
        failure = await caller.failure()
    assert (failure.code(), refusal_of(failure)) == (code, refusal)
    assert "hunter2" not in failure.details()
    assert ("hunter2" in caplog.text) == (code is StatusCode.INTERNAL)


async def test_a_failing_task_group_is_a_failure_and_not_a_cancellation():
    async def fail():
        raise RuntimeError

    async def group(task):
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(fail())

    async with serving(carded(group)) as caller:
        assert (await caller.failure()).code() is StatusCode.INTERNAL


async def test_busy_after_text_is_no_proof_that_nothing_started():
    async def late(task):
        yield "Refunded."
        raise Busy

    async with serving(carded(late)) as caller:
        failure = await caller.failure()
    assert (failure.code(), refusal_of(failure)) == (StatusCode.INTERNAL, None)


async def test_data_that_is_not_json_blames_the_request():
    async with serving(carded(blocking)) as caller:
        assert (await caller.failure(data="NaN")).code() is StatusCode.INVALID_ARGUMENT


async def test_200_blocking_calls_run_at_once_while_heartbeats_go_on():
    inside, release = [], threading.Event()

    def wait(task):
        inside.append(task)
        return str(release.wait(60))

    async with serving(carded(wait)) as caller:
        calls = asyncio.gather(*(caller.text() for _ in range(200)))
        await until(lambda: len(inside) == 200)
        beats = len(caller.router.beats)
        await until(lambda: len(caller.router.beats) > beats + 2)
        release.set()
        assert set(await calls) == {"True"}


async def test_a_cancelled_blocking_call_keeps_its_place_until_it_really_ends():
    tasks, release = [], threading.Event()

    @expert(description="One at a time.", max_concurrency=1)
    def single(task):
        tasks.append(task)
        return str(release.wait(60))

    async with serving(single) as caller:
        first = caller.start()
        await until(lambda: tasks)
        assert refusal_of(await caller.failure()) == "busy"
        first.cancel()
        await until(lambda: tasks[0].cancelled)
        assert refusal_of(await caller.failure()) == "busy"
        release.set()
        async with asyncio.timeout(30):
            while len(tasks) == 1:
                await asyncio.gather(caller.text(), return_exceptions=True)
        assert [await caller.text() for _ in range(20)] == ["True"] * 20


async def test_the_deadline_cancels_a_coroutine():
    ended = []

    async def hang(task):
        try:
            await asyncio.sleep(60)
        finally:
            ended.append(task)

    async with serving(carded(hang)) as caller:
        assert (await caller.failure(timeout=1)).code() is StatusCode.DEADLINE_EXCEEDED
        await until(lambda: ended and ended[0].cancelled)


@pytest.mark.parametrize("blocks", [False, True])
async def test_cancelling_closes_a_generator_and_logs_nothing(blocks, caplog):
    closed = []

    def endless(task):
        try:
            while True:
                yield "."
                task.cancellation.wait(0.001)
        finally:
            closed.append(True)

    async def endless_async(task):
        try:
            while True:
                yield "."
        finally:
            closed.append(True)

    async with serving(carded(endless if blocks else endless_async)) as caller:
        call = caller.start()
        await call.read()
        call.cancel()
        await until(lambda: closed)
    assert not caplog.records


@pytest.mark.parametrize("blocks", [False, True])
async def test_the_first_piece_leaves_at_once_and_the_rest_share_messages(blocks):
    first_read = threading.Event()

    def count(task):
        yield "first"
        assert first_read.wait(30)
        yield from (f"{n}," for n in range(10_000))

    async def count_async(task):
        yield "first"
        await until(first_read.is_set)
        for n in range(10_000):
            yield f"{n},"

    async with serving(carded(count if blocks else count_async)) as caller:
        pieces = []
        async for message in caller.start():
            pieces.append(message.text)
            first_read.set()
    assert pieces[0] == "first"
    assert "".join(pieces[1:]) == "".join(f"{n}," for n in range(10_000))
    assert len(pieces) < 2_000


async def test_a_large_answer_is_split_and_an_endless_one_stopped():
    def large(task):
        return "😀" * 1_500_000 if task.text == "large" else ("x" * 1_000 for _ in range(sys.maxsize))

    async with serving(carded(large)) as caller:
        messages = await caller.messages("large")
        assert "8 MiB" in (await caller.failure("endless")).details()
    assert "".join(message.text for message in messages) == "😀" * 1_500_000
    assert max(message.ByteSize() for message in messages) <= 2**20
