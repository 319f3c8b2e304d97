import asyncio

from langchain_core.tracers.langchain import wait_for_all_tracers
from langsmith.utils import get_env_var

from tests.supervisor.scenes import CHAIN, start
from tests.support.cluster import card, echo
from tests.support.openai_server import OpenAIServer


async def test_leftover_variables_neither_break_a_run_nor_send_it_to_langsmith(cluster, monkeypatch, request):
    async with OpenAIServer() as mock:
        mock.always(None, {})
        for prefix in ("LANGSMITH", "LANGCHAIN"):
            for name, value in [
                ("TRACING", "true"),
                ("TRACING_V2", "true"),
                ("ENDPOINT", mock.url),
                ("API_KEY", "k"),
            ]:
                monkeypatch.setenv(f"{prefix}_{name}", value)
        monkeypatch.setenv("LANGCHAIN_HANDLER", "langchain")
        get_env_var.cache_clear()
        request.addfinalizer(get_env_var.cache_clear)
        router = await start(cluster, card(echo, "weather"), card(echo, "writer"))

        answer = await router.client.ask(CHAIN)
        await asyncio.to_thread(wait_for_all_tracers)

        assert (answer.status, mock.requests) == ("completed", [])
