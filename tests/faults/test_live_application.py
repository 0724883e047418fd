"""An application that records while it forks, loses its store, or is kept out of it."""

import fcntl
import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager

import pytest

import replay
from replay.capture import live_store
from replay_store import drafts, write_lock
from replay_store.store import Store


@replay.model
def ask(prompt):
    return prompt


@replay.system
def solve(question):
    return ask(question() if callable(question) else question)


@replay.system(session="chat")
def talk(chat, text):
    return ask(MEANWHILE.pop()() if MEANWHILE else text)


MEANWHILE = []


def outputs(store=None):
    with Store(store) as opened:
        return [run.status if run.status != "finished" else opened.plain(run.end.output) for run in opened.runs()]


FORKING = """
import os, signal, threading, replay

@replay.model
def ask(prompt):
    return prompt

@replay.system
def solve(name):
    return ask(name)

def serve(name, count):
    for number in range(count):
        solve(f"{name}/{number}")

left, leaving = os.pipe()
with replay.recording():
    (busy := threading.Thread(target=serve, args=["parent", 20])).start()
    for worker in range(3):
        if os.fork() == 0:
            signal.alarm(60)
            os.close(leaving)
            serve(f"early {worker}", 5)
            os.read(left, 1)
            serve(f"late {worker}", 5)
            os._exit(0)
    busy.join()
os.close(leaving)
assert [os.wait()[1] for _ in range(3)] == [0] * 3
"""


def test_forked_workers_record_beside_their_parent_and_after_it_has_closed_the_store(project):
    done = subprocess.run([sys.executable, project.write("app.py", FORKING)], capture_output=True, timeout=120)
    assert (done.returncode, b"recording" in done.stderr) == (0, False), done.stderr
    workers = [f"{when} {worker}/{n}" for when in ("early", "late") for worker in range(3) for n in range(5)]
    assert sorted(outputs()) == sorted(workers + [f"parent/{n}" for n in range(20)])
    assert replay.doctor().healthy


def test_a_block_that_is_never_left_is_closed_quietly_at_exit(project):
    application = "import replay, requests\n(block := replay.recording()).__enter__()"
    done = subprocess.run([sys.executable, "-c", application], capture_output=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, b"") and not os.path.exists(f"{project.store}-wal")


@pytest.mark.parametrize("remove", [lambda store: shutil.rmtree(store.parent), os.unlink])
def test_a_removed_store_is_made_again(project, caplog, remove):
    with replay.recording() as recording, Store(project.store, "write") as other_worker:
        solve("before")
        assert other_worker.runs()
        remove(project.store)
        solve("after")
    assert outputs() == ["after"] and replay.doctor().healthy
    assert "was removed" in str(recording.error) and "The recording goes on" in caplog.text


@contextmanager
def lock_held(store):
    with open(f"{store}.lock") as lock:
        yield lambda: fcntl.flock(lock, fcntl.LOCK_EX)


@contextmanager
def sql_held(store):
    with closing(sqlite3.connect(store, isolation_level=None)) as db:
        yield lambda: db.execute("BEGIN IMMEDIATE") and None


@contextmanager
def disk_full(store):
    full = "CREATE TRIGGER full_{0} BEFORE INSERT ON {0} BEGIN SELECT RAISE(FAIL, 'disk is full'); END;"
    tables = ["runs", "run_ends", "step_starts", "notes"]
    with closing(sqlite3.connect(store)) as db:
        yield lambda: db.executescript("".join(map(full.format, tables))) and None
        db.executescript("".join(f"DROP TRIGGER full_{table};" for table in tables))


@pytest.mark.parametrize("fault", [lock_held, sql_held, disk_full])
def test_an_application_is_not_held_up_and_records_again_when_it_can(project, caplog, monkeypatch, fault):
    monkeypatch.setattr(live_store, "PATIENCE", 0.05)
    with replay.recording() as recording:
        with fault(project.store) as begin:
            assert solve(lambda: begin() or "cut short") == "cut short"
            with monkeypatch.context() as patch:
                patch.setattr(write_lock.time, "sleep", pytest.fail)  # It has waited once.
                assert solve("unrecorded") == "unrecorded"
        solve("after")
        assert outputs() == ["interrupted", "after"]
    assert recording.lost == 2 and recording.error is not None
    assert [record.message.partition(".")[0][:21] for record in caplog.records] == [
        "The recording stopped",
        "The recording goes on",
    ]


def test_a_conversation_goes_on_after_a_turn_that_could_not_be_closed(project, monkeypatch):
    monkeypatch.setattr(live_store, "PATIENCE", 0.05)
    with replay.recording():
        talk("one", "first")
        with lock_held(project.store) as begin:
            MEANWHILE.append(begin)
            talk("one", "second")
        talk("one", "third")
    assert outputs() == ["third"]


def chats(project, name, count, last=""):
    lines = [
        json.dumps({"id": f"{name}{n}", "messages": [{"role": "assistant", "content": "hi"}]}) for n in range(count)
    ]
    return project.write(f"{name}.jsonl", "\n".join([*lines, last]))


def test_a_long_import_lets_others_write_and_is_seen_whole_or_not_at_all(project, monkeypatch):
    monkeypatch.setattr(drafts, "TURN", 0)
    seen, fail_after = [], [None]

    def between_turns(_):
        assert solve("live") == "live"
        seen.append({run.purpose for run in Store(project.store).runs()})
        if len(seen) == fail_after[0]:
            raise KeyboardInterrupt

    monkeypatch.setattr(drafts, "time", type("Time", (), vars(drafts.time) | {"sleep": between_turns}))
    file = chats(project, "chat", 3)
    with replay.recording() as recording:
        fail_after[0] = 9
        with pytest.raises(KeyboardInterrupt):
            replay.import_(file)
        assert outputs() == ["live"] * 9
        examined = replay.doctor()
        assert (examined.healthy, examined.runs) == (True, 9)
        imported = replay.import_(file)
    assert recording.lost == 0 and all(purposes == {"record"} for purposes in seen)
    assert [run.task for run in imported.runs] == ["chat0", "chat1", "chat2"]
    assert len(outputs()) == len(seen) + 3

    monkeypatch.setattr(drafts.time, "sleep", lambda _: None)
    replay.export("runs", "copy.db")
    assert len(replay.import_("copy.db", store="other.db").runs) == len(outputs("other.db")) == len(outputs())
