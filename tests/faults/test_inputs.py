"""Every kind of file that a user hands over: past each limit, and as it is really saved."""

import gzip
import json
import os
import resource
import subprocess
import sys

import pytest

import replay
from replay.capture.resources import directory
from replay.engine.world.states import MAX_BYTES
from replay.inputs.ladders import MOST_CHARACTERS, MOST_RUNGS, read_ladder
from replay.inputs.prices import Prices
from replay.inputs.suites import read_tasks
from replay.inputs.text import MAX_FILE_BYTES, read_text
from replay.workers.dask import files
from replay_store.codec import encode
from replay_store.store import Store

MEMORY, CPU_SECONDS = 1500 << 20, 30

TEAM = """
    @replay.agent
    def planner(question):
        return {"plan": "bad"}

    @replay.system(check=check)
    def solve(question):
        return planner(question)
"""

TRYING = """
import json, sys, replay
READERS = {
    "tasks": lambda file: replay.record("team:solve", file),
    "oracle": lambda file: replay.swap(1, agent="planner", with_file=file),
    "prices": lambda file: replay.record("team:solve", [{"input": "q"}], prices=file),
    "ladder": lambda file: replay.compare("team:solve", [{"input": "q"}], file),
    "import": replay.import_,
    "system": lambda file: replay.record(f"{file}:solve", [{"input": "q"}]),
}
for reader, file in json.loads(sys.argv[1]):
    try:
        READERS[reader](file)
        print("accepted")
    except replay.InputError as error:
        print(json.dumps(str(error)))
"""


def capped():
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))


def test_inputs_past_each_limit_are_refused_under_a_cap_on_memory_and_time(project):
    project.record(TEAM)
    nest = "[" * 100_000 + "]" * 100_000
    for name, size in (("huge.json", MAX_FILE_BYTES), ("huge.csv", MAX_FILE_BYTES), ("big/shop.db", MAX_BYTES)):
        os.truncate(project.write(name, '{"input": "' if name.endswith("json") else "run,step\n"), size + 1)
    project.write("deep.json", f'{{"input": {nest}}}')
    project.write("deep.toml", f"rung = {nest}")
    project.write("long.toml", "#" * (MOST_CHARACTERS + 1))
    project.write("tall.toml", "".join(f'[[rung]]\nname = "{n}"\n' for n in range(MOST_RUNGS + 1)))
    (project.path / "bomb.json.gz").write_bytes(gzip.compress(b'["') + gzip.compress(b"a" * 2**24) * 200)
    for name, declared in (("folder", 'Directory("big")'), ("database", 'Sqlite("big/shop.db")')):
        project.write(f"{name}.py", f"from team import *\nthing = replay.{declared}")
    cases = [(reader, "huge.json", "256 MB") for reader in ("tasks", "oracle", "prices", "ladder")]
    cases += [(reader, "deep.json", "nested") for reader in ("tasks", "oracle", "prices", "import")]
    cases += [
        ("import", "huge.csv", "huge.csv"),
        ("import", "huge.json", "huge.json"),
        ("import", "bomb.json.gz", "MB"),
    ]
    cases += [("ladder", "deep.toml", "deep.toml"), ("prices", "deep.toml", "deep.toml")]
    cases += [("ladder", "long.toml", "long.toml"), ("ladder", "tall.toml", f"{MOST_RUNGS} rungs")]
    cases += [("system", "folder.py", "limit of 1 GB"), ("system", "database.py", "limit of 1 GB")]

    command = [sys.executable, "-c", TRYING, json.dumps([case[:2] for case in cases])]
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    done = subprocess.run(command, capture_output=True, text=True, preexec_fn=capped, env=environment)

    assert done.returncode == 0, done.stdout + done.stderr
    answers = zip(cases, done.stdout.splitlines(), strict=True)
    assert [(case, answer) for case, answer in answers if case[2] not in answer] == []
    assert len(replay.runs(all=True).runs) == 1


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
def test_files_as_people_and_spreadsheets_save_them_read_like_clean_ones(project, encoding):
    def saved(name, text):
        (project.path / name).write_bytes(text.replace("\n", "\r\n").encode(encoding))
        return name

    tasks = read_tasks(saved("tasks.csv", "My tasks;;\n\nID;Input;Expected\n;;\na;Grüße, bitte;yes\n"))
    assert [(each.task.id, each.task.input, each.task.expected) for each in tasks] == [("a", "Grüße, bitte", "yes")]
    assert Prices(saved("prices.csv", "Prices\n\nModel;Input;Output\nSmall;1,5;2\n")).cost("small", 10**6, 10**6) == 3.5
    ladder = read_ladder(saved("ladder.toml", '[[Rung]]\nName = "bare"\nOff = ["critic"]\n'))
    assert [(rung.name, rung.off) for rung in ladder.rungs] == [("bare", {"critic"})]

    with replay.recording():
        replay.system(replay.agent(lambda question: {"plan": "bad"}, name="planner"))("q")
    replay.annotate(1, 1, with_file=saved("oracle.json", '{\n"plan": "grüß"\n}\n'), author="first")
    replay.import_(saved("labels.csv", "Labels;;;\n\nRun;Step;Mode;Author\n1;1;größe;second\n;;;\n"))
    with Store(project.store) as store:
        labels = [(label.author, label.mode, store.plain(label.substitute)) for label in store.labels()]
    assert labels == [("first", None, {"plan": "grüß"}), ("second", "größe", None)]


