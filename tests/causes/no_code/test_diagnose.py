import json
import re
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

import replay
from replay.causes.blame.lab import Lab
from replay.causes.blame.suspects import Supply
from replay.causes.diagnose.failure import Failure
from replay.trials.replacement import Replacement
from replay.trials.terms import Terms
from replay.workers.runner import Runner
from replay_cli.main import main
from tests.capture.http.scripted import Raw
from tests.causes.no_code.conftest import TEAM

LATEST = "What are the latest sales?"

RELAY = """
@replay.agent
def planner(q): return "bad" if q.startswith("plan") else "good"

@replay.agent
def writer(q, plan): return "bad" if q.startswith("write") else plan

@replay.system(check=check, deterministic=True)
def solve(q):
    if q == "down":
        raise ConnectionError("refused")
    said = writer(q, planner(q))
    return said + uuid.uuid4().hex if q == "plan by chance" else "bad" if q == "glue" else said
"""
KNOWING = 'def planner(q): return "good"\ndef writer(q, plan): return "good"\n'


def record(project, *tasks, team=RELAY):
    project.team(team)
    project.write("oracles.py", KNOWING)
    replay.record("team:solve", [{"input": each, "expected": "good"} for each in tasks])


def found(result):
    return [(cause.agent, cause.runs, cause.verdict) for cause in result.causes]


def test_it_finds_each_fault_of_the_demo_in_half_the_runs_that_blame_takes(demo):
    result = demo.json("diagnose", "--oracle", "oracles", "--jobs", 2)
    assert [(cause["agent"], cause["runs"], cause["verdict"]) for cause in result["causes"]] == [
        ("planner", [2, 12, 15, 20, 33, 34, 41, 48, 49, 56, 57, 59], "fixes"),
        ("researcher", [4, 18, 30, 35], "fixes"),
        ("critic", [14, 44], "fixes"),
        ("analyst", [53], "inconclusive"),  # Its one run chose it.
    ]
    assert all(cause["chosen_by"] not in cause["tested_on"] for cause in result["causes"])
    assert result["unexplained"] == [] and 2 * result["cost"]["runs"] <= 95  # benchmarks/diagnose.py measures both.
    sentence = "planner causes 12 of 19 failures; correcting its reply fixes them."
    assert demo.cli("experiments", result["experiment"]).stdout.splitlines()[1] == sentence
    assert sentence in Path(result["report"]).read_text(encoding="utf-8")


def test_an_oracle_that_makes_up_for_earlier_faults_takes_no_run_from_them_and_every_run_is_accounted_for(project):
    record(project, "write 1", "plan 1", "plan 2", "plan 3", "write 2", "glue", "down", "plan by chance")
    result = replay.diagnose(oracle="oracles")
    assert found(result) == [("planner", [2, 3, 4], "fixes"), ("writer", [1, 5], "fixes")]
    assert (result.failures, result.unexplained, result.set_aside) == (6, [6], [7, 8])
    assert [note.kind for note in result.notes] == ["not_found", "outage", "not_reproduced"]
    assert {x.agent: x.swaps.fixes_pooled for x in replay.agents().agents} == {"planner": [3, 4], "writer": [5]}


def test_the_recheck_that_it_suggests_tries_every_run_of_the_cause_and_no_label_is_needed(project):
    record(project, "plan 1", "plan 2", "plan 3", "glue")
    [command] = [each.command for each in replay.diagnose(oracle="oracles").next if "recheck" in each.command]
    project.edit('q.startswith("plan")', 'q == "plan 3"')
    found = [(each["verdict"], each["agent"]) for each in project.json(*shlex.split(command)[1:])["results"]]
    assert found == [("fixed", "planner"), ("fixed", "planner"), ("same_deviation", "planner")]
    assert [each.verdict for each in replay.recheck(runs=[2, 4]).results] == ["fixed", "skipped"]


def test_a_recheck_goes_on_without_a_run_that_it_began_without(project):
    record(project, "plan 1", "plan 2", "plan 3")
    replay.annotate(1, 1)
    replay.swap(2, "planner", "good")
    begun = replay.recheck(runs="1-3")
    replay.swap(3, "planner", "good")
    again = replay.recheck(runs="1-3", continue_=True)
    assert again.experiment == begun.experiment
    assert [each.verdict for each in again.results] == ["same_deviation", "same_deviation", "skipped"]


