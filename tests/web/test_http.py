import asyncio
import codecs
import json

import pytest
from google.protobuf import json_format
from hypothesis import given, settings
from hypothesis import strategies as st

from expert_sdk.v1 import admin_pb2, router_pb2
from router_service.api.server import MAX_REQUEST_BYTES
from router_service.web import exchange, methods
from tests.support.cluster import card, echo
from tests.support.waiting import eventually
from tests.web.traffic import CREDENTIALS, REFUND, bearer, error_of, messages, scrape

JSON = {"Content-Type": "application/json"}


class Held:
    """An expert that says one word and then waits to be let go."""

    def __init__(self):
        self.started, self.release, self.cancelled = asyncio.Event(), asyncio.Event(), asyncio.Event()

        async def work(task):
            yield "first "
            self.started.set()
            try:
                await self.release.wait()
            except asyncio.CancelledError:
                self.cancelled.set()
                raise
            yield "second"

        self.expert = card(work, "billing")


async def test_a_request_gets_the_answer_that_grpc_gives_in_the_protos_json(cluster, router, http):
    await cluster.serve(router, card(echo, "billing"), card(echo, "weather"))

    reply = await http.post(
        "/v1/Ask", json={"text": "Refund invoice 1042 请", "request_id": "a", "maxCost": 1}
    )

    answer = json_format.Parse(reply.text, router_pb2.AskResponse()).answer
    assert answer.text == "did: Refund invoice 1042 请"
    assert answer == (await router.raw.GetRun(router_pb2.GetRunRequest(run_id=answer.run_id))).answer
    assert reply.json()["answer"]["status"] == "STATUS_COMPLETED"


async def test_every_method_for_callers_and_operators_is_served(http):
    services = (
        *router_pb2.DESCRIPTOR.services_by_name.values(),
        *admin_pb2.DESCRIPTOR.services_by_name.values(),
    )
    for method in (method for service in services for method in service.methods):
        assert (await http.post(f"/v1/{method.name}", headers=JSON)).status_code in (200, 400), method.name

    status, _, message = error_of(await http.post("/v1/Heartbeat", json={}))
    assert status == 404 and "AskStream" in message
    assert error_of(await http.get("/v1/Ask"))[0] == 405


async def test_events_arrive_while_the_expert_is_still_at_work(cluster, router, http):
    held = Held()
    await cluster.serve(router, held.expert)

    events = []
    async with http.stream("POST", "/v1/AskStream", json={"request": REFUND}) as response:
        assert response.headers["content-type"].startswith("text/event-stream")
        async for message in messages(response):
            events.append(message["event"])
            if "text" in events[-1]:
                held.release.set()

    assert "decision" in events[0] and events[-1]["answer"]["text"] == "first second"


@pytest.mark.parametrize(("method", "body"), [("Ask", REFUND), ("AskStream", {"request": REFUND})])
async def test_a_client_that_goes_cancels_the_expert(cluster, router, http, method, body, caplog):
    held = Held()
    await cluster.serve(router, held.expert)
    asking = asyncio.create_task(http.post(f"/v1/{method}", json=body))
    await held.started.wait()

    asking.cancel()

    await eventually(held.cancelled.is_set)
    await eventually(lambda: router.parts.admission.total.taken == 0)
    runs = await eventually(lambda: router.parts.runs.search(admin_pb2.ListRunsRequest()))
    assert (await router.client.get_run(runs[0].run_id)).status == "cancelled"
    assert not [record for record in caplog.records if record.levelname == "ERROR"]


async def test_the_timeout_and_the_trace_reach_the_expert(cluster, router, http):
    async def time_left(task):
        return str(task.time_left)

    await cluster.serve(router, card(time_left, "billing"))
    traceparent = {"traceparent": f"00-{'ab' * 16}-{'cd' * 8}-01"}

    answer = (await http.post("/v1/Ask?timeout=20", json=REFUND, headers=traceparent)).json()["answer"]

    assert 0 < float(answer["text"]) < 20 and answer["traceId"] == "ab" * 16
    for bad in ("0", "-1", "nan", "inf", "5s", ""):
        assert "timeout must be" in error_of(await http.post(f"/v1/Ask?timeout={bad}", json=REFUND))[2]


async def test_an_unknown_query_parameter_is_refused(http):
    status, _, message = error_of(await http.post("/v1/Ask?timout=1", json=REFUND))

    assert status == 400 and "timout" in message and "timeout" in message


async def test_a_quiet_stream_is_kept_alive_and_a_late_error_is_an_event(cluster, router, http, monkeypatch):
    monkeypatch.setattr(exchange, "QUIET_SECONDS", 0.05)
    await cluster.serve(router, card(echo, "billing", requires_approval=True))
    paused = await router.client.ask(**REFUND)

    events = (await http.post("/v1/WatchRun?timeout=2", json={"runId": paused.run_id})).text.split("\n\n")

    assert "STATUS_AWAITING_APPROVAL" in events[0] and events[1] == ":"
    assert events[-2].startswith("event: error\ndata: ") and "DEADLINE_EXCEEDED" in events[-2]


