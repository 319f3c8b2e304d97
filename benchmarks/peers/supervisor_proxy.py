"""langgraph-supervisor in front of the bare proxy, with a model that answers at once from a script."""

import uuid

import uvloop
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.graph import START, MessagesState, StateGraph
from langgraph_supervisor import create_supervisor
from proxy import Proxy


class Scripted(BaseChatModel):
    """Hands over to each agent in turn, then joins their answers."""

    agents: list[str]

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, *args, **options):
        answers = [message.content for message in messages if message.content in self.agents]
        if len(answers) < len(self.agents):
            handoff = {"name": f"transfer_to_{self.agents[len(answers)]}", "args": {}, "id": uuid.uuid4().hex}
            reply = AIMessage("", tool_calls=[handoff])
        else:
            reply = AIMessage("\n\n".join(answers))
        return ChatResult(generations=[ChatGeneration(message=reply)])

    async def _agenerate(self, messages, *args, **options):
        return self._generate(messages)


class SupervisorProxy(Proxy):
    def prepare(self):
        names = [card.name for card in self.cards]
        self._graph = create_supervisor(
            [self._agent(name) for name in names], model=Scripted(agents=names)
        ).compile()

    def _agent(self, name):
        async def call_expert(state):
            return {"messages": [AIMessage(await self.call(name, state["messages"][0].content), name=name)]}

        return (
            StateGraph(MessagesState).add_node(call_expert).add_edge(START, "call_expert").compile(name=name)
        )

    async def answer(self, text):
        return (await self._graph.ainvoke({"messages": [("user", text)]}))["messages"][-1].content


uvloop.run(SupervisorProxy().serve())