def test_a_recheck_with_no_label_says_where_it_starts_and_tries_passing_tasks_that_have_the_agent(project):
    team = RELAY.replace("planner(q))", '"good" if q == "alone" else planner(q))')
    record(project, "plan 1", "alone", "fine", team=team)
    replay.swap(1, "planner", "good")
    result = replay.recheck(runs=[1], passing=1)
    assert [each.run for each in result.passing] == [3]
    assert any("run 1 at planner (step 1)" in warning for warning in result.warnings)


def test_peoples_labels_spare_the_search_and_need_no_oracle(project):
    record(project, "plan 1", "plan 2", "plan 3")
    for run in (1, 2):
        replay.annotate(run, step=1, substitute="good")
    result = replay.diagnose()
    assert found(result) == [("planner", [1, 2], "fixes")]
    assert [each.run for each in result.searches] == result.unexplained == [3]


def test_a_rare_slip_is_bad_luck_and_no_cause(project):
    slips = RELAY.replace(", deterministic=True", "").replace('"write")', '"write") and os.path.exists("unlucky")')
    unlucky = project.write("unlucky", "")
    record(project, "write 1", *(f"plan {n}" for n in range(4)), team=slips)
    unlucky.unlink()
    result = replay.diagnose(oracle="oracles", min_effect=0.8)
    assert found(result) == [("planner", [2, 3, 4, 5], "fixes")]
    assert [(note.run, note.kind) for note in result.notes] == [(1, "bad_luck")]


def test_a_run_that_comes_back_to_a_swap_gets_slots_of_its_own(project):
    record(project, "plan 1", team=RELAY.replace(", deterministic=True", ""))
    with Runner(None, "write", {}) as runner:
        subject, supply = Replacement(runner, runner.store.run(1), [], Terms()), Supply("oracles", None, None)
        failure = Failure(Lab(runner, subject, supply.lineup(runner, subject), "oracle"), None)
        slots = [failure.lead_to("planner").comparison.ledger.slot("1", "control") for _ in range(2)]
    assert slots == ["1:confirm+1:1/1/control", "1:confirm+again+1:1/1/control"]


def test_it_asks_first_stays_inside_a_budget_and_goes_on(models):
    models.record(LATEST, LATEST, "Sales in 2024?")
    command = ["diagnose", "--repair", "--rubric", models.rubric, "--helper-model", "helper", "--json"]
    refused = CliRunner().invoke(main, command, input="n\n")
    assert refused.exit_code == 1 and "model calls" in refused.stderr and "Go on?" in refused.stderr
    assert "too small" in CliRunner().invoke(main, [*command, "--max-calls", "9"]).stdout
    assert models.server.take() == []

    limited = CliRunner().invoke(main, [*command, "--max-calls", "33"])
    assert "It will stop at your limit of 33 model calls." in limited.stderr
    cut = json.loads(limited.stdout)
    assert len(models.server.take()) == cut["cost"]["model_calls"] == 33 and "--continue" in cut["next"][0]["why"]
    assert not any(cause["verdict"] == "fixes" for cause in cut["causes"])
    whole = json.loads(CliRunner().invoke(main, [*command, "--continue"], input="y\n").stdout)
    assert (whole["causes"][0]["runs"], whole["causes"][0]["verdict"], whole["set_aside"]) == ([1, 2], "fixes", [3])
    assert whole["experiment"] == cut["experiment"] and "helper" not in whole["cost"]["side_calls"]


def test_a_helper_that_is_down_is_an_error_and_no_finding(models):
    models.record(LATEST, LATEST, check="exact")
    models.repair = lambda _: Raw(404, {"error": "no such model"})
    with pytest.raises(replay.InputError, match="did not answer"):
        replay.diagnose(repair=True, helper_model="helper")


STEADY = TEAM.replace("@replay.system", "@replay.system(deterministic=True)")


def test_an_agent_that_only_passed_on_a_fault_which_the_helper_never_sees_is_not_named(models):
    models.record(LATEST, LATEST, team=STEADY, check="exact")
    models.repair = lambda x: json.dumps({"reply": x["reply"] if x["agent"] == "planner" else {"year": "2024"}})
    result = replay.diagnose(repair=True, helper_model="helper")
    assert (result.causes, result.unexplained) == ([], [1, 2])
    assert "takes back what planner (step 1) had said before it (2023)" in result.notes[0].reason


