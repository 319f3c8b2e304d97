import asyncio
from contextlib import asynccontextmanager

import pytest
from playwright.async_api import expect
from starlette.datastructures import Headers

from expert_sdk.v1.admin_pb2 import ListRunsRequest
from router_service.web.guard import objection_to
from tests.web.traffic import REFUND


@pytest.mark.parametrize(
    ("headers", "has_credentials", "allowed"),
    [
        ({"host": "localhost:8050"}, False, True),
        ({"host": "[::1]:8050"}, False, True),
        ({"host": "127.0.0.1:8050", "origin": "http://127.0.0.1:8050"}, False, True),
        ({"host": "rebound.example:8050", "sec-fetch-site": "same-origin"}, False, False),
        ({"host": "localhost.example:8050"}, False, False),
        ({"host": "127.0.0.1.example"}, False, False),
        ({}, False, False),
        ({"host": "localhost:8050", "origin": "http://localhost:3000"}, False, False),
        ({"host": "localhost:8050", "origin": "null"}, False, False),
        ({"host": "localhost:8050", "sec-fetch-site": "same-site"}, False, False),
        ({"host": "router.example"}, True, True),
        (
            {"host": "pod:8050", "origin": "https://router.example", "sec-fetch-site": "same-origin"},
            True,
            True,
        ),
        ({"host": "router.example", "origin": "https://other.example"}, True, False),
        ({"host": "router.example", "sec-fetch-site": "cross-site"}, True, False),
    ],
)
def test_only_the_routers_own_pages_and_programs_are_served(headers, has_credentials, allowed):
    assert (objection_to("POST", "/v1/Ask", Headers(headers), has_credentials) is None) == allowed


async def test_every_path_is_guarded(http):
    for path in ("/", "/metrics", "/dashboard/figures", "/static/main.js", "/nothing"):
        assert (await http.get(path, headers={"Host": "rebound.example"})).status_code == 403
        policy = (await http.get(path)).headers["content-security-policy"]
        assert (
            "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy
        )
    assert (
        await http.post("/v1/Ask", json=REFUND, headers={"Origin": "http://localhost:1"})
    ).status_code == 403
    assert (await http.get("/static/%2e%2e/guard.py")).status_code == 404


@asynccontextmanager
async def other_site(html):
    async def reply(reader, writer):
        if await reader.read(65_536):
            writer.write(b"HTTP/1.0 200 OK\r\nContent-Type: text/html\r\n\r\n" + html.encode())
        writer.close()

    server = await asyncio.start_server(reply, "127.0.0.1", 0)
    yield server.sockets[0].getsockname()[1]
    server.close()


TRIES = """async (url) => {
  const body = JSON.stringify({text: "Refund invoice 1042"});
  const read = (path, options) => fetch(url + path, options).then((reply) => reply.text(), () => "");
  return [
    await read("metrics"),
    await read("dashboard/figures"),
    await read("v1/Ask", {method: "POST", body, headers: {"Content-Type": "application/json"}}),
    await read("v1/Ask", {method: "POST", body, mode: "no-cors"}),
  ];
}"""


@pytest.mark.full
async def test_a_page_on_another_site_can_link_but_not_read_act_or_frame(router, browser):
    url, page = router.serving.dashboard, await browser.new_page()
    form = f'<form method=post enctype=text/plain action="{url}v1/Ask"><button name=\'{{"text":"a\' value=\'"}}\'>Go'
    async with other_site(f'<a href="{url}">Dashboard</a><iframe src="{url}"></iframe>{form}') as port:
        for host in ("localhost", "127.0.0.1"):
            await page.goto(f"http://{host}:{port}/")
            assert await page.evaluate(TRIES, url) == [""] * 4
            assert await page.frames[1].locator(".brand").count() == 0
            await page.get_by_role("button").click()
            await expect(page.locator("body")).to_contain_text("Pages on other sites may not")
        assert not (await router.admin.ListRuns(ListRunsRequest())).runs

        await page.goto(f"http://localhost:{port}/")
        await page.get_by_role("link").click()
        await expect(page.get_by_role("heading", name="Overview")).to_be_visible()
