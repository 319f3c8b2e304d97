"""The assistant's writer. A LangChain chain is an expert as it is: it gets the findings, and it streams."""

from langchain_core.prompts import ChatPromptTemplate, MessagesPlaceholder
from model import chat_model

from expert_sdk import expert, serve

BRIEF = (
    "Write what is asked for, in the user's language. Keep to the findings, and invent no figures or names."
)
prompt = ChatPromptTemplate([("system", BRIEF), MessagesPlaceholder("messages")])

author = expert(
    prompt | chat_model(),
    name="author",
    description="Writes and rewrites posts, announcements, emails, poems and other text.",
    examples=[
        "Write a post about it",
        "Draft an announcement for the team",
        "Turn this into a friendly email",
        "Compose a short poem about autumn",
        "Rewrite this paragraph more simply",
        "写一篇简短的公告",
        "把这段话改写得更正式",
    ],
    cost_level=3,
    latency_ms=4_000,
    idempotent=True,
)

if __name__ == "__main__":
    serve(author)
