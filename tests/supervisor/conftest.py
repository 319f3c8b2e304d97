import pytest

from tests.support.openai_server import OpenAIServer


@pytest.fixture
async def model():
    """A model server. Its `settings` point a router at it."""
    async with OpenAIServer() as server:
        server.settings = {"model": "test", "model_url": server.url, "model_timeout_seconds": 30}
        yield server
