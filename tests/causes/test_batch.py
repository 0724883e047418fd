import codecs

import pytest

import replay

TEAM = """
    @replay.agent
    def planner(question) -> str:
        return "bad " + question

    @replay.model
    def ask(plan, model="small"):
        BODY
        return "right" if "good" in plan and "hard" not in plan else "wrong"

    @replay.agent
    def worker(plan):
        return ask(plan)

    @replay.system(check=check, deterministic=DETERMINISTIC)
    def solve(question):
        return worker(planner(question))
"""


def cluster(project, tasks, *, deterministic=False, body="pass", oracle="return 'good ' + question"):
    project.team(TEAM.replace("DETERMINISTIC", str(deterministic)).replace("BODY", body))
    project.write("oracles.py", f"def planner(question):\n    {oracle}\n")
    recorded = replay.record("team:solve", [{"id": task, "input": task, "expected": "right"} for task in tasks])
    for run in recorded.runs:
        replay.annotate(run.id, 1, mode="bad plan", author="tester")


def verdicts(result):
    return [each.verdict for each in result.results]


def test_pooling_settles_a_cluster_in_whole_rounds_that_settle_no_single_run(project):
    cluster(project, ["a", "b", "c", "d", "e", "hard"])
    result = replay.batch("planner/bad-plan", oracle="oracles", jobs=2)
    assert (result.verdict, result.pairs, result.substitute_passes, result.control_passes) == ("fixes", 6, 5, 0)
    assert 0 < result.interval[0] < result.effect
    assert (set(verdicts(result)), result.not_fixed, result.never_passed) == ({"inconclusive"}, [], [6])


def test_each_goes_on_from_the_pooled_trials_and_lists_the_runs_that_it_does_not_fix(project):
    cluster(project, ["a", "b", "hard"])
    pooled = replay.batch("planner", oracle="oracles")
    result = replay.batch("planner", oracle="oracles", each=True, continue_=True, jobs=2)
    assert (verdicts(result), result.not_fixed) == (["fixes", "fixes", "does_not_fix"], [3])
    assert (result.verdict, result.pairs) == ("fixes", pooled.pairs)
    assert result.cost.runs == sum(len(each.swap.trials) for each in result.results) - pooled.cost.runs


def test_failures_that_pass_whenever_they_are_run_again_are_not_fixed_by_a_paraphrase(project):
    unlucky = project.write("unlucky", "")
    body = "return 'wrong' if os.path.exists('unlucky') else 'right'"
    cluster(project, "abcd", body=body, oracle="return 'quite bad'")
    unlucky.unlink()
    result = replay.batch("planner", oracle="oracles", jobs=2)
    assert (result.verdict, result.substitute_passes, result.control_passes) == ("does_not_fix", 8, 8)


@pytest.mark.parametrize(("tasks", "verdict"), [(["a", "hard"], "fixes"), (["a", "hard", "harder"], "does_not_fix")])
def test_a_deterministic_cluster_takes_one_pair_a_run_and_has_no_interval(project, tasks, verdict):
    cluster(project, tasks, deterministic=True)
    result = project.json("batch", "--cluster", "Planner / Bad Plan", "--oracle", "oracles")
    assert (result["verdict"], result["effect"], result["interval"]) == (verdict, 1 / len(tasks), None)
    assert [(each["run"], each["verdict"]) for each in result["results"]][:2] == [(1, "fixes"), (2, "does_not_fix")]


def test_substitutes_come_from_the_labels_and_a_run_with_none_is_left_out(project):
    cluster(project, "ab", deterministic=True)
    replay.annotate(1, 1, substitute="good", author="tester")
    result = replay.batch("planner")
    assert (verdicts(result), result.results[0].swap.substitute) == (["fixes", "inconclusive"], "good")
    assert "1 more run could not be tested" in result.reason and "No label says" in result.results[1].reason


def test_a_folder_holds_substitutes_by_task_however_they_were_saved(project):
    cluster(project, "abcde", deterministic=True)
    project.write("plans/A.JSON", "").write_bytes(codecs.BOM_UTF8 + b'"good"\r\n')
    project.write("plans/b.txt", "").write_bytes("good\r\n".encode("utf-16"))
    project.write("plans/c.json", "{")
    project.write("plans/d.txt", "good")
    project.write("plans/d.md", "bad")
    result = replay.batch(runs="failed", with_file="plans")
    assert [each.swap.substitute for each in result.results[:2]] == ["good", "good"]
    for each, said in zip(result.results[2:], ["c.json", "Keep one", "no substitute for task e"], strict=True):
        assert each.verdict == "inconclusive" and said in each.reason


def test_a_stronger_model_can_stand_in_for_an_agent_that_no_label_names(project):
    cluster(project, "abc", body="return 'right' if model == 'large' else 'wrong'")
    result = replay.batch(runs="1-3", agent="worker", with_model="large")
    assert (result.verdict, result.pairs, {each.agent for each in result.results}) == ("fixes", 3, {"worker"})


