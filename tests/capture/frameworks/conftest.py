import os
import re
import shutil
from pathlib import Path

import pytest

from tests.capture.http.fixtures import pools, server, session_server, warm
from tests.capture.http.scripted import Call

__all__ = ["pools", "server", "session_server", "warm"]

MODULES = {
    "langgraph": ("langgraph.prebuilt", "langchain_openai"),
    "openai_agents": ("agents",),
    "pydantic_ai": ("pydantic_ai.models.openai",),
    "autogen": ("autogen_agentchat.teams", "autogen_ext.models.openai"),
}


def speaker(seen):
    return re.search(r"You are the (\w+)", " ".join(text for _, text in seen.turns))[1]


def script(seen):
    """A rule for each agent. The planner picks the wrong year, and triage the wrong desk."""
    who, body = speaker(seen), seen.body
    said = " ".join(text for role, text in seen.turns if role not in ("system", "developer"))
    tools = [tool.get("function", tool)["name"] for tool in body.get("tools") or ()]
    answered = seen.turns[-1][0] == "tool"
    if who == "planner":
        year = 2024 if body["model"] == "strong" else 2023
        if "final_result" in tools:
            return Call("final_result", {"year": year})
        typed = body.get("response_format") or (body.get("text") or {}).get("format")
        return f'{{"year": {year}}}' if typed else f"use year {year}"
    if who == "researcher":
        return f"found {seen.last}" if answered else Call("lookup", {"year": int(re.findall(r"20\d\d", said)[-1])})
    if who == "writer":
        return "answer " + re.findall(r"sales (\d+)", said)[-1]
    if who == "manager":
        return "answer " + re.findall(r"sales (\d+)", said)[-1] if answered else Call(tools[0], asking(body))
    if who == "triage":
        return Call("transfer_to_billing", {}) if tools else "billing"
    return {"greeter": "hello", "historian": "long ago", "billing": "answer 0", "support": "answer 240"}[who]


def asking(body):
    tool = body["tools"][0]
    return {next(iter(tool.get("function", tool)["parameters"]["properties"])): "use year 2023"}


@pytest.fixture(params=MODULES)
def framework(request, project, server, warm):
    """The framework's name. Its program is the project's team.py."""
    if not os.environ.get("REPLAY_CONFORMANCE"):
        pytest.skip("It needs the agent frameworks. Run `make conformance`.")
    server.script, server.random_ids = script, False
    warm(request.param, *MODULES[request.param])
    programs = Path(__file__).with_name("programs")
    shutil.copy(programs / f"{request.param}_team.py", project.path / "team.py")
    shutil.copy(programs / "shop.py", project.path)
    return request.param
