import pytest

import replay
from replay_store.store import Store

REVIEWED = """
    @replay.model
    def ask(prompt):
        note(prompt)
        replay.usage(10, 5, "small")
        return uuid.uuid4().hex

    @replay.agent
    def writer(question):
        return ask("write")

    @replay.agent(off=replay.passthrough)
    def critic(draft):
        ask("review")
        return "good"

    @replay.system(check=check)
    def solve(question):
        return critic(writer(question))
"""


def suite(size, **fields):
    return [{"input": number, "expected": "good", **fields} for number in range(size)]


def ablate(size=2, **options):
    return replay.ablate("team:solve", suite(size), **options)


def stored_runs(project):
    with Store(project.store) as store:
        return store.runs()


def test_configurations_share_steps_within_a_repeat_and_repeats_share_none(project):
    project.team(REVIEWED)
    result = ablate(2, repeats=3, this_suite=True, jobs=2)
    assert project.notes().count("write") == 6
    drafts = {}
    for run in stored_runs(project):
        drafts.setdefault(replay.show(run.id).steps[0].output, []).append((run.task, run.repeat))
    assert sorted(drafts.values()) == [[(task, repeat)] * 2 for task in "12" for repeat in (1, 2, 3)]
    assert result.calls_saved == pytest.approx(1 / 3)
    critic = result.modules["critic"]
    assert (critic.delta, critic.verdict, critic.upkeep.tokens, critic.upkeep.model_calls) == (1, "helps", 15, 1)


def test_the_plan_and_the_noise_floor_come_before_any_run_and_configurations_alternate(project):
    project.team(REVIEWED)
    before = []

    def watch(progress):
        if "Noise floor" in progress.text:
            before.append((stored_runs(project), replay.experiments(1).experiments[0].plan))

    ablate(3, progress=watch, max_calls=50)
    [(runs, plan)] = before
    assert (runs, plan["tasks"], plan["budget"]["max_calls"]) == ([], ["1", "2", "3"], 50)
    assert all(plan[key] for key in ("question", "retry_rule", "code_version", "check_version"))
    assert [run.setup.off for run in stored_runs(project)] == [(), ("critic",)] * 3


def test_a_module_that_appears_only_when_another_is_off_is_found_and_shown_to_absorb_its_work(project):
    project.team("""
        @replay.agent(off=None)
        def search(question):
            return "good"

        @replay.agent
        def fallback(question):
            return "good" if replay.enabled("gu" + "ess") else "bad"

        @replay.system(check=check, deterministic=True)
        def solve(question):
            return search(question) or fallback(question)
    """)
    result = ablate(1)
    assert (list(result.modules), result.total_gain, result.sum_of_deltas) == (["search", "guess"], 1, 0)
    assert result.modules["search"].absorbed_by == ["fallback"]
    assert result.not_both == [("search", "guess")]
    grouped = ablate(1, modules="search+guess")
    assert {name: effect.delta for name, effect in grouped.modules.items()} == {"search+guess": 1}


@pytest.mark.parametrize(
    ("reader", "step"),
    [
        ("agent", "taker()"),
        ('tool(effect="read")', "taker()"),
        ("model", "taker()"),
        ("model", 'if replay.enabled("notes"): BOARD.append("good")'),
    ],
)
def test_a_step_that_reads_shared_state_is_not_reused_stale(project, reader, step):
    project.team(f"""
        BOARD = ["bad"]

        @replay.agent(off=None)
        def taker():
            BOARD.append("good")

        @replay.{reader}
        def reader():
            return BOARD[-1]

        @replay.system(check=check)
        def solve(question):
            {step}
            return reader()
    """)
    assert [effect.delta for effect in ablate().modules.values()] == [1]


