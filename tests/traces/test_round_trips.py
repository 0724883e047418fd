import json
import os
import shutil
import sqlite3
from pathlib import Path

import pytest
from google.protobuf import json_format
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

import replay
from replay_store.store import Store

FAIR = "def fair(case):\n    return 0.5\n"
TEAM = """
db = replay.Memory({"orders": []})

@replay.model
def ask(prompt):
    replay.usage(11, 3, model="small")
    return "long " * 900 + prompt

@replay.tool(effect="write", uses=db)
def order(item, notes):
    note("ordered")
    db.value["orders"].append(item)
    notes.append("x" * 2000)
    return {(1, 2), (3, 4)}

@replay.tool(effect="read")
def hours(place):
    raise KeyError(place)

@replay.agent(role="worker")
def guide(question):
    order("tea", [])
    replay.value("id", lambda: 7)
    try:
        hours("café")
    except KeyError:
        pass
    return ask(question)[-2:]

@replay.system(check=check, deterministic=True)
def solve(question):
    return guide(question)
"""


@pytest.mark.parametrize("out", ["runs.json", "runs.jsonl"])
def test_an_otel_export_parses_as_otlp_and_imports_to_the_same_steps(project, traces, out):
    project.record(TEAM, input="no", expected="ok")
    replay.import_(traces.folder)
    replay.export("otel", out)

    text = Path(out).read_text()
    documents = text.splitlines() if out.endswith("l") else [text]
    parsed = [json_format.Parse(document, ExportTraceServiceRequest()) for document in documents]
    spans = parsed[0].resource_spans[0].scope_spans[0].spans
    assert [span.name for span in spans] == [
        *("invoke_workflow team:solve", "invoke_agent guide", "execute_tool order"),
        *("id", "execute_tool hours", "chat small"),
    ]
    assert spans[4].status.code == spans[4].status.STATUS_CODE_ERROR
    first = json.loads(documents[0])["resourceSpans"][0]["scopeSpans"][0]["spans"][0]
    assert (len(bytes.fromhex(first["traceId"])), len(bytes.fromhex(first["spanId"]))) == (16, 8)

    back = replay.import_(out, store="back.db").runs
    assert len(back) == len(replay.runs().runs) > 5
    for run in back:
        old, new = replay.show(run.id), replay.show(run.id, store="back.db")
        assert traces.steps(new) == traces.steps(old)
        for field in ("system", "task", "status", "passed", "input", "expected", "output", "metrics"):
            assert getattr(new, field) == getattr(old, field)


def test_an_otel_export_tells_its_story_in_the_conventions_alone(traces):
    replay.import_(traces.folder / "otlp.jsonl")
    replay.export("otel", "out.json")
    document = json.loads(Path("out.json").read_text())
    for span in document["resourceSpans"][0]["scopeSpans"][0]["spans"]:
        span["attributes"] = [pair for pair in span["attributes"] if not pair["key"].startswith("replay.")]
    assert traces.steps(traces.run(document)) == traces.steps(replay.show(1))


def test_exported_runs_come_back_whole_and_replay_only_with_a_named_system(project, traces):
    project.team(TEAM + "\ndef theirs(task, output):\n    note('their check')\n    return False\n" + FAIR)
    replay.record("team:solve", [{"input": "a"}, {"input": "no", "expected": "ok"}], check="team:theirs")
    replay.annotate(2, 1, mode="vague", substitute="ok" * 1000, author="first")
    replay.judge("team:fair", runs=2)
    replay.export("runs", "failure.db", runs=2)
    before = Path("failure.db").read_bytes()
    project.notes()

    replay.import_(traces.folder / "atif.json", traces.folder / "chat.json", store="other.db")
    [run] = replay.import_("failure.db", store="other.db").runs
    old, new = replay.show(2), replay.show(run.id, store="other.db")
    assert (run.id, new.steps, new.labels, new.passed) == (3, old.steps, old.labels, False)
    with Store("other.db") as other:
        assert [other.plain(note.body)["run"] for note in other.notes("score")] == [3]
    assert Path("failure.db").read_bytes() == before
    assert replay.import_("failure.db", store="other.db").known == [3]

    for store, number in (("other.db", 3), ("failure.db", 1)):
        with pytest.raises(replay.InputError, match=r"came from another store.*--system"):
            replay.swap(number, "guide", "ok", store=store)
    assert replay.swap(3, "guide", "ok", system="team:solve", store="other.db").verdict == "fixes"
    assert project.notes() == []


