"""With --jobs, the runs of a batch or a blame go on side by side."""

import threading

import pytest

import replay

TEAM = """
    @replay.agent
    def planner(question):
        return "bad"

    @replay.model
    def ask(plan):
        if plan == "good":
            note("waiting")
            while len(open("notes.txt").readlines()) < TOGETHER:
                time.sleep(0.01)
        return plan

    @replay.system(check=check, deterministic=True)
    def solve(question):
        return ask(planner(question))
"""


def failures(project, together):
    project.team(TEAM.replace("TOGETHER", str(together)))
    project.write("oracles.py", "def planner(question): return 'good'")
    replay.record("team:solve", [{"input": n, "expected": "good"} for n in range(5)])


def test_trials_of_several_runs_wait_at_once_and_each_run_keeps_its_own(project):
    failures(project, together=3)
    swapped = replay.batch(runs="failed", agent="planner", oracle="oracles", jobs=3, timeout=20).results
    project.notes()
    blamed = replay.blame("failed", oracle="oracles", jobs=3, timeout=20).results
    assert [each.verdict for each in [*swapped, *blamed]] == ["fixes"] * 5 + ["found"] * 5
    for run, each in enumerate(blamed, 1):
        assert ([replay.show(trial.run).parent for trial in each.swap.trials], each.swap.cost.runs) == ([run] * 2, 2)


def test_cancelling_ends_them_all_and_the_command_can_be_continued(project):
    failures(project, together=4)
    threads, notes = set(threading.enumerate()), project.path / "notes.txt"

    def cancel(_):
        if notes.exists() and len(notes.read_text().splitlines()) == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        replay.blame("failed", oracle="oracles", jobs=3, progress=cancel)
    assert [run.status for run in replay.runs(all=True).runs[5:]] == ["interrupted"] * 3
    project.wait_for(lambda: set(threading.enumerate()) <= threads)
    blamed = replay.blame("failed", oracle="oracles", jobs=3, continue_=True).results
    assert [each.verdict for each in blamed] == ["found"] * 5