def test_a_method_is_not_reused_once_a_module_may_have_changed_its_object(project):
    project.team("""
        class Writer:
            @replay.model
            def write(self, stage):
                note(stage)
                return self.notes

        @replay.agent(off="bad")
        def scout():
            return "good"

        @replay.agent
        def editor(draft, notes):
            return draft

        @replay.system(check=check)
        def solve(question):
            writer = Writer()
            writer.notes = ""
            writer.write("before")
            writer.notes = scout()
            return editor(writer.write("after"), writer.notes)
    """)
    assert ablate(1).modules["scout"].delta == 1
    assert project.notes() == ["before", "after", "after"]


def test_a_model_function_is_not_shared_across_a_change_in_a_global_that_it_reads(project):
    project.team("""
        BOARD = {}

        @replay.agent(off="")
        def scout():
            return "good"

        @replay.model
        def write(when):
            note(when)
            return BOARD.get("notes")

        @replay.agent
        def editor(draft, notes):
            return draft

        @replay.system(check=check)
        def solve(question):
            write("before")
            BOARD["notes"] = scout()
            return editor(write("after"), BOARD["notes"])
    """)
    assert ablate(1).modules["scout"].delta == 1
    assert project.notes() == ["before", "after", "after"]


def test_a_suite_that_cannot_show_a_difference_says_so(project):
    project.team(REVIEWED)
    warnings = " ".join(replay.ablate("team:solve", [{"input": 1, "expected": "unreachable"}] * 2).warnings)
    assert "No run passed" in warnings
    assert "1 copy of other tasks" in warnings


def test_what_earlier_steps_leave_behind_is_still_there_when_a_later_module_is_off(project):
    project.team("""
        BOARD, OUTBOX = [], []

        @replay.agent
        def poster():
            BOARD.append("go")

        @replay.tool(stand_in=lambda: OUTBOX.append("od"))
        def send():
            note("sent")

        @replay.agent(off=None)
        def idler(): ...

        @replay.system(check=check)
        def solve(question):
            poster(), send(), idler()
            return "".join(BOARD + OUTBOX)
    """)
    result = ablate(1)
    assert (result.full, result.modules["idler"].delta, project.notes()) == (1, 0, [])


def test_a_run_that_dies_is_a_failure_and_no_configuration_gets_a_second_chance_from_it(project):
    project.team(REVIEWED)
    project.edit("note(prompt)\n", 'note(prompt)\n    if open("notes.txt").read().count("write") == 2: os._exit(3)\n')
    result = ablate(2)
    assert [mishap.kind for mishap in result.mishaps] == ["crash"]
    assert (result.full, result.tasks, result.calls_saved) == (0.5, 2, 0)
    assert "sharing steps would be unfair" in result.warnings[-1]


def test_errors_and_time_outs_count_as_failures_and_are_shown(project):
    project.team("""
        @replay.system(check=check)
        def solve(question):
            if not replay.enabled("guard"):
                time.sleep(60) if question else 1 / 0
            return "good"
    """)
    result = ablate(2, timeout=1.5)
    assert result.modules["guard"].delta == 1
    assert result.answer.endswith("2 runs of 4 did not finish, and so failed.")
    assert {(each.kind, each.configuration) for each in result.mishaps} == {
        ("error", "without guard"),
        ("timeout", "without guard"),
    }


def test_a_program_that_never_finishes_is_not_run_on_the_whole_suite(project):
    project.team("""
        @replay.system(check=check)
        def solve(question):
            return os.environ["NO_SUCH_KEY"] and replay.enabled("review")
    """)
    with pytest.raises(replay.ReplayError, match=r"No run finished.*NO_SUCH_KEY"):
        ablate(50, jobs=2)
    assert len(stored_runs(project)) == 10


def test_an_outage_is_void_and_tried_again_and_one_that_lasts_gives_no_answer_until_continued(project, monkeypatch):
    monkeypatch.setattr("replay.ablation.grid.grid.RETRY_PAUSES", (0, 0))
    project.team(REVIEWED)
    project.edit(
        "note(prompt)\n", 'note(prompt)\n    if len(open("notes.txt").readlines()) <= 4: raise ConnectionError\n'
    )
    with pytest.raises(replay.ReplayError, match="Outages took 1 task"):
        ablate(2)
    assert len(stored_runs(project)) == 3
    result = ablate(2, continue_=True)
    assert (result.full, [mishap.kind for mishap in result.mishaps]) == (1, ["outage"])