@pytest.mark.parametrize("jobs", [1, 3])
@pytest.mark.parametrize("sound_calls", [0, 1])
def test_an_oracle_that_raises_for_one_run_stops_no_other(project, jobs, sound_calls):
    cluster(project, "abcd")
    oracle = f"""
        def planner(question):
            with open(question + ".calls", "a") as calls:
                if question == "b" and calls.tell() >= {sound_calls}:
                    raise KeyError(question)
                calls.write(".")
            return "good"
    """
    project.write("oracles.py", oracle)
    result = replay.batch("planner", oracle="oracles", jobs=jobs)
    assert (result.verdict, [each.pooled for each in result.results]) == ("fixes", [True, False, True, True])
    assert "raised KeyError" in result.results[1].reason and result.pairs == 3


def test_a_cluster_is_not_cleared_on_stale_replies(project):
    code = """
        board = []

        @replay.agent
        def planner(question):
            return "bad"

        @replay.agent
        def worker():
            return "right" if board == ["good"] else "wrong"

        @replay.system(check=check)
        def solve(question):
            board.append(planner(question))
            return worker()
    """
    project.team(code)
    replay.record("team:solve", [{"input": task, "expected": "right"} for task in "abcd"])
    assert replay.batch(runs="failed", agent="planner", set=[".=good"], jobs=2).verdict == "fixes"


def test_a_cluster_is_not_cleared_by_a_substitute_that_had_no_chance(project):
    cluster(project, "ab", deterministic=True, body="assert 'bad' in plan")
    result = replay.batch("planner", oracle="oracles")
    assert (result.verdict, result.not_fixed) == ("inconclusive", []) and "no fair chance" in result.reason


def test_a_spent_budget_gives_no_verdict_and_can_be_continued(project):
    cluster(project, "abc")
    assert replay.batch("planner", oracle="oracles", dry_run=True).estimate.fewest_trials == 9
    stopped = replay.batch("planner", oracle="oracles", max_calls=6)
    assert stopped.verdict == "inconclusive" and "--max-calls" in stopped.reason
    resumed = replay.batch("planner", oracle="oracles", continue_=True)
    assert (resumed.verdict, resumed.cost.model_calls) == ("fixes", 3)


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--cluster", "planner/bad-plam"], "Did you mean planner/bad-plan"),
        (["--cluster", "planner"], "--oracle MODULE"),
        (["--cluster", "planner", "--oracle", "absent"], "there is no module absent"),
        ([], "Say which runs"),
    ],
)
def test_bad_input_names_the_cause(project, arguments, said):
    cluster(project, "a")
    assert said in project.cli("batch", *arguments, status=2).stderr


ORDERS = """
    @replay.agent
    def planner(question):
        return "bad"

    @replay.tool
    def order(plan):
        return "wrong" if os.path.exists("unlucky") else "right"

    @replay.system(check=check, deterministic=DETERMINISTIC)
    def solve(question):
        plan = planner(question)
        return "wrong" if question == "hard" else order(plan)
"""


def orders(project, tasks, *, deterministic=False):
    unlucky = project.write("unlucky", "")
    project.team(ORDERS.replace("DETERMINISTIC", str(deterministic)))
    replay.record("team:solve", [{"input": task, "expected": "right"} for task in tasks])
    unlucky.unlink()


def test_the_luck_of_a_tool_that_fires_only_for_the_substitute_fixes_no_cluster(project):
    orders(project, "abc")
    result = replay.batch(runs="failed", agent="planner", set=[".=quite bad"], allow=["order"])
    assert result.verdict == "inconclusive" and "may be its luck" in result.reason


def test_a_cluster_is_not_cleared_by_the_few_runs_that_were_not_blocked(project):
    orders(project, ["a", "b", "hard"], deterministic=True)
    result = replay.batch(runs="failed", agent="planner", set=[".=good"])
    assert (result.verdict, result.not_fixed) == ("inconclusive", [3]) and "blocked" in result.reason


def test_runs_that_drop_out_on_a_bad_trial_do_not_leave_a_fix_behind(project):
    """A paraphrase. Where the worker is unlucky with it the trial is blocked, and a control just fails."""
    code = """
        @replay.agent
        def planner(question):
            return "plan"

        @replay.model
        def worker(plan, question):
            with open(question + plan, "a") as calls:
                calls.write(".")
                return plan != "plan" and calls.tell() <= int(question[0])

        @replay.tool
        def escalate(plan):
            return "wrong"

        @replay.system(check=check)
        def solve(question):
            plan = planner(question)
            return "right" if worker(plan, question) else escalate(plan)
    """
    project.team(code)
    replay.record("team:solve", [{"input": task, "expected": "right"} for task in ["1a", "1b", "2a", "2b", "2c"]])
    result = replay.batch(runs="failed", agent="planner", set=[".=scheme"], jobs=2)
    assert result.verdict == "inconclusive"
