import base64
import random
import resource
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import replay
from replay_store.store import Store

COUNTING = """
    @replay.model
    def ask(n):
        return os.urandom(600).hex()

    @replay.agent
    def counter(limit):
        for n in range(limit):
            ask(n)
            note(n)
        return "done"

    @replay.system(check=check)
    def solve(limit):
        return counter(limit)
"""


def sql(path, statement):
    with closing(sqlite3.connect(path)) as connection, connection:
        return connection.execute(statement).fetchall()


def test_nothing_in_the_log_can_be_updated_deleted_or_replaced(project):
    project.record(COUNTING, 2, "x" * 5000)
    for table in ("runs", "run_ends", "step_starts", "step_ends", "contents", "experiments"):
        column = sql(project.store, f"SELECT name FROM pragma_table_info('{table}')")[-1][0]
        for statement in (
            f"DELETE FROM {table}",
            f"UPDATE {table} SET {column} = {column}",
            f"INSERT OR REPLACE INTO {table} SELECT * FROM {table}",
        ):
            with pytest.raises(sqlite3.IntegrityError, match="append-only"):
                sql(project.store, statement)


def test_plain_sql_reads_runs_steps_and_messages(project):
    project.record(COUNTING, 1, "done")
    assert sql(project.store, "SELECT id, status, passed, output FROM run_list") == [(1, "finished", 1, '"done"')]
    assert sql(project.store, "SELECT name, agent, input FROM steps") == [
        ("counter", "counter", '{"limit":1}'),
        ("ask", "counter", '{"n":0}'),
    ]
    assert sql(project.store, "SELECT sender, receiver FROM messages ORDER BY event") == [
        ("system", "counter"),
        ("counter", "system"),
    ]


def test_a_new_store_is_private_and_ignored_by_git(project):
    subprocess.run(["git", "init", "-q"], check=True)
    project.record(COUNTING, 1)
    assert project.store.stat().st_mode & 0o777 == 0o600
    assert "replay.db" not in subprocess.check_output(["git", "status", "--short", "-uall"], text=True)


@pytest.mark.parametrize("content", [b"x", b"these are my notes\n" * 500, "database"])
def test_a_file_that_is_not_a_store_is_refused_and_left_alone(project, content):
    file = project.path / "mine.db"
    sql(file, "CREATE TABLE mine (x)") if content == "database" else file.write_bytes(content)
    before = file.read_bytes()
    for mode in ("read", "create"):
        with pytest.raises(replay.InputError, match="not a replay store"):
            Store(file, mode)
    assert file.read_bytes() == before


def test_a_newer_store_is_refused(project):
    Store(None, "create").close()
    sql(project.store, "PRAGMA user_version = 99")
    assert "Upgrade replay" in project.cli("runs", status=2).stderr


@given(st.lists(st.tuples(st.integers(0, 4000), st.integers(0, 300), st.binary(max_size=300)), max_size=12))
def test_content_comes_back_after_any_edits(tmp_path_factory, edits):
    path, text, versions = tmp_path_factory.mktemp("contents") / "s.db", random.Random(0).randbytes(3000), []
    with Store(path, "create") as store:
        for at, dropped, added in edits:
            text = text[:at] + added + text[at + dropped :]
            versions.append((store.contents.put(text), text))
    with Store(path) as store:
        assert [(row, store.contents.get(row)) for row, _ in reversed(versions)] == versions[::-1]


@pytest.mark.parametrize("form", ["list", "string", "edited"])
def test_a_history_sent_again_each_turn_costs_its_new_text(tmp_path, form):
    dice = random.Random(0)
    words = ["".join(dice.choices("etaoinshrdlu", k=6)) for _ in range(3000)]

    @replay.model
    def ask(history):
        return " ".join(dice.choices(words, k=70))

    @replay.system
    def chat(turns):
        history = [base64.b64encode(dice.randbytes(60_000)).decode()]
        for turn in range(turns):
            history.append(" ".join(dice.choices(words, k=70)))
            if form == "edited":
                history[1 + turn] = history[1 + turn].replace(" ", "  ", 1)
            history.append(ask("\n".join(history) if form == "string" else history))
        return sum(map(len, history))

    with replay.recording(tmp_path / "s.db"):
        distinct = chat(300)
    assert (tmp_path / "s.db").stat().st_size < 2 * distinct
    last = replay.show(1, step=300, store=tmp_path / "s.db").steps[0].input["history"]
    assert len(last.split("\n") if form == "string" else last) == 600


