import asyncio
import re

import pytest
from playwright.async_api import expect

from tests.support.cluster import card, echo
from tests.web.traffic import CREDENTIALS, REFUND, TOKENS, broken

pytestmark = pytest.mark.full

MARKUP = '<img src=x onerror="document.title=1"><b id=injected>bold</b>'


def panel(page, title):
    return page.locator(".panel", has=page.get_by_role("heading", name=title))


async def test_each_empty_page_says_what_to_do_and_keys_move_between_them(router, page):
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    await page.goto(router.serving.dashboard)

    titles = [
        "No requests in the last",
        "No expert has registered",
        "No runs yet",
        "Nothing is waiting",
        "Where would",
    ]
    for key, title in zip("23451", titles, strict=True):
        await expect(page.get_by_role("heading", name=title)).to_be_visible()
        await page.keyboard.press(key)

    await expect(page.get_by_label("Request", exact=True)).to_have_value("1")  # Typing is never a shortcut.
    assert all(url.startswith(router.serving.dashboard) for url in requested)


async def test_a_failing_expert_is_found_and_followed_to_one_of_its_runs(cluster, page):
    router = await cluster.router(http="127.0.0.1:0", jaeger_url="http://localhost:16686")
    await cluster.serve(router, card(echo, "weather"), card(broken, "writer"), card(echo, "billing"))
    await page.goto(router.serving.dashboard)
    await expect(page.get_by_text("No requests in the last")).to_be_visible()

    for _ in range(5):
        answer = await router.client.ask("Check the weather, then write a post about it")
        await router.client.ask(**REFUND)

    await expect(panel(page, "Success rate").locator(".figure")).to_have_text("50%")
    await panel(page, "Success rate").get_by_role("group").press("ArrowLeft")
    await expect(page.locator(".tip")).to_contain_text("Success")
    await expect(page.locator(".note.bad")).to_contain_text("writer succeeds on 0% of first attempts")
    await page.get_by_role("link", name="See its runs").press("Enter")
    await expect(page.get_by_role("heading", name="Runs")).to_be_visible()
    await expect(page.locator("tbody .badge")).to_have_text(["partial"] * 5)
    await page.locator("tbody a").first.press("Enter")
    await expect(page.get_by_text(answer.route_detail).first).to_be_visible()
    await expect(page.locator(".node b")).to_have_text(["weather", "writer"])
    await expect(page.locator(".graph path")).to_have_count(1)
    await expect(page.locator(".timeline .badge")).to_have_text(["ok", "error"])
    await expect(page.get_by_role("link", name="Open in Jaeger")).to_have_attribute("href", answer.trace_url)

    await page.get_by_role("link", name="Runs").click()
    await page.get_by_label("Status").select_option("STATUS_COMPLETED")
    await expect(page.locator("tbody .badge")).to_have_text(["completed"] * 5)
    await page.get_by_label("Run id").fill("nothing")
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("heading", name="No such run")).to_be_visible()


async def test_a_person_reads_what_will_be_sent_and_decides(cluster, router, page):
    sent = []

    async def refund(task):
        sent.append(task.text)
        return "refunded"

    await cluster.serve(router, card(refund, "billing", requires_approval=True))
    wanted = await router.client.ask("Refund invoice 1042", data={"amount": 12})
    await page.goto(f"{router.serving.dashboard}#/approvals")
    first, second = page.locator("article").nth(0), page.locator("article").nth(1)
    await expect(first).to_contain_text(re.compile(r'sent to billing.*Refund invoice 1042.*"amount": ?12'))
    await first.get_by_label("Your name").fill("on-call")

    unwanted = await router.client.ask("Refund invoice \u202e0001", expert="billing")
    await expect(second).to_contain_text("⟨U+202E⟩0001")
    await expect(page.get_by_role("link", name="Approvals")).to_contain_text("2")
    await expect(first.get_by_label("Your name")).to_be_focused()
    await first.get_by_role("button", name="Approve").press("Enter")
    await expect(first).to_contain_text("approved by on-call")
    await second.get_by_role("button", name="Reject").click()
    await expect(second).to_contain_text("rejected by local")

    ends = [[each async for each in router.client.watch_run(run.run_id)][-1] for run in (wanted, unwanted)]
    assert [each.status for each in ends] == ["completed", "cancelled"] and sent == ["Refund invoice 1042"]


async def test_a_dispute_and_a_retry_are_shown_with_their_evidence(cluster, page):
    def says(text):
        return lambda task: text

    router = await cluster.router(http="127.0.0.1:0", pause_on_disagreement=True, pause_on_failure=True)
    rivals = [
        card(says(f"It costs {price}"), f"rival{price}", "billing", idempotent=True) for price in (12, 90)
    ]
    await cluster.serve(router, *rivals, card(broken, "weather"))
    await router.client.ask(**REFUND, critical=True)
    await router.client.ask("Check the weather")

    await page.goto(f"{router.serving.dashboard}#/approvals")

    retry, dispute = (page.locator("article").nth(place) for place in (0, 1))
    await expect(retry).to_contain_text(re.compile("sent again to weather.*Check the weather"))
    for price in (12, 90):
        await expect(dispute.locator(".fields")).to_contain_text(f"It costs {price}")


