"""Who may do and see what, through a router with credentials."""

import grpc
import pytest
from google.protobuf.message_factory import GetMessageClass
from grpc import StatusCode
from grpc_health.v1 import health_pb2, health_pb2_grpc

from expert_sdk import AsyncClient, Declined, Need, Result, RouterError
from expert_sdk.v1 import admin_pb2, registry_pb2, router_pb2
from tests.support.cluster import card, echo
from tests.support.openai_server import OpenAIServer, plan, step
from tests.support.waiting import eventually

REFUND = "Refund invoice 1042"
PEOPLE = {
    "shop": {"role": "caller"},
    "rival": {"role": "caller"},
    "kiosk": {"role": "caller", "capabilities": ["weather"]},
    "ops": {"role": "operator"},
    "platform": {"role": "expert", "experts": ["*"]},
    "accounts": {"role": "expert", "experts": ["billing"]},
}


def token(name):
    return f"{name}-0123456789abcdef"


def header(name):
    return (("authorization", f"Bearer {token(name)}"),) if name else ()


async def guarded(cluster, people=PEOPLE, **settings):
    credentials = [{"name": name, "token": token(name), **rest} for name, rest in people.items()]
    return await cluster.router(credentials=credentials, **settings)


async def clients(cluster, router, *names):
    return [
        await cluster.enter_async_context(AsyncClient(router.address, token=token(name))) for name in names
    ]


async def code_of(call):
    try:
        await (call.read() if hasattr(call, "read") else call)
    except grpc.RpcError as error:
        return error.code()
    except RouterError as error:
        return error.code
    return StatusCode.OK


async def test_every_method_of_the_contract_checks_the_role(cluster):
    router = await guarded(cluster)
    for module, stub, allowed in [
        (router_pb2, router.raw, {"shop", "ops"}),
        (admin_pb2, router.admin, {"ops"}),
        (registry_pb2, router.registry, {"accounts"}),
    ]:
        [service] = module.DESCRIPTOR.services_by_name.values()
        for method in service.methods:
            request, send = GetMessageClass(method.input_type)(), getattr(stub, method.name)
            for name in (None, "stranger"):
                assert await code_of(send(request, metadata=header(name))) is StatusCode.UNAUTHENTICATED
            for name in ("shop", "ops", "accounts"):
                denied = await code_of(send(request, metadata=header(name))) is StatusCode.PERMISSION_DENIED
                assert denied == (name not in allowed), (method.name, name)


async def test_health_needs_no_credentials(cluster):
    async with grpc.aio.insecure_channel((await guarded(cluster)).address) as channel:
        reply = await health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
    assert reply.status == health_pb2.HealthCheckResponse.SERVING


async def test_an_expert_registers_only_what_it_owns(cluster):
    router = await guarded(cluster)
    for experts in (
        [card(echo, "billing"), card(echo, "weather")],
        [card(echo, "billing", "weather")],
        [card(echo, "billing", fallback=True)],
    ):
        with pytest.raises(RouterError, match="accounts does not own"):
            await cluster.serve(router, *experts, token=token("accounts"))
    assert not router.parts.registry.leases.live

    await cluster.serve(router, card(lambda task: task.caller, "billing"), token=token("accounts"))

    [shop] = await clients(cluster, router, "shop")
    assert (await shop.ask(REFUND)).text == "shop"


async def test_a_name_taken_from_a_credential_is_not_renewed_after_a_restart(cluster):
    first = await guarded(cluster)
    await cluster.serve(first, card(echo, "billing"), token=token("accounts"))
    [lease] = first.parts.registry.leases.live.values()
    await first.stop()

    second = await guarded(cluster, {"accounts": {"role": "expert", "experts": ["invoices"]}})

    renewal = registry_pb2.HeartbeatRequest.FromString(lease.heartbeat)
    code = await code_of(second.registry.Heartbeat(renewal, metadata=header("accounts")))
    assert code is StatusCode.PERMISSION_DENIED