def test_content_that_another_writer_stores_meanwhile_has_one_row(project, monkeypatch):
    with Store(project.store, "create") as ours, Store(project.store, "write") as theirs:
        earlier, rows, choose = ours.contents.put(b"earlier"), [], ours.contents._choose_base
        monkeypatch.setattr(
            ours.contents, "_choose_base", lambda new: rows.append(theirs.contents.put(new)) or choose(new)
        )
        assert [ours.contents.put(b"shared")] == rows != [earlier]
        assert ours.database.rows("SELECT count(*) FROM contents") == [(2,)]


def test_processes_that_create_and_write_one_store_at_once_lose_nothing(project):
    project.team(COUNTING)
    script = (
        "import replay, team\nwith replay.recording() as r:\n for _ in range(5): team.solve(20)\nassert not r.error"
    )
    writers = [subprocess.Popen([sys.executable, "-c", script]) for _ in range(6)]
    assert [writer.wait() for writer in writers] == [0] * 6
    assert sql(project.store, "SELECT count(*), count(DISTINCT run) FROM steps WHERE output NOT NULL") == [(630, 30)]
    assert sql(project.store, "PRAGMA integrity_check") == [("ok",)]


def test_after_kill_9_every_step_that_was_handed_over_is_stored(project):
    project.team(COUNTING)
    project.write("tasks.jsonl", '{"input": 100000000}')
    with project.start("record", "team:solve", "--tasks", "tasks.jsonl") as command:
        project.wait_for(lambda: Path("notes.txt").exists() and Path("notes.txt").stat().st_size > 200)
        assert replay.runs().runs[0].status == "running"
        command.kill()
        command.communicate()  # Returns once the worker, which shares its pipe, has gone too.
    run = replay.show(1)
    assert run.status == "interrupted"
    assert sum(step.ending == "returned" for step in run.steps) >= len(project.notes()) > 0


def small_disk():
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (600_000, 600_000))


def test_a_full_disk_is_an_error_and_the_run_is_not_shown_as_complete(project):
    project.record(COUNTING, 1)
    project.write("tasks.jsonl", '{"input": 5000}')
    failed = project.cli("record", "team:solve", "--tasks", "tasks.jsonl", status=1, preexec_fn=small_disk)
    assert "free some space" in failed.stderr
    assert [run.status for run in replay.runs().runs] == ["finished", "interrupted"]
    assert replay.show(2).steps[1].output
    assert sql(project.store, "PRAGMA integrity_check") == [("ok",)]


def test_an_application_outlives_a_full_disk_and_is_told(project):
    project.team(COUNTING)
    script = (
        "import replay, team\nwith replay.recording() as r:\n print(team.solve(2000), team.solve(1), bool(r.error))"
    )
    done = subprocess.run([sys.executable, "-c", script], preexec_fn=small_disk, capture_output=True, text=True)
    assert done.stdout == "done done True\n"
    assert "The recording stopped" in done.stderr
    assert [run.status for run in replay.runs().runs] == ["interrupted"]


def test_the_committed_recording_of_format_1_opens_and_replays(project):
    shutil.copytree(Path(__file__).parents[2] / "recordings" / "format-1", "kept")
    store = project.path / "kept" / "runs.db"
    assert [(run.status, run.passed) for run in replay.runs(store=store).runs] == [
        ("finished", True),
        ("finished", False),
        ("error", False),
    ]
    verified = replay.verify(store=store)
    assert (verified.reproduced, verified.warnings) == (True, [])
    assert replay.swap(2, "planner", set={"seats": 2}, store=store).verdict == "fixes"
