"""The OpenAI Agents SDK: a tool that answers, and one that raises, which the SDK turns into text for the model."""

import asyncio

from agents import Agent, Runner, function_tool, set_tracing_disabled

import replay

set_tracing_disabled(True)


@function_tool
def lookup(year: int) -> str:
    """Give the sales of one year."""
    return {2023: "215 units", 2024: "240 units"}[year]


historian = Agent(name="historian", instructions="You are the historian.", model="rules", tools=[lookup])
planner = Agent(name="planner", instructions="You are the planner.", model="rules")
analyst = Agent(name="analyst", instructions="You are the analyst.", model="rules", tools=[lookup])

replay.instrument(planner, effects={"lookup": "read"})


async def work(question):
    await Runner.run(historian, "Use the year 1900.")
    plan = await Runner.run(planner, question)
    return (await Runner.run(analyst, plan.final_output)).final_output


@replay.system(check=lambda task, output: task.expected in output, deterministic=True)
def solve(question):
    return asyncio.run(work(question))
