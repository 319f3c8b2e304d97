"""LangChain runnables and compiled LangGraph graphs as experts. LangChain is imported only on use."""

import uuid
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import aclosing
from dataclasses import replace
from typing import Any

from expert_sdk.declaration import Runnable
from expert_sdk.result import Result
from expert_sdk.task import Task


def from_runnable(
    runnable: Runnable,
    *,
    to_input: Callable[[Task], Any] | None = None,
    to_output: Callable[[Any], Any] | None = None,
    stream_from: Collection[str] | None = None,
) -> Callable[[Task], AsyncIterator[Any]]:
    """A function to give to `expert`, which also takes a runnable directly when the defaults will do.

    By default a chat model, or a graph with "messages" in its state, gets `messages_of(task)`, and any
    other runnable gets `task.prompt`. `to_output` turns the output or final state into an expert's reply.
    `stream_from` names the graph's nodes whose model tokens are the answer; by default, its last nodes.
    """
    if hasattr(runnable, "stream_channels"):
        function = _from_graph(runnable, to_input, to_output, stream_from)
    else:
        function = _from_chain(runnable, to_input or _default_input(runnable), to_output)
    function.__name__ = "<unnamed>"
    return function


def messages_of(task: Task) -> list[Any]:
    """The conversation so far, then the task's prompt, as LangChain messages."""
    from langchain_core.messages import AIMessage, HumanMessage

    messages: list[Any] = []
    for turn in task.history:
        messages += [HumanMessage(turn.text), AIMessage(turn.answer or "(no answer)")]
    return [*messages, HumanMessage(task.prompt)]


def _from_chain(
    chain: Any, to_input: Callable[[Task], Any], to_output: Callable[[Any], Any] | None
) -> Callable[[Task], AsyncIterator[Any]]:
    streams = not to_output and _gives_text(chain)

    async def run(task: Task) -> AsyncIterator[Any]:
        if streams:
            async with aclosing(chain.astream(to_input(task))) as chunks:
                async for chunk in chunks:
                    yield _reply(chunk)
        else:
            output = await chain.ainvoke(to_input(task))
            yield _reply(to_output(output) if to_output else output)

    return run


def _from_graph(
    graph: Any,
    to_input: Callable[[Task], Any] | None,
    to_output: Callable[[Any], Any] | None,
    stream_from: Collection[str] | None,
) -> Callable[[Task], AsyncIterator[Any]]:
    from langchain_core.messages import AIMessageChunk

    if "messages" not in graph.channels and not (to_input and to_output):
        raise ValueError(
            'This graph has no "messages" in its state, so say how to fill and read it: '
            "from_runnable(graph, to_input=lambda task: {...}, to_output=lambda state: ...)."
        )
    if stream_from is None:
        nodes = set() if to_output else _last_nodes(graph)
    else:
        nodes = {stream_from} if isinstance(stream_from, str) else set(stream_from)
        if unknown := nodes - set(graph.nodes):
            raise ValueError(f"stream_from names {min(unknown)!r}, which is not a node of the graph.")
    modes = ["values", "messages"] if nodes else ["values"]

    async def run(task: Task) -> AsyncIterator[Any]:
        state = to_input(task) if to_input else {"messages": messages_of(task)}
        # The router brings the history, so a checkpointer must not add its own.
        config = {"configurable": {"thread_id": uuid.uuid4().hex}} if graph.checkpointer else None
        tokens: list[str] = []
        async with aclosing(graph.astream(state, config, stream_mode=modes)) as updates:
            async for mode, update in updates:
                if mode == "values":
                    state = update
                elif isinstance(update[0], AIMessageChunk) and update[1].get("langgraph_node") in nodes:
                    tokens.append(str(update[0].text))
                    yield tokens[-1]
        if isinstance(state, dict) and "__interrupt__" in state:
            raise RuntimeError("The graph paused, and nothing can resume it. Use requires_approval=True.")
        reply = _reply(to_output(state) if to_output else _last_message(state))
        yield _not_yet_streamed(reply, "".join(tokens), chosen=stream_from is not None)

    return run


def _not_yet_streamed(reply: Any, streamed: str, chosen: bool) -> Any:
    """Text cannot be taken back, so tokens that turn out not to be the answer fail the call."""
    if isinstance(reply, Result):
        return replace(reply, text=_not_yet_streamed(reply.text, streamed, chosen))
    if not isinstance(reply, str):
        return reply
    if reply.startswith(streamed):
        return reply.removeprefix(streamed)
    # A node that was named may also speak between its tool calls.
    if reply == streamed.strip() or (chosen and streamed.rstrip().endswith(reply.rstrip())):
        return ""
    raise RuntimeError(
        "The graph's answer is not what its model streamed. Send only the finished answer with "
        'from_runnable(graph, stream_from=[]), or tag the other model calls "nostream".'
    )


def _last_nodes(graph: Any) -> set[str]:
    edges = graph.get_graph().edges
    return {edge.source for edge in edges} - {edge.source for edge in edges if edge.target != "__end__"}


def _last_message(state: Any) -> Any:
    from langchain_core.messages import HumanMessage, convert_to_messages

    last = state["messages"][-1]
    if isinstance(last, HumanMessage):
        raise RuntimeError("The graph ended with the user's message. Add a reply, or pass to_output=.")
    return convert_to_messages([last])[0]


def _default_input(chain: Any) -> Callable[[Task], Any]:
    from langchain_core.language_models import BaseChatModel
    from langchain_core.prompts import BasePromptTemplate

    first = _end_of(chain, "first")
    if isinstance(first, BaseChatModel):
        return messages_of
    if not isinstance(first, BasePromptTemplate):
        return lambda task: task.prompt
    variables = first.input_variables or first.optional_variables
    if len(variables) != 1:
        raise ValueError(
            f"This prompt has the variables {variables}, so say how to fill them: "
            "from_runnable(chain, to_input=lambda task: {...})."
        )
    [name] = variables
    return lambda task: {name: messages_of(task) if name in first.input_types else task.prompt}


def _gives_text(chain: Any) -> bool:
    """Other outputs stream as partial objects, which differ in how they add up."""
    from langchain_core.language_models import BaseLanguageModel
    from langchain_core.output_parsers import StrOutputParser
    from langchain_core.runnables import RunnableGenerator, RunnableLambda

    last = _end_of(chain, "last")
    if isinstance(last, RunnableGenerator | RunnableLambda):
        return last.OutputType is str
    return isinstance(last, BaseLanguageModel | StrOutputParser)


def _end_of(chain: Any, end: str) -> Any:
    from langchain_core.runnables import RunnableSequence, RunnableWithFallbacks
    from langchain_core.runnables.base import RunnableBindingBase

    if isinstance(chain, RunnableSequence):
        return _end_of(getattr(chain, end), end)
    if isinstance(chain, RunnableWithFallbacks):
        return _end_of(chain.runnable, end)
    return _end_of(chain.bound, end) if isinstance(chain, RunnableBindingBase) else chain


def _reply(output: Any) -> Any:
    from langchain_core.messages import BaseMessage

    if isinstance(output, BaseMessage):
        return str(output.text)
    return output.model_dump(mode="json") if hasattr(output, "model_dump") else output
