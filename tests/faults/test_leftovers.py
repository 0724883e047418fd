"""Nothing is done twice by two commands, and no process outlives its run."""

import os

import psutil
import pytest

import replay

SENDING = """
    @replay.tool
    def send(to):
        note(f"sent {to}")

    @replay.system
    def solve(question):
        send(question)
"""


def test_an_experiment_has_one_owner_until_its_command_ends(project):
    project.team(SENDING)
    project.write("tasks.jsonl", "\n".join(f'{{"input": "q{n}"}}' for n in range(3)))
    again = ["record", "team:solve", "--tasks", "tasks.jsonl", "--continue"]

    def between_runs(_):
        if project.store.exists() and [run.status for run in replay.runs().runs] == ["finished"]:
            assert f"still going on, in process {os.getpid()}" in project.cli(*again, status=1).stderr
            with pytest.raises(replay.ReplayError, match="still going on"):
                replay.record("team:solve", "tasks.jsonl", continue_=True)
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        replay.record("team:solve", "tasks.jsonl", progress=between_runs)
    project.cli(*again)
    replay.record("team:solve", "tasks.jsonl", continue_=True)
    project.cli(*again)
    assert project.notes() == ["sent q0", "sent q1", "sent q2"]


def test_every_process_that_a_run_starts_ends_with_it(project):
    project.team("""
        import multiprocessing, subprocess
        from concurrent.futures import ProcessPoolExecutor

        pool = ProcessPoolExecutor(1)
        STUBBORN = "trap '' TERM; echo $$; exec sleep 300"

        @replay.tool(effect="read")
        def start():
            note(subprocess.Popen(["sleep", "300"]).pid)
            daemon = subprocess.Popen(["sh", "-c", STUBBORN], stdout=subprocess.PIPE, start_new_session=True)
            note(int(daemon.stdout.readline()))
            note(pool.submit(os.getpid).result())
            multiprocessing.Process(target=lambda: (time.sleep(0.1), open("finished", "w"))).start()

        @replay.system
        def solve(question):
            import atexit
            atexit.register(lambda: note(os.getpid()))
            start()
    """)
    replay.record("team:solve", [{"input": "q"}])
    started = [int(each) for each in project.notes()]
    assert not any(map(psutil.pid_exists, started)) and len(started) >= 4
    assert replay.show(1).warnings == [] and (project.path / "finished").exists()
