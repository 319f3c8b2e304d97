import asyncio
import json
import logging

import pytest

from expert_sdk import AsyncClient, ExpertServer, TlsFiles
from router_service.errors import SetupError
from router_service.logs import configure_logging
from router_service.settings import Settings, load_settings
from tests.support.certificates import Authority
from tests.support.cluster import card, echo
from tests.support.collector import Collector
from tests.support.load import outcome_of
from tests.support.openai_server import OpenAIServer, Reply
from tests.support.processes import free_port
from tests.support.waiting import eventually

SECRETS = {
    name: f"{name}-secret-0123456789" for name in ("caller", "expert", "wrong", "model", "webhook", "store")
}


@pytest.fixture
def logged(capsys):
    """Call it with settings to log as the router does."""
    root, ours = logging.getLogger(), logging.getLogger("router_service")
    handlers, levels = root.handlers[:], (root.level, ours.level)
    root.handlers.clear()
    yield lambda **settings: configure_logging(Settings(**settings))
    root.handlers[:] = handlers
    for logger, level in zip((root, ours), levels, strict=True):
        logger.setLevel(level)


async def test_no_secret_reaches_a_log_a_span_a_checkpoint_or_an_error(
    cluster, tmp_path, monkeypatch, logged, capsys
):
    async def fail(task):
        raise RuntimeError("Broken.")

    logged(log_level="debug")
    collector, model = cluster.enter_context(Collector()), await cluster.enter_async_context(OpenAIServer())
    for name, value in collector.variables.items():
        monkeypatch.setenv(name, value)
    model.always(None, Reply(status=401, body=json.dumps({"error": f"Bad key {SECRETS['model']}"}).encode()))
    ca = Authority(tmp_path)
    files, trust = ca.issue("router"), TlsFiles(ca.path)
    router = await cluster.router(
        credentials=[
            {"name": "ops", "role": "operator", "token": SECRETS["caller"]},
            {"name": "team", "role": "expert", "token": SECRETS["expert"], "experts": ["*"]},
        ],
        webhook_url=f"{model.url}/hook",
        webhook_token=SECRETS["webhook"],
        tls_cert=files.cert,
        tls_key=files.key,
        model="test",
        model_url=model.url,
        model_key=SECRETS["model"],
    )
    experts = [card(echo, "weather"), card(echo, "writer", requires_approval=True), card(fail, "billing")]
    await cluster.enter_async_context(
        ExpertServer(experts, router=router.address, token=SECRETS["expert"], tls=trust)
    )
    [lease] = router.parts.registry.leases.live.values()

    told = []
    for name in ("wrong", "expert", "caller"):
        async with AsyncClient(router.address, token=SECRETS[name], tls=trust) as client:
            told.append(await outcome_of(client.ask("Refund invoice 1042")))
            chain = client.ask("Check the weather, then write a post about it", tier="high", record=True)
            told.append(await outcome_of(chain))
    assert told[-1].status == "awaiting_approval" and model.requests
    await eventually(lambda: any(request.path.endswith("/hook") for request in model.requests))
    await eventually(lambda: any(not span.parent for span in collector.trace(told[-1].trace_id)))

    places = {
        "log": capsys.readouterr().err,
        "spans": "".join(str(span.raw) for span in collector.spans),
        "answers and errors": repr(told),
        "settings": repr(router.parts.settings) + repr(lease),
        "prompts and webhooks": "".join(json.dumps(request.body) for request in model.requests),
    }
    store = "".join(path.read_bytes().decode("latin-1") for path in tmp_path.glob("router*.db*"))
    assert "Check the weather" in store and '"message": "request"' in places["log"]
    for secret in [*SECRETS.values(), files.key.read_text().splitlines()[1]]:
        assert not [place for place, text in (places | {"store": store}).items() if secret in text]
    # Replicas share an instance's secret through its lease, so that one is in the store.
    assert not [place for place, text in places.items() if lease.secret in text]
    assert "invoice 1042" not in places["log"] + places["spans"]


@pytest.mark.parametrize(
    "url", ["postgresql://router:{}@127.0.0.1:{}/db", "postgres-typo://router:{}@127.0.0.1:{}"]
)
async def test_a_store_that_cannot_be_opened_is_named_without_its_password(cluster, logged, capsys, url):
    logged(log_level="debug")
    with pytest.raises(SetupError) as error:
        await cluster.router(store=url.format(SECRETS["store"], free_port()))
    assert SECRETS["store"] not in str(error.value) + capsys.readouterr().err


@pytest.mark.parametrize("credentials", ['[{{"name": "shop", "token": "{}"}}]', '[{{"token": "{}"', "{}"])
def test_a_mistake_in_the_credentials_is_reported_without_them(monkeypatch, credentials):
    monkeypatch.setenv("EXPERT_ROUTER_CREDENTIALS", credentials.format(SECRETS["caller"]))
    with pytest.raises(SetupError, match="credentials") as error:
        load_settings()
    assert SECRETS["caller"] not in str(error.value)


@pytest.mark.parametrize("log_format", ["json", "text"])
async def test_an_exception_is_logged_by_its_type_and_place_alone(logged, capsys, log_format):
    async def leak():
        raise KeyError(SECRETS["caller"])

    logged(log_format=log_format)
    task = asyncio.create_task(leak())
    await asyncio.wait([task])
    context = {"message": "Task exception was never retrieved", "exception": task.exception(), "future": task}
    asyncio.get_running_loop().call_exception_handler(context)

    log = capsys.readouterr().err
    assert "KeyError" in log and "in leak" in log
    assert SECRETS["caller"] not in log


@pytest.mark.parametrize("log_format", ["json", "text"])
def test_a_peers_text_cannot_forge_a_line_or_steer_a_terminal(logged, capsys, log_format):
    logged(log_format=log_format)
    logging.getLogger("router_service").info("a\nb", extra={"fields": {"name": "\x1b[2J\rc"}})
    assert capsys.readouterr().err.removesuffix("\n").isprintable()
