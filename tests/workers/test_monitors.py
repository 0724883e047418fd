"""A monitor serves one run after another, and none of them can tell."""

import os
import signal
import socket
from pathlib import Path

import pytest

import replay
from replay.engine.plans import Plan
from replay.inputs.suites import read_tasks
from replay.workers.programs import program_for
from replay.workers.requests import Request
from replay.workers.runner import Runner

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
    stat = Path(f"/proc/{process}/stat")
    try:
        return stat.read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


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
