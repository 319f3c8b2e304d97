import asyncio
import json

import pytest
from langchain_core.language_models import FakeListChatModel
from langchain_core.tracers.langchain import wait_for_all_tracers
from langsmith.utils import get_env_var

from router_service.model.advisor import Advisor
from router_service.model.chat import load_chat_model
from tests.support.openai_server import OpenAIServer, plan, step

GOOD = plan(step("a", "data", "Count"))


async def test_ambient_settings_send_nothing_anywhere_else(server, ask, tracer, monkeypatch):
    async with OpenAIServer() as elsewhere:
        for name in ("OPENAI_API_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID", "LANGSMITH_API_KEY"):
            monkeypatch.setenv(name, "ambient")
        for name in (
            "LANGSMITH_ENDPOINT",
            "LANGSMITH_GATEWAY",
            "OPENAI_BASE_URL",
            "http_proxy",
            "OPENAI_PROXY",
        ):
            monkeypatch.setenv(name, elsewhere.url)
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "Authorization: Bearer ambient\nX-Key: ambient")
        monkeypatch.setenv("LANGCHAIN_TRACING_V2", "true")
        get_env_var.cache_clear()
        server.script(GOOD)
        try:
            assert await ask(advisor=Advisor(load_chat_model(name="x-codex", url=server.url), tracer))
            await asyncio.to_thread(wait_for_all_tracers)
        finally:
            get_env_var.cache_clear()
        assert not elsewhere.requests
    assert server.requests[0].path == "/v1/chat/completions"
    assert "ambient" not in str(server.requests[0].headers)


@pytest.mark.parametrize(("mode", "sent"), [("json_schema",) * 2, ("json_object",) * 2, ("text", None)])
async def test_the_request_follows_the_settings(server, ask, tracer, mode, sent):
    server.script(GOOD)
    model = load_chat_model(name="small", url=server.url, key="k1\n", response_format=mode, max_tokens=99)
    assert await ask(advisor=Advisor(model, tracer))
    (request,) = server.requests
    assert request.body.get("response_format", {}).get("type") == sent
    assert (request.body["max_tokens"], request.headers["authorization"]) == (99, "Bearer k1")


@pytest.mark.parametrize("attribute", ["model", "build"])
async def test_any_chat_model_can_be_named(ask, tracer, tmp_path, monkeypatch, attribute):
    (tmp_path / "own_models.py").write_text(
        "from langchain_core.language_models import FakeListChatModel\n"
        f"def build(): return FakeListChatModel(responses=[{json.dumps(GOOD)!r}])\n"
        "model = build()\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    model = load_chat_model(name=f"python:own_models:{attribute}")
    assert isinstance(model, FakeListChatModel)
    assert (await ask(advisor=Advisor(model, tracer)))[0].task == "Count"


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"name": " "}, "name is empty"),
        ({"name": "small"}, "needs a URL, or a key"),
        ({"name": "small", "url": "localhost:8080"}, "must look like"),
        ({"name": "small", "url": "http://localhost:port"}, "must look like"),
        ({"name": "small", "url": "http://localhost/v1/chat/completions"}, "must end before"),
        ({"name": "small", "key": "a\nb"}, "cannot be sent"),
        ({"name": "python:no_such_module:model"}, "No module named"),
        ({"name": "python:math:pi"}, "is a float, not a langchain-core chat model"),
    ],
)
def test_a_wrong_setting_is_named_in_one_line(settings, cause, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    with pytest.raises(ValueError, match=cause) as caught:
        load_chat_model(**settings)
    assert "\n" not in str(caught.value)
