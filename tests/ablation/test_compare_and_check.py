import csv
import json

import pytest

import replay
from replay.inputs.ladders import read_ladder
from replay.wording import Suggestion
from replay.workers.runner import Runner

TEAM = """
    MODEL = replay.config("model", "small")

    @replay.model
    def ask(question):
        replay.usage(10 if MODEL == "small" else 30)
        return "good" if MODEL == "large" or question == "a" else "bad"

    def grade(task, output):
        return {"passed": output.startswith("good"), "typos": output.count("!")}

    @replay.system(check=grade, deterministic=True)
    def solve(question):
        return ask(question) + ("" if replay.enabled("tidy") else "!!")
"""
LADDER = """
    lower_is_better = ["typos"]

    [[rung]]
    name = "=bare|"
    off = ["tidy"]

    [[rung]]
    name = "tidy"
    on = ["tidy"]

    [[rung]]
    name = "large"
    config = { model = "large" }
"""
COMPARE = ["compare", "team:solve", "--tasks", "tasks.csv", "--ladder", "ladder.toml", "--this-suite"]


@pytest.fixture
def ladder(project):
    project.team(TEAM)
    project.write("ladder.toml", LADDER)
    project.write("tasks.csv", "input\na\nb\n")
    return project


def test_each_rung_is_compared_with_the_one_before_and_the_result_gates_ci(ladder):
    first = ladder.cli(*COMPARE, "--json").stdout
    assert ladder.cli(*COMPARE, "--json").stdout == first
    cells = {
        metric: [
            (rung["metrics"][metric]["change"], rung["metrics"][metric]["verdict"])
            for rung in json.loads(first)["rungs"][1:]
        ]
        for metric in ("passed", "typos", "tokens")
    }
    assert cells == {
        "passed": [(0, "inconclusive"), (0.5, "helps")],
        "typos": [(-2, "helps"), (0, "inconclusive")],
        "tokens": [(0, "inconclusive"), (20, "hurts")],
    }
    (ladder.path / "baseline.json").write_text(first, encoding="utf-16")
    passing = ladder.cli(*COMPARE, "--baseline", "baseline.json", "--format", "csv")
    rows = {(row["rung"], row["metric"]): row for row in csv.DictReader(passing.stdout.splitlines())}
    assert (rows["'=bare|", "passed"]["value"], rows["large", "passed"]["change"]) == ("0.5", "0.5")

    ladder.edit('"!!"', '"!!!"')
    failing = ladder.cli(*COMPARE, "--baseline", "baseline.json", "--format", "markdown", status=1).stdout
    assert "| =bare\\| | 50.0% | 3 |" in failing
    assert "typos went from 2 to 3" in failing

    ladder.edit('count("!")', 'count("?")')
    with pytest.raises(replay.InputError, match="another version of the check"):
        replay.compare("team:solve", "tasks.csv", "ladder.toml", baseline="baseline.json")
    listed = ladder.json("experiments")["experiments"]
    assert [each["kind"] for each in listed] == ["compare"] * 4
    assert len({each["code_version"] for each in listed}) == 2


def test_a_gate_names_the_falls_that_it_cannot_tell_from_noise(project):
    project.team("""
        @replay.system(check=check)
        def solve(question):
            return "good"
    """)
    given = "team:solve", [{"input": n, "expected": "good"} for n in range(2)], {"rung": [{"name": "a"}, {"name": "b"}]}
    baseline = replay.compare(*given)
    assert "'b' is the same configuration as 'a'" in baseline.warnings[0]
    project.edit('return "good"', 'return "bad"')
    result = replay.compare(*given, baseline=baseline)
    assert (result.gate.passed, [each.rung for each in result.gate.doubtful]) == (True, ["a", "b"])
    assert "passed at 'a' went from 1 to 0" in result.warnings[1]


def test_repeats_give_pass_k_and_flakiness_and_a_crash_never_scores_well(project):
    project.team("""
        @replay.system(check=lambda task, output: {"passed": True, "typos": 3})
        def solve(question):
            note("run")
            assert len(open("notes.txt").readlines()) != 2
    """)
    steps = {"rung": [{"name": "only"}], "lower_is_better": ["typos"]}
    result = replay.compare("team:solve", [{"input": 1}], steps, repeats=4, k=2)
    [rung] = result.rungs
    assert (rung.pass_k, rung.flakiness, rung.crashes, rung.metrics["typos"].value) == (0.5, 0.75, 1, 3)
    assert "seconds" in result.metrics


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "from 1 to 200 rungs"),
        ("[[rung]\n", "not valid TOML"),
        ("[[rung]]\nname = “a”", "curly quotes"),
        ("[[rung]]\noff = ['a']", "rung 1 needs a name"),
        ("[[rung]]\nname = 'a'\nof = ['a']", "Did you mean off"),
        ("[[rung]]\nname = 'a'\noff = 3", "list of names"),
        ("[[rung]]\nname = 'a'\nconfig = {a = [1]}", "config must give"),
        ("[[rung]]\nname = 'a'\n[[rung]]\nname = 'a'", "already used"),
        ("[[rung]]\nname = 'a'\n[[rung]]\nname = 'b'\non = ['x']", "does not turn off"),
        ("a = " + "[" * 5000, "not valid TOML"),
    ],
    ids=lambda value: value[:20],
)
def test_a_malformed_ladder_is_refused_with_its_place(project, text, message):
    with pytest.raises(replay.InputError, match=message):
        read_ladder(project.write("ladder.toml", text))


