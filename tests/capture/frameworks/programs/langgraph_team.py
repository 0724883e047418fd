import asyncio
import operator
from typing import Annotated, TypedDict

from langchain_core.messages import HumanMessage, SystemMessage, ToolMessage
from langchain_core.runnables import RunnableConfig, RunnableLambda
from langchain_core.runnables.config import merge_configs
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_config, get_store
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, ToolRuntime, tools_condition
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command, Send, interrupt
from pydantic import BaseModel
from shop import MCP_COMMAND, MCP_URL, Desk, Plan, sales, system

import replay

replay.instrument(StateGraph, effects={"lookup": "read"})
model = ChatOpenAI(model="small")


@tool
def lookup(year: int, runtime: ToolRuntime[Desk]) -> str:
    """Sales in a year."""
    if runtime.context:
        runtime.context.years.append(year)
    return sales(year)


def ask(who, messages, asked=model):
    return asked.invoke([SystemMessage(f"You are the {who}."), *messages])


def node(who, asked=model):
    return lambda state: {"messages": [ask(who, state["messages"], asked)]}


def chain(*nodes, state=MessagesState):
    return StateGraph(state).add_sequence(list(nodes)).add_edge(START, nodes[0][0])


research = chain(("think", node("researcher", model.bind_tools([lookup]))))
research.add_node("tools", ToolNode([lookup])).add_conditional_edges("think", tools_condition).add_edge(
    "tools", "think"
)
researcher = research.compile()
graph = chain(
    ("greeter", node("greeter")), ("planner", node("planner")), ("researcher", researcher), ("writer", node("writer"))
).compile()


def asked(question):
    return {"messages": [HumanMessage(question)]}


@system
def solve(question):
    return graph.invoke(asked(question))["messages"][-1].content


@system
async def streamed(question):
    chunks = graph.astream(asked(question), stream_mode="messages")
    return "".join([chunk.content async for chunk, where in chunks if where["langgraph_node"] == "writer"])


@system
def shared(question):
    desk = Desk()
    graph.invoke(asked(question), context=desk)
    return f"answer {(desk.years[0] - 2000) * 10}"


class Findings(TypedDict):
    question: str
    plan: Plan | str
    found: Annotated[list[str], operator.add]


def look_up(plan):
    return {"found": [researcher.invoke(asked(str(plan)))["messages"][-1].content]}


def write(state):
    return {"question": ask("writer", [HumanMessage(" ".join(state["found"]))]).content}


@system
def parallel(question):
    team = chain(("planner", lambda state: {"plan": ask("planner", [state["question"]]).content}), state=Findings)
    team.add_node("researcher", look_up).add_node("writer", write)
    team.add_node("historian", lambda question: {"found": [ask("historian", [question]).content]})
    team.add_conditional_edges("planner", lambda s: [Send("researcher", s["plan"]), Send("historian", s["question"])])
    return team.add_edge(["researcher", "historian"], "writer").compile().invoke({"question": question})["question"]


@system
def typed(question):
    def planner(state):
        return {"plan": ask("planner", [state["question"]], model.with_structured_output(Plan))}

    nodes = ("planner", planner), ("researcher", lambda state: look_up(state["plan"].year)), ("writer", write)
    return chain(*nodes, state=Findings).compile().invoke({"question": question})["question"]


def desks(triage):
    return chain(("triage", triage)).add_node("billing", node("billing")).add_node("support", node("support"))


@system
def routed(question):
    team = desks(lambda state: Command(goto=ask("triage", state["messages"]).content))
    return team.compile().invoke(asked(question))["messages"][-1].content


@system
def nested(question):
    @tool
    def ask_researcher(plan: str) -> str:
        """Ask the researcher."""
        return chain(("researcher", researcher)).compile().invoke(asked(plan))["messages"][-1].content

    replay.instrument(StateGraph, effects={"ask_*": "read"})
    team = chain(("manager", node("manager", model.bind_tools([ask_researcher]))))
    team.add_node("tools", ToolNode([ask_researcher])).add_conditional_edges("manager", tools_condition)
    return team.add_edge("tools", "manager").compile().invoke(asked(question))["messages"][-1].content


@system
async def with_mcp(question):
    from langchain_mcp_adapters.client import MultiServerMCPClient

    where = {"transport": "streamable_http", "url": MCP_URL} if MCP_URL else {"transport": "stdio"} | MCP_COMMAND
    tools = await MultiServerMCPClient({"shop": where}).get_tools()
    inner = chain(("think", node("researcher", model.bind_tools(tools)))).add_node("tools", ToolNode(tools))
    inner.add_conditional_edges("think", tools_condition).add_edge("tools", "think")
    team = chain(("planner", node("planner")), ("researcher", inner.compile()), ("writer", node("writer")))
    return (await team.compile().ainvoke(asked(question)))["messages"][-1].content


