"""Runs that release 0.1.0 recorded through HTTP, each adapter and each resource.

In each store, run 1 fails by its planner's fault, and experiment 2 is a swap that stopped after one trial, run 2.
"""

import json
import os
import re
import subprocess
import sys

import pytest

import replay
from replay_store.store import Store

ANSWERS = {"replay.traffic.answers:Text", "replay.traffic.answers:Fields"}

# Stores hold these names, wherever the classes live today. Never edit one to make a test pass.
NAMES = {
    "clients": ANSWERS,
    "resources": set(),
    "classes": {
        "replay.capture.definitions:passthrough",
        "replay.capture.systems:Task",
        "replay.replays.verifying:NotReproduced",
        "replay.world.databases:Sqlite",
        "replay.world.directories:Directory",
        "replay.world.memories:Memory",
        "replay.world.resources:Resource",
        "replay_store.errors:InputError",
        "replay_store.errors:ReplayError",
        "replay_store.errors:StoreError",
    },
    "langgraph": {
        *ANSWERS,
        "replay.adapters.langgraph_values:Commanded",
        "replay.adapters.langgraph_values:Message",
        "replay.adapters.langgraph_values:Sent",
    },
    "openai-agents": {*ANSWERS, "replay.adapters.openai_agents:ErrorText"},
    "pydantic-ai": ANSWERS,
    "autogen": ANSWERS,
}
FRAMEWORKS = ("langgraph", "openai-agents", "pydantic-ai", "autogen")
BETTER_PLAN = "Use the year 2024."

# As a check, it decodes where a replay would: in a run's process, with only what the program has loaded.
REBUILDING = """
    import json
    from pathlib import Path

    from replay_store.codec.decode import decode
    from replay_store.codec.encode import encode

    def check(task, output):
        trees = json.loads(Path("trees.json").read_text())
        Path("rebuilt.json").write_text(json.dumps([encode(decode(tree)).tree for tree in trees]))
        return True
"""


@pytest.fixture(params=NAMES)
def recording(request, unpack, model_server):
    if request.param in FRAMEWORKS and not os.environ.get("REPLAY_CONFORMANCE"):
        pytest.skip("It needs the agent frameworks. Run `make conformance`.")
    unpack(request.param)
    return request.param


@pytest.fixture
def stored(sql):
    """The inputs, outputs and exceptions of run 1's steps, as the store encodes them."""

    def trees(store):
        query = "SELECT input, output, exception FROM step_starts s LEFT JOIN step_ends USING (id) WHERE s.run = 1"
        with Store(store) as opened:
            return [opened.tree(ref) for row in sql(query, store=store) for ref in row]

    return trees


def our_names(trees):
    return set(re.findall(r'"(replay(?:_store|_cli)?\.[\w.]+:[\w.]+)"', json.dumps(trees)))


def our_instances(tree):
    if isinstance(tree, dict) and str(tree.get("class")).startswith("replay"):
        yield tree
    for part in tree.values() if isinstance(tree, dict) else tree if isinstance(tree, list) else ():
        yield from our_instances(part)


def test_it_opens_and_replays_with_nothing_live(recording, model_server):
    run = replay.show(1)
    assert (run.status, run.passed) == ("finished", False)
    assert "215" in str(run.output)
    assert replay.doctor().healthy

    verified = replay.verify(1)
    assert (verified.reproduced, verified.warnings) == (True, [])
    assert model_server.requests == []


def test_a_better_plan_fixes_it(recording):
    result = replay.swap(1, "planner", BETTER_PLAN)
    assert result.verdict == "fixes", result.reason


def test_its_interrupted_swap_goes_on(recording):
    result = replay.swap(1, "planner", BETTER_PLAN, continue_=True)
    assert (result.verdict, result.experiment) == ("fixes", 2), result.reason
    assert 2 in [trial.run for trial in result.trials]


def test_its_names_resolve_and_a_new_recording_has_the_same_names_and_digests(recording, project, sql, stored):
    old = stored("runs.db")
    assert our_names(old) == NAMES[recording]

    instances = list(our_instances(old))
    project.write("trees.json", json.dumps(instances))
    project.write("rebuilding.py", REBUILDING)
    if recording == "resources":
        subprocess.run([sys.executable, "team.py"], check=True)
    replay.record("team:solve", [{"input": replay.show(1).input}], check="rebuilding:check", store="new.db")
    assert json.loads((project.path / "rebuilt.json").read_text()) == instances

    assert our_names(stored("new.db")) == NAMES[recording]
    calls = "SELECT kind, name, agent, digest FROM step_starts WHERE run = 1 ORDER BY step"
    assert sql(calls, store="new.db") == sql(calls)


@pytest.mark.parametrize("recording", ["clients"], indirect=True)
def test_a_recorded_tool_call_can_be_swapped(recording):
    calls = [step for step in replay.show(1).steps if step.kind == "model" and "tool_calls" in step.output]
    assert [step.name for step in calls] == ["openai.chat", "openai.responses", "anthropic.messages"]
    better = {"tool_calls": [{"name": "lookup", "arguments": {"year": 2024}}]}
    trials = replay.swap(1, step=calls[0].step, substitute=better).trials
    outputs = [replay.show(trial.run).output for trial in trials]
    assert ["We sold 240 units.", "We sold 215 units.", "We sold 215 units."] in outputs
