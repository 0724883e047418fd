import glob
import os
import random
import signal
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest

import replay

MAILER = """
    def pretend(text):
        note(f"pretend {text}")

    @replay.tool(OPTIONS)
    def send(text):
        note(f"sent {text}")

    @replay.agent
    def planner(question):
        return "bad"

    @replay.system(check=check, deterministic=True)
    def solve(question):
        send("before")
        plan = planner(question)
        send(plan)
        return plan
"""


def mailer(project, options=""):
    return project.record(MAILER.replace("OPTIONS", options), expected="good")


def test_a_stand_in_runs_where_the_tool_would_and_needs_no_new_recording(project):
    mailer(project)
    project.edit("replay.tool()", "replay.tool(stand_in=pretend)")
    result = replay.swap(1, "planner", "good")
    assert (result.verdict, project.notes()) == ("fixes", ["pretend good", "pretend bad"])
    assert [step.stood_in for step in replay.show(result.trials[0].run).steps] == [False, False, True]


@pytest.mark.parametrize("options", ["", 'effect="write"'])
def test_without_one_a_swap_says_so_before_it_spends_and_is_blocked(project, options):
    mailer(project, options)
    assert "irreversible tools with no stand-in: send" in replay.swap(1, "planner", "good", dry_run=True).warnings[0]
    result = replay.swap(1, "planner", "good")
    assert (result.verdict, result.trials[0].status, project.notes()) == ("inconclusive", "blocked", [])


def test_allow_says_how_often_it_may_fire_and_keeps_to_it(project):
    mailer(project)
    swap = ("swap", "--run", 1, "--agent", "planner", "--set", ".=good", "--allow")
    done = project.cli(*swap, "send")
    assert ("send really fire up to 3 times" in done.stderr, "fixes run 1" in done.stdout) == (True, True)
    assert project.notes() == ["sent good"]
    project.edit("deterministic=True", "")
    short = project.json(*swap, "send=3")
    assert (short["verdict"], "--allow send=4" in short["reason"], project.notes()) == ("inconclusive", True, [])
    assert (project.json(*swap, "send=4")["verdict"], project.notes()) == ("fixes", ["sent good"] * 4)


def test_an_intent_with_no_result_fires_again_only_under_allow(project):
    project.write("die", "")
    project.team(
        MAILER.replace("OPTIONS", "").replace(
            'note(f"sent {text}")', 'note(text); os.path.exists("die") and os._exit(1)'
        )
    )
    tasks = [{"input": 1}]
    assert replay.record("team:solve", tasks).runs[0].status == "interrupted"
    os.remove("die")
    assert "may have fired already" in replay.resume(1).error
    assert replay.record("team:solve", tasks, continue_=True).runs[0].status == "blocked"
    assert project.notes() == ["before"]
    assert (replay.resume(1, allow=["send=2"]).status, project.notes()) == ("finished", ["before", "bad"])


def test_an_exit_handler_of_a_replay_fires_nothing(project):
    project.record(MAILER.replace("OPTIONS", "") + '\n    import atexit; atexit.register(send, "bye")')
    replay.resume(1)
    assert project.notes() == []


BUSY = """
    import sqlite3
    shop, work = replay.Sqlite("shop.db"), replay.Directory("work")

    @replay.tool(effect="write", uses=[shop, work])
    def put(row):
        with sqlite3.connect(shop.path) as db:
            db.execute("INSERT INTO items VALUES (?)", [row])
            (work.path / "log").write_text(row)
            time.sleep(0.02)

    @replay.tool(stand_in=lambda text: None)
    def mail(text):
        note("fired")

    @replay.tool
    def pay(text):
        note("fired")

    @replay.agent
    def planner(question):
        return "bad"

    @replay.system(check=check)
    def solve(question):
        put("a"), pay("deposit")
        plan = planner(question)
        put(plan), mail(plan), put("b"), pay(plan == "dear")
        return plan
"""
COMMANDS = [
    "swap --agent planner --set .=good",
    "swap --agent planner --set .=dear",
    "swap --step 1 --set .=1 --reach later --jobs 2",
]
COMMANDS += ["resume", "resume --from 1", "resume --from 4", "verify"]


@pytest.mark.parametrize("seed", range(int(os.environ.get("REPLAY_SOAK", 2))))
def test_after_any_replays_killed_at_any_point_the_real_world_is_as_it_was(project, seed):
    def real_things():
        return {file: file.read_bytes() for file in [*Path().glob("shop.db*"), *Path("work").iterdir()]}

    with closing(sqlite3.connect("shop.db")) as db:
        db.executescript(f"PRAGMA journal_mode = {['DELETE', 'WAL'][seed % 2]}; CREATE TABLE items (row)")
    project.write("work/log", "real")
    project.record(BUSY, expected="good")
    before, dice, scratch = real_things(), random.Random(seed), project.path / "scratch"
    scratch.mkdir()
    environment = os.environ | {"TMPDIR": str(scratch)}
    for _ in range(8):
        run = dice.choice([1, 1, replay.runs(all=True).runs[-1].id])
        with project.start(*dice.choice(COMMANDS).split(), "--run", run, env=environment) as command:
            # Starting Python is not worth killing.
            project.wait_for(lambda: command.poll() is not None or glob.glob(f"{scratch}/*/replay-run-*"))
            time.sleep(dice.random() * 0.8)
            command.send_signal(dice.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGINT]))
            command.communicate()
        assert (real_things(), project.notes()) == (before, [])
        assert list(scratch.iterdir()) == []
    assert replay.verify(1).reproduced


def test_copies_left_by_a_crash_of_everything_are_removed_by_the_next_command(project, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(project.path))
    left = project.write("replay-copies-abandoned/shop.db", "")
    mailer(project)
    assert not left.parent.exists()


def test_continue_does_not_fire_again_what_a_resume_was_allowed_to(project):
    project.write("die", "")
    dying = 'plan = planner(question); os.path.exists("die") and os._exit(1)'
    project.team(MAILER.replace("OPTIONS", "").replace("plan = planner(question)", dying))
    replay.record("team:solve", [{"input": 1}])
    os.remove("die")
    replay.resume(1, allow=["send"])
    assert replay.record("team:solve", [{"input": 1}], continue_=True).runs[0].status == "finished"
    assert project.notes() == ["sent before", "sent bad"]
