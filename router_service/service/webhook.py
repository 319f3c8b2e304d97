"""Tells a webhook of each paused run, at least once. What is due is in the store, so it survives a restart."""

import asyncio
import logging
import time
from typing import Any

import httpx

from expert_sdk.v1 import run_pb2 as pb
from router_service.errors import SetupError
from router_service.runs.approvals import open_approvals
from router_service.settings import Settings
from router_service.store import runs as stored
from router_service.store.database import Database

log = logging.getLogger(__name__)

_TIMEOUT_SECONDS = 5
_LONGEST_WAIT_SECONDS = 600
_AT_ONCE = 20


def webhook_client() -> httpx.AsyncClient:
    try:
        return httpx.AsyncClient()
    except (ImportError, OSError, ValueError):
        raise SetupError(
            "The webhook cannot be called. Check that HTTPS_PROXY, HTTP_PROXY and ALL_PROXY name HTTP proxies, "
            "and SSL_CERT_FILE a file of certificates."
        ) from None


async def notify_due(settings: Settings, client: httpx.AsyncClient, database: Database) -> None:
    now = time.time()
    claimed_until = now + 3 * _TIMEOUT_SECONDS

    async def notify(run_id: str, tries: int) -> None:
        found = await database.read(stored.load, run_id)
        if not found or found.answer.status != pb.STATUS_AWAITING_APPROVAL:
            return
        delivered = await _post(settings, client, found.answer)
        # It is tried until it is delivered or the run stops waiting.
        again = None if delivered else time.time() + min(2 ** min(tries - 1, 16), _LONGEST_WAIT_SECONDS)
        await database.write(stored.reschedule_notification, run_id, claimed_until, again)

    due = await database.write(stored.claim_notifications, now, claimed_until, _AT_ONCE)
    await asyncio.gather(*(notify(*each) for each in due))


async def _post(settings: Settings, client: httpx.AsyncClient, answer: pb.Answer) -> bool:
    token = settings.webhook_token
    headers = {"authorization": f"Bearer {token.get_secret_value()}"} if token else {}
    try:
        async with asyncio.timeout(_TIMEOUT_SECONDS):
            async with client.stream(
                "POST", str(settings.webhook_url), json=_notice(answer), headers=headers
            ) as response:
                cause = None if response.is_success else f"status {response.status_code}"
    except (httpx.HTTPError, TimeoutError) as error:
        cause = type(error).__name__  # Its text can hold the URL, which is often a secret.
    if cause:
        log.warning(
            "The webhook was not delivered (%s), and will be tried again.",
            cause,
            extra={"fields": {"run_id": answer.run_id}},
        )
    return cause is None


def _notice(answer: pb.Answer) -> dict[str, Any]:
    """None of the request's text: whoever may approve can read that from the run."""
    approvals = [
        {
            "id": approval.id,
            "kind": pb.ApprovalKind.Name(approval.kind).removeprefix("APPROVAL_KIND_").lower(),
            "step": step.id,
            "expert": approval.expert,
            "question": approval.question,
            "expire_time": approval.expire_time.ToJsonString(),
        }
        for step, approval in open_approvals(answer.steps)
    ]
    run = {"run_id": answer.run_id, "trace_id": answer.trace_id, "caller": answer.caller}
    return {"event": "awaiting_approval", **run, "approvals": approvals}
