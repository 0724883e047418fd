import asyncio

from pydantic_ai import Agent, RunContext
from shop import MCP_COMMAND, MCP_URL, Desk, Plan, sales, system

import replay

replay.instrument(Agent, effects={"lookup": "read"})


def agent(name, **options):
    return Agent("openai-chat:small", name=name, instructions=f"You are the {name}.", **options)


researcher = Agent(
    "openai-chat:small", instructions="You are the researcher.", deps_type=Desk
)  # Named by its variable.


@researcher.tool
def lookup(ctx: RunContext[Desk], year: int) -> str:
    """Sales in a year."""
    if ctx.deps:
        ctx.deps.years.append(year)
    return sales(year)


team = [agent("greeter"), agent("planner"), researcher, agent("writer")]


@system
def solve(question, desk=None):
    history = team[0].run_sync(question).all_messages()
    history = team[1].run_sync("Go on.", message_history=history).all_messages()
    history = researcher.run_sync("Go on.", message_history=history, deps=desk).all_messages()
    return team[3].run_sync("Go on.", message_history=history).output


@system
async def streamed(question):
    await team[0].run(question)
    async with team[1].run_stream(question) as plan:
        text = "".join([part async for part in plan.stream_text(delta=True)])
    async with researcher.run_stream(text) as found:
        text = await found.get_output()
    async with team[3].run_stream(text) as answer:
        return "".join([part async for part in answer.stream_text(delta=True)])


@system
def shared(question):
    desk = Desk()
    solve(question, desk)
    return f"answer {(desk.years[0] - 2000) * 10}"


@system
async def parallel(question):
    plan = await agent("planner").run(question)
    found = await asyncio.gather(researcher.run(plan.output), agent("historian").run(question))
    return (await agent("writer").run(" ".join(each.output for each in found))).output


@system
def typed(question):
    plan = agent("planner", output_type=Plan).run_sync(question)
    assert plan.response.tool_calls[0].args_as_dict() == {"year": plan.output.year}
    return agent("writer").run_sync(researcher.run_sync(str(plan.output.year)).output).output


@system
def routed(question):
    return agent(agent("triage").run_sync(question).output).run_sync(question).output


@system
def nested(question):
    async def ask_researcher(ctx: RunContext, plan: str) -> str:
        """Ask the researcher."""
        return (await researcher.run(plan, usage=ctx.usage)).output

    replay.instrument(Agent, effects={"ask_researcher": "read"})
    return agent("manager", tools=[ask_researcher]).run_sync(question).output


@system
def with_mcp(question):
    from fastmcp.client.transports import StdioTransport
    from pydantic_ai.mcp import MCPToolset

    shop = MCPToolset(MCP_URL or StdioTransport(**MCP_COMMAND, keep_alive=False))
    found = agent("researcher", toolsets=[shop]).run_sync(agent("planner").run_sync(question).output)
    return agent("writer").run_sync(found.output).output


# What only pydantic-ai has.


@system
async def by_node(question):
    """It reads the result before the run has ended, where a substitute does not reach."""
    async with agent("planner").iter(question) as run:
        async for _ in run:
            pass
        plan = run.result.output
    return "answer 240" if "2024" in plan else "answer 230"
