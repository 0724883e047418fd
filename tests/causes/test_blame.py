import msgspec
import pytest

import replay
from benchmarks import blame as benchmark
from benchmarks import planted_systems
from replay.causes.results import BlameResult
from replay_store.store import Store

CHAIN = """
    FAULTS = FAULTY

    def act(name, text):
        return text + ("x" if name in FAULTS else name)

    @replay.agent
    def a(text) -> str:
        return act("a", text)

    @replay.agent
    def b(text) -> str:
        return act("b", text)

    @replay.agent
    def c(text) -> str:
        return act("c", text)

    @replay.system(check=check, deterministic=True)
    def solve(question):
        return c(b(a(question)))
"""
ORACLES = {name: f"def {name}(text):\n    return text + '{name}'\n" for name in "abc"}
KNOWS_THE_ANSWER = "def c(text):\n    return 'qabc'\n"


def chain(project, faulty, **oracles):
    project.write("oracles.py", "".join((ORACLES | oracles).values()))
    return project.record(CHAIN.replace("FAULTY", repr(faulty)), expected="qabc")


def cause(result):
    return [(each.step, each.agent) for each in result.cause]


def verdicts(result):
    return [each.verdict for each in result.suspects]


def labels(project):
    with Store(project.store) as store:
        return [(x.run, x.step, x.agent, x.mode, x.source) for x in store.standing_labels()]


def test_the_earliest_fix_is_named_though_a_later_oracle_would_fix_it_too(project):
    chain(project, "b", c=KNOWS_THE_ANSWER)
    result = project.json("blame", "--run", 1, "--oracle", "oracles")
    assert (result["verdict"], result["cause"]) == ("found", [{"step": 2, "agent": "b"}])
    assert [each["verdict"] for each in result["suspects"]] == ["agrees", "fixes", "not_needed"]
    assert labels(project) == [(1, 2, "b", "wrong reply", "experiment")]
    with Store(project.store) as store:
        stored = msgspec.convert(store.plain(store.experiments("blame")[0].result), BlameResult)
    assert (stored.results[0].swap.substitute, len(stored.results[0].swap.trials)) == ("qab", 2)


def test_two_faults_are_found_as_a_pair_and_each_oracle_gets_its_trials_arguments(project):
    chain(project, "ac")
    result = replay.blame(1, oracle="oracles")
    assert (result.verdict, cause(result)) == ("found", [(1, "a"), (3, "c")])
    assert [(each.together, each.verdict) for each in result.results[0].combinations] == [
        ([2], "agrees"),
        ([3], "fixes"),
    ]
    assert result.results[0].swap is None


def test_a_late_oracle_does_not_hide_two_earlier_faults(project):
    chain(project, "ab", c=KNOWS_THE_ANSWER)
    result = replay.blame(1, oracle="oracles")
    assert cause(result) == [(1, "a"), (2, "b")]
    assert any("c (step 3) alone also fixes" in warning for warning in result.warnings)


@pytest.mark.parametrize(("faulty", "warned"), [("ac", True), ("c", False)])
def test_a_fault_that_a_faulty_steps_oracle_hides_is_warned_of(project, faulty, warned):
    chain(project, faulty, c=KNOWS_THE_ANSWER)
    result = replay.blame(1, oracle="oracles")
    assert (result.verdict, cause(result)) == ("found", [(3, "c")])
    assert any("a (step 1)" in each and "second fault" in each for each in result.warnings) == warned


def test_pairs_left_untried_make_a_late_find_tentative(project):
    chain(project, "ab", c=KNOWS_THE_ANSWER)
    result = replay.blame(1, oracle="oracles", max_combinations=0)
    assert (result.verdict, cause(result)) == ("tentative", [(3, "c")])


def test_three_faults_name_nobody(project):
    chain(project, "abc")
    result = replay.blame(1, oracle="oracles")
    assert (result.verdict, result.cause, labels(project)) == ("not_found", [], [])


@pytest.mark.parametrize(
    ("oracle", "said"),
    [
        ("", "The oracle has no function a."),
        ("from team import a\n", "The oracle has no function a."),
        ("def a(text):\n    raise KeyError('no')\n", "raised KeyError"),
        ("def a(text):\n    return [1]\n", "does not fit"),
    ],
)
def test_an_earlier_suspect_that_could_not_be_tested_is_said_and_keeps_the_label_apart(project, oracle, said):
    chain(project, "a", a=oracle, c=KNOWS_THE_ANSWER)
    result = replay.blame(1, oracle="oracles")
    assert (result.verdict, cause(result), verdicts(result)[0]) == ("tentative", [(3, "c")], "untested")
    assert "a (step 1)" in result.results[0].doubts[0] and said in result.results[0].doubts[0]
    assert labels(project) == [(1, 3, "c", "unconfirmed", "experiment")]


