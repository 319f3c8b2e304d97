import asyncio
import threading

import pytest

from router_service.routing import decider
from router_service.routing.encoders import DEFAULT_MODEL
from tests.support.cluster import EXAMPLES, card, echo
from tests.support.leftovers import watched_router

CHINESE = {"billing": ["给这张发票退款", "为什么扣了两次款"], "weather": ["明天天气怎么样", "周末会下雨吗"]}
# Each log is about billing, and each question about the weather.
LOGS = {
    "english": (
        "12:00:{:02} ERROR refund of invoice 1042 failed: charged twice\n",
        "Will it rain in Oslo tomorrow?",
    ),
    "chinese": ("12:00:{:02} 错误 发票退款失败：扣了两次款\n", "北京明天会下雨吗？"),
}


@pytest.mark.parametrize("language", LOGS)
@pytest.mark.parametrize("encoder", ["none", DEFAULT_MODEL])
async def test_a_20_kb_log_is_routed_by_its_last_line_and_holds_nobody_up(
    cluster, monkeypatch, language, encoder
):
    line, question = LOGS[language]
    text = "".join(line.format(n % 60) for n in range(20_000 // len(line.format(0).encode()) + 1)) + question
    reached, let_go, find_focus = threading.Event(), threading.Event(), decider.find_focus

    def as_slow_as_we_like(request, *arguments, **options):
        if request == text:
            reached.set()
            assert let_go.wait(30), "It is being read on the event loop."
        return find_focus(request, *arguments, **options)

    monkeypatch.setattr(decider, "find_focus", as_slow_as_we_like)
    async with watched_router(cluster, encoder=encoder) as (router, serve):
        await serve(*(card(echo, name, examples=EXAMPLES[name] + CHINESE[name]) for name in CHINESE))

        long = asyncio.create_task(router.client.ask(text))
        await asyncio.to_thread(reached.wait, 30)
        short = await router.client.ask("Refund invoice 1042")
        assert (short.status, long.done()) == ("completed", False)
        let_go.set()

        answer = await long
        assert ([step.expert for step in answer.steps], answer.text) == (["weather"], f"did: {text}")