def test_a_task_lost_to_outages_cannot_turn_a_verdict(project, monkeypatch):
    monkeypatch.setattr("replay.ablation.grid.grid.RETRY_PAUSES", ())
    project.team("""
        @replay.system(check=check, deterministic=True)
        def solve(question):
            if not replay.enabled("cache") and question == 0:
                raise TimeoutError
            return "bad" if replay.enabled("cache") and question == 1 else "good"
    """)
    result = ablate(10, this_suite=True, jobs=2)
    assert (result.tasks, result.stopped) == (9, None)
    assert (result.modules["cache"].interval, result.modules["cache"].verdict) == ((-0.2, 0), "inconclusive")
    assert "hurts" not in result.answer


def test_a_spent_budget_gives_no_verdict_and_continuing_pays_for_nothing_twice(project):
    project.team(REVIEWED)
    cut = ablate(7, max_calls=12)
    assert (cut.tasks, cut.modules["critic"].verdict) == (6, "inconclusive")
    assert cut.modules["critic"].interval[0] > 0
    assert cut.answer.startswith("No verdict. The budget ran out")
    assert ablate(7, continue_=True).modules["critic"].verdict == "helps"
    assert len(project.notes()) == 14


def test_versions_of_the_code_are_not_pooled(project):
    project.team(REVIEWED + "\n    PROMPT = 'one'\n")

    def edit(progress):
        if progress.done == 2 and "'one'" in (project.path / "team.py").read_text():
            project.edit("'one'", "'two'")

    assert "edited while the experiment ran" in ablate(2, progress=edit).answer
    with pytest.raises(replay.InputError, match="no ablate to continue"):
        ablate(2, continue_=True)


def test_sharing_ends_when_a_call_runs_live_on_an_object_that_shared_calls_skipped(project):
    project.team("""
        class Chat:
            @replay.model(stateful=True)
            def say(self, text):
                return "good"

        @replay.agent(off=None)
        def idler(): ...

        @replay.system(check=check)
        def solve(question):
            chat = Chat()
            chat.say("hello"), idler()
            return chat.say("bye")
    """)
    result = ablate(1)
    assert (result.calls_saved, "stateful object" in result.warnings[-1]) == (0, True)


def test_a_false_claim_of_determinism_gives_no_exact_verdict(project):
    project.team(
        REVIEWED.replace("check=check", "check=check, deterministic=True").replace('return "good"', "return draft")
    )
    result = ablate(2, this_suite=True)
    assert (result.deterministic, result.modules["critic"].interval) == (False, None)
    assert "came out differently" in result.warnings[-1]


def test_noise_that_only_an_ablated_system_has_is_found_too(project):
    project.team("""
        @replay.system(check=check, deterministic=True)
        def solve(question):
            return "good" if replay.enabled("cache") else uuid.uuid4().hex
    """)
    assert ablate(1, this_suite=True).modules["cache"].verdict == "inconclusive"


def test_a_deterministic_system_shows_when_a_shared_model_call_was_stale(project):
    project.team("""
        BOARD = ["bad"]

        @replay.agent(off=None)
        def taker():
            BOARD.append("good")

        @replay.model
        def ask():
            return BOARD[-1]

        @replay.system(check=check, deterministic=True)
        def solve(question):
            taker()
            return ask()
    """)
    result = ablate(1, this_suite=True)
    assert (result.modules["taker"].verdict, result.deterministic) == ("helps", True)


def test_a_split_keeps_families_whole_and_counts_the_looks(project):
    project.team(REVIEWED)
    tasks = [{"input": n, "expected": "good", "family": n % 3} for n in range(6)]
    results = [replay.ablate("team:solve", tasks, split=part) for part in ("dev", "held-out", "held-out")]
    assert [(each.tasks, each.held_out_looks) for each in results] == [(4, None), (2, 1), (2, 2)]
    dev, held = ({run.family for run in stored_runs(project) if run.experiment == number} for number in (1, 2))
    assert dev.isdisjoint(held)


