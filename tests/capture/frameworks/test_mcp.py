"""An MCP server's tools, through each framework and through the client alone."""

import os
import shutil

import pytest

import replay
from tests.capture.frameworks.conftest import script
from tests.capture.frameworks.programs import mcp_server
from tests.capture.frameworks.test_conformance import PLAN, TASK
from tests.capture.http.scripted import Raw

SUPPORT = {
    "langgraph": "langchain_mcp_adapters.client",
    "openai_agents": "agents.mcp",
    "pydantic_ai": "pydantic_ai.mcp",
    "autogen": "autogen_ext.tools.mcp",
}

ALONE = """
from mcp import ClientSession, StdioServerParameters, stdio_client

@replay.agent
def planner(question):
    return 2023

async def sales(year):
    async with stdio_client(StdioServerParameters(command=sys.executable, args=["-S", "mcp_server.py"])) as streams:
        async with ClientSession(*streams) as session:
            await session.initialize()
            try:
                return (await session.call_tool("lookup", {"year": year})).content[0].text
            except Exception:
                return "unknown"

@replay.system(check=check, deterministic=True)
async def solve(question):
    return await sales(planner(question))
"""


def with_mcp(seen):
    if seen.path != "/mcp":
        return script(seen)
    if seen.method != "POST":
        return Raw(405 if seen.method == "GET" else 200)
    reply = mcp_server.answer(seen.body)
    return Raw(200, reply, {"mcp-session-id": "one"}) if reply else Raw(202)


@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_a_frameworks_mcp_tool_is_reused_and_fires_only_when_allowed(framework, project, server, warm, transport):
    pytest.importorskip(SUPPORT[framework], exc_type=ImportError)
    warm(framework, SUPPORT[framework])
    if transport == "stdio":
        shutil.copy(mcp_server.__file__, project.path)
    server.script = with_mcp
    project.edit('effects={"lookup": "read"}', "")
    recorded = replay.record("team:with_mcp", TASK)
    run = replay.show(1)
    assert (run.output, recorded.warnings, project.notes()) == ("answer 230", [], ["lookup 2023"]), run.traceback
    assert [step.name for step in run.steps if step.kind == "tool"] == ["lookup"]

    assert "lookup is irreversible" in replay.swap(1, "planner", PLAN).reason
    assert project.notes() == []
    result = replay.swap(1, "planner", PLAN, allow=["lookup"], max_pairs=1)
    assert (replay.show(result.trials[0].run).output, set(project.notes())) == ("answer 240", {"lookup 2024"})


@pytest.fixture
def alone(project, warm):
    if not os.environ.get("REPLAY_CONFORMANCE"):
        pytest.skip("It needs the mcp package. Run `make conformance`.")
    warm("mcp", "mcp")
    shutil.copy(mcp_server.__file__, project.path)
    return project


def test_a_call_outside_any_tool_is_an_irreversible_step(alone):
    run = alone.record(ALONE, expected="sales 240")
    assert (run.steps[1].name, run.steps[1].effect, run.steps[1].input) == ("lookup", "irreversible", {"year": 2023})
    assert "lookup is irreversible" in replay.swap(1, "planner", 2024).reason
    assert replay.show(replay.swap(1, None, "sales 240", step=2).trials[0].run).passed
    assert alone.notes() == []


def test_a_call_inside_a_read_tool_runs_and_a_server_that_dies_is_an_outage(alone):
    alone.record(ALONE.replace("async def sales", "@replay.tool(effect='read')\nasync def sales"), expected="sales 240")
    assert replay.swap(1, "planner", 2024).verdict == "fixes"
    alone.write("broken", "")
    result = replay.swap(1, "planner", 2024)
    assert (result.verdict, "outage" in result.reason) == ("inconclusive", True)
