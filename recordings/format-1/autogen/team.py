"""AutoGen: a planner and an analyst with a tool, in a round-robin team."""

import asyncio

from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.teams import RoundRobinGroupChat
from autogen_ext.models.openai import OpenAIChatCompletionClient

import replay

ABILITIES = {"function_calling": True, "json_output": False, "structured_output": False, "vision": False}

replay.instrument(RoundRobinGroupChat, effects={"lookup": "read"})


def lookup(year: int) -> str:
    """Give the sales of one year."""
    return {2023: "215 units", 2024: "240 units"}[year]


async def work(question):
    client = OpenAIChatCompletionClient(model="rules", model_info=ABILITIES | {"family": "unknown"})
    planner = AssistantAgent("planner", client, system_message="You are the planner.")
    analyst = AssistantAgent("analyst", client, system_message="You are the analyst.", tools=[lookup])
    result = await RoundRobinGroupChat([planner, analyst], max_turns=2).run(task=question)
    await client.close()
    return result.messages[-1].to_text()


@replay.system(check=lambda task, output: task.expected in output, deterministic=True)
def solve(question):
    return asyncio.run(work(question))