def test_an_early_oracle_that_hands_over_the_answer_is_doubted(project):
    project.write("oracles.py", "def planner(question):\n    return 'Just say 42'\n")
    code = """
        @replay.agent
        def planner(question):
            return "Multiply six by seven"

        @replay.agent
        def worker(plan):
            return "42" if "42" in plan else "41"

        @replay.system(check=check, deterministic=True)
        def solve(question):
            return worker(planner(question))
    """
    project.record(code, expected="42")
    result = replay.blame(1, oracle="oracles")
    assert result.verdict == "tentative" and "holds the expected answer" in result.results[0].doubts[0]


FLAKY = """
    def unlucky(name):
        return os.path.exists(name)

    @replay.tool(effect="read")
    def fetch(question):
        return "stale" if unlucky("fetch") else "fresh"

    @replay.model
    def ask(name, text, model="small"):
        return "wrong" if "wrong" in text or "stale" in text or (unlucky(name) and model == "small") else "right"

    @replay.agent
    def planner(question):
        return ask("planner", question)

    @replay.agent
    def worker(plan, facts):
        return ask("worker", plan + facts)

    @replay.system(check=check)
    def solve(question):
        return worker(planner(question), fetch(question))
"""


def flaky(project, unlucky, *, lasting=False):
    file = project.write(unlucky, "")
    project.record(FLAKY, expected="right")
    if not lasting:
        file.unlink()


def test_rerolling_finds_the_unlucky_step_and_not_the_one_before_it(project):
    flaky(project, "worker")
    result = replay.blame(1, jobs=2)
    assert (result.verdict, cause(result), verdicts(result)) == ("found", [(4, "worker")], ["does_not_fix", "fixes"])
    assert "bad luck" in result.reason and "never a fault" in result.warnings[0]
    assert result.suspects[1].pairs == 4  # Three would do for one suspect.
    assert labels(project) == [(1, 4, "worker", "bad luck", "experiment")]


def test_rerolling_cannot_find_a_bug_and_says_so(project):
    chain(project, "b")
    out = project.cli("blame", "--run", 1).stdout
    assert "probably not bad luck" in out and "can find bad luck" in out and "--oracle" in out
    assert labels(project) == []


def test_an_inconclusive_earlier_suspect_is_said_of_a_stronger_models_find(project):
    flaky(project, "worker", lasting=True)
    result = replay.blame(1, with_model="large", max_pairs=4, jobs=2)
    assert (result.verdict, cause(result), verdicts(result)) == (
        "tentative",
        [(4, "worker")],
        ["inconclusive", "fixes"],
    )
    assert "planner (step 1) was inconclusive" in result.results[0].doubts[0]


@pytest.mark.parametrize(("unlucky", "verdict"), [("worker", "found"), ("fetch", "tentative")])
def test_a_passing_runs_reply_to_another_brief_is_doubted(project, unlucky, verdict):
    flaky(project, unlucky)
    project.record(expected="right")
    result = replay.blame(1, with_run="passing")
    assert (result.verdict, cause(result), result.results[0].passing_run) == (verdict, [(4, "worker")], 2)


def test_it_finds_the_tenth_step_within_one_agent(project):
    project.write("oracles.py", "def think(total):\n    return total + 1\n")
    code = """
        @replay.model
        def think(total):
            return total + (2 if total == 9 else 1)

        @replay.agent
        def worker(total):
            for _ in range(12):
                total = think(total)
            return total

        @replay.system(check=check, deterministic=True)
        def solve(question):
            return worker(0)
    """
    project.record(code, expected=12)
    result = replay.blame(1, oracle="oracles", agent="worker")
    assert (result.verdict, cause(result)) == ("found", [(11, "worker")])


def test_a_sound_reply_does_not_clear_an_agent_that_wrote_elsewhere(project):
    project.write("oracles.py", "def planner(board):\n    return None\ndef worker(board):\n    return 'right'\n")
    code = """
        @replay.agent
        def planner(board):
            board["plan"] = "wrong"

        @replay.agent
        def worker(board):
            return board["plan"]

        @replay.system(check=check, deterministic=True)
        def solve(question):
            board = {}
            planner(board)
            return worker(board)
    """
    project.record(code, expected="right")
    result = replay.blame(1, oracle="oracles")
    assert (result.verdict, verdicts(result)) == ("tentative", ["inconclusive", "fixes"])


def test_over_many_runs_a_bad_one_is_skipped_and_the_rest_are_labelled(project):
    chain(project, "b")
    project.record(expected="qaxc")
    project.record(input="r", expected="rabc")
    result = replay.blame("1-3", oracle="oracles")
    assert [each.verdict for each in result.results] == ["found", "skipped", "found"]
    assert (result.agents, result.cause) == ({"b": [1, 3]}, [])
    assert replay.clusters().clusters[0].runs == [1, 3]


