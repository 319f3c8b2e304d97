import shutil

import httpx
import pytest
from playwright.async_api import async_playwright, expect

QUIET = "gpu quic background-networking component-update sync"


@pytest.fixture
def http_to(cluster):
    """Makes an HTTP client for a router that was started with `http`."""

    async def connect(router, **options):
        client = httpx.AsyncClient(base_url=router.serving.dashboard, timeout=30, trust_env=False, **options)
        return await cluster.enter_async_context(client)

    return connect


@pytest.fixture
async def router(cluster):
    return await cluster.router(http="127.0.0.1:0")


@pytest.fixture
async def http(router, http_to):
    return await http_to(router)


@pytest.fixture
async def browser():
    chromium = shutil.which("chromium")
    assert chromium, "These tests need chromium on PATH."
    expect.set_options(timeout=45_000)
    async with async_playwright() as playwright:
        flags = ["--no-first-run", *(f"--disable-{part}" for part in QUIET.split())]
        async with await playwright.chromium.launch(executable_path=chromium, args=flags) as running:
            yield running


@pytest.fixture
async def page(browser):
    """Fails the test if a script throws, or does something that the content security policy forbids."""
    page, problems = await browser.new_page(), []
    page.on("pageerror", lambda error: problems.append(str(error)))
    page.on("console", lambda line: "Content Security Policy" in line.text and problems.append(line.text))
    yield page
    assert problems == []
