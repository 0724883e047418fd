"""A monitor serves one run after another, and none of them can tell."""

import os
import signal
import socket
import subprocess
import sys

import pytest

import replay
from replay.engine.plans import Plan
from replay.inputs.suites import read_tasks
from replay.workers.programs import program_for
from replay.workers.requests import Request
from replay.workers.runner import Runner
from replay_store import processes

TEAM = """
import signal, subprocess

@replay.system
def solve(what):
    found = {
        "process": os.getpid(),
        "monitor": os.getppid(),
        "leads its group": os.getpgrp() == os.getpid(),
        "descriptors": len(os.listdir("/dev/fd")),
        "children are ours to wait for": signal.getsignal(signal.SIGCHLD) == signal.SIG_DFL,
        "wakeup": signal.set_wakeup_fd(-1),
    }
    if what == "crash":
        os._exit(3)
    if what == "hang":
        time.sleep(60)
    if what == "leave a daemon":
        note(subprocess.Popen(["sleep", "60"], start_new_session=True).pid)
    return found
"""


def record(project, *inputs, **limits):
    project.team(TEAM)
    recorded = replay.record("team:solve", [{"input": each} for each in inputs], **limits)
    return [replay.show(run.id) for run in recorded.runs]


def is_running(process):
    return processes.identify(int(process)) is not None


def test_each_run_starts_as_the_first_did(project):
    found = [run.output for run in record(project, "a", "b", "c", "d")]
    assert len({each.pop("process") for each in found}) == 4
    assert found[2] == found[3]
    assert [each | {"monitor": 0} for each in found] == [found[0] | {"monitor": 0}] * 4
    assert (found[0]["leads its group"], found[0]["children are ours to wait for"], found[0]["wakeup"]) == (
        True,
        True,
        -1,
    )


@pytest.mark.parametrize(("what", "status"), [("crash", "interrupted"), ("hang", "timeout")])
def test_the_run_after_a_death_is_untouched_by_it(project, what, status):
    runs = record(project, "a", "b", what, "c", "d", timeout=1)
    assert [run.status for run in runs] == ["finished", "finished", status, "finished", "finished"]
    assert runs[1].output["monitor"] != runs[3].output["monitor"] == runs[4].output["monitor"]


@pytest.mark.skipif(not os.path.isdir("/proc/self"), reason="It looks processes up in /proc.")
def test_a_daemon_ends_with_its_run_and_a_killed_monitor_is_replaced(project):
    project.team(TEAM)
    with Runner(None, "create", {}) as runner:
        code, problems = runner.load(
            program_for("team:solve"), read_tasks([{"input": "a"}, {"input": "leave a daemon"}])
        )
        plain, leaving = (Request(code, each, "record", Plan(fire=True)) for each in problems)
        runner.run(plain)
        monitor = runner.store.plain(runner.run(leaving).end.output)["monitor"]
        assert is_running(monitor) and not is_running(*project.notes())

        os.kill(monitor, signal.SIGKILL)
        project.wait_for(lambda: not is_running(monitor))
        last = runner.store.plain(runner.run(plain).end.output)["monitor"]
    project.wait_for(lambda: not is_running(last))


def test_the_callers_default_timeout_for_sockets_is_not_that_of_its_runs(project):
    socket.setdefaulttimeout(30)
    try:
        assert [run.status for run in record(project, "a", "b", "c")] == ["finished"] * 3
    finally:
        socket.setdefaulttimeout(None)


@pytest.mark.parametrize(
    "library",
    ["signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])", "signal.set_wakeup_fd = lambda *_, **__: -1"],
)
def test_a_library_that_meddles_with_signals_hides_no_death(project, library):
    project.write("site-packages/meddler.py", f"import signal\n{library}")
    project.team("import meddler\n@replay.system\ndef solve(q): time.sleep(0.1)")
    project.write("tasks.jsonl", '{"input": 1}\n{"input": 2}')
    environment = os.environ | {"PYTHONPATH": f"{project.path / 'site-packages'}:{os.environ.get('PYTHONPATH', '')}"}
    recorded = project.json("record", "team:solve", "--tasks", "tasks.jsonl", env=environment)
    assert [run["status"] for run in recorded["runs"]] == ["finished"] * 2


FORKING = """
@replay.tool(effect="read")
def split(leave):
    if (child := os.fork()) == 0:
        return sys.exit(3) if leave else "the child"
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])

@replay.system(check=lambda task, output: note("graded") is None)
def solve(leave):
    return split(leave)
"""


@pytest.mark.parametrize(("leave", "status"), [(True, 3), (False, 0)])
def test_a_child_that_the_program_forks_ends_no_step_and_no_run(project, leave, status):
    project.team(FORKING)
    replay.record("team:solve", [{"input": leave}])
    assert project.notes() == ["graded"]
    project.write("app.py", f"import team\nprint(team.split({leave}))")
    replay.record([sys.executable, "app.py"])
    project.write("live.py", f"import replay, team\nwith replay.recording():\n    team.solve({leave})")
    assert subprocess.run([sys.executable, "live.py"], capture_output=True).stderr == b""
    found = [(run.status, [step.output for step in run.steps]) for run in map(replay.show, (1, 2, 3))]
    assert found == [("finished", [status])] * 3
