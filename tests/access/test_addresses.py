"""Addresses that are not loopback appear only as arguments of pure functions."""

import socket
from ipaddress import ip_address

import grpc
import pytest
from hypothesis import given
from hypothesis import strategies as st

from expert_sdk.address import ip_of
from expert_sdk.v1.card_pb2 import Card
from expert_sdk.v1.registry_pb2 import HeartbeatRequest
from router_service.access.addresses import AddressRules, check_exposure, check_listen_address
from router_service.dispatch.instances import _target
from router_service.errors import SetupError
from router_service.registry.leases import lease_from
from router_service.settings import Settings
from tests.support.cluster import card, echo

TOKEN = {"credentials": [{"name": "shop", "role": "caller", "token": "0123456789abcdef"}]}
OPEN = AddressRules(own_ports={50051}, own_ips={ip_address("192.0.2.1")})
NARROW = AddressRules(allowed=["192.0.2.0/28", "*.Experts.test"])


def beat(address):
    cards = [Card(name="billing", description="Bills.")]
    return HeartbeatRequest(instance_id="one", address=address, secret="s" * 16, cards=cards)


@pytest.mark.parametrize(
    ("address", "settings", "advice"),
    [
        ("localhost:1", {}, None),
        ("127.0.0.2:1", {}, None),
        ("[::1]:1", {}, None),
        ("0.0.0.0:1", {}, "Set credentials"),
        ("[::]:1", {"allow_plaintext": True}, "Set credentials"),
        ("localhost.test:1", {"tls_cert": "c"}, "Set credentials"),
        ("192.0.2.1:1", TOKEN, "Set tls_cert and tls_key, or allow_plaintext"),
        ("0.0.0.0:1", TOKEN | {"allow_plaintext": True}, None),
        ("0.0.0.0:1", TOKEN | {"tls_cert": "c"}, None),
    ],
)
def test_where_the_router_may_listen(address, settings, advice):
    if advice:
        with pytest.raises(SetupError, match=advice):
            check_listen_address("listen", address, Settings(**settings))
    else:
        assert check_listen_address("listen", address, Settings(**settings)) is None


def test_the_probe_port_leaves_loopback_only_with_credentials():
    check_exposure(Settings(probe_listen="0.0.0.0:1", **TOKEN))
    with pytest.raises(SetupError, match=r"probe_listen .* Set credentials"):
        check_exposure(Settings(probe_listen="0.0.0.0:1"))


def test_a_certificate_that_would_never_be_asked_for_is_a_mistake():
    with pytest.raises(SetupError, match="Set require_client_certificate"):
        check_exposure(Settings(credentials=[{"name": "shop", "role": "caller", "certificate": "shop"}]))


@pytest.mark.parametrize(
    ("rules", "host", "ip", "port", "problem"),
    [
        (OPEN, "", "192.0.2.7", 50051, None),
        (OPEN, "", "2001:db8::7", 1, None),
        (OPEN, "", "127.0.0.1", 1, None),
        (OPEN, "", "0.0.0.0", 1, "wildcard"),
        (OPEN, "", "0.0.0.1", 1, "wildcard"),
        (OPEN, "", "::", 1, "wildcard"),
        (OPEN, "", "169.254.0.7", 1, "link-local"),
        (OPEN, "", "::ffff:169.254.0.7", 1, "link-local"),
        (OPEN, "", "64:ff9b::169.254.0.7", 1, "link-local"),
        (OPEN, "harmless.test", "fe80::7", 1, "link-local"),
        (OPEN, "", "224.0.0.1", 1, "not one host"),
        (OPEN, "", "255.255.255.255", 1, "not one host"),
        (OPEN, "", "192.0.2.1", 50051, "router's own"),
        (OPEN, "localhost", "::1", 50051, "router's own"),
        (NARROW, "", "192.0.2.15", 1, None),
        (NARROW, "billing.experts.test.", "198.51.100.1", 1, None),
        (NARROW, "", "192.0.2.16", 1, "expert_hosts"),
        (NARROW, "", "::1", 1, "expert_hosts"),
        (NARROW, "experts.test.other.test", "198.51.100.1", 1, "expert_hosts"),
        (NARROW, "billing.experts.test", "169.254.0.7", 1, "link-local"),
    ],
)
def test_which_addresses_may_be_dialled(rules, host, ip, port, problem):
    found = rules.problem(host or ip, ip_of(ip), port, tls=True)
    assert problem in found if problem else found is None


@given(st.ip_addresses())
def test_off_loopback_takes_credentials_and_either_tls_or_a_setting(ip):
    if not ip.is_loopback:
        assert AddressRules(loopback_only=True, allow_plaintext=True).problem(str(ip), ip, 1, tls=True)
        assert AddressRules().problem(str(ip), ip, 1, tls=False)
    with_setting = AddressRules(allow_plaintext=True).problem(str(ip), ip, 1, tls=False)
    assert with_setting == AddressRules().problem(str(ip), ip, 1, tls=True)


@pytest.mark.parametrize("rule", ["192.0.2.0/33", "192.0.2", "experts.test:50052", "https://experts.test"])
def test_a_mistyped_allow_list_is_refused(rule):
    with pytest.raises(SetupError, match="expert_hosts"):
        AddressRules(allowed=[rule])


def test_a_name_is_dialled_at_the_addresses_that_were_checked():
    lease = lease_from(beat("billing.test:7"), ["2001:db8::7", "192.0.2.7", "192.0.2.8"], 0, 0)
    assert _target("billing.test", 7, lease) == "ipv4:192.0.2.7:7,192.0.2.8:7"


async def test_other_schemes_and_the_router_itself_are_refused_and_nothing_is_dialled(
    cluster, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    router = await cluster.router(probe_listen="127.0.0.1:0")
    with socket.create_server(("127.0.0.1", 0)) as tcp, socket.socket(socket.AF_UNIX) as file:
        port = tcp.getsockname()[1]
        file.bind(str(port))
        file.listen()
        own = [f"127.0.0.1:{each}" for each in router.parts.addresses.own_ports]
        schemes = [
            "unix:",
            "ipv4:127.0.0.1:",
            "dns:///127.0.0.1:",
            "http://127.0.0.1:",
            "127.1:",
            "2130706433:",
        ]
        for address in [*own, *(f"{scheme}{port}" for scheme in schemes), f"unix://{tmp_path}/{port}"]:
            with pytest.raises(grpc.RpcError, match="address") as refusal:
                await router.registry.Heartbeat(beat(address))
            assert refusal.value.code() is grpc.StatusCode.INVALID_ARGUMENT
        assert (await router.client.ask("Bills.")).status == "out_of_scope"
        for listener in (tcp, file):
            listener.setblocking(False)
            with pytest.raises(BlockingIOError):
                listener.accept()


async def test_the_allow_list_is_applied_at_registration(cluster):
    router = await cluster.router(expert_hosts=["localhost"])
    with pytest.raises(Exception, match="outside the router's expert_hosts"):
        await cluster.serve(router, card(echo, "billing"))

    await cluster.serve(router, card(echo, "billing"), advertise="localhost")

    assert (await router.client.ask("Refund invoice 1042")).status == "completed"
