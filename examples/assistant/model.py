"""The assistant's language model: any server that speaks the OpenAI protocol."""

import os

from langchain_openai import ChatOpenAI


def chat_model() -> ChatOpenAI:
    name, url, key = (os.environ.get(f"OPENAI_{part}") for part in ("MODEL", "BASE_URL", "API_KEY"))
    if not name or not (url or key):
        raise SystemExit("Set OPENAI_MODEL, and OPENAI_API_KEY or the OPENAI_BASE_URL of a local server.")
    # Retries are the router's job, and it cancels a call whose deadline has passed.
    return ChatOpenAI(
        model=name, base_url=url, api_key=key or "unused", max_retries=0, use_responses_api=False
    )
