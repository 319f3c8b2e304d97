from typing import TypedDict

import pytest
from langchain_core.language_models import FakeListChatModel, ParrotFakeChatModel
from langchain_core.output_parsers import JsonOutputParser, StrOutputParser
from langchain_core.prompts import ChatPromptTemplate, MessagesPlaceholder
from langchain_core.runnables import RunnableLambda
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt

from expert_sdk import Finding, Result, Turn, expert, from_runnable
from expert_sdk.testing import run_expert

carded = expert(name="sample", description="A sample.")


def saying(text):
    return FakeListChatModel(responses=[text])


def speaker(text):
    return lambda state: {"messages": [saying(text).invoke(state["messages"])]}


def graph_of(state=MessagesState, checkpointer=None, **nodes):
    builder = StateGraph(state).add_sequence(list(nodes.items()))
    return builder.add_edge(START, next(iter(nodes))).compile(checkpointer)


@pytest.mark.parametrize(
    "runnable",
    [
        saying("abc"),
        saying("abc").with_config(tags=["x"]).with_fallbacks([saying("no")]),
        ChatPromptTemplate.from_template("Answer {question}") | saying("abc") | StrOutputParser(),
        ChatPromptTemplate([("system", "Be brief."), MessagesPlaceholder("chat")]) | saying("abc"),
        graph_of(think=speaker("private"), reply=speaker("abc")),
    ],
    ids=["model", "wrapped", "chain", "placeholder", "graph"],
)
def test_only_the_answer_streams(runnable):
    assert run_expert(carded(runnable), "hi").pieces == ["a", "b", "c"]


def test_other_runnables_give_text_or_data():
    assert run_expert(carded(RunnableLambda(lambda text: text.upper())), "hi").text == "HI"
    assert run_expert(carded(saying("[1, 2, 3]") | JsonOutputParser()), "hi").data == [1, 2, 3]


def test_findings_arrive_marked_as_an_experts_words():
    findings = [Finding(expert="sales", text="Up 4%")]
    text = run_expert(carded(ParrotFakeChatModel()), "Draft it", findings=findings).text
    assert text.index("experts' words") < text.index("Up 4%") < text.index("Draft it")


def test_a_graph_gets_the_history_and_keeps_none():
    def recite(state):
        return {"messages": [("ai", "/".join(message.text for message in state["messages"]))]}

    reciter = carded(graph_of(recite=recite, checkpointer=InMemorySaver()))
    assert run_expert(reciter, "yes", history=[Turn("Refund", "Sure?")]).text == "Refund/Sure?/yes"
    assert run_expert(reciter, "new").text == "new"


def test_a_custom_state_takes_two_functions():
    class Ticket(TypedDict):
        body: str
        words: int

    graph = graph_of(Ticket, count=lambda state: {"words": len(state["body"].split())})
    with pytest.raises(ValueError, match="to_input"):
        carded(graph)
    function = from_runnable(
        graph,
        to_input=lambda task: {"body": task.text},
        to_output=lambda state: Result("Filed.", data=state["words"]),
    )
    reply = run_expert(carded(function), "printer on fire")
    assert (reply.text, reply.data) == ("Filed.", 3)


def test_tokens_that_are_not_the_answer_never_pass_for_it():
    graph = graph_of(edit=lambda state: {"messages": [("ai", saying("abc").invoke("x").text.upper())]})
    with pytest.raises(RuntimeError, match="stream_from"):
        run_expert(carded(graph), "hi")
    assert run_expert(carded(from_runnable(graph, stream_from=[])), "hi").pieces == ["ABC"]


def test_a_named_node_streams():
    graph = graph_of(reply=speaker("abc"), audit=lambda state: {})
    assert run_expert(carded(graph), "hi").pieces == ["abc"]
    assert run_expert(carded(from_runnable(graph, stream_from=["reply"])), "hi").pieces == ["a", "b", "c"]
    with pytest.raises(ValueError, match="replay"):
        from_runnable(graph, stream_from=["replay"])


def test_a_paused_graph_is_no_answer():
    graph = graph_of(
        reply=speaker("Shall I?"), pause=lambda state: interrupt("?"), checkpointer=InMemorySaver()
    )
    with pytest.raises(RuntimeError, match="paused"):
        run_expert(carded(graph), "hi")


def test_a_prompt_with_several_variables_needs_to_input():
    with pytest.raises(ValueError, match="to_input"):
        carded(ChatPromptTemplate.from_template("{a} {b}") | saying("x"))
