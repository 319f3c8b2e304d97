import asyncio
import re

import grpc
import pytest
from cryptography import x509

from expert_sdk import AsyncClient, Client, ExpertServer, RouterError, TlsFiles, expert
from expert_sdk.v1.router_pb2 import AskResponse
from tests.sdk.stand_in import Caller, StandIn, until
from tests.support.certificates import Authority

echo = expert(name="echo", description="Repeats the text.")(lambda task: task.text)


@pytest.fixture
def ca(tmp_path):
    return Authority(tmp_path)


async def test_every_hop_is_mutual(ca, monkeypatch):
    router_files, files = ca.issue("router"), ca.issue("expert")
    for name in ("ca", "cert", "key"):
        monkeypatch.setenv(f"EXPERT_ROUTER_TLS_{name.upper()}", str(getattr(files, name)))
    async with (
        StandIn(credentials=router_files.server_credentials(True)) as router,
        ExpertServer([echo], router=router.address),
    ):
        beat = router.beats[0]
        assert (beat.tls, router.peer) == (True, [b"expert"])
        async with Caller(beat, router_files.channel_credentials()) as caller:
            assert await caller.text("hi") == "hi"
        for credentials in (None, TlsFiles(ca.path).channel_credentials()):
            async with Caller(beat, credentials) as stranger:
                assert (await stranger.failure()).code() is grpc.StatusCode.UNAVAILABLE


async def test_the_routers_name_is_checked(ca):
    files = ca.issue("router", host=x509.DNSName("router.test"))
    async with StandIn(credentials=files.server_credentials(False)) as router:
        async with AsyncClient(router.address, tls=TlsFiles(ca.path), server_name="router.test") as client:
            assert (await client.ask("hi")).text == "hi"
        for tls in (TlsFiles(ca.path), None):
            async with AsyncClient(router.address, tls=tls) as client:
                with pytest.raises(RouterError, match=router.address):
                    await client.ask("hi")


async def test_a_server_takes_new_certificates_and_survives_half_of_them(ca, tmp_path):
    files, next_ca = ca.issue("router"), Authority(tmp_path, "next")
    async with StandIn(credentials=files.server_credentials(False)) as router:

        async def ask(trusting):
            async with AsyncClient(router.address, tls=TlsFiles(trusting.path)) as client:
                return (await client.ask("hi")).text

        rotated = next_ca.issue("rotated")
        for half_written in (b"", rotated.cert.read_bytes()[:200], rotated.cert.read_bytes()):
            files.cert.write_bytes(half_written)
            assert await ask(ca) == "hi"
        files.key.write_bytes(rotated.key.read_bytes())
        assert await ask(next_ca) == "hi"


async def test_a_client_takes_new_certificates_without_cutting_off_a_call(ca):
    started, release = asyncio.Event(), asyncio.Event()

    async def whoami(request, context):
        if request.text == "slow":
            started.set()
            await release.wait()
        return AskResponse(answer={"text": context.auth_context()["x509_common_name"][0]})

    async with StandIn(credentials=ca.issue("router").server_credentials(True), Ask=whoami) as router:
        with Client(router.address, tls=ca.issue("caller", "before")) as client:
            slow = asyncio.create_task(asyncio.to_thread(client.ask, "slow"))
            await started.wait()
            ca.issue("caller", "afterwards")
            assert (await asyncio.to_thread(client.ask, "hi")).text == "afterwards"
            release.set()
            assert (await slow).text == "before"


async def test_heartbeats_take_new_certificates(ca):
    async with (
        StandIn(credentials=ca.issue("router").server_credentials(True)) as router,
        ExpertServer([echo], router=router.address, tls=ca.issue("expert")),
    ):
        ca.issue("expert", "afterwards")
        await until(lambda: router.peer == [b"afterwards"])


def test_a_bad_file_is_named(ca, tmp_path):
    one, other, junk = ca.issue("one"), ca.issue("other"), tmp_path / "junk"
    junk.write_text("not a certificate")
    for files, culprit in [
        ((tmp_path / "missing",), tmp_path / "missing"),
        ((junk,), junk),
        ((None, junk, one.key), junk),
        ((None, one.cert, other.key), other.key),
        ((None, one.cert), one.cert),
    ]:
        with pytest.raises(ValueError, match=re.escape(str(culprit))):
            TlsFiles(*files)


async def test_files_saved_on_windows_work(ca):
    files = ca.issue("router")
    for path in (files.ca, files.cert, files.key):
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    files = TlsFiles(files.ca, files.cert, files.key)
    async with (
        StandIn(credentials=files.server_credentials(True)) as router,
        AsyncClient(router.address, tls=files) as client,
    ):
        assert (await client.ask("hi")).text == "hi"
