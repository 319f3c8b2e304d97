import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from expert_sdk.address import grpc_target, is_loopback, join_address, split_address


@settings(derandomize=True, deadline=None)
@given(st.ip_addresses().map(str) | st.sampled_from(["localhost", "a_b.svc.test."]), st.integers(1, 65_535))
def test_an_address_splits_into_what_it_was_made_of(host, port):
    assert split_address(join_address(host, port)) == (host, port)
    assert grpc_target(host, port).startswith("dns:///")


@pytest.mark.parametrize(
    "text",
    [
        *["", "host", ":80", "host:0", "host:65536", "host:８０", "host:80\n", "a b:80", "a..b:80", "::1:80"],
        *["unix:50051", "unix:/run/x", "dns:///host:80", "http://host:80", "user@host:80", "host:80/path"],
        *["2130706433:80", "0x7f.1:80", "127.1:80", "0177.0.0.1:80", "[127.0.0.1]:80", "[::1%lo]:80"],
    ],
)
def test_anything_but_host_and_port_is_refused(text):
    with pytest.raises(ValueError, match=r"HOST:PORT|port"):
        split_address(text)


def test_port_zero_takes_a_flag():
    assert split_address("LocalHost:0", allow_port_zero=True) == ("localhost", 0)


def test_loopback_is_judged_without_a_lookup():
    assert all(map(is_loopback, ["localhost", "127.0.0.9", "::1", "::ffff:127.0.0.1"]))
    assert not any(map(is_loopback, ["0.0.0.0", "::", "192.0.2.1", "localhost.test", "127.0.0.1.test"]))
