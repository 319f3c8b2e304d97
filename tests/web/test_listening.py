import asyncio
import socket
import ssl
import subprocess
import sys

import httpx
import pytest

from router_service.errors import BadRequest, SetupError
from router_service.web import server
from tests.support.certificates import Authority
from tests.support.cluster import card
from tests.support.processes import RouterProcess, free_port
from tests.support.waiting import eventually
from tests.web.traffic import CREDENTIALS, REFUND


async def identity_at(router, trusting, presenting=None):
    context = ssl.create_default_context(cafile=trusting.path)
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if presenting:
        context.load_cert_chain(presenting.cert, presenting.key)
    async with httpx.AsyncClient(verify=context, trust_env=False, timeout=30) as client:
        return (await client.get(f"{router.serving.dashboard}dashboard/identity")).json()


def test_serve_prints_the_dashboards_real_address_first_and_stops_cleanly(tmp_path):
    with RouterProcess(tmp_path, "--http", "localhost:0", "--encoder", "none") as router:
        with httpx.Client(trust_env=False) as client:
            assert "<title>Expert Router" in client.get(router.wait_for("Dashboard:")).text
            assert router.stop() == 0
        first, second = router.output.splitlines()
        assert first.startswith("Dashboard: http://localhost:") and "is listening on" in second


def test_a_router_with_no_http_does_not_load_it():
    script = "import sys, router_service.server; print({'uvicorn', 'starlette', 'prometheus_client'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


async def test_an_unsafe_or_taken_address_is_refused_in_one_sentence(cluster):
    with pytest.raises(SetupError, match=r"http is 0\.0\.0\.0:0, .* anybody could"):
        await cluster.router(http="0.0.0.0:0")
    with pytest.raises(SetupError, match="tokens would travel in the clear"):
        await cluster.router(http="0.0.0.0:0", credentials=CREDENTIALS)
    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        pytest.raises(SetupError, match="Set http to another"),
    ):
        await cluster.router(http=f"127.0.0.1:{taken.getsockname()[1]}")
    both = f"127.0.0.1:{free_port()}"
    with pytest.raises(SetupError, match="Set http to another"):
        await cluster.router(http=both, listen=both)


async def test_no_expert_can_claim_the_http_port(router, http):
    with pytest.raises(BadRequest, match="the router's own"):
        await router.parts.addresses.approve(f"127.0.0.1:{http.base_url.port}", tls=False)


async def test_a_connection_that_never_finishes_a_request_is_closed(http, monkeypatch):
    monkeypatch.setattr(server, "IDLE_SECONDS", 0.1)
    reader, writer = await asyncio.open_connection("127.0.0.1", http.base_url.port)
    writer.write(b"GET / HTTP/1.1\r\n")

    assert await asyncio.wait_for(reader.read(), 30) == b""
    writer.close()


async def test_a_stream_that_is_not_read_is_dropped_and_gives_up_its_slot(cluster, router, http, monkeypatch):
    async def wordy(task):
        return "a" * 7_000_000

    await cluster.serve(router, card(wordy, "billing"))
    monkeypatch.setattr(server, "IDLE_SECONDS", 1)

    async with http.stream("POST", "/v1/AskStream?timeout=600", json={"request": REFUND}) as response:
        await eventually(lambda: router.parts.admission.total.taken == 0)
        with pytest.raises(httpx.TransportError):
            await response.aread()


async def test_a_client_certificate_names_the_caller_and_all_certificates_can_be_rotated(cluster, tmp_path):
    (tmp_path / "new").mkdir()
    old, new = Authority(tmp_path), Authority(tmp_path / "new")
    served, next_served = old.issue("router"), new.issue("router")
    router = await cluster.router(
        http="127.0.0.1:0",
        tls_ca=served.ca,
        tls_cert=served.cert,
        tls_key=served.key,
        require_client_certificate=True,
        credentials=[{"name": "ops", "role": "operator", "certificate": "console"}],
    )
    console = old.issue("console")
    assert router.serving.dashboard.startswith("https://")
    assert (await identity_at(router, old, console))["name"] == "ops"
    assert (await identity_at(router, old, old.issue("other")))["error"]["code"] == "UNAUTHENTICATED"
    with pytest.raises((httpx.TransportError, ssl.SSLError)):
        await identity_at(router, old)

    served.cert.write_bytes(next_served.cert.read_bytes())
    assert (await identity_at(router, old, console))[
        "name"
    ] == "ops"  # Half written: the key is still the old one.
    served.key.write_bytes(next_served.key.read_bytes())
    served.ca.write_bytes(next_served.ca.read_bytes())

    assert (await identity_at(router, new, new.issue("console")))["name"] == "ops"
    with pytest.raises((httpx.TransportError, ssl.SSLError)):
        await identity_at(router, new, console)
