"""LangGraph: messages, a Command, a Send and a tool."""

from langchain_core.messages import HumanMessage, SystemMessage
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command, Send

import replay

model = ChatOpenAI(model="rules")


def lookup(year: int) -> str:
    """Give the sales of one year."""
    return {2023: "215 units", 2024: "240 units"}[year]


def reception(state):
    return Command(goto=Send("planner", state), update={"messages": [HumanMessage("Be brief.")]})


def planner(state):
    return {"messages": [model.invoke([SystemMessage("You are the planner."), *state["messages"]])]}


def hand_on(state):
    return [Send("analyst", state)]


def analyst(state):
    return {"messages": [model.bind_tools([lookup]).invoke(state["messages"])]}


graph = StateGraph(MessagesState).add_node(reception).add_node(planner).add_node(analyst)
graph.add_node("tools", ToolNode([lookup])).add_edge(START, "reception").add_edge("tools", "analyst")
graph.add_conditional_edges("planner", hand_on, ["analyst"]).add_conditional_edges("analyst", tools_condition)
team = replay.instrument(graph.compile(), effects={"lookup": "read"})


@replay.system(check=lambda task, output: task.expected in output, deterministic=True)
def solve(question):
    return team.invoke({"messages": [question]})["messages"][-1].content
