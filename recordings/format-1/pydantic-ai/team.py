"""pydantic-ai: a planner, and an analyst with a tool."""

from pydantic_ai import Agent

import replay

Agent.instrument_all(False)  # pydantic-ai's own telemetry.


def lookup(year: int) -> str:
    """Give the sales of one year."""
    return {2023: "215 units", 2024: "240 units"}[year]


planner = Agent("openai-chat:rules", name="planner", instructions="You are the planner.")
analyst = Agent("openai-chat:rules", name="analyst", instructions="You are the analyst.", tools=[lookup])

replay.instrument(planner, effects={"lookup": "read"})


@replay.system(check=lambda task, output: task.expected in output, deterministic=True)
def solve(question):
    return analyst.run_sync(planner.run_sync(question).output).output
