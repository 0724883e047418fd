import csv
import gzip
import json
import struct
import zipfile
import zlib
from pathlib import Path

import pytest
import zstandard

import replay
from replay.labels.annotate import give_grade
from replay_store.store import Store

QUESTION, ANSWER = "Is the café open?", "I could not find out."
ONE_STORY = {
    "otlp.jsonl": "otel",
    "jaeger.json": "otel",
    "console.json": "otel",
    "phoenix.json": "otel",
    "phoenix_frame.jsonl": "otel",
    "langfuse.json": "langfuse",
    "langfuse_rows.jsonl": "langfuse",
    "langsmith.jsonl": "langsmith",
    "langsmith_tree.json": "langsmith",
    "inspect.json": "inspect",
    "atif.json": "atif",
    "chat.json": "chat",
}


@pytest.mark.parametrize(("name", "format"), ONE_STORY.items())
def test_every_format_tells_the_same_story(traces, name, format):
    result = replay.import_(traces.folder / name)
    run = replay.show(1)
    guide, asking, tool, answering = (step for step in run.steps if step.role != "user")

    assert [report.format for report in result.files] == [format]
    assert (run.purpose, run.status, run.output) == ("import", "finished", ANSWER)
    assert run.input == QUESTION
    assert (guide.kind, guide.name, guide.parent, guide.output) == ("agent", "guide", None, ANSWER)
    assert [(s.kind, s.parent, s.agent) for s in (asking, tool, answering)] == [
        (kind, guide.step, "guide") for kind in ("model", "tool", "model")
    ]
    assert asking.input == {"messages": [{"role": "user", "content": QUESTION}]}
    assert asking.output == {"tool_calls": [{"id": "c1", "name": "hours", "arguments": {"place": "café"}}]}
    assert (tool.name, tool.input, tool.error) == ("hours", {"place": "café"}, "Error: no such place")
    assert (run.input_tokens, run.output_tokens, run.models) == (30, 8, ["small"])
    with Store() as store:
        events = [(s.event, s.end.event) for s in store.steps(1)[-4:]]
    assert [(start - events[0][0], end - events[0][0]) for start, end in events] == [(0, 7), (1, 2), (3, 4), (5, 6)]

    again = replay.import_(traces.folder / name)
    assert (again.runs, again.known, len(replay.runs().runs)) == ([], [1], 1)


@pytest.mark.parametrize("name", ["otlp.jsonl", "langfuse.json", "chat.json"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "gzip"])
def test_a_file_reads_the_same_however_it_was_saved(traces, name, encoding):
    text = (traces.folder / name).read_text().replace("\n", "\r\n\r\n")
    Path("saved").write_bytes(gzip.compress(text.encode("utf-16")) if encoding == "gzip" else text.encode(encoding))
    replay.import_("saved", store="saved.db")
    replay.import_(traces.folder / name)
    assert traces.steps(replay.show(1, store="saved.db")) == traces.steps(replay.show(1))


def test_the_sources_ids_are_kept(traces):
    replay.import_(traces.folder / "langfuse.json")
    with Store() as store:
        assert store.run(1).setup.extra == {"format": "langfuse", "file": "langfuse.json"}
        assert store.run(1).setup.trace == "t1"
        assert [step.opening.span for step in store.steps(1)] == ["o1", "o2", "o3", "o4"]


def test_who_and_when_has_a_step_for_each_entry_and_agentrx_labels_find_their_runs(traces):
    result = replay.import_([traces.folder / f"{name}.json" for name in ("agentrx", "who_and_when", "tau_bench")])
    log, tau = replay.show(1), replay.show(2)

    assert [step.name for step in log.steps] == ["human", "Orchestrator", "WebSurfer", "Orchestrator"]
    assert (log.passed, log.expected, log.steps[2].input["message"]) == (False, "Yes", "Look it up.")
    assert [(x.author, x.source, x.step, x.agent, x.mode) for x in log.labels] == [
        ("Who&When", "person", 3, "WebSurfer", None),
        ("AgentRx", "person", 3, "WebSurfer", "Instruction/Plan Adherence Failure"),
    ]
    [label] = tau.labels
    assert (tau.steps[label.step - 1].output, label.agent) == (ANSWER, "assistant")
    assert (result.labels, replay.import_(traces.folder / "agentrx.json").labels) == (3, 0)