async def test_a_bad_body_is_refused_with_its_cause(http):
    for body, status, cause in [
        (b'{"text": ', 400, "not valid JSON"),
        (b"[]", 400, "must be a JSON object"),
        (b'{"txt": "hello"}', 400, 'no field named "txt"'),
        (b'{"text": 5}', 400, "text"),
        (b'{"text": "a", "tier": "high"}', 400, "TIER_LOW, TIER_MEDIUM, TIER_HIGH"),
        (b'{"text": "a", "plan": [5]}', 400, "plan"),
        (b'{"text": "a", "data": {"a": 1}}', 400, "data must be JSON as text"),
        (b'{"text": "a", "budget": 1e300}', 400, "budget"),
        (b'{"text": "a", "maxCost": 1%b}' % (b"0" * 400), 400, ""),
        (b'{"text": "a", "text": "b"}', 400, "same key twice"),
        (b'{"text": "\\ud800"}', 400, "lone surrogate"),
        ('{"text": "café"}'.encode("cp1252"), 400, "not in UTF-8"),
        ('{"text": "a"}'.encode("utf-16"), 400, "not in UTF-8"),
        (b"[" * 100_000, 400, "nested too deeply"),
        (b"{}", 400, "text is empty"),
        (json.dumps({"text": "a" * 300_000}), 400, "the limit is 262,144"),
        (json.dumps({"plan": [{}] * 300_000}), 413, "values"),
        (b" " * (MAX_REQUEST_BYTES + 1), 413, "bytes"),
    ]:
        got, _, message = error_of(await http.post("/v1/Ask", content=body, headers=JSON))
        assert got == status and cause in message, (body[:40], message)

    assert error_of(await http.post("/v1/Ask", data=REFUND))[0] == 415
    saved_on_windows = codecs.BOM_UTF8 + b'{\r\n"text": "hello"\r\n}\r\n'
    assert (await http.post("/v1/Ask", content=saved_on_windows, headers=JSON)).status_code == 200


ANY_JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text()
    | st.sampled_from([10**400, "1e999", "0Z"]),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["text", "after", "[a]"]), inner)
    ),
    max_leaves=4,
)
REQUESTS = [
    router_pb2.AskRequest,
    router_pb2.ExplainRequest,
    router_pb2.UpdatePreferencesRequest,
    admin_pb2.ListRunsRequest,
]


@settings(max_examples=500)
@given(
    st.sampled_from([(kind, name) for kind in REQUESTS for name in kind.DESCRIPTOR.fields_by_name]), ANY_JSON
)
def test_any_value_in_any_field_is_read_or_refused(place, value):
    kind, field = place
    try:
        assert isinstance(methods._parse(json.dumps({field: value}).encode(), kind()), kind)
    except exchange.Failure as failure:
        assert failure.response().status_code == 400


async def test_a_body_that_never_comes_is_given_up_on(http, monkeypatch):
    async def stalled():
        yield b"{"
        await asyncio.sleep(0.5)

    monkeypatch.setattr(methods, "BODY_SECONDS", 0.05)
    assert error_of(await http.post("/v1/Ask", content=stalled(), headers=JSON))[0] == 408


async def test_roles_are_those_of_grpc(cluster, http_to):
    http = await http_to(await cluster.router(http="127.0.0.1:0", credentials=CREDENTIALS))
    callers = [{}, {"Authorization": "Bearer wrong"}, bearer("expert"), bearer("caller"), bearer("operator")]

    async def statuses(method, path, body=None):
        return [(await http.request(method, path, json=body, headers=each)).status_code for each in callers]

    assert await statuses("POST", "/v1/Ask", REFUND) == [401, 401, 403, 200, 200]
    assert await statuses("POST", "/v1/ListRuns", {}) == [401, 401, 403, 403, 200]
    for path in ("/metrics", "/dashboard/figures", "/dashboard/waiting"):
        assert await statuses("GET", path) == [401, 401, 403, 403, 200]
    assert await statuses("GET", "/healthz") == [200] * 5
    operators = (await http.post("/v1/Ask", json=REFUND, headers=bearer("operator"))).json()["answer"]
    assert await statuses("POST", "/v1/GetRun", {"runId": operators["runId"]}) == [401, 401, 403, 404, 200]


async def test_http_and_grpc_share_one_limit(cluster, http_to):
    router, held = await cluster.router(http="127.0.0.1:0", max_in_flight=2), Held()
    await cluster.serve(router, held.expert)
    over_grpc = asyncio.gather(router.client.ask(**REFUND), router.client.ask(**REFUND))
    await eventually(lambda: router.parts.admission.total.taken == 2)

    http = await http_to(router)
    refused = await http.post("/v1/AskStream", json={"request": REFUND})

    assert error_of(refused)[:2] == (429, "RESOURCE_EXHAUSTED") and refused.headers["retry-after"] == "1"
    assert (await scrape(http))["refusals_total RESOURCE_EXHAUSTED"] == 1
    held.release.set()
    await over_grpc


async def test_a_router_that_is_stopping_finishes_what_it_took_and_takes_no_more(cluster, http_to):
    router, held = await cluster.router(http="127.0.0.1:0", drain_seconds=30), Held()
    http = await http_to(router)
    await cluster.serve(router, held.expert)
    under_way = asyncio.create_task(http.post("/v1/Ask", json=REFUND))
    await held.started.wait()

    stopping = asyncio.create_task(router.stop())
    await eventually(lambda: router.parts.admission.stopping)

    assert (await http.get("/healthz")).status_code == 503
    assert error_of(await http.post("/v1/Ask", json=REFUND))[:2] == (503, "UNAVAILABLE")
    held.release.set()
    assert (await under_way).json()["answer"]["text"] == "first second"
    await stopping