def test_enough_families_become_the_unit(project):
    project.team(REVIEWED)
    result = replay.ablate("team:solve", [{"input": n, "expected": "good", "family": n % 5} for n in range(6)])
    assert (result.unit, result.units) == ("family", 5)


def test_noise_is_called_noise(project):
    project.team(REVIEWED)
    assert "Noise makes these values meaningless" in replay.shapley("team:solve", suite(2)).warnings[0]


@pytest.mark.parametrize(
    ("function", "options", "more", "message"),
    [
        ("ablate", {"modules": "critc"}, "", "Did you mean critic"),
        ("ablate", {"modules": "writer"}, "", "'writer' cannot be turned off"),
        ("ablate", {"config": {"modle": "x"}}, "", "never reads the setting 'modle'"),
        ("ablate", {"this_suite": True}, "", "needs --repeats 2"),
        ("ablate", {}, "    @replay.tool\n    def send(): ...", "send cannot be undone"),
        ("shapley", {"budget": 3}, "", "too small for any answer"),
    ],
)
def test_bad_input_is_refused_before_anything_is_spent(project, function, options, more, message):
    project.team(REVIEWED + more)
    with pytest.raises(replay.InputError, match=message):
        getattr(replay, function)("team:solve", suite(2), **options)
    assert not project.store.exists()


@pytest.mark.parametrize(
    ("grade", "message"),
    [
        ("{'passed': True, 'scor': 1}", "Did you mean scor"),
        ("{'passed': True, 'score': 1e999 * 0}", "NaN"),
        ("1 / 0", "check failed"),
    ],
)
def test_a_metric_that_is_missing_or_nan_is_refused_at_the_first_run(project, grade, message):
    project.team(REVIEWED.replace("check=check", f"check=lambda task, output: {grade}"))
    with pytest.raises(replay.InputError, match=message):
        ablate(5, metric="score")
    assert len(stored_runs(project)) == 1


def test_a_misspelt_switch_whose_name_is_computed_is_refused_and_not_called_useless(project):
    project.team("""
        @replay.system(check=check)
        def solve(question):
            return [replay.enabled(name) for name in ["review"]]
    """)
    with pytest.raises(replay.InputError, match="Did you mean review"):
        ablate(1, modules="reveiw")


def test_power_plans_from_a_pilot_an_ablation_or_recorded_runs_of_one_version(project):
    project.team(REVIEWED)
    piloted = replay.power("team:solve", suite(50), pilot=2, prices={"small": {"input": 1000, "output": 0}})
    assert (piloted.cost.runs, piloted.module, piloted.suite_tasks) == (8, "critic", 50)
    assert piloted.tasks > 50
    assert piloted.sizes[0].cost.money == pytest.approx(2 * piloted.sizes[0].tasks * 0.02)
    assert replay.power(experiment=ablate(2).experiment, effect=0.3).tasks < piloted.tasks

    replay.record("team:solve", suite(1))
    project.edit('ask("write")', 'ask("write well")')
    replay.record("team:solve", suite(2))
    assert "1 run of other code" in project.cli("power").stdout


def test_power_plans_for_the_question_that_was_asked(project):
    project.team("""
        @replay.system(check=check, deterministic=True)
        def solve(question):
            return "good" if replay.enabled("steady") and (replay.enabled("patchy") or question % 2) else "bad"
    """)
    tasks = [{"input": number, "expected": "good", "family": number // 2} for number in range(40)]
    [then] = replay.power("team:solve", tasks, modules="steady", pilot=2, effect=0.9).next
    assert "--unit" not in then.command

    number = ablate(2).experiment
    assert [replay.power(experiment=number, modules=name).module for name in (None, "steady")] == ["patchy", "steady"]
    for options, message in [({"metric": "score"}, "measured passed"), ({"split": "dev"}, "with --split")]:
        with pytest.raises(replay.InputError, match=message):
            replay.power(experiment=number, **options)
