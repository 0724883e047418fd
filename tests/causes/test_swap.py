import pytest

import replay

PIPELINE = """
    @replay.agent
    def planner(question) -> str:
        return "bad"

    @replay.model
    def ask(plan):
        note(plan)
        BODY
        return "right" if "good" in plan else "wrong"

    @replay.agent
    def worker(plan):
        try:
            return ask(plan)
        except Exception:
            return "gave up"

    @replay.system(check=check, deterministic=DETERMINISTIC)
    def solve(question):
        return worker(planner(question))
"""


def pipeline(project, body="pass", deterministic=False, expected="right", **options):
    code = PIPELINE.replace("BODY", body).replace("DETERMINISTIC", str(deterministic))
    return project.record(code, expected=expected, **options)


def arms(result):
    return [trial.arm for trial in result.trials]


def warned(result, words):
    return any(words in warning for warning in result.warnings)


@pytest.mark.parametrize("jobs", [1, 4])
def test_a_sure_fix_takes_a_pilot_and_three_pairs_whatever_the_jobs(project, jobs):
    before = pipeline(project)
    result = replay.swap(1, "planner", "good", jobs=jobs)
    assert result.reason == "Replacing planner's reply fixes run 1: 3 of 3 pass with it, 0 of 3 without."
    assert (result.verdict, result.effect, result.interval[0] > 0) == ("fixes", 1, True)
    assert arms(result) == ["pilot"] + ["substitute", "control"] * 3
    assert sorted(project.notes()) == ["bad"] * 3 + ["good"] * 4
    assert replay.show(1) == before


def test_no_effect_is_worded_as_a_bound_and_names_the_upstream_suspect(project):
    pipeline(project)
    result = replay.swap(1, "worker", "also wrong")
    assert (result.verdict, result.pairs, [suspect.agent for suspect in result.suspects]) == (
        "does_not_fix",
        8,
        ["planner"],
    )
    assert "by less than 50 points" in result.reason


def test_a_passed_run_is_broken_or_not(project):
    pipeline(project, expected="wrong")
    broken = replay.swap(1, "planner", "good")
    assert (broken.verdict, broken.effect, broken.interval[1] < 0) == ("breaks", -1, True)
    assert replay.swap(1, "planner", "poor").verdict == "does_not_break"


def test_bad_luck_is_not_called_a_fix(project):
    project.write("unlucky", "")
    pipeline(project, 'if not os.path.exists("unlucky"): return "right"')
    (project.path / "unlucky").unlink()
    result = replay.swap(1, "planner", "bad, in other words")
    assert (result.verdict, result.control_passes, warned(result, "bad luck")) == ("does_not_fix", 8, True)


def test_too_few_pairs_are_inconclusive_and_can_be_continued(project):
    pipeline(project)
    assert replay.swap(1, "planner", "good", max_pairs=2).verdict == "inconclusive"
    project.notes()
    assert replay.swap(1, "planner", "good", continue_=True).verdict == "fixes"
    assert project.notes() == ["good", "bad"]


def test_trials_of_one_oracle_are_not_continued_with_another(project):
    pipeline(project)
    project.write("oracles.py", "def planner(question): return 'good'")
    replay.swap(1, "planner", oracle="oracles", max_pairs=1)
    project.edit("good", "poor", "oracles.py")
    with pytest.raises(replay.InputError, match="no swap to continue"):
        replay.swap(1, "planner", oracle="oracles", continue_=True)


def test_a_deterministic_system_needs_one_pair(project):
    pipeline(project, deterministic=True)
    result = replay.swap(1, "planner", "good")
    assert (result.verdict, arms(result), result.interval) == ("fixes", ["substitute", "control"], None)


def test_a_false_claim_of_determinism_is_caught(project):
    pipeline(project, 'if plan == "bad": return uuid.uuid4().hex', deterministic=True)
    result = replay.swap(1, "planner", "good")
    assert (result.verdict, result.pairs, warned(result, "not deterministic")) == ("fixes", 3, True)


