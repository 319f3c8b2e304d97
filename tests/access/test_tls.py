import asyncio
import ssl

import grpc
import pytest
from cryptography import x509
from grpc_health.v1 import health_pb2, health_pb2_grpc

from expert_sdk import AsyncClient, RouterError, TlsFiles
from expert_sdk.address import split_address
from tests.support.certificates import Authority
from tests.support.cluster import card, echo
from tests.support.load import outcome_of, steady_load
from tests.support.processes import free_port
from tests.support.waiting import eventually

REFUND = "Refund invoice 1042"
BY_CERTIFICATE = [
    {"name": "shop", "role": "caller", "certificate": "spiffe://test/shop"},
    {"name": "ops", "role": "operator", "certificate": "ops"},
    {"name": "accounts", "role": "expert", "certificate": "accounts", "experts": ["billing"]},
]
SHOP = x509.UniformResourceIdentifier("spiffe://test/shop")


@pytest.fixture
def ca(tmp_path):
    return Authority(tmp_path)


async def secured(cluster, ca, **settings):
    files = ca.issue("router")
    return await cluster.router(tls_ca=files.ca, tls_cert=files.cert, tls_key=files.key, **settings)


async def mutual(cluster, ca, **settings):
    return await secured(cluster, ca, require_client_certificate=True, credentials=BY_CERTIFICATE, **settings)


async def ask(router, **options):
    async with AsyncClient(router.address, **options) as client:
        return await outcome_of(client.ask(REFUND))


async def test_tokens_travel_over_tls_and_plaintext_gets_only_health(cluster, ca):
    token, probe = "0123456789abcdef", f"127.0.0.1:{free_port()}"
    credentials = [{"name": "shop", "role": "caller", "token": token}]
    router = await secured(cluster, ca, credentials=credentials, probe_listen=probe)

    assert (await ask(router, token=token, tls=TlsFiles(ca.path))).caller == "shop"
    assert (await ask(router, token=token)).code is grpc.StatusCode.UNAVAILABLE
    async with grpc.aio.insecure_channel(probe) as channel, AsyncClient(probe, token=token) as client:
        health = await health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
        assert health.status == health_pb2.HealthCheckResponse.SERVING
        assert (await outcome_of(client.ask(REFUND))).code is grpc.StatusCode.UNIMPLEMENTED


async def test_certificates_map_to_roles_on_every_hop(cluster, ca, tmp_path):
    router = await mutual(cluster, ca)
    accounts, shop = ca.issue("accounts"), ca.issue("shop", "anything", SHOP)
    await cluster.serve(router, card(lambda task: task.caller, "billing"), tls=accounts)
    forged = Authority(tmp_path, "other").issue("forged", "ops")

    assert (await ask(router, tls=shop)).text == "shop"
    assert (await ask(router, tls=ca.issue("ops"))).text == "ops"
    for files, code in [
        (accounts, "PERMISSION_DENIED"),
        (ca.issue("unlisted"), "UNAUTHENTICATED"),
        (TlsFiles(ca.path), "UNAVAILABLE"),
        (TlsFiles(ca.path, forged.cert, forged.key), "UNAVAILABLE"),
    ]:
        assert (await ask(router, tls=files)).code.name == code
    with pytest.raises(RouterError, match="does not own the name weather"):
        await cluster.serve(router, card(echo, "weather"), tls=accounts)


@pytest.mark.parametrize(
    ("issuer", "name", "expected_name", "status"),
    [
        ("other", "experts.test", "experts.test", "failed"),
        ("ca", "experts.test", None, "failed"),
        ("ca", "experts.test", "experts.test", "completed"),
    ],
)
async def test_the_router_checks_an_experts_certificate(
    cluster, ca, tmp_path, issuer, name, expected_name, status
):
    router = await secured(cluster, ca, expert_tls_name=expected_name)
    files = (ca if issuer == "ca" else Authority(tmp_path, issuer)).issue("expert", host=x509.DNSName(name))
    await cluster.serve(router, card(echo, "billing"), tls=TlsFiles(ca.path, files.cert, files.key))

    answer = await ask(router, tls=TlsFiles(ca.path))

    assert (answer.status, answer.steps[0].problem_code) == (status, "unavailable" * (status == "failed"))


async def served_certificate(address, files):
    context = ssl.create_default_context(cafile=files.ca)
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    context.load_cert_chain(files.cert, files.key)
    context.set_alpn_protocols(["h2"])
    _, writer = await asyncio.open_connection(*split_address(address), ssl=context)
    certificate = writer.get_extra_info("ssl_object").getpeercert(binary_form=True)
    writer.transport.abort()
    return certificate


async def test_renewed_certificates_are_used_with_no_restart_and_no_failed_request(cluster, ca):
    router = await mutual(cluster, ca)
    accounts, ops = ca.issue("accounts"), ca.issue("ops")
    instance = await cluster.serve(router, card(echo, "billing"), tls=accounts)
    client = await cluster.enter_async_context(AsyncClient(router.address, tls=ops))
    connection = router.parts.instances.of(router.parts.registry.leases.live[instance.instance_id])

    async with steady_load(lambda: client.ask(REFUND)) as outcomes:
        await outcomes.more(5)
        old_link = connection.link
        renewed = {stem: ca.issue(stem) for stem in ("router", "accounts", "ops")}
        await eventually(lambda: connection.link not in (None, old_link))
        await outcomes.more(10)

    assert not outcomes.not_completed
    for address, stem in [(router.address, "router"), (instance.address, "accounts")]:
        assert await served_certificate(address, ops) == ssl.PEM_cert_to_DER_cert(
            renewed[stem].cert.read_text()
        )


async def test_everybody_can_move_to_a_new_authority(cluster, ca, tmp_path):
    router = await mutual(cluster, ca)
    await cluster.serve(router, card(echo, "billing"), tls=ca.issue("accounts"))
    old = ca.issue("old", "ops")

    successor = Authority(tmp_path)
    *_, ops = (successor.issue(stem) for stem in ("router", "accounts", "ops"))

    assert (await ask(router, tls=ops)).status == "completed"
    assert (await ask(router, tls=old)).code is grpc.StatusCode.UNAVAILABLE
