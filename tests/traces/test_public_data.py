from collections import Counter

import pytest

import replay

# Runs, model steps, tool steps and input tokens, counted from each file's own spans.
COUNTS = {
    "otel_genai/agent_evalkit/otel-traces.jsonl": (2, 6, 4, 5954 + 22174),
    "otel_genai/agentevals/tempo_export_with_batches.json": (1, 2, 1, 4648),
    "otel_genai/agentevals/helm_2.json": (1, 1, 0, 1822),
    "otel_genai/strands_evals/openai_agents_genai_live_spans.json": (1, 8, 5, 1870),
    "otel_genai/strands_evals/adk_live_spans.json": (1, 2, 1, 379),
    "otel_genai/strands_evals/autogen_live_spans.json": (1, 0, 1, 0),
    "otel_genai/any_agent/LANGCHAIN_trace.json": (1, 4, 2, 1262),
    "openinference/strands_evals/openai_agents_openinference_live_spans.json": (1, 5, 4, 1228),
    "openinference/strands_evals/openai_agents_openinference_adot_spans.json": (1, 3, 2, 692),
    "openinference/strands_evals/claude_live_spans.json": (1, 0, 6, 132),
    "openinference/agent_prism/smol_deep_research_agent.json": (1, 6, 0, 17952),
    "langfuse/langgraph-2025-08-22.json": (1, 2, 1, 168),
    "langfuse/langgraph-python-2025-08-22.trace.json": (1, 2, 1, 168),
    "langfuse/openai-agents-2025-09-30.trace.json": (1, 2, 1, 140),
    "langfuse/google-adk-2025-08-28.trace.json": (1, 2, 1, 67),
    "langfuse/claude-agent-2025-12-22.trace.json": (1, 4, 2, 34),
    "langfuse/microsoft-agent-2025-12-17.trace.json": (1, 2, 1, 293),
    "langfuse/beeai-2025-08-01.json": (1, 5, 2, 5542),
    "langsmith/skills_benchmarks/trace_top_customers.jsonl": (1, 3, 3, 3145),
    "langsmith/skills_benchmarks/trace_genres_revenue.jsonl": (1, 4, 3, 3327),
    "langsmith/skills_benchmarks/trace_albums_tracks.jsonl": (1, 4, 3, 6907),
    "langsmith/langsmith_sdk": (2, 2, 0, 18),
    "inspect/browser.json": (1, 5, 4, 15235),
    "inspect/popularity_cancelled.json": (3, 3, 0, None),
    "inspect/no_samples.json": (0, 0, 0, 0),
    "inspect/log_read_sample.json": (1, 1, 0, 66),
    "inspect/log_read_sample.eval": (1, 1, 0, 66),
    "inspect/log_streaming.eval": (4, 4, 0, None),
    "inspect/log_message_deduplication.eval": (1, 6, 5, 0),
    "atif/openhands/trajectory.json": (1, 2, 2, 220),
    "atif/openhands/trajectory.no_function_calling.json": (1, 2, 0, 220),
    "atif/terminus_2": (1, 7, 0, 2252 + 4250),
}


def imported(*paths):
    result = replay.import_(paths)
    assert not result.errors
    runs = [replay.show(run.id) for run in result.runs]
    return runs, [step for run in runs for step in run.steps]


@pytest.mark.parametrize("name", COUNTS)
def test_real_exports_have_their_calls_and_tokens_counted_once(project, public_data, name):
    runs, steps = imported(public_data / name)
    kinds, (*counts, tokens) = Counter(step.kind for step in steps), COUNTS[name]
    assert [len(runs), kinds["model"], kinds["tool"]] == counts
    assert tokens in (None, sum(run.input_tokens for run in runs))
    assert "attachment://" not in str([(step.input, step.output) for step in steps])


@pytest.mark.parametrize(
    ("name", "agents"),
    [
        ("otel_genai/agentevals/tempo_export_with_batches.json", ["helm-agent", "helm_agent"]),
        ("openinference/strands_evals/openai_agents_openinference_live_spans.json", ["coordinator", "math_specialist"]),
        ("langfuse/google-adk-2025-08-28.trace.json", ["hello_agent"]),
        ("langfuse/openai-agents-2025-09-30.trace.json", ["Hello world"]),
    ],
)
def test_wrappers_are_not_agents(project, public_data, name, agents):
    assert [step.name for step in imported(public_data / name)[1] if step.kind == "agent"] == agents


def test_tau_bench_keeps_every_call_and_error(project, public_data):
    runs, steps = imported(public_data / "tau_bench/airline/gpt-4o-airline.json")
    tools = [step for step in steps if step.kind == "tool"]
    assert (len(runs), sum(run.passed for run in runs)) == (200, 84)
    assert (len(tools), sum(bool(step.error) for step in tools), all(step.ending for step in tools)) == (1164, 73, True)
    # Each message is a step, but for each run's system prompt.
    assert sum(step.kind != "agent" or step.role == "user" for step in steps) + 200 == 5308


def test_the_public_labels_give_the_known_baselines_and_agreement(project, public_data):
    runs, _ = imported(*(public_data / name for name in ("agentrx", "who_and_when", "tau_bench/retail")))
    logs = [run for run in runs if run.system == "Who&When"]
    labels = [run.labels[0] for run in logs]
    both = [run.labels for run in logs if len(run.labels) == 2]

    assert Counter(run.family for run in logs for _ in run.steps) == {"Algorithm-Generated": 156, "Hand-Crafted": 1007}
    assert (len(labels), sum(x.step == 9 for x in labels), sum(x.agent == "WebSurfer" for x in labels)) == (36, 6, 12)
    assert (len(both), sum(a.step == b.step for a, b in both), sum(a.agent == b.agent for a, b in both)) == (15, 6, 10)
    assert [len(run.labels) for run in runs if run.system == "tau-bench"] == [1] * 29
