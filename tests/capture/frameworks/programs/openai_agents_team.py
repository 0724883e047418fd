import asyncio

from agents import Agent, RunContextWrapper, Runner, ShellTool, function_tool
from shop import MCP_COMMAND, MCP_URL, Desk, Plan, sales, system

import replay

replay.instrument(Agent, effects={"lookup": "read"})


Ctx = RunContextWrapper[Desk]


@function_tool
def lookup(ctx: "Ctx", year: int) -> str:
    """Sales in a year."""
    if ctx.context:
        ctx.context.years.append(year)
    return sales(year)


def agent(name, **options):
    return Agent(name=name, instructions=f"You are the {name}.", model="small", **options)


researcher = agent("researcher", tools=[lookup])
team = [agent("greeter"), agent("planner"), researcher, agent("writer")]


async def in_turn(agents, history, **options):
    for each in agents:
        result = await Runner.run(each, history, **options)
        history = result.to_input_list()
    return result.final_output


@system
async def solve(question):
    return await in_turn(team, question)


@system
async def streamed(history):
    for each in team:
        result = Runner.run_streamed(each, history)
        events = [event.data async for event in result.stream_events() if event.type == "raw_response_event"]
        history = result.to_input_list()
    return "".join(event.delta for event in events if event.type == "response.output_text.delta")


@system
async def shared(question):
    desk = Desk()
    await in_turn(team, question, context=desk)
    return f"answer {(desk.years[0] - 2000) * 10}"


@system
async def parallel(question):
    plan = await in_turn([agent("planner")], question)
    found = await asyncio.gather(in_turn([researcher], plan), in_turn([agent("historian")], question))
    return await in_turn([agent("writer")], " ".join(found))


@system
def typed(question):
    plan = Runner.run_sync(agent("planner", output_type=Plan), question).final_output
    return Runner.run_sync(team[3], Runner.run_sync(researcher, str(plan.year)).final_output).final_output


@system
async def routed(question):
    return await in_turn([agent("triage", handoffs=[agent("billing"), agent("support")])], question)


@system
async def nested(question):
    return await in_turn([agent("manager", tools=[researcher.as_tool("ask_researcher", "Ask.")])], question)


@system
async def with_mcp(question):
    from agents.mcp import MCPServerStdio, MCPServerStreamableHttp

    async with MCPServerStreamableHttp({"url": MCP_URL}) if MCP_URL else MCPServerStdio(MCP_COMMAND) as shop:
        return await in_turn([agent("planner"), agent("researcher", mcp_servers=[shop]), agent("writer")], question)


# What only the Agents SDK has.


@system
async def with_shell(question):
    def run(request):
        return sales(2023)

    return await in_turn([agent("planner"), agent("operator", tools=[ShellTool(executor=run)])], question)
