import replay
from replay_store.store import Store


def tokens(number):
    return {"gen_ai.usage.input_tokens": number}


def test_a_missing_parent_loses_nothing(traces):
    span = traces.span
    named = {"gen_ai.agent.name": "writer"}
    run = traces.run(
        [
            span("plan", "gone", "model", (0, 1)),
            span("draft", "lost", "model", (2, 3), attributes=named),
            span("save", "lost", "tool", (4, 5), attributes=named),
        ]
    )
    assert traces.shape(run) == [
        ("plan", "model", None),
        ("writer", "agent", None),
        ("draft", "model", 2),
        ("save", "tool", 2),
    ]


def test_retries_under_one_span_are_each_counted_and_the_sum_is_not(traces):
    span = traces.span
    run = traces.run(
        [
            span("call", None, "model", attributes=tokens(12)),
            span("try 1", "call", "model", (1, 2), attributes=tokens(5), status={"code": "ERROR", "message": "429"}),
            span("try 2", "call", "model", (3, 4), attributes=tokens(7)),
        ]
    )
    assert (run.input_tokens, run.status, [step.error for step in run.steps]) == (12, "finished", ["429", None])


def test_tokens_that_only_an_agent_reports_still_count(traces):
    span = traces.span
    assert traces.run([span("a", None, "agent", attributes=tokens(9)), span("t", "a", "tool")]).input_tokens == 9


def test_functions_that_call_a_model_are_the_agents_where_none_is_declared(traces):
    span = traces.span
    run = traces.run(
        [
            span("main"),
            span("planner", "main", at=(1, 2)),
            span("RunnableSequence", "planner", at=(1, 2)),
            span("ask", "RunnableSequence", "model", (1, 2)),
            span("writer", "main", at=(3, 4)),
            span("ask again", "writer", "model", (3, 4)),
            span("parse", "main", at=(5, 6), status={"code": 2, "message": "no JSON"}),
        ]
    )
    assert [(step.name, step.agent, step.error) for step in run.steps] == [
        ("planner", "planner", None),
        ("ask", "planner", None),
        ("writer", "writer", None),
        ("ask again", "writer", None),
        ("parse", None, "no JSON"),
    ]


def test_a_run_ends_in_an_error_when_its_agent_did_and_nothing_was_answered(traces):
    span = traces.span
    raised = {"name": "exception", "attributes": {"exception.type": "KeyError", "exception.message": "price"}}
    run = traces.run(
        [span("POST", attributes={"http.method": "POST"}), span("a", "POST", "agent", status="ERROR", events=[raised])]
    )
    assert (run.status, run.error, run.passed) == ("error", "KeyError: price", None)


def test_parallel_steps_overlap_and_a_skewed_clock_leaves_a_child_inside_its_parent(traces):
    span = traces.span
    run = traces.run(
        [span("b", None, "agent", (2, 4)), span("a", None, "agent", (1, 5)), span("t", "b", "tool", (0, 8))]
    )
    assert traces.shape(run) == [("a", "agent", None), ("b", "agent", None), ("t", "tool", 2)]
    with Store() as store:
        assert [(step.event, step.end.event) for step in store.steps(1)] == [(1, 4), (2, 6), (3, 5)]


def test_a_trace_spread_over_files_and_among_other_traces_is_one_run(traces):
    span = traces.span
    traces.save([span("t", "a", "tool"), span("other", None, "agent", trace="u")], "logs/1.jsonl")
    traces.save([span("health", trace="v"), span("a", None, "agent")], "logs/2.jsonl")
    result = replay.import_("logs")
    assert [traces.shape(replay.show(run.id)) for run in result.runs] == [
        [("a", "agent", None), ("t", "tool", 1)],
        [("other", "agent", None)],
    ]
    assert result.files[1].left_out == {"traces with no agent, model or tool call": 1}


def test_a_trace_that_has_grown_is_kept_with_a_warning_and_a_part_of_one_is_known(traces):
    lines = traces.load("langsmith.jsonl")
    early = traces.run([line for line in lines[:6] if line["operation"] == "post"], "early.jsonl")
    assert (early.status, [step.ending for step in early.steps]) == ("interrupted", [None, None])
    whole = replay.import_(traces.folder / "langsmith.jsonl")
    assert "Run 2 has the trace id of run 1" in whole.warnings[0]
    assert replay.import_("early.jsonl", traces.folder / "langsmith.jsonl").runs == []


def test_secrets_in_a_trace_do_not_reach_the_store(traces, project, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "tok-1234567890abcdef")
    arguments = {"gen_ai.tool.call.arguments": {"api_key": "sk-not-in-the-environment", "q": "tok-1234567890abcdef"}}
    traces.run([traces.span("t", None, "tool", attributes=arguments)])
    stored = b"".join(file.read_bytes() for file in project.store.parent.glob("replay.db*"))
    assert b"<secret:SHOP_TOKEN>" in stored
    assert b"tok-1234567890abcdef" not in stored and b"sk-not-in" not in stored


def test_a_model_call_that_names_its_agent_is_not_blamed_on_the_one_around_it(traces):
    span = traces.span
    run = traces.run(
        [
            span("Team-Lead", None, "agent"),
            span("plan", "Team-Lead", "model", (1, 2), attributes={"gen_ai.agent.name": "team_lead"}),
            span("handoff", "Team-Lead", "tool", (2, 3), attributes={"gen_ai.agent.name": "critic"}),
            span("review", "Team-Lead", "model", (4, 5), attributes={"gen_ai.agent.name": "critic"}),
        ]
    )
    calls = [(step.name, step.agent) for step in run.steps if step.kind != "agent"]
    assert calls == [("plan", "Team-Lead"), ("handoff", "Team-Lead"), ("review", "critic")]