def test_a_run_does_not_join_a_cause_where_the_helper_gave_no_answer_on_an_earlier_agent(models):
    models.record("Sales?", "Costs?", LATEST, team=STEADY.replace('{"year": year}', '{"year": "?"}'), check="exact")
    sound = {"planner": '{"reply": "2024"}', "writer": '{"reply": {"year": "2024"}}'}
    models.repair = lambda x: "Hmm." if (x["agent"], x["task"]) == ("planner", LATEST) else sound[x["agent"]]
    assert found(replay.diagnose(repair=True, helper_model="helper")) == [("writer", [1, 2], "fixes")]


def test_a_run_that_passed_its_screen_by_chance_leaves_the_group_and_is_searched(models):
    models.record(LATEST, LATEST, "The latest fluke?")
    flukes, grade = iter([True] * 3), models.grade

    def lucky_at_first(material):
        if "fluke" in material["task"] and material["output"] == {"year": "2024"}:
            return json.dumps({"passed": next(flukes, False)})
        return grade(material)

    models.grade = lucky_at_first
    result = replay.diagnose(repair=True, rubric=models.rubric, helper_model="helper", min_effect=0.3)
    assert found(result) == [("planner", [1, 2], "fixes")] and result.causes[0].tested_on == [2, 3]
    assert [(note.run, note.kind) for note in result.notes] == [(3, "not_found")]
    assert {x.agent: x.swaps.fixes_pooled for x in replay.agents().agents}["planner"] == [2]


@pytest.mark.parametrize(("planned", "verdict"), [(6, "fixes"), (7, "inconclusive")])
def test_two_repaired_runs_among_many_failures_confirm_no_cause(models, project, planned, verdict):
    record(project, "write 1", "write 2", *(f"plan {n}" for n in range(planned)))
    models.repair = lambda x: json.dumps({"reply": "good" if x["task"][:4] == x["agent"][:4] else x["reply"]})
    planner, writer = replay.diagnose(repair=True, helper_model="helper").causes
    assert (planner.verdict, writer.runs, writer.verdict) == ("fixes", [1, 2], verdict)


@pytest.mark.parametrize(("labelled", "verdict"), [("writer", "fixes"), ("planner", "inconclusive")])
def test_a_label_vouches_for_two_repaired_runs_only_if_it_led_to_their_agent(models, project, labelled, verdict):
    record(project, "write 1", "write 2", *(f"plan {n}" for n in range(7)))
    replay.annotate(1, step=["planner", "writer"].index(labelled) + 1)
    models.repair = lambda x: json.dumps({"reply": "good" if x["task"][:4] == x["agent"][:4] else x["reply"]})
    assert found(replay.diagnose(repair=True, helper_model="helper"))[1] == ("writer", [1, 2], verdict)


def test_a_rubric_grades_a_command_that_passed_only_by_exiting_0(models, project):
    project.write("app.py", TEAM.replace("import httpx", "import httpx, os, replay") + "print(solve(input()))")
    replay.record(["python", "app.py"], [{"input": LATEST}] * 2 + [{"input": LATEST, "expected": "{'year': '2023'}"}])
    replay.grade(2, True)
    assert replay.diagnose(rubric="On 2024", helper_model="helper", dry_run=True).failures == 1


def test_the_commands_of_the_skill_work_and_each_that_spends_has_a_budget(models, project):
    models.record(LATEST, LATEST, check="exact")
    text = project.cli("skill").stdout
    assert text.startswith("---\nname: replay\n") and "--allow" not in text
    words = {"HELPER": "helper", "SENTENCE": "Mind the year."}
    for line in re.findall(r"^ *replay (.*)", text, re.MULTILINE):
        ran = CliRunner().invoke(main, [words.get(word, word) for word in shlex.split(line)])
        assert ran.exit_code == 0, ran.output
        result = json.loads(ran.stdout)
        assert "--max-calls" in line or models.server.seen == []
        models.server.take()
        for cause in result.get("causes", ()):
            words |= {
                "AGENT": cause["agent"],
                "RUN": str(cause["chosen_by"]),
                "RUNS": ",".join(map(str, cause["runs"])),
            }
    assert (result["verdict"], result["broken"]) == ("fixes", [])
