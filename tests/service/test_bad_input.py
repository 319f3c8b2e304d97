import math

import grpc
import pytest
from grpc import StatusCode

from expert_sdk import RouterError, Turn
from expert_sdk.v1.router_pb2 import AskRequest, AskStreamRequest, ExplainRequest
from tests.supervisor.scenes import NONSENSE, REFUND, Script, start, step

INVALID, NOT_FOUND = StatusCode.INVALID_ARGUMENT, StatusCode.NOT_FOUND
TEXT_LIMIT, DATA_LIMIT = 256 * 1024, 1024 * 1024

# The request's fields, the code, and the words that the message must hold.
REFUSED = [
    ({"text": ""}, INVALID, ["text is empty"]),
    ({"text": " \n\t"}, INVALID, ["text is empty"]),
    ({"text": "é" * (TEXT_LIMIT // 2 + 1)}, INVALID, ["text has 262,146 bytes", "262,144"]),
    ({"tier": 9}, INVALID, ["tier 9", "TIER_LOW, TIER_MEDIUM or TIER_HIGH"]),
    *(
        ({field: "x" * 257}, INVALID, [field, "256"])
        for field in ("conversation", "request_id", "user", "expert")
    ),
    ({"conversation": "a\0b"}, INVALID, ["conversation", "control character"]),
    *(({"max_cost": cost}, INVALID, ["max_cost", "0 or more"]) for cost in (-1, math.nan, math.inf)),
    ({"budget": 65}, INVALID, ["budget", "64"]),
    ({"data": "{"}, INVALID, ["data", "JSON"]),
    ({"data": "NaN"}, INVALID, ["data"]),
    ({"data": "[" * 65 + "]" * 65}, INVALID, ["data", "64"]),
    ({"data": '"' + "x" * DATA_LIMIT + '"'}, INVALID, ["data", "1,048,576"]),
    ({"expert": "nobody"}, NOT_FOUND, ["expert", "nobody"]),
    ({"expert": "billing", "plan": [step("a", "billing")]}, INVALID, ["expert and plan"]),
    ({"plan": [step(f"s{n}", "billing") for n in range(65)]}, INVALID, ["plan has 65", "64"]),
    (
        {"plan": [step("a", "billing", "b"), step("b", "billing", "a")]},
        INVALID,
        ["plan", "cycle", "'a'", "'b'"],
    ),
    ({"plan": [step("a", "billing", "a")]}, INVALID, ["plan", "cycle"]),
    ({"plan": [step("a", "billing", "z")]}, INVALID, ["plan", "unknown step", "'z'"]),
    ({"plan": [step("a", "billing")] * 2}, INVALID, ["plan", "duplicate", "'a'"]),
    ({"plan": [step("a b", "billing")]}, INVALID, ["plan[0].id", "64"]),
    ({"plan": [step("a", "billing"), step("b", "rocketry")]}, NOT_FOUND, ["plan[1].capability", "rocketry"]),
    ({"plan": [step("a", "", expert="nobody")]}, NOT_FOUND, ["plan[0].expert", "nobody"]),
    ({"plan": [step("a", "weather", expert="billing")]}, INVALID, ["plan[0].capability", "billing"]),
    ({"plan": [{"task": NONSENSE}]}, INVALID, ["plan[0].task", "Name its capability"]),
    ({"plan": [step("a", "billing", task="x" * (TEXT_LIMIT + 1))]}, INVALID, ["plan[0].task", "262,144"]),
    ({"plan": [step("a", "billing", fields=["f"] * 201)]}, INVALID, ["plan[0].fields", "200"]),
]


async def test_a_bad_request_is_refused_by_field_and_limit_and_calls_nobody(cluster):
    anybody = Script("done")
    router = await start(cluster, anybody.card("billing"), anybody.card("weather"))
    ways = [
        router.raw.Ask,
        lambda request: router.raw.AskStream(AskStreamRequest(request=request)).read(),
        lambda request: router.raw.Explain(ExplainRequest(request=request)),
    ]

    for fields, code, words in REFUSED:
        for send in ways:
            with pytest.raises(grpc.aio.AioRpcError) as refusal:
                await send(AskRequest(**{"text": REFUND} | fields))
            message = refusal.value.details()
            assert refusal.value.code() is code, message
            assert all(word in message for word in words) and len(message) < 300, message
    assert not anybody.tasks


async def test_a_request_at_every_limit_is_taken(cluster):
    billing = Script("done")
    router = await start(cluster, billing.card("billing"))
    ids = dict.fromkeys(("conversation", "request_id", "user"), "é" * 256)
    text, data = "\0" + "x" * (TEXT_LIMIT - 1), "x" * (DATA_LIMIT - 2)

    answer = await router.client.ask(text, expert="billing", data=data, budget=64, **ids)

    assert answer.status == "completed" and (billing.tasks[0].text, billing.tasks[0].data) == (text, data)


async def test_the_other_calls_name_their_limits_too(cluster):
    client = (await start(cluster, Script("done").card("billing"))).client
    refused = [
        (lambda: client.explain(REFUND, history=[Turn("Hello")] * 6), "history has 6 turns; the limit is 5"),
        (lambda: client.get_preferences(""), "user is empty"),
        (lambda: client.set_preferences("ann", {"tone": "x" * 2_001}), "values[tone] has 2,001 characters"),
        (lambda: client.set_preferences("ann", {f"p{n}": "" for n in range(51)}), "50"),
    ]
    for call, words in refused:
        with pytest.raises(RouterError) as refusal:
            await call()
        assert refusal.value.code is INVALID and words in str(refusal.value)
