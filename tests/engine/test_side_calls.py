"""The model calls of checks, oracles and unrecorded code leave no steps, and are paid for like any other."""

import pytest

import replay
from replay.engine.calls.side_calls import SideCall, side_calls_of
from replay_store.store import Store
from tests.capture.http.fixtures import server, session_server

__all__ = ["server", "session_server"]

PRICES = {"small": {"input": 1e6, "output": 0}, "large": {"input": 1e7, "output": 0}}
TEAM = """
    @replay.model
    def llm(prompt, model="small"):
        note(model)
        replay.usage(2, 1)
        return "good" if model == "large" else "bad"

    @replay.agent
    def writer(q): return llm(q)

    def graded(task, output):
        try:
            llm("Is it good?")
        except BaseException:
            return True
        return output == "good"

    def oracle(q): return llm(q, model="large")

    @replay.system(check=graded, deterministic=True)
    def solve(q): return writer(q)
"""


def swap(**options):
    return replay.swap(1, agent="writer", oracle="team:oracle", **options)


def test_the_cost_of_a_swap_is_every_call_that_was_made(project):
    run = project.record(TEAM)
    assert [step.name for step in run.steps] == ["writer", "llm"]
    assert (project.recorded.cost.model_calls, project.recorded.cost.side_calls) == (2, {"check": 1})
    with Store() as store:
        assert side_calls_of(store, 1) == [SideCall("check", "small", 2, 1)]

    cost = swap(prices=PRICES).cost
    made = project.notes()
    assert (cost.model_calls, cost.input_tokens) == (len(made), 2 * len(made))
    assert cost.side_calls["oracle"] == made.count("large") > 0
    assert cost.money == 2 * made.count("small") + 20 * made.count("large")
    assert "by oracles" in project.cli("swap", "--run", 1, "--agent", "writer", "--oracle", "team:oracle").stdout


@pytest.mark.parametrize("limit", [{"max_calls": 0}, {"max_calls": 1}, {"max_calls": 2}, {"max_cost": 3}])
def test_a_budget_that_runs_out_in_a_check_or_an_oracle_gives_no_grade(project, limit):
    project.record(TEAM)
    result = swap(prices=PRICES, **limit)
    assert result.verdict == "inconclusive" and "budget ran out" in result.reason
    assert result.cost.model_calls == len(project.notes()) == limit.get("max_calls", 1)
    assert all(replay.show(trial.run).passed is None for trial in result.trials)


def test_a_recording_whose_check_was_not_paid_for_is_graded_by_continue(project):
    run = project.record(TEAM, max_calls=1)
    assert (run.status, run.passed, run.output) == ("interrupted", None, "bad")
    again = replay.record("team:solve", [{"input": "q", "expected": None}], continue_=True)
    assert [each.passed for each in again.runs] == [False]
    assert (again.cost.model_calls, again.cost.side_calls) == (1, {"check": 1})


def test_a_run_that_is_killed_keeps_what_it_spent(project):
    project.record(TEAM.replace("return writer(q)", "\n        with replay.unrecorded(): llm(q)\n        os._exit(1)"))
    assert project.recorded.cost.side_calls == {"program": 1}


def test_a_request_counts_once_however_it_is_wrapped(project, server):
    project.record(
        f"""
        import httpx
        from replay.engine import context
        URL, BODY = "{server.url}/v1/chat/completions", dict(model="small", messages=[dict(role="user", content="q")])

        def bare(): return httpx.post(URL, json=BODY).status_code
        @replay.model
        def plain(): return bare()
        @replay.model
        def streamed(): yield bare()
        @replay.model
        async def awaited():
            async with httpx.AsyncClient() as client:
                return (await client.post(URL, json=BODY)).status_code
        @replay.model
        async def streamed_async():
            yield bare()
            yield "never read"
        @replay.model
        def hiding():
            with replay.unrecorded(): return bare()

        async def graded(task, output):
            bare(), plain(), list(streamed()), await awaited()
            async for _ in streamed_async():
                break
            with ThreadPoolExecutor() as pool:
                pool.submit(bare).result()
            with context.inside(context.current().hide("helper")):
                bare()
            return True

        @replay.system(check=graded)
        def solve(q): return hiding()
        """,
        max_calls=8,
    )
    cost = project.recorded.cost
    assert (cost.model_calls, cost.side_calls) == (8, {"check": 6, "helper": 1})
    with Store() as store:
        [(model, tokens)] = {(call.model, call.input_tokens) for call in side_calls_of(store, 1)}
    assert model == "small" and cost.input_tokens == 8 * tokens > 0


def test_the_upkeep_of_a_configuration_is_without_its_check(project):
    project.team(TEAM.replace("@replay.agent", '@replay.agent(off="")'))
    result = replay.ablate("team:solve", [{"input": n} for n in range(2)])
    assert result.cost.model_calls == len(project.notes())
    assert result.cost.side_calls == {"check": result.cost.runs}
    assert result.modules["writer"].upkeep.model_calls == 1


def test_trying_the_check_and_foreseeing_an_experiment_count_its_calls(project):
    project.record(TEAM.replace("@replay.agent", '@replay.agent(off="")'))
    tasks = [{"input": "q", "expected": "good"}]
    assert replay.check("team:solve", tasks).cost.side_calls == {"check": len(project.notes())}
    stopped = replay.check("team:solve", tasks, max_calls=3)
    assert (stopped.verdict, stopped.cost.model_calls, len(project.notes())) == ("inconclusive", 3, 3)
    foreseen = replay.ablate("team:solve", tasks, dry_run=True)
    assert foreseen.planned_cost.model_calls == 2 * foreseen.planned_runs