async def test_the_playground_explains_streams_and_learns(cluster, router, page):
    release, calls = asyncio.Event(), []

    async def forecast(task):
        calls.append(task.text)
        yield "Rain, "
        await release.wait()
        yield "then sun."

    await cluster.serve(router, card(forecast, "weather"), card(echo, "billing"))
    await page.goto(f"{router.serving.dashboard}#/playground")
    request = page.get_by_label("Request", exact=True)

    await request.fill("Will it rain tomorrow?")
    await expect(page.locator(".node b")).to_have_text("weather")
    await expect(panel(page, "Scores")).to_contain_text("billing")
    assert calls == []
    await request.press("Control+Enter")
    await expect(page.locator(".answer")).to_have_text("Rain, ")
    release.set()
    await expect(page.locator(".answer")).to_have_text("Rain, then sun.")

    await page.get_by_label("This request belongs to").select_option("billing")
    await page.get_by_role("button", name="Teach").click()
    await expect(page.locator(".node b")).to_have_text("billing")
    await page.get_by_text("1 correction in effect").click()
    await page.get_by_role("button", name="Remove").click()
    await expect(page.locator(".node b")).to_have_text("weather")


async def test_an_operator_steers_a_rollout_and_switches_an_expert_off(cluster, router, page):
    await cluster.serve(router, card(echo, "billing"), card(echo, "weather"))
    await cluster.serve(router, card(echo, "billing", version="2"))
    await page.goto(f"{router.serving.dashboard}#/experts")
    rollout = panel(page, "Rollout of billing")

    await rollout.get_by_label("Candidate's share").fill("40")
    await page.keyboard.press("Enter")
    await expect(rollout).to_contain_text("40%")
    for action, state, version in (("Promote", "promoted", "2"), ("Roll back", "rolled back", "1")):
        await rollout.get_by_role("button", name=action).click()
        await expect(rollout.locator(".badge")).to_have_text(state)
        assert (await router.client.ask(**REFUND)).steps[0].version == version

    await page.get_by_label("Filter").fill("weath")
    page.on("dialog", lambda dialog: dialog.accept())
    await page.get_by_role("button", name="Switch off").click()
    await expect(page.locator("article header .badge")).to_have_text("off")
    assert (await router.client.ask("Check the weather")).status == "failed"


async def test_cards_requests_and_answers_stay_text(cluster, router, page):
    marked = card(echo, "billing", description=MARKUP, examples=[MARKUP], requires_approval=True)
    await cluster.serve(router, marked)
    run = await router.client.ask(MARKUP, expert="billing")

    async def visit(path):
        await page.goto(f"{router.serving.dashboard}#/{path}")
        await expect(page.locator("main")).to_contain_text(MARKUP)
        assert await page.locator("#injected, main img").count() == 0

    for path in ("experts", "approvals", "playground"):
        await visit(path)
    await router.client.approve(run.run_id, comment=MARKUP)
    await visit(f"run?id={run.run_id}")
    await expect(panel(page, "Answer")).to_contain_text(f"did: {MARKUP}")


async def test_a_token_opens_the_pages_of_its_role(cluster, page):
    router = await cluster.router(http="127.0.0.1:0", credentials=CREDENTIALS)
    tabs = page.get_by_role("navigation", name="Pages").get_by_role("link")
    await page.goto(router.serving.dashboard)

    async def sign_in(token):
        await page.get_by_label("Token").fill(token)
        await page.keyboard.press("Enter")

    await sign_in("not the token")
    await expect(page.get_by_text("not one of this router's credentials")).to_be_visible()
    await sign_in(TOKENS["caller"])
    await expect(tabs).to_have_text(["Playground"])
    await page.goto(f"{router.serving.dashboard}#/runs")
    await expect(page.get_by_text("This page is for operators")).to_be_visible()
    await page.get_by_role("button", name="Sign out").click()
    await sign_in(TOKENS["operator"])
    await expect(tabs).to_have_count(5)
    await page.reload()
    await expect(page.get_by_text("No runs yet")).to_be_visible()
    assert await page.context.cookies() == []


async def test_the_page_says_when_the_router_has_gone_and_recovers_with_it(cluster, router, http, page):
    await page.goto(router.serving.dashboard)
    await expect(page.get_by_text("No requests in the last")).to_be_visible()

    await router.stop()
    await expect(page.get_by_role("alert")).to_have_text("The router cannot be reached.")
    await cluster.router(http=f"127.0.0.1:{http.base_url.port}")

    await expect(page.get_by_role("alert")).to_be_empty()
    await expect(page.get_by_text("Live", exact=True)).to_be_visible()