def test_with_no_check_there_is_one_pair_and_the_diff(project):
    project.record(
        PIPELINE.replace("BODY", "pass").replace("check=check, deterministic=DETERMINISTIC", ""), expected="right"
    )
    result = replay.swap(1, "planner", "good")
    assert (result.verdict, result.effect, arms(result)) == ("inconclusive", None, ["substitute", "control"])
    assert result.diff.output[0].after == "right"
    assert replay.swap(1, "planner", "good", check="team:check").verdict == "fixes"


RATE_LIMIT = 'raise type("ApiError", (Exception,), {"status_code": 429})()'


def test_a_swallowed_rate_limit_voids_its_pair_which_is_run_again(project):
    pipeline(project, f'if len(open("notes.txt").readlines()) == 2: {RATE_LIMIT}')
    result = replay.swap(1, "planner", "good")
    assert (result.verdict, result.substitute_passes, result.pairs) == ("fixes", 3, 3)
    assert [trial.run for trial in result.trials if "Void" in (trial.note or "")] == [3, 4]


@pytest.mark.parametrize("outage", [RATE_LIMIT, "raise ConnectionRefusedError()", "raise RuntimeError('HTTP 503')"])
def test_a_lasting_outage_gives_no_verdict(project, outage):
    pipeline(project, f'if plan == "good": {outage}', deterministic=True)
    result = replay.swap(1, "planner", "good")
    assert (result.verdict, len(result.trials), "outage" in result.reason) == ("inconclusive", 4, True)


def test_an_outage_that_a_retry_made_good_is_not_void(project):
    pipeline(
        project, f'if plan == "good" and not vars(ask).setdefault("tried", []): ask.tried.append(1); {RATE_LIMIT}', True
    )
    project.edit('return "gave up"', "return ask(plan)")
    assert arms(replay.swap(1, "planner", "good")) == ["substitute", "control"]


def test_a_budget_that_runs_out_gives_no_verdict_and_is_kept(project):
    pipeline(project, 'replay.usage(1000, 0, "small-2026-01-01")')
    result = replay.swap(1, "planner", "good", max_calls=4, jobs=4)
    assert (result.verdict, "budget" in result.reason, len(project.notes())) == ("inconclusive", True, 4)
    result = replay.swap(1, "planner", "good", max_cost=0.003, prices={"small": {"input": 1, "output": 2}})
    assert (result.verdict, len(project.notes()), result.cost.money) == ("inconclusive", 3, pytest.approx(0.003))


def test_a_dry_run_spends_and_stores_nothing(project):
    pipeline(project)
    result = replay.swap(1, "planner", "good", dry_run=True)
    assert (result.trials, result.estimate.per_trial.model_calls, result.estimate.fewest_trials) == ([], 1, 5)
    assert (project.notes(), len(replay.runs(all=True).runs)) == ([], 1)


def test_a_substitute_that_only_crashes_the_program_is_not_acquitted(project):
    pipeline(project, 'if plan == "odd": sys.exit(3)', deterministic=True)
    result = replay.swap(1, "planner", "odd")
    assert (result.verdict, "no fair chance" in result.reason) == ("inconclusive", True)


def test_a_check_that_raises_gives_no_verdict(project):
    pipeline(project)
    project.write("strict.py", "def check(task, output): return {'wrong': False}[output]")
    result = replay.swap(1, "planner", "good", check="strict:check")
    assert (result.verdict, "could not grade" in result.reason) == ("inconclusive", True)


def test_a_run_that_does_not_reproduce_is_not_swapped(project):
    pipeline(project)
    project.edit("ask(plan)\n", "ask(plan + '!')\n")
    project.write("o.json", '"good"')
    failed = project.json("swap", "--run", 1, "--agent", "planner", "--with", "o.json", status=1)
    assert ("source of worker has changed" in failed["error"], failed["divergence"]["step"]) == (True, 3)
    assert len(replay.runs(all=True).runs) == 1


