import json

import pytest

import replay

TEAM = """
    @replay.model
    def ask(messages): return "add"
    @replay.agent
    def reader(question): return "two and three"
    @replay.agent
    def planner(facts): return ask([{"role": "user", "content": facts}])
    @replay.agent
    def solver(plan): return 6 if "multiply" in plan or "6" in plan else 5
    @replay.system(check=check, deterministic=True)
    def solve(question): return solver(planner(reader(question)))
"""


def exported(project, what):
    result = replay.export(what, "rows.jsonl")
    return [json.loads(line) for line in (project.path / "rows.jsonl").read_text().splitlines()], result.warnings


def test_only_a_swap_that_beat_its_control_without_leaking_becomes_a_row(project):
    project.record(TEAM, expected=6)
    assert exported(project, "preferences") == ([], [])
    replay.swap(1, "planner", "multiply")
    fixed = replay.swap(1, "planner", "multiply")
    assert replay.swap(1, "planner", "subtract").verdict == "does_not_fix"
    assert replay.swap(1, "planner", "say 6").verdict == "fixes"
    [row], warnings = exported(project, "preferences")
    assert (row["prompt"], row["chosen"], row["rejected"]) == ("two and three", "multiply", "add")
    assert (row["run"], row["step"], row["agent"], row["experiment"]) == (1, 2, "planner", fixed.experiment)
    assert (row["substitute_passes"], row["control_passes"], replay.show(row["trial"]).passed) == (1, 0, True)
    assert warnings == [
        "Left out: 1 swap that did not beat the control.",
        "Left out: 1 swap whose substitute holds the task's expected answer.",
    ]
    rows, _ = exported(project, "steps")
    assert [(row["prompt"], row["completions"], row["labels"]) for row in rows] == [
        ("q", ["reader: two and three", "planner: add"], [True, False]),
        ("q", ["reader: two and three", "planner: multiply"], [True, True]),
    ]
    with pytest.raises(replay.InputError, match=r"rows\.jsonl"):
        replay.export("steps", "rows.csv")


def test_chat_briefs_give_conversational_rows(project):
    project.record(TEAM, expected=6)
    replay.swap(1, step=3, substitute="multiply")
    [row], _ = exported(project, "preferences")
    assert row["prompt"] == [{"role": "user", "content": "two and three"}]
    assert row["chosen"] == [{"role": "assistant", "content": "multiply"}]


def test_a_reply_known_to_be_a_cause_is_never_labelled_good(project):
    project.record(TEAM.replace('return "add"', 'return "multiply" if "times" in str(messages) else "add"'), expected=6)
    assert replay.swap(1, "planner", "multiply").verdict == replay.swap(1, "reader", "two times three").verdict
    rows, warnings = exported(project, "steps")
    assert [(row["completions"], row["labels"]) for row in rows] == [
        (["reader: two and three"], [False]),
        (["reader: two times three"], [True]),
    ]
    assert "earlier reply" in warnings[0]


def test_batch_and_blame_give_rows_too(demo):
    replay.annotate(41, 2, with_file="oracle.json")
    replay.batch(runs=41)
    replay.blame(15, oracle="oracles")
    rows, _ = exported(demo, "preferences")
    assert [row["run"] for row in rows] == [15, 41]
    assert json.loads(rows[1]["chosen"]) == json.loads((demo.path / "oracle.json").read_text())
