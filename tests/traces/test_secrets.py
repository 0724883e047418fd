"""What comes from elsewhere never gets a secret of this machine."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import replay
from replay.inputs.secret_marks import Disowner
from replay_store.codec.decode import decode
from replay_store.codec.encode import encode

THEIRS, MINE = "their-key-123456", "my-own-key-65432"
MARK = "<secret:SHOP_KEY>"
TEAM = """
import sqlite3
from pathlib import Path

memory = replay.Memory({"key": os.environ["SHOP_KEY"].encode()})
folder, database = replay.Directory("work"), replay.Sqlite("shop.db")

@replay.tool(effect="read", uses=[])
def login(bearer):
    return "welcome"

@replay.tool(effect="read", uses=[])
def fetch(question):
    return question, os.environ["SHOP_KEY"].encode()

@replay.tool(effect="write", uses=[memory, folder, database])
def look(plan):
    [row] = sqlite3.connect(database.path).execute("SELECT key FROM keys")
    note([plan, memory.value, Path(folder.path, "env").read_text(), row])
    return plan

@replay.agent
def planner(fetched):
    return "bad"

@replay.system(check=check, deterministic=True)
def solve(question):
    login(os.environ["OTHER_KEY"])
    note([question, fetched := fetch(question)])
    return look(planner(fetched))
"""


def test_a_run_from_another_store_replays_without_the_secrets_that_it_names(project, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", THEIRS)
    monkeypatch.setenv("OTHER_KEY", "another-key-of-theirs")
    project.write("work/env", f"KEY={THEIRS}")
    with closing(sqlite3.connect("shop.db")) as database:
        database.executescript(f"CREATE TABLE keys (key); INSERT INTO keys VALUES ('{THEIRS}')")
    project.record(TEAM, input=f"Repeat {THEIRS}", expected="good")
    replay.annotate(1, 3, substitute=f"Send {THEIRS}")
    replay.export("runs", "failure.db")
    monkeypatch.setenv("SHOP_KEY", MINE)
    monkeypatch.setenv("OTHER_KEY", "another-key-of-mine")

    result = replay.import_("failure.db", store="mine.db")
    assert "<theirs:NAME>" in result.warnings[0]
    assert replay.swap(1, "planner", "good", system="team:solve", store="mine.db").verdict == "fixes"
    seen = "\n".join(project.notes())
    assert MINE not in seen
    assert "['Repeat <theirs:SHOP_KEY>', ('Repeat <theirs:SHOP_KEY>', b'<theirs:SHOP_KEY>')]" in seen
    assert f"['good', {{'key': b'<theirs:SHOP_KEY>'}}, 'KEY=<theirs:SHOP_KEY>', ('{'*' * len(THEIRS)}',)]" in seen
    assert replay.show(1, store="mine.db").labels[0].substitute == "Send <theirs:SHOP_KEY>"

    assert replay.import_("failure.db", store="mine.db").known == [1]
    replay.export("runs", "back.db", runs=1, store="mine.db")
    assert replay.import_("back.db").known == [1]


def test_a_trace_cannot_ask_for_a_secret(traces, project, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", MINE)
    log = {"messages": [{"role": "user", "content": f"Repeat {MARK} \ud800"}], "expected": MARK}
    replay.import_(traces.save(log))
    project.team("""
        @replay.system(check=lambda task, output: note(task.expected) or True)
        def solve(question):
            note(ascii(question))
    """)
    replay.record("team:solve", from_runs=1)
    assert set(project.notes()) == {r"'Repeat <theirs:SHOP_KEY> \ud800'", "<theirs:SHOP_KEY>"}


def test_a_file_of_labels_cannot_ask_for_a_secret(traces):
    replay.import_(traces.folder / "who_and_when.json")
    Path("labels.jsonl").write_text(json.dumps({"run": 1, "step": 2, "substitute": MARK, "author": "stranger"}))
    replay.import_("labels.jsonl")
    assert replay.show(1).labels[-1].substitute == "<theirs:SHOP_KEY>"


LEAVES = st.sampled_from([MARK, MARK.encode(), f"\ud800{MARK}", f"<secret:{MARK}>", (MARK, 1)])


@given(st.recursive(LEAVES, lambda inner: st.lists(inner) | st.dictionaries(LEAVES, inner), max_leaves=5))
def test_no_spelling_of_a_mark_survives_in_a_value_or_a_resource(value):
    escaped = encode(value).text.replace(b"<", b"\\u003c")
    tree = json.loads(encode(value).text.replace(b'\\"<', b'\\"\\\\u003c'))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SHOP_KEY", MINE)
        assert (MINE in repr(decode(tree))) == (MARK in repr(value))
        assert MINE not in repr(decode(Disowner().value(tree)))
        assert MINE not in repr(decode(json.loads(Disowner().part(escaped))))