def test_a_run_that_hung_can_be_fixed(project):
    assert pipeline(project, 'if plan == "bad": time.sleep(600)', deterministic=True, timeout=2).status == "timeout"
    assert replay.swap(1, "planner", "good").verdict == "fixes"


def test_a_trial_beyond_the_pilots_reach_starts_the_pairs_again(project):
    project.record(
        """
    @replay.agent
    def planner(question):
        return "bad"

    @replay.model
    def ask(plan):
        note(plan)
        return "right" if plan == "good" and len(open("notes.txt").readlines()) > 1 else "wrong"

    @replay.model
    def polish(text):
        return text

    @replay.system(check=check)
    def solve(question):
        return polish(ask(planner(question)))
    """,
        expected="right",
    )
    result = replay.swap(1, "planner", "good")
    assert (result.verdict, result.reach_rule, result.reach, warned(result, "--reach later")) == (
        "fixes",
        "later",
        [2, 3],
        True,
    )
    assert [trial.counted for trial in result.trials] == [False, False] + [True] * 6


@pytest.mark.parametrize(("options", "verdict"), [("", "fixes"), ("opaque=True", "does_not_fix")])
def test_an_agent_that_reads_shared_state_is_not_left_on_its_stale_reply(project, options, verdict):
    project.record(
        f"""
    board = {{}}

    @replay.agent
    def planner(question):
        return "wrong"

    @replay.agent({options})
    def reader():
        return board["plan"]

    @replay.system(check=check, deterministic=True)
    def solve(question):
        board["plan"] = planner(question)
        return reader()
    """,
        expected="right",
    )
    result = replay.swap(1, "planner", "right")
    assert (result.verdict, result.held) == (verdict, ["reader"] if options else [])
    assert warned(result, "expected answer")


def test_an_agent_that_keeps_its_own_reply_is_swapped_at_its_model_step(project):
    project.record(
        """
    @replay.model
    def ask(prompt):
        return "wrong"

    class Customer:
        history = None

        @replay.agent
        def customer(self, question):
            self.history = [ask(question)]
            return self.history[-1]

    @replay.system(check=lambda task, output: output == "right", deterministic=True)
    def solve(question):
        person = Customer()
        person.customer(question)
        return person.history[-1]
    """
    )
    result = replay.swap(1, "customer", "right")
    assert (result.verdict, result.step, result.through, warned(result, "--step 2")) == ("fixes", 1, 2, True)
    assert replay.swap(1, "customer", "also wrong").verdict == "does_not_fix"
    project.write("oracles.py", "def customer(question): return {'q': 'right'}[question]")
    assert replay.swap(1, "customer", oracle="oracles").substitute == "right"
    assert replay.export("preferences", "rows.jsonl").count == 1
    assert replay.swap(1, step=2, substitute="right").verdict == "fixes"


@pytest.mark.parametrize(
    "where", ["send(plan)", "with replay.unrecorded(): plan == 'good' and send(plan)", "child(plan)"]
)
def test_a_replay_never_fires_an_irreversible_tool(project, where):
    project.record(
        f"""
    from concurrent.futures import ProcessPoolExecutor

    @replay.agent
    def planner(question):
        return "bad"

    @replay.tool
    def send(text):
        note(text)

    def child(plan):
        if plan == "good":
            with ProcessPoolExecutor(1) as pool:
                pool.submit(send, plan).result()

    @replay.system(check=check)
    def solve(question):
        plan = planner(question)
        send("unrelated")
        try:
            {where}
        except Exception:
            pass
        return plan
    """,
        expected="good",
    )
    result = replay.swap(1, "planner", "good", reach="later")
    assert (result.verdict, [trial.status for trial in result.trials], project.notes()) == (
        "inconclusive",
        ["blocked"],
        [],
    )