def test_agentrx_labels_stay_off_other_runs_of_the_same_task(traces):
    [tau], log = traces.load("tau_bench.json"), traces.load("who_and_when.json")
    for message in tau["traj"]:
        del message["index"]
    for entry in log["history"]:
        entry["name"] = "Expert"
    result = replay.import_(traces.save([tau], "a.json"), traces.save(log, "b.json"), traces.folder / "agentrx.json")
    assert result.files[-1].left_out == {"labels of runs that are not imported yet": 2}


def test_a_result_goes_to_its_own_call_where_ids_repeat(traces):
    run = traces.run(traces.load("tau_bench.json"))
    assert [(s.error, s.output) for s in run.steps if s.kind == "tool"] == [
        ("Error: no such place", "Error: no such place"),
        (None, {"open": True}),
    ]
    assert (run.task, run.repeat, run.passed, run.input) == (7, 2, False, "Ask about the café.")


def test_anthropic_blocks_and_responses_items_are_messages_too(traces):
    blocks = [
        {"role": "user", "content": [{"type": "text", "text": "Hi"}]},
        {"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "look", "input": {"x": 1}}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "content": "seen"}]},
    ]
    items = [
        {"role": "user", "content": [{"type": "input_text", "text": "Hi"}]},
        {"type": "function_call", "call_id": "a", "name": "look", "arguments": '{"x": 1}'},
        {"type": "function_call_output", "call_id": "a", "output": "seen"},
    ]
    replay.import_(traces.save([blocks, {"messages": items}], "chats.jsonl"))
    first, second = replay.show(1), replay.show(2)
    assert traces.steps(first) == traces.steps(second)
    assert (first.steps[-1].name, first.steps[-1].input, first.steps[-1].output) == ("look", {"x": 1}, "seen")


@pytest.mark.parametrize("packing", ["deflate", "zstd", "zstd in two frames"])
def test_an_eval_archive_reads_like_its_json(traces, packing):
    log = traces.load("inspect.json")
    members = {"samples/1_epoch_1.json": log.pop("samples")[0], "summaries.json": [{"id": 1}], "header.json": log}
    with zipfile.ZipFile("log.eval", "w", zipfile.ZIP_DEFLATED if packing == "deflate" else zipfile.ZIP_STORED) as out:
        for name, value in members.items():
            data = json.dumps(value).encode()
            frames = [data] if packing == "zstd" else [data[:9], data[9:]]
            out.writestr(name, data if packing == "deflate" else b"".join(map(zstandard.compress, frames)))
            if packing != "deflate":  # As the central directory will say.
                info = out.getinfo(name)
                info.compress_type, info.file_size, info.CRC = 93, len(data), zlib.crc32(data)
    assert packing == "deflate" or struct.pack("<H", 93) in Path("log.eval").read_bytes()

    result = replay.import_("log.eval")
    run = replay.show(1)
    assert (run.passed, run.expected, run.metrics, run.input_tokens) == (False, "Yes", {"match": 0}, 30)
    assert result.files[0].left_out["calls made by scorers"] == 1
    assert replay.import_(traces.folder / "inspect.json").known == [1]


def test_a_score_that_is_no_verdict_leaves_the_run_ungraded(traces):
    log = traces.load("inspect.json")
    log["samples"][0]["scores"] = {"edits": {"value": 0}}
    run = traces.run(log)
    assert (run.passed, run.metrics) == (None, {"edits": 0})


def test_atif_continuations_and_sub_agents_are_one_run(traces):
    head, helper, rest = (traces.load("atif.json") for _ in range(3))
    head["continued_trajectory_ref"] = "a-rest.json"
    head["steps"][1]["observation"]["results"][0]["subagent_trajectory_ref"] = [
        {"trajectory_path": "a-helper.json"},
        {"trajectory_path": "../outside.json"},
    ]
    helper["agent"]["name"] = "helper"
    for step in rest["steps"][:2]:
        step["is_copied_context"] = True
    for name, value in {"logs/b.json": head, "logs/a-helper.json": helper, "logs/a-rest.json": rest}.items():
        traces.save(value, name)
    traces.save(helper, "outside.json")

    result = replay.import_("logs")
    run = replay.show(1)
    assert len(result.runs) == 1
    assert [(s.name, s.parent) for s in run.steps if s.kind == "agent"] == [("guide", None), ("helper", 3)]
    assert run.input_tokens == 30 + 30 + 20
    assert result.files[-1].left_out["sub-agents whose file is not beside the trajectory"] == 1
    assert replay.import_("logs/a-rest.json").known == [1]


def test_the_stock_nodes_of_a_subgraph_belong_to_the_agent_around_them(traces):
    def run(name, parent, node, kind="chain"):
        extra = {"metadata": {"langgraph_node": node}}
        return {"id": name, "parent_run_id": parent, "name": name, "run_type": kind, "extra": extra}

    rows = [
        run("graph", None, None),
        run("researcher", "graph", "researcher"),
        run("LangGraph", "researcher", "researcher"),
        run("agent", "LangGraph", "agent"),
        run("ChatModel", "agent", "agent", "llm"),
        run("tools", "LangGraph", "tools"),
        run("search", "tools", "tools", "tool"),
    ]
    assert traces.shape(traces.run(rows)) == [
        ("researcher", "agent", None),
        ("ChatModel", "model", 1),
        ("search", "tool", 1),
    ]


def test_scores_and_the_user_can_say_which_traces_failed(traces):
    file = traces.folder / "langfuse.json"
    assert replay.import_(file).runs[0].passed is None
    assert "Did you mean helpful?" in replay.import_(file, passed_if="helpfull>0").warnings[0]
    replay.import_(file, passed_if="helpful >= 0.2")
    assert replay.show(1).passed is True
    replay.import_(file, traces.folder / "atif.json", failed=True)
    assert [run.passed for run in replay.runs().runs] == [True, False]
    with pytest.raises(replay.InputError, match="a score and a bound"):
        replay.import_(file, passed_if="helpful")


@pytest.mark.parametrize("name", ["langfuse_rows.jsonl", "phoenix_frame.jsonl"])
def test_a_table_of_spans_reads_as_csv(traces, name):
    rows = traces.load(name)
    with open("table.csv", "w", newline="", encoding="utf-8-sig") as file:
        writer = csv.DictWriter(file, list({key: None for row in rows for key in row}), delimiter=";")
        writer.writeheader()
        writer.writerows(
            {k: json.dumps(v) if isinstance(v, dict | list) else v for k, v in row.items()} for row in rows
        )
    replay.import_("table.csv")
    replay.import_(traces.folder / name, store="json.db")
    assert traces.steps(replay.show(1)) == traces.steps(replay.show(1, store="json.db"))


def test_a_langfuse_trace_without_observations_is_one_step_and_no_duplicate_of_the_whole(traces):
    row = traces.load("langfuse.json")["trace"] | {"observations": ["o1", "o2"]}
    result = replay.import_(traces.save({"data": [row]}), store="short.db")
    assert traces.shape(replay.show(1, store="short.db")) == [("help", "agent", None)]
    assert "export them too" in str(result.files[0].left_out)
    replay.import_(traces.folder / "langfuse.json")
    assert replay.import_("traces.json").known == [1]


def rescored(traces, value):
    log = traces.load("inspect.json")
    log["samples"][0]["scores"] = {"match": {"value": value}}
    return traces.save(log, f"scored-{value}.json")


def test_a_log_that_was_scored_again_grades_its_runs_again_unless_a_person_has(traces):
    assert replay.import_(rescored(traces, "I")).runs[0].passed is False
    for value in "CI":
        result = replay.import_(rescored(traces, value))
        assert (result.runs, replay.show(1).passed) == ([], value == "C")
        assert "Graded anew" in result.warnings[0]
    with Store(mode="write") as store:
        give_grade(store, 1, True, "first")
    assert "A person's grade stands" in replay.import_(rescored(traces, "I"), passed_if="match>0").warnings[0]
    assert replay.show(1).passed is True


def test_two_logs_that_disagree_on_a_sample_leave_it_ungraded(traces):
    assert replay.import_(rescored(traces, "C"), rescored(traces, "I")).runs[0].passed is None
    replay.import_("scored-C.json")
    assert replay.show(1).passed is True


def test_scores_that_are_exported_later_grade_the_runs_that_the_store_has(traces):
    replay.import_(traces.folder / "langfuse_rows.jsonl")
    score = {"id": "s", "trace_id": "t1", "name": "helpful", "data_type": "NUMERIC", "value": 0.9}
    assert replay.import_(traces.save([score], "scores.jsonl"), passed_if="helpful>0.5").warnings == []
    assert replay.show(1).passed is True


def test_messages_that_were_sent_as_log_records_join_their_span(traces):
    def record(span, name, body):
        fields = [{"key": key, "value": {"stringValue": value}} for key, value in body.items()]
        return {"traceId": "t", "spanId": span, "eventName": name, "body": {"kvlistValue": {"values": fields}}}

    records = [
        record("ask", "gen_ai.user.message", {"content": "Open?"}),
        record("ask", "gen_ai.choice", {"message": '{"content": "Yes"}'}),
        record("ask", "other", {}),
        record("absent", "gen_ai.user.message", {"content": "Lost"}),
    ]
    logs = traces.save({"resourceLogs": [{"scopeLogs": [{"logRecords": records}]}]}, "logs.json")
    result = replay.import_(traces.save([traces.span("ask", kind="model")]), logs)
    [step] = replay.show(1).steps
    assert (step.input, step.output) == ({"messages": [{"role": "user", "content": "Open?"}]}, "Yes")
    assert result.files[0].left_out == {"logged messages whose span is not among these files": 1}


def test_a_dataframe_reads_the_same_by_columns_as_by_records(traces):
    rows = traces.load("phoenix_frame.jsonl")
    columns = {name: {str(at): row.get(name) for at, row in enumerate(rows)} for row in rows for name in row}
    replay.import_(traces.folder / "phoenix_frame.jsonl", store="records.db")
    assert traces.steps(traces.run(columns)) == traces.steps(replay.show(1, store="records.db"))


def test_the_items_of_one_reply_of_the_responses_api_are_one_model_step(traces):
    items = [
        {"role": "user", "content": "Open?"},
        {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Look."}]},
        *({"type": "function_call", "call_id": name, "name": name, "arguments": "{}"} for name in "fg"),
        *({"type": "function_call_output", "call_id": name, "output": name * 2} for name in "gf"),
        {"type": "web_search_call", "id": "w", "status": "completed"},
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Yes"}]},
    ]
    run = traces.run({"messages": items, "success": 0})
    assert [(step.name, step.output) for step in run.steps if step.kind == "tool"] == [("f", "ff"), ("g", "gg")]
    first, last = (step.output for step in run.steps if step.kind == "model")
    assert (first["reasoning"], len(first["tool_calls"]), last[-1], run.passed) == ("Look.", 2, "Yes", False)


def test_zipkin_tells_an_error_by_a_tag(traces):
    span = {"traceId": "t", "id": "a", "name": "execute_tool x", "localEndpoint": {}, "tags": {"error": "It broke"}}
    assert traces.run([span]).steps[0].error == "It broke"


def test_a_call_that_got_its_reply_did_not_fail_with_its_first_attempt(traces):
    outer = traces.span("call", kind="model", attributes={"gen_ai.completion.0.content": "Yes"})
    [step] = traces.run([outer, traces.span("attempt", "call", "model", status={"code": 2, "message": "429"})]).steps
    assert (step.output, step.error) == ("Yes", None)


def test_a_who_and_when_agent_is_briefed_by_the_entry_that_was_addressed_to_it(traces):
    said = [("Boss (-> Surfer)", "Search"), ("Boss (thought)", "Next speaker"), ("Surfer", "Found"), ("Surfer", "More")]
    run = traces.run({"question_ID": "q", "history": [{"role": role, "content": text} for role, text in said]})
    assert [step.input["message"] for step in run.steps[2:]] == ["Search", "Found"]
