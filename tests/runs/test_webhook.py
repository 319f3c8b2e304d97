import json
import logging
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from sqlalchemy import text

from router_service.errors import SetupError
from tests.support.durable import Worker, serve, until_ended
from tests.support.waiting import eventually


@pytest.fixture
def hook():
    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            status = server.statuses.pop(0) if server.statuses else 204
            server.posts.append((self.headers["authorization"], json.loads(body)))
            self.send_response(status)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.posts, server.statuses = [], []
        server.url = f"http://127.0.0.1:{server.server_port}/private-path"
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        yield server
        server.shutdown()


async def nothing_is_due(router):
    due = text("SELECT count(notify_due) FROM runs")
    return not await router.parts.database.read(lambda connection: connection.scalar(due))


async def test_a_pause_is_announced_until_it_is_delivered_and_by_one_replica(
    cluster_on_each_store, hook, caplog
):
    cluster, hook.statuses = cluster_on_each_store, [500]
    caplog.set_level(logging.WARNING)
    router, _ = [await cluster.router(webhook_url=hook.url, webhook_token="hook-token") for _ in range(2)]
    await serve(cluster, router, Worker("billing", requires_approval=True))

    paused = await router.client.ask("Refund invoice 1042")
    await eventually(lambda: nothing_is_due(router))

    [approval] = paused.open_approvals
    assert len(hook.posts) == 2 and hook.posts[0] == hook.posts[1]
    authorization, notice = hook.posts[0]
    assert authorization == "Bearer hook-token"
    assert notice["approvals"][0].pop("expire_time").startswith(f"{approval.expire_time:%Y-%m-%dT%H:%M:%S}")
    assert notice == {
        "event": "awaiting_approval",
        "run_id": paused.run_id,
        "trace_id": paused.trace_id,
        "caller": "local",
        "approvals": [
            {
                "id": approval.id,
                "kind": "call",
                "step": "1",
                "expert": "billing",
                "question": approval.question,
            }
        ],
    }
    assert "status 500" in caplog.text and "private-path" not in caplog.text


async def test_an_undelivered_notice_survives_a_restart_and_stops_with_the_decision(cluster, hook):
    hook.statuses = [503] * 100
    first = await cluster.router(webhook_url=hook.url)
    await serve(cluster, first, Worker("billing", requires_approval=True))
    paused = await first.client.ask("Refund invoice 1042")
    await eventually(lambda: hook.posts)
    await first.stop()
    before = len(hook.posts)

    second = await cluster.router(webhook_url=hook.url)
    await eventually(lambda: len(hook.posts) > before)
    await second.client.reject(paused.run_id)

    await until_ended(second, paused.run_id)
    assert await nothing_is_due(second)


async def test_a_webhook_that_could_never_be_called_stops_the_start(cluster, hook, monkeypatch, tmp_path):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "absent.pem"))

    with pytest.raises(SetupError, match="SSL_CERT_FILE"):
        await cluster.router(webhook_url=hook.url)
