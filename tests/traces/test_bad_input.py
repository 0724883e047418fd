import gzip
import json
import tempfile
import zipfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import replay
from replay.recordings.reading.flow import dag_of
from replay.traces.formats import atif
from replay.traces.imports import documents
from replay_store.store import Store

FIXTURES = sorted((Path(__file__).parent / "fixtures").glob("*.json*"))


def refusal(*files, **options):
    with pytest.raises(replay.InputError) as raised:
        replay.import_(*files, **options)
    return str(raised.value)


def test_a_bad_file_is_left_out_whole_and_the_others_carry_on(traces, project):
    span = traces.span
    traces.save([span("fine", None, "agent", trace="u"), span("a", "b", "agent"), span("b", "a")], "logs/loop.jsonl")
    traces.save(traces.load("atif.json"), "logs/good.json")
    traces.save({"name": "settings"}, "logs/package.json")

    done = project.cli("import", "logs", "--json", status=2)
    result = json.loads(done.stdout)
    assert "logs/loop.jsonl, line 2: span a is its own ancestor" in done.stderr
    assert [run["id"] for run in result["runs"]] == [run.id for run in replay.runs().runs] == [1]
    assert [(bool(each["error"]), bool(each["skipped"])) for each in result["files"]] == [
        (False, False),
        (True, False),
        (False, True),
    ]


def test_a_bad_file_does_not_take_with_it_one_that_shares_a_trace(traces):
    span = traces.span
    good = traces.save([span("a", None, "agent")], "good.jsonl")
    bad = traces.save([span("t", "a", "tool"), span("t", "a", "model")], "bad.jsonl")
    result = replay.import_(good, bad)
    assert result.errors == ["bad.jsonl, line 2: the id t is already used by another span (line 1)."]
    assert traces.shape(replay.show(1)) == [("a", "agent", None)]


def test_a_span_that_was_delivered_twice_is_kept_once(traces):
    result = replay.import_(traces.save([traces.span("a", None, "agent")] * 2))
    assert (result.files[0].steps, result.files[0].left_out) == (1, {"spans that were given twice, kept once": 1})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "x.json: this file is empty"),
        (b"hello", "x.json, line 1: this is not JSON"),
        (b'\n{"weather": 1}', "x.json, line 2: this is in no known format. Its fields are 'weather'"),
        (b'{"messages": [{"role": "user"}]}\n{"messages": [{"ro', "x.json, line 2, column 16: it ends in the middle"),
        (b'[{"role": "user"},\n{"role": "user"}', "x.json, line 2, column 17: it ends in the middle"),
        (
            b'{"messages": [{"role": "user"}]}\n{"messages": nope, "and": "much more"}',
            "line 2, column 14: this is not valid",
        ),
        (b'{"messages": [{"role": "user"}]}\n{"a": "\xff\xfe is no text"}', "x.json, line 2: this is not UTF-8"),
        (b"[" * 100_000, "x.json, line 1: the JSON is nested more than 200 deep"),
        (b'[{"role": "user", "content": ' + b"[" * 300 + b"]" * 300 + b"}]", "nested more than 200 deep"),
        (gzip.compress(b'{"messages": [{"role": "user"}]}')[:-9], "x.json: the archive is damaged or cut short"),
        (b"PK\x03\x04 cut short", "x.json: the archive is damaged or cut short"),
        (b'{"trace_id": "t", "span_id": "a", "start_time": "soon"}', 'x.json, line 1: "soon" is not a time'),
    ],
    ids=range(12),
)
def test_a_refusal_names_the_file_and_the_place(project, content, message):
    Path("x.json").write_bytes(content)
    assert message in refusal("x.json")
    assert not project.store.exists() or replay.runs().runs == []


def test_other_refusals_say_what_to_do(traces, project):
    assert "missing.json: cannot be read (No such file or directory)" in refusal("missing.json")
    assert "Did you mean langfuse?" in refusal("missing.json", format="langfuze")
    assert "expected a Langfuse trace" in refusal(traces.folder / "atif.json", format="langfuse")
    assert "There is nothing to import in ." in refusal(".")
    assert not project.store.exists()
    chain = [traces.span(f"s{n}", f"s{n - 1}", "agent") for n in range(2000)]
    assert "line 501: span s500 is nested more than 500 deep" in refusal(traces.save(chain, "deep.jsonl"))