async def test_a_run_is_visible_to_its_caller_and_to_operators(cluster):
    router = await guarded(cluster)
    shop, rival, ops = await clients(cluster, router, "shop", "rival", "ops")
    await cluster.serve(router, card(echo, "billing", requires_approval=True), token=token("platform"))
    run_id = (await shop.ask(REFUND, request_id="order-1")).run_id

    for prying in (
        rival.get_run(run_id),
        rival.cancel_run(run_id),
        rival.feedback(run_id, "disliked"),
        anext(rival.watch_run(run_id)),
    ):
        assert await code_of(prying) is StatusCode.NOT_FOUND
    assert await code_of(shop.approve(run_id)) is StatusCode.PERMISSION_DENIED
    assert (await rival.ask(REFUND, request_id="order-1")).run_id != run_id
    assert [(await each.get_run(run_id)).status for each in (shop, ops)] == ["awaiting_approval"] * 2


async def test_conversations_and_preferences_belong_to_their_caller(cluster):
    async def recall(task):
        return f"{len(task.history)} turns, {dict(task.preferences)}"

    router = await guarded(cluster)
    shop, rival = await clients(cluster, router, "shop", "rival")
    await cluster.serve(router, card(recall, "billing"), token=token("platform"))
    same_ids = {"conversation": "talk", "user": "ann"}
    await shop.set_preferences("ann", {"tone": "dry"})
    await shop.ask(REFUND, **same_ids)

    assert (await rival.ask(REFUND, **same_ids)).text == "0 turns, {}"
    assert (await shop.ask(REFUND, **same_ids)).text == "1 turns, {'tone': 'dry'}"
    assert await rival.get_preferences("ann") == {}
    shops = router_pb2.GetPreferencesRequest(user="ann", caller="shop")
    assert (await router.raw.GetPreferences(shops, metadata=header("ops"))).preferences == {"tone": "dry"}
    assert (
        await code_of(router.raw.GetPreferences(shops, metadata=header("rival")))
        is StatusCode.PERMISSION_DENIED
    )


async def limited(cluster, weather=echo, **settings):
    """The kiosk's client, and the texts that reach experts which it may not use."""
    reached = []

    async def forbidden(task):
        reached.append(task.text)
        return "Done."

    router = await guarded(cluster, **settings)
    others = card(forbidden, "billing"), card(forbidden, "general", fallback=True)
    await cluster.serve(router, card(weather, "weather"), *others, token=token("platform"))
    return *await clients(cluster, router, "kiosk"), reached


async def test_a_limited_caller_reaches_nothing_else_by_text_name_plan_or_fallback(cluster):
    kiosk, reached = await limited(cluster)

    for asking in (
        kiosk.ask(REFUND),
        kiosk.ask("Check the weather", expert="billing"),
        kiosk.ask("Do it", plan=[{"capability": "weather"}, {"capability": "billing"}]),
        kiosk.ask("Do it", plan=[{"expert": "general"}]),
    ):
        assert await code_of(asking) is StatusCode.PERMISSION_DENIED
    half = await kiosk.ask(f"Check the weather, then {REFUND.lower()}")
    unmatched = await kiosk.ask("Zebras gallop across plains")

    assert (half.status, half.steps[1].problem_code) == ("partial", "not_allowed")
    assert (unmatched.status, reached) == ("out_of_scope", [])


async def hint(task):
    return Result("Rain.", needs=[Need("Pay out", "billing"), Need(REFUND)])


async def decline(task):
    raise Declined


@pytest.mark.parametrize("weather", [hint, decline])
async def test_nor_by_an_experts_hint_or_its_refusal(cluster, weather):
    kiosk, reached = await limited(cluster, weather)
    answer = await kiosk.ask("Check the weather")
    assert (answer.steps[0].expert, reached) == ("weather", [])
    assert answer.status != "completed"


async def test_nor_by_a_language_models_plan(cluster):
    model = await cluster.enter_async_context(OpenAIServer())
    model.always("plan", plan(step("a", "weather", "Check it"), step("b", "billing", REFUND)))
    kiosk, reached = await limited(cluster, model="test", model_url=model.url)

    await kiosk.ask("Check the weather", tier="high")

    assert not reached
    assert "Handles billing" not in (await eventually(lambda: model.calls("plan")))[0].prompt