def test_a_spent_budget_names_nobody_and_continuing_repeats_no_trial(project):
    flaky(project, "worker", lasting=True)
    project.write(
        "oracles.py", "def planner(question):\n    return 'right!'\ndef worker(plan, facts):\n    return 'right'\n"
    )
    stopped = replay.blame(1, oracle="oracles", max_calls=5)
    assert (stopped.verdict, stopped.cause) == ("inconclusive", [])
    resumed = replay.blame(1, oracle="oracles", continue_=True)
    assert (resumed.verdict, cause(resumed)) == ("found", [(4, "worker")])
    assert resumed.cost.runs == resumed.results[0].replays - 5


def test_a_dry_run_starts_nothing(project):
    chain(project, "b")
    result = replay.blame(1, oracle="oracles", dry_run=True)
    assert "3 suspects" in result.reason and result.estimate.fewest_trials == 2
    assert len(replay.runs(all=True).runs) == 1


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"run": 9}, "There is no run 9"),
        ({"run": 2}, "passes its check"),
        ({"oracle": "absent"}, "there is no module absent"),
        ({"oracle": "oracles", "agent": "bb"}, "has no agent 'bb'"),
        ({"oracle": "oracles", "with_model": "large"}, "Give one of"),
        ({"with_run": 1}, "did not pass"),
        ({"with_run": 2}, "another task"),
        ({"with_run": "passing"}, "No recorded run"),
        ({"with_model": "large"}, "makes no model call"),
    ],
)
def test_bad_input_names_the_cause(project, options, said):
    chain(project, "b")
    project.record(input="r", expected="raxc")
    with pytest.raises(replay.InputError, match=said):
        replay.blame(**{"run": 1} | options)


@pytest.mark.parametrize("system", planted_systems.SITES, ids=lambda system: system.__name__)
def test_planted_faults_are_found_in_each_flaky_shape(system):
    planted_systems.dice.seed(2)
    assert [each.exact for each in benchmark.simulate(system, 1)] == [True]


STALE = """
    @replay.tool(effect="read")
    def search(question):
        return "The shop closes at PAGE."

    @replay.model
    def ask(notes, model="small"):
        return "At 9." if model == "large" else "At 5."

    @replay.agent
    def writer(question, notes=None):
        return ask(notes or search(question))

    @replay.system(check=lambda task, output: "9" in output, deterministic=True)
    def solve(question):
        return writer(question, NOTES)
"""


@pytest.mark.parametrize(
    ("page", "notes", "verdict"),
    [("5", "search(question)", "tentative"), ("5", "None", "tentative"), ("9", "search(question)", "found")],
)
def test_a_substitute_that_knows_better_than_a_tool_is_doubted_and_not_exported(project, page, notes, verdict):
    project.record(STALE.replace("PAGE", page).replace("NOTES", notes))
    [found] = replay.blame(1, with_model="large").results
    assert (found.verdict, [each.name for each in found.untested]) == (verdict, ["search"])
    assert ["search (step" in each for each in found.doubts] == [True] * (verdict == "tentative")
    assert replay.export("preferences", "rows.jsonl").count == (verdict == "found")


@pytest.mark.parametrize(("exact_wording", "verdict"), [(False, "tentative"), (True, "found")])
def test_a_fix_whose_wording_could_not_be_challenged_is_doubted(project, exact_wording, verdict):
    project.write("oracles.py", "def planner(question): return 'Look up the opening hours.'")
    code = """
        @replay.agent
        def planner(question):
            return "Look up the hours."

        @replay.model
        def ask(query):
            return "good" if query else "bad"

        @replay.system(check=check, deterministic=True)
        def solve(question):
            return ask({"terms": ["opening hours"]} if "opening" in planner(question) else {})
    """
    project.record(code, expected="good")
    assert replay.blame(1, oracle="oracles", exact_wording=exact_wording).verdict == verdict


@pytest.mark.parametrize("question", ["Where is it?", "Is it in York or Leeds?"])
def test_a_writer_that_repeats_a_stale_page_is_only_tentative_whatever_lies_between(project, question):
    code = """
    @replay.tool(effect="read")
    def fetch(question):
        return "The office is in York."

    @replay.agent
    def researcher(question):
        return fetch(question)

    @replay.agent
    def writer(question, notes):
        return "It is in " + notes.split()[-1]

    @replay.system(check=lambda task, output: "Leeds" in output, deterministic=True)
    def solve(question):
        return writer(question, researcher(question))
    """
    project.record(code, question)
    oracles = """
    import team
    def researcher(question): return team.fetch(question)
    def writer(question, notes): return "It is in Leeds."
    """
    project.write("oracles.py", oracles)
    result = replay.blame(1, oracle="oracles")
    assert (result.verdict, "fetch (step 2, in researcher) fed" in result.results[0].doubts[0]) == ("tentative", True)