def test_a_ladder_saved_on_windows_reads_like_a_clean_one(project):
    clean = project.write("clean.toml", LADDER)
    saved = clean.read_text().replace("\n", "\r\n").replace("name", "Name").replace("[[rung]]", "[[Rungs]]")
    (project.path / "saved.toml").write_bytes(saved.encode("utf-16"))
    assert read_ladder("saved.toml") == read_ladder(clean)
    assert [rung.off for rung in read_ladder(clean).rungs] == [{"tidy"}, set(), set()]


def answering(project, grade):
    project.team(f"""
        @replay.system(check=lambda task, output: {grade})
        def solve(question):
            note("ran")
    """)
    return [{"id": "a", "input": "6 by 7?", "expected": "42"}, {"id": "b", "input": "2 by 4?", "expected": "8"}]


def test_a_check_that_only_looks_for_the_answer_is_caught_without_running_the_system(project):
    result = replay.check("team:solve", answering(project, "task.expected in output"))
    assert result.verdict == "confuses"
    assert {each.output for each in result.mistakes if each.task == "a"} == {"not 42", "421", "8 or 42"}
    assert (project.notes(), project.store.exists()) == ([], False)


@pytest.mark.parametrize(
    ("grade", "verdict"),
    [
        ("output == task.expected", "tells_apart"),
        ("False", "inconclusive"),
        ("int(output) == int(task.expected)", "confuses"),
    ],
)
def test_a_check_is_trusted_only_if_it_passes_something_and_grades_everything(project, grade, verdict):
    assert replay.check("team:solve", answering(project, grade)).verdict == verdict


@pytest.mark.parametrize(
    ("grade", "answers", "verdict"),
    [
        ("output['answer'] == task.expected", ["Oslo", "Rome"], "inconclusive"),
        ("output.lower() == task.expected.lower()", ["Oslo", "oslo"], "tells_apart"),
        ("abs(output - task.expected) < 0.1", [4, 5], "tells_apart"),
        ("output.strip() == str(task.expected)", [4, 5], "tells_apart"),
        ("str(task.expected) in output", [4, 5], "confuses"),
    ],
)
def test_a_check_is_not_blamed_for_outputs_that_are_right_or_that_it_will_never_see(project, grade, answers, verdict):
    answering(project, grade)
    assert replay.check("team:solve", [{"input": "q", "expected": each} for each in answers]).verdict == verdict


def test_a_check_of_structured_outputs_is_tried_on_recorded_ones(project):
    project.team("""
        @dataclass
        class Reply:
            answer: int

        @replay.system(check=lambda task, output: output.answer == task.expected)
        def solve(question) -> Reply:
            return Reply(question)
    """)
    tasks = [{"input": number, "expected": number} for number in (1, 2)]
    replay.record("team:solve", tasks)
    assert replay.check("team:solve", tasks).verdict == "tells_apart"


def test_a_check_of_what_a_run_did_is_not_blamed_for_failing_a_good_output_with_no_run(project):
    project.team("""
        orders = replay.Memory([])

        @replay.tool(effect="write", uses=orders)
        def order(item):
            orders.value.append(item)

        @replay.system(check=lambda task, output: orders.value == [task.input])
        def solve(question):
            order(question)
            return "Done"
    """)
    result = replay.check("team:solve", [{"input": "tea"}], examples=[{"task": 1, "output": "Done", "good": True}])
    assert (result.verdict, "tools that write" in result.warnings[-1]) == ("inconclusive", True)


def test_known_outputs_that_the_check_gets_wrong_are_listed(project):
    project.write("tasks.json", json.dumps(answering(project, "output == task.expected")))
    project.write("examples.csv", "Task;Output;Good\na;42;yes\na;It is 42.;yes\nb;;no\n")
    text = project.cli(
        "check", "team:solve", "--tasks", "tasks.json", "--examples", "examples.csv", "--sample", 0
    ).stdout
    assert "on 1 of 3 outputs" in text
    assert '"It is 42."  rejected' in text


def test_a_swap_and_an_unknown_kind_of_experiment_are_shown_again_without_importing_the_system(project):
    project.record(
        """
        @replay.agent
        def writer(question):
            return "bad"

        @replay.system(check=check, deterministic=True)
        def solve(question):
            return writer(question)
        """,
        expected="good",
    )
    swapped = replay.swap(1, "writer", "good")
    with Runner(project.store, "write", {}) as runner:
        runner.begin("novel", {})
        runner.finish(Suggestion("it \x1b[2J worked"))
    (project.path / "team.py").unlink()
    assert "Verdict: fixes" in project.cli("experiments", swapped.experiment).stdout
    unknown = project.cli("experiments", 3).stdout
    assert ("worked" in unknown, "\x1b" in unknown) == (True, False)
    with pytest.raises(replay.InputError, match="no experiment 9"):
        replay.experiments(9)