def test_runs_that_come_home_bring_only_their_new_labels(traces):
    replay.import_(traces.folder / "who_and_when.json")
    replay.export("runs", "out.db")
    replay.import_("out.db", store="theirs.db")
    replay.annotate(1, 2, author="second", store="theirs.db")
    result = replay.import_("theirs.db")
    assert (result.runs, result.labels) == ([], 1)
    assert [label.author for label in replay.show(1).labels] == ["Who&When", "second"]
    assert replay.import_(traces.folder / "who_and_when.json", store="theirs.db").known == [1]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("UPDATE step_starts SET parent = 3 WHERE run = 2 AND step = 2", "run 2: step 2 lies inside step 3"),
        ("UPDATE step_starts SET input = 99 WHERE run = 2", "Content 99 of this file is damaged"),
        ("UPDATE step_starts SET input = '{' WHERE run = 2", "A row of this file is damaged"),
        ("UPDATE step_starts SET kind = 'other'", "A row of this file is damaged"),
        ("ALTER TABLE grades RENAME TO old; CREATE VIEW grades AS SELECT * FROM old", "not those of a replay store"),
        ("PRAGMA user_version = 99", "written by a newer version"),
        ("PRAGMA application_id = 5", "not a replay store"),
    ],
)
def test_a_damaged_store_is_refused_whole(traces, change, message):
    replay.import_(traces.folder / "atif.json", traces.folder / "chat.json", store="theirs.db")
    connection = sqlite3.connect("theirs.db")
    connection.executescript(f"DROP TRIGGER step_starts_no_update; {change}")
    connection.close()
    result = replay.import_("theirs.db", traces.folder / "otlp.jsonl")
    assert result.errors[0].startswith("theirs.db") and message in result.errors[0]
    assert len(replay.runs(all=True).runs) == 1


def test_a_store_cut_short_or_imported_into_itself_is_refused(traces, project):
    replay.import_(traces.folder / "atif.json")
    shutil.copy(project.store, "cut.db")
    Path("cut.db").write_bytes(Path("cut.db").read_bytes()[:9000])
    with pytest.raises(replay.InputError, match=r"(?s)cut\.db: .*damaged.*being imported into"):
        replay.import_("cut.db", project.store)


def test_exported_labels_import_again(traces):
    for store in ("a.db", "b.db"):
        replay.import_(traces.folder / "atif.json", store=store)
    replay.annotate(1, 2, mode="wrong tool", store="a.db")
    replay.export("labels", "labels.csv", store="a.db")
    assert replay.import_("labels.csv", store="b.db").labels == 1
    assert replay.show(1, store="b.db").labels[0].mode == "wrong tool"


@pytest.mark.parametrize("ending", ["", "-wal", "-shm", ".lock"])
def test_an_export_never_takes_the_place_of_part_of_a_store(traces, project, ending):
    replay.import_(traces.folder / "atif.json")
    with pytest.raises(replay.InputError, match="a database, or part of one"):
        replay.export("otel", f"{project.store}{ending}")


def test_an_export_never_takes_the_place_of_a_pipe(traces):
    replay.import_(traces.folder / "atif.json")
    os.mkfifo("pipe")
    with pytest.raises(replay.InputError, match="not an ordinary file"):
        replay.export("otel", "pipe")
