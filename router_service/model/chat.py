"""Builds the chat model that the settings name."""

import os
import pkgutil
from typing import Any, Literal
from urllib.parse import urlsplit

from langchain_core.language_models import BaseChatModel
from pydantic import SecretStr

from expert_sdk.address import is_loopback

ResponseFormat = Literal["json_schema", "json_object", "text"]
TokenLimitField = Literal["max_tokens", "max_completion_tokens"]

# The key in a model's metadata that says how to ask it for JSON. Without it, only the prompt asks.
RESPONSE_FORMAT = "response_format"

_OPENAI_URL = "https://api.openai.com/v1"
_PLAIN_HEADERS = {"host", "accept", "accept-encoding", "content-length", "content-type", "user-agent"}


def load_chat_model(
    *,
    name: str,
    url: str | None = None,
    key: str | None = None,
    response_format: ResponseFormat = "json_schema",
    token_limit_field: TokenLimitField | None = None,
    max_tokens: int = 2_048,
    temperature: float | None = None,
) -> BaseChatModel:
    """A model at an OpenAI-compatible URL, or the one that "python:package.module:attribute" names.

    With no URL the model is OpenAI's, and only then is OPENAI_API_KEY read. Raises ValueError.
    """
    if name.startswith("python:"):
        return _import_model(name)
    if not name.strip():
        raise ValueError("The model's name is empty.")
    if url:
        _check_url(url)
        # Servers of one's own tend to sample freely, while OpenAI's reasoning models refuse a temperature.
        temperature = temperature or 0.0
    elif not (key := key or os.environ.get("OPENAI_API_KEY")):
        raise ValueError(f"The model {name!r:.80} needs a URL, or a key if it is OpenAI's.")
    key = (key or "").strip() or "none"
    if not (key.isascii() and key.isprintable()):
        raise ValueError("The model's key holds characters that cannot be sent in a header.")

    import openai
    from langchain_openai import ChatOpenAI

    async def send_only_own_headers(request: Any) -> None:
        """The client adds headers from OPENAI_* variables, which are meant for OpenAI alone."""
        for header in set(request.headers) - _PLAIN_HEADERS:
            # The client reads some of its own back from the request.
            if not header.startswith("x-stainless-"):
                del request.headers[header]
        request.headers["authorization"] = f"Bearer {key}"

    return ChatOpenAI(
        model=name,
        base_url=url or _OPENAI_URL,
        api_key=SecretStr(key),
        temperature=temperature,
        # The advisor retries, and counts each try.
        max_retries=0,
        timeout=600,
        use_responses_api=False,
        # Else a call made inside a graph that streams would stream too.
        disable_streaming=True,
        # The default client is shared by the whole process, and so outlives an event loop.
        http_async_client=openai.DefaultAsyncHttpxClient(
            # A redirect would carry the key to another host.
            follow_redirects=False,
            event_hooks={"request": [send_only_own_headers] if url else []},
            trust_env=not is_loopback(urlsplit(url or _OPENAI_URL).hostname or ""),
        ),
        http_socket_options=(),
        openai_proxy=None,
        extra_body={token_limit_field or ("max_tokens" if url else "max_completion_tokens"): max_tokens},
        metadata={RESPONSE_FORMAT: response_format},
    )


def _check_url(url: str) -> None:
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable:
        raise ValueError("The model's URL must look like http://localhost:8080/v1.")
    if parts.path.rstrip("/").endswith("/chat/completions"):
        raise ValueError("The model's URL must end before /chat/completions, usually with /v1.")


def _import_model(name: str) -> BaseChatModel:
    try:
        found = pkgutil.resolve_name(name.removeprefix("python:"))
        model = found() if callable(found) and not isinstance(found, BaseChatModel) else found
    except Exception as error:
        cause = " ".join(f"{type(error).__name__}: {error}".split())
        raise ValueError(f"The model {name!r:.200} could not be loaded: {cause:.300}") from error
    if not isinstance(model, BaseChatModel):
        raise ValueError(
            f"The model {name!r:.200} is a {type(model).__name__}, not a langchain-core chat model."
        )
    return model