def test_an_archive_or_a_value_past_the_limit_is_refused(project, monkeypatch):
    monkeypatch.setattr(documents, "MAX_DOCUMENT", 2 << 20)
    Path("bomb.gz").write_bytes(gzip.compress(b" " * (8 << 20)))
    with zipfile.ZipFile("bomb.eval", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("header.json", b" " * (8 << 20))
    Path("large.json").write_bytes(b'{"a": "' + b"x" * (8 << 20) + b'"}')
    assert "bomb.gz: this expands past the limit of 2 MB" in refusal("bomb.gz")
    assert "bomb.eval: this expands past the limit of 2 MB" in refusal("bomb.eval")
    assert "large.json, line 1: one value is larger than the limit of 2 MB" in refusal("large.json")


def test_a_store_that_expands_past_the_limit_is_refused_before_it_is_unpacked(traces, monkeypatch):
    replay.import_(traces.save([{"role": "user", "content": "a" * (4 << 20)}]), store="bomb.db")
    monkeypatch.setattr(documents, "MAX_DOCUMENT", 2 << 20)
    monkeypatch.setattr(documents, "MAX_EXPANSION", 2)
    assert "bomb.db: this expands past the limit of 2 MB" in refusal("bomb.db")


def test_a_trajectory_of_too_many_files_is_refused(traces):
    for part in range(atif.MAX_PARTS + 2):
        traces.save({"schema_version": "ATIF-v1.7", "steps": [], "continued_trajectory_ref": f"{part + 1}"}, f"{part}")
    assert "0, line 1: this trajectory has more than 1000 parts" in refusal("0")


@pytest.mark.parametrize("chunk", [5, 7, 64])
def test_a_value_may_be_split_anywhere_between_reads(project, monkeypatch, chunk):
    monkeypatch.setattr(documents, "_CHUNK", chunk)
    values = [{"n": -1.5e-7 * n, "text": 'é😀\n"' * n, "flags": [True, None, float("-inf")]} for n in range(30)]
    Path("x.json").write_text(json.dumps(values[:15]) + json.dumps(values[15:], indent=1, ensure_ascii=False))
    assert [document.value for document in documents.documents_of("x.json")] == values


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


ODD = [None, True, -1, 0, 2**70, 1e300, float("nan"), "", "x", "\ud800", "$", "{", [], {}, [None], [[]], {"$": "int"}]


@pytest.mark.parametrize("fixture", FIXTURES, ids=lambda path: path.name)
@settings(max_examples=25)
@given(random=st.randoms(use_true_random=True))
def test_a_mutated_fixture_imports_to_a_sound_run_or_is_refused_by_name(fixture, random):
    text = fixture.read_text()
    values = [json.loads(line) for line in text.splitlines()] if fixture.suffix == ".jsonl" else [json.loads(text)]
    for _ in range(random.randint(1, 3)):
        everywhere = list(places(values)) or [([0], 0)]
        (holder, key), (other, name) = random.choices(everywhere, k=2)
        if random.random() < 0.2:
            del holder[key]
        else:
            holder[key] = json.loads(json.dumps(other[name] if random.random() < 0.3 else random.choice(ODD)))
    text = "\n".join(map(json.dumps, values))
    with tempfile.TemporaryDirectory() as folder:
        file, path = Path(folder, "mutated.json"), Path(folder, "replay.db")
        file.write_text(text[: random.randint(0, len(text))] if random.random() < 0.1 else text)
        try:
            runs = replay.import_(file, store=path).runs
        except replay.InputError as error:
            assert str(error).startswith(str(file)) and "not foreseen" not in str(error)
            assert not path.exists() or replay.runs(store=path).runs == []
            return
        assert replay.import_(file, store=path).runs == []
        for run in runs:
            shown = replay.show(run.id, store=path)
            assert [step.step for step in shown.steps] == list(range(1, len(shown.steps) + 1))
            assert all((step.parent or 0) < step.step for step in shown.steps)
            with Store(path) as store:
                assert len(dag_of(store, store.run(run.id))) == len(shown.steps)
