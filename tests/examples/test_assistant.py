import asyncio
import json
import threading

import pytest

from tests.cli.commands import Dev
from tests.examples.running import EXAMPLES, route, running
from tests.support.openai_server import OpenAIServer, Reply


@pytest.fixture(scope="module")
def model():
    loop, server = asyncio.new_event_loop(), OpenAIServer()
    loop.run_until_complete(server.__aenter__())
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    yield server
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.run_until_complete(server.stop())
    loop.close()


@pytest.fixture(scope="module")
def assistant(model):
    with running(
        "assistant", OPENAI_MODEL="test", OPENAI_BASE_URL=model.url, OPENAI_API_KEY="test"
    ) as client:
        yield client


def streamed(*pieces):
    chunks = [{"choices": [{"index": 0, "delta": {"role": "assistant", "content": text}}]} for text in pieces]
    events = "".join(f"data: {event}\n\n" for event in [*map(json.dumps, chunks), "[DONE]"])
    return Reply(body=events.encode(), headers={"Content-Type": "text/event-stream"})


def tool_results(request):
    return " | ".join(message["content"] for message in request.body["messages"] if message["role"] == "tool")


def test_the_solver_loops_over_real_tools_until_done(assistant, model):
    model.script(
        Reply(tool_calls=[("days_between", {"start": "2024-02-01", "end": "2024-03-01"})]),
        lambda request: Reply(tool_calls=[("calculate", {"expression": f"{tool_results(request)} * 12.5"})]),
        tool_results,
    )
    answer = assistant.ask("Work out the cost of February 2024 at 12.50 a day")
    assert (route(answer), answer.text) == (["solver"], "29 | 362.5")


def test_a_mistaken_tool_call_goes_back_to_the_model(assistant, model):
    calls = [("calculate", {"expression": text}) for text in ("1/0", "len('a')", "9**9**9", "2 +")]
    model.script(Reply(tool_calls=[*calls, ("add_days", {"start": "soon"}), ("search", {})]), tool_results)
    assert assistant.ask("Calculate something", expert="solver").text.count("Error:") == 6


def test_the_author_gets_the_solvers_finding(assistant, model):
    model.script(
        Reply(tool_calls=[("calculate", {"expression": "0.15 * 840"})]),
        tool_results,
        streamed("We saved ", "a lot."),
    )
    answer = assistant.ask("Calculate 15% of 840, then write a short post about it")
    assert (route(answer), answer.steps[1].text) == (["solver", "author"], "We saved a lot.")
    assert '"text":"126"' in model.requests[-1].prompt


def test_chat_takes_the_rest_and_reads_the_notes(assistant, model):
    model.script(streamed("Up to ", "$180."))
    events = list(assistant.stream("Are hotels covered on a trip?"))
    answer = events[-1].answer
    assert (route(answer), answer.text, answer.data) == (
        ["chat"],
        "Up to $180.",
        {"sources": ["expenses.md"]},
    )
    assert "hotels up to $180 a night" in model.requests[-1].prompt
    assert "on-call" not in model.requests[-1].prompt


def test_without_a_model_it_says_what_to_set():
    dev = Dev(EXAMPLES / "assistant/chat.py", OPENAI_MODEL="")
    assert dev.wait() == 1
    assert "Set OPENAI_MODEL" in dev.output