# To pass these limits for real takes gigabytes or minutes, so each is checked against its stated size and then lowered.


def test_a_folder_of_too_many_files_is_refused_as_a_resource(project, monkeypatch):
    assert directory.MAX_FILES == 200_000
    monkeypatch.setattr(directory, "MAX_FILES", 3)
    for name in "abcd":
        project.write(f"work/{name}", "")
    folder = replay.Directory("work")
    tool = replay.tool(lambda: "seen", name="look", effect="read", uses=folder)
    with replay.recording():
        assert replay.system(lambda question: tool())("q") == "seen"
    assert "over the limit of 1 GB or 3 files" in " ".join(replay.show(1).warnings)


def test_a_project_of_too_many_files_is_not_sent_to_workers(project, monkeypatch):
    assert files.MAX_FILES == 20_000
    monkeypatch.setattr(files, "MAX_FILES", 3)
    for name in "abcde":
        project.write(name, "")
    with pytest.raises(replay.InputError, match="limit of 256 MB or 3 files"):
        files.pack(project.path, [], [])


def test_a_value_past_the_limit_is_left_out_of_a_recording_and_keeps_a_trace_out(project, monkeypatch):
    assert encode.MAX_BYTES == 512 << 20
    monkeypatch.setattr(encode, "MAX_BYTES", 1 << 20)
    large = "a" * (1 << 20)
    with replay.recording():
        assert replay.system(replay.agent(lambda question: large, name="writer"))("q") == large
    assert "more than 1 MB" in replay.show(1).steps[0].unstorable
    project.write("chat.json", json.dumps([{"role": "user", "content": large}]))
    with pytest.raises(replay.InputError, match=r"chat\.json.*more than 1 MB"):
        replay.import_("chat.json")


def test_a_file_pasted_with_its_markdown_fence_reads_like_a_clean_one(project):
    tasks = project.write("tasks.csv", "```csv\ninput,expected\nq,a\n```\n")
    ladder = project.write("ladder.toml", '```toml\n[[rung]]\nname = "bare"\n```\n')
    assert [(each.task.input, each.task.expected) for each in read_tasks(tasks)] == [("q", "a")]
    assert [rung.name for rung in read_ladder(ladder).rungs] == ["bare"]


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("text", ["“Yes”, it grew.", "一 is one.", "Ānanda wrote it."])
def test_utf_16_that_cannot_be_told_from_its_start_is_refused_and_not_misread(project, text, encoding):
    project.write("reply.txt", "").write_bytes(text.encode(encoding))
    with pytest.raises(replay.InputError, match="UTF-16 without a byte order mark"):
        read_text("reply.txt")


def test_a_stray_nul_is_read(project):
    assert read_text(project.write("tasks.csv", "id,input\nt1,a\0\n")) == "id,input\nt1,a\0\n"
