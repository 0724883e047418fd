import asyncio

from autogen_agentchat.agents import AssistantAgent, BaseChatAgent, UserProxyAgent
from autogen_agentchat.base import Response
from autogen_agentchat.messages import ModelClientStreamingChunkEvent, TextMessage
from autogen_agentchat.teams import DiGraphBuilder, GraphFlow, RoundRobinGroupChat, SelectorGroupChat, Swarm
from autogen_agentchat.tools import AgentTool
from autogen_core.tools import BaseStreamTool
from autogen_ext.models.openai import OpenAIChatCompletionClient
from pydantic import BaseModel
from shop import MCP_COMMAND, MCP_URL, Plan, sales, system

import replay

replay.instrument(RoundRobinGroupChat, effects={"lookup": "read"})
ABLE = {"vision": False, "function_calling": True, "json_output": True, "structured_output": True, "family": "unknown"}
client = OpenAIChatCompletionClient(model="small", model_info=ABLE)


def lookup(year: int) -> str:
    """Sales in a year."""
    return sales(year)


def agent(name, **options):
    if name == "researcher":
        options |= {"tools": [lookup], "max_tool_iterations": 2}
    return AssistantAgent(name, client, system_message=f"You are the {name}.", **options)


def team(**options):
    members = [agent(name, **options) for name in ("greeter", "planner", "researcher", "writer")]
    return RoundRobinGroupChat(members, max_turns=4)


async def last(runner, task):
    return (await runner.run(task=task)).messages[-1].content


@system
async def solve(question):
    return await last(team(), question)


@system
async def streamed(question):
    events = [event async for event in team(model_client_stream=True).run_stream(task=question)]
    return "".join(e.content for e in events if isinstance(e, ModelClientStreamingChunkEvent) and e.source == "writer")


@system
async def parallel(question):
    plan = await last(agent("planner"), question)
    found = await asyncio.gather(last(agent("researcher"), plan), last(agent("historian"), question))
    return await last(agent("writer"), " ".join(found))


@system
async def typed(question):
    plan = await last(agent("planner", output_content_type=Plan), question)
    return await last(agent("writer"), await last(agent("researcher"), str(plan.year)))


@system
async def routed(question):
    prompt = "You are the triage. {roles} {participants} {history}"
    desks = SelectorGroupChat([agent("billing"), agent("support")], client, selector_prompt=prompt, max_turns=1)
    return await last(desks, question)


@system
async def nested(question):
    tools = [AgentTool(agent("researcher"), return_value_as_last_message=True)]
    return await last(agent("manager", tools=tools, max_tool_iterations=2), question)


@system
async def with_mcp(question):
    from autogen_ext.tools.mcp import McpWorkbench, StdioServerParams, StreamableHttpServerParams

    where = StreamableHttpServerParams(url=MCP_URL) if MCP_URL else StdioServerParams(**MCP_COMMAND)
    async with McpWorkbench(where) as shop:
        options = {"system_message": "You are the researcher.", "max_tool_iterations": 2}
        members = [agent("planner"), AssistantAgent("researcher", client, workbench=shop, **options), agent("writer")]
        return await last(RoundRobinGroupChat(members, max_turns=3), question)


# What only AutoGen has.


@system
async def swarm(question):
    triage = agent("triage", handoffs=["billing", "support"])
    return await last(Swarm([triage, agent("billing"), agent("support")], max_turns=2), question)


@system
async def remembered(question):
    """The planner speaks twice, and the second time reads its own first reply from its memory."""
    planner = agent("planner")
    await planner.run(task=question)
    memory = await planner.model_context.get_messages()
    return "answer 240" if [each.content for each in memory] == [question, "use year 2024"] else "answer 230"


class Fixed(BaseChatAgent):
    produced_message_types = (TextMessage,)

    async def on_messages(self, messages, cancellation_token):
        return Response(chat_message=TextMessage(content="use year 2023", source=self.name))

    async def on_reset(self, cancellation_token):
        pass


@system
async def custom(question):
    members = [Fixed("planner", "It always says the same."), agent("researcher"), agent("writer")]
    return await last(RoundRobinGroupChat(members, max_turns=3), question)


class Year(BaseModel):
    year: int


class Sales(BaseModel):
    text: str


class StreamingLookup(BaseStreamTool[Year, BaseModel, Sales]):
    async def run(self, args, cancellation_token):
        return Sales(text=sales(args.year))

    async def run_stream(self, args, cancellation_token):
        yield await self.run(args, cancellation_token)


@system
async def with_person(question):
    """A person is asked, two branches of a flow run at once, and a tool streams."""
    person = UserProxyAgent("person", input_func=lambda prompt: sales(2000) and "Go on.")
    tools = [StreamingLookup(Year, Sales, "lookup", "Sales in a year.")]
    researcher = AssistantAgent("researcher", client, system_message="You are the researcher.", tools=tools)
    planner, historian, writer = agent("planner"), agent("historian"), agent("writer")
    flow = DiGraphBuilder()
    for member in (person, planner, researcher, historian, writer):
        flow.add_node(member)
    for edge in [
        (person, planner),
        (planner, researcher),
        (planner, historian),
        (researcher, writer),
        (historian, writer),
    ]:
        flow.add_edge(*edge)
    return await last(GraphFlow(flow.get_participants(), flow.build()), question)