# What only LangGraph has.


@system
def by_edge(question):
    def choose(state):
        return state["messages"][-1].content

    team = desks(node("triage")).add_conditional_edges("triage", choose, ["billing", "support", END])
    return asyncio.run(team.compile().ainvoke(asked(question)))["messages"][-1].content


@system
def to_parent(question):
    def decide(state):
        said = ask("triage", state["messages"])
        return Command(graph=Command.PARENT, goto=said.content, update={"messages": [*state["messages"], said]})

    messages = desks(chain(("decide", decide)).compile()).compile().invoke(asked(question))["messages"]
    return messages[-1].content if len(messages) == 3 else f"{len(messages)} messages"


@system
def whole_history(question):
    """A node with no step inside returns the messages that it was given, which LangGraph merges by id."""

    def clerk(state):
        sales(2000)
        return {"messages": [*state["messages"], ToolMessage("filed", tool_call_id="1")]}

    return len(chain(("greeter", node("greeter")), ("clerk", clerk)).compile().invoke(asked(question))["messages"])


@system
def paused(question):
    team = chain(("approval", lambda state: {"messages": [interrupt("Which year?")]}), ("researcher", researcher))
    team, thread = team.compile(checkpointer=InMemorySaver()), {"configurable": {"thread_id": "1"}}
    team.invoke(asked(question), thread)
    plan = chain(("planner", node("planner"))).compile().invoke(asked(question))["messages"][-1].content
    return team.invoke(Command(resume=plan), thread)["messages"][-1].content.replace("found sales", "answer")


@system
def by_tool(question):
    """A handoff tool sends the history, with the id of its own call, to the parent graph."""

    @tool
    def transfer_to_billing(runtime: ToolRuntime) -> Command:
        """Hand over."""
        done = ToolMessage("handed over", tool_call_id=runtime.tool_call_id)
        return Command(graph=Command.PARENT, goto="billing", update={"messages": [*runtime.state["messages"], done]})

    tools = [transfer_to_billing]
    triage = chain(("think", node("triage", model.bind_tools(tools))), ("tools", ToolNode(tools))).compile()
    messages = desks(triage).compile().invoke(asked(question))["messages"]
    assert len(messages) == 4 and messages[2].tool_call_id == messages[1].tool_calls[0]["id"]
    return messages[-1].content


class Draft(BaseModel):
    text: str


@system
def tokens_only(question):
    """Its state is a model, one node is a chain, and the program reads tokens that are in no message."""

    def mail(state):
        return {"text": sales(2023)}

    replay.instrument(StateGraph, effects={"mail": "irreversible"})
    writer = (
        (lambda state: [SystemMessage("You are the writer."), state.text]) | model | (lambda m: {"text": m.content})
    )
    team = chain(("mail", mail), ("writer", writer), state=Draft).compile()
    return "".join(chunk.content for chunk, _ in team.stream({"text": question}, stream_mode="messages"))


@system
def with_mail(question):
    """Nodes with side effects of their own: one is a chain, and one is named by a pattern."""
    replay.instrument(StateGraph, effects={"archive": "irreversible", "send_*": "irreversible"})
    archive = RunnableLambda(lambda state: sales(2001) and {})
    team = chain(("archive", archive), ("send_mail", lambda state, config: sales(2002) and {}))
    return team.compile().invoke(asked(question))["messages"][-1].content


@system
def by_commands(question):
    """A node gives a list of commands, as the model node of LangChain's `create_agent` does."""
    team = chain(("planner", lambda state: [Command(update=node("planner")(state))]), ("researcher", researcher))
    return team.compile().invoke(asked(question))["messages"][-1].content.replace("found sales", "answer")


BOARD = {}


@system
def unseen(question):
    """A tool with no arguments reads the plan from the place that the setting `through` names."""
    through = replay.config("through")
    replay.instrument(StateGraph, effects={"recall": "read"})

    def keep(state, store):
        plan = state["messages"][-1].content
        if through == "store":
            store.put(("plans",), "last", {"plan": plan})
        BOARD["plan"] = plan if through == "global" else None

    @tool
    def recall(config: RunnableConfig) -> str:
        """The plan."""
        return str([BOARD, config["configurable"].get("plan"), [item.value for item in get_store().search(("plans",))]])

    def use(state):
        given = {"configurable": {"plan": state["messages"][-1].content}} if through == "config" else None
        return {"messages": [recall.invoke({}, merge_configs(get_config(), given))]}

    team = chain(("planner", node("planner")), ("keep", keep), ("use", use)).compile(store=InMemoryStore())
    return "answer 240" if "2024" in team.invoke(asked(question))["messages"][-1].content else "answer 230"
