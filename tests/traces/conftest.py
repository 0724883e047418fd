import json
from pathlib import Path

import pytest

import replay

FIXTURES = Path(__file__).parent / "fixtures"


class Traces:
    """Writes files in the project's folder, and imports them."""

    folder = FIXTURES

    def load(self, name):
        text = (FIXTURES / name).read_text()
        return [json.loads(line) for line in text.splitlines()] if name.endswith("l") else json.loads(text)

    def save(self, value, name="traces.json"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text("\n".join(map(json.dumps, value)) if name.endswith("l") else json.dumps(value))
        return name

    def run(self, value, name="traces.json"):
        [run] = replay.import_(self.save(value, name)).runs
        return replay.show(run.id)

    @staticmethod
    def span(name, parent=None, kind=None, at=(0, 9), trace="t", attributes=None, **fields):
        """A flat span whose id is its name."""
        operation = {"agent": "invoke_agent", "model": "chat", "tool": "execute_tool"}.get(kind)
        return {
            "trace_id": trace,
            "span_id": name,
            "parent_span_id": parent,
            "name": name,
            "start_time": 1.75e9 + at[0],
            "end_time": 1.75e9 + at[1],
            "attributes": {"gen_ai.operation.name": operation, "gen_ai.agent.name": name if kind == "agent" else None}
            | (attributes or {}),
            **fields,
        }

    @staticmethod
    def steps(run):
        fields = ["step", "parent", "kind", "name", "agent", "input", "output", "error", "ending", "model", "role"]
        return [[getattr(step, name) for name in [*fields, "input_tokens", "output_tokens"]] for step in run.steps]

    @staticmethod
    def shape(run):
        return [(step.name, step.kind, step.parent) for step in run.steps]


@pytest.fixture
def traces(project):
    return Traces()
