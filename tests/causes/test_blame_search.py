"""`blame` on runs that are long or flaky enough to be searched with probes."""

import pytest

import replay
from benchmarks import hard_faults, in_process, long_blame, long_systems, measured_curves
from benchmarks.blame_scores import fresh_runner
from benchmarks.hard_faults import PARTS, Part
from benchmarks.planted_systems import chain, critic_loop, dice, nested_team, research_desk, supervisor
from replay.stats.sequential import Rule
from replay.workers.runner import Runner


def searched(part, system, kind, seed=1):
    dice.seed(seed)
    with fresh_runner() as runner:
        run, planted = hard_faults.plant(runner, system, kind, part)
        return in_process.blame(runner, run, **part.substitutes), planted


@pytest.mark.parametrize(
    ("part", "system", "kind"),
    [
        (Part("pair"), supervisor, "two bugs"),
        (PARTS["every-call"][0], critic_loop, "every call"),
        (Part("a late oracle hides it", sites={chain: [("expander", 0)]}, oracle_slips=0.2), chain, "bug"),
        (Part("inside an agent", sites={nested_team: [("reason", 2)]}), nested_team, "slip"),
        (Part("it only chooses the path", sites={critic_loop: [("critic", 1)]}), critic_loop, "bug"),
        (PARTS["model"][0], supervisor, "bug"),
        (Part("re-rolled in parallel", sites={supervisor: [("worker", 2)]}, substitutes={}), supervisor, "slip"),
    ],
    ids=lambda each: each.title if isinstance(each, Part) else "",
)
def test_the_planted_steps_are_named_and_no_others(part, system, kind):
    found, planted = searched(part, system, kind)
    assert (found.verdict, [each.step for each in found.cause]) == ("found", planted)
    assert found.every_call == (kind == "every call")
    assert [each.step for each in found.replies] == planted


def test_a_stale_tool_with_no_oracle_is_named_in_the_doubt():
    found, _ = searched(PARTS["tools"][0], research_desk, "bug")
    assert (found.verdict, [each.name for each in found.untested]) == ("tentative", ["archive"])
    assert "archive (step 3) fed that brief" in found.doubts[0]


def test_a_fault_that_a_faulty_steps_oracle_hides_is_warned_of():
    found, _ = searched(Part("", sites={chain: [("parser", 0), ("editor", 0)]}), chain, "two bugs", seed=2)
    assert [each.agent for each in found.cause] == ["editor"]
    assert any("second fault" in each for each in found.warnings)


def test_rerolling_a_bug_clears_each_step():
    found, _ = searched(PARTS["reroll"][1], chain, "bug")
    assert (found.verdict, {each.verdict for each in found.suspects}) == ("not_found", {"does_not_fix"})


def test_a_long_run_takes_few_replays_and_is_verified_once(monkeypatch):
    verifies, submit = [], in_process.InProcessPool.submit

    def counted(pool, ticket, job, timeout):
        verifies.extend([job] * job.plan.strict)
        submit(pool, ticket, job, timeout)

    monkeypatch.setattr(in_process.InProcessPool, "submit", counted)
    score = long_blame.search(long_systems.tool_loop, 16, 2, 4)
    assert (score.verdict, score.exact) == ("found", True) and score.replays <= 45
    assert [(len(job.plan.swaps), job.plan.null_swap) for job in verifies] == [(0, False), (16, False), (16, True)]


def test_rerolling_names_the_drop_in_a_curve_that_also_rises():
    outcome = measured_curves.search([0.5, 0.4, 0.9, 0.9, 0.05, 0.1, 0.0], seed=1)
    assert (outcome.verdict, outcome.effect) == ("found", 0.85)


def test_a_reroll_that_lacked_pairs_is_made_again_and_none_of_its_trials_counts_twice():
    long_systems.dice.seed(6)
    with fresh_runner() as runner:
        long_systems.world.curve = None
        run = in_process.record(runner, long_systems.reasoning, 3)
        long_systems.world.curve = [0.6, 0.6, 0.1, 0.0]
        found = in_process.blame(runner, run, rule=Rule(max_pairs=16))
        slots = [each.slot for each in runner.store.runs()[1:]]
    assert (found.verdict, [each.step for each in found.cause]) == ("found", [2])
    assert found.replays == len(slots) == len(set(slots))
    trials, own = found.suspects[1].trials, {each.run for each in found.swap.trials}
    earlier = [each for each in trials if each.run not in own]
    assert len(earlier) > 10 and max(each.run for each in earlier) < min(own)
    assert all(each.note and not each.counted for each in earlier)
    assert found.swap.pairs <= 16 and found.swap.interval[0] > 0
    assert any(each.startswith("reflect (step 2) was swapped 3 times; in all") for each in found.warnings)


RELAY = """
    @replay.model
    def ask(name, text):
        replay.usage(model="small", input_tokens=1, output_tokens=1)
        return text + ("x" if name == "d" else name)

    @replay.agent(name=lambda name, text: name)
    def member(name, text):
        return ask(name, text)

    @replay.tool
    def send(text):
        note("sent")

    @replay.system(check=check)
    def solve(text):
        for name in "abcde":
            text = member(name, text)
        SEND
        return text
"""
ORACLES = "def a(name, text): return text + name\nb = c = d = e = a\n"


def relay(project, inputs="q", oracles=ORACLES, send=""):
    project.team(RELAY.replace("SEND", send))
    project.write("oracles.py", oracles)
    replay.record("team:solve", [{"input": each, "expected": f"{each}abcde"} for each in inputs])
    project.notes()


def test_what_fired_in_a_swap_that_found_nothing_is_warned_of(project):
    relay(project, oracles="def a(name, text): return text + 'y'", send="send(text)")
    result = replay.blame(1, oracle="oracles", agent="a", allow=["send=50"], max_pairs=4, exact_wording=True)
    assert result.verdict == "inconclusive" and "sent" in project.notes()
    assert "send is irreversible, and was really fired under --allow." in result.warnings


def test_a_reroll_that_never_settles_shows_all_its_pairs_and_how_to_go_on(project, monkeypatch):
    monkeypatch.setattr(Runner, "_open_pool", lambda *_: in_process.InProcessPool())
    long_systems.dice.seed(4)
    long_systems.world.curve = None
    replay.record(long_systems.reasoning, [{"input": 3}])
    long_systems.world.curve = [0.6, 0.6, 0.1, 0.0]
    result = replay.blame(1, max_pairs=8)
    tried = result.suspects[1]
    assert result.verdict == "inconclusive" and tried.pairs > 8
    assert f"in all, {tried.substitute_passes} of {tried.pairs} pass with it" in tried.reason
    assert 2 * tried.pairs == sum(each.counted for each in tried.trials)
    assert "--continue --max-pairs 16" in result.next[0].why


def test_the_cost_is_said_first_a_spent_budget_ranks_the_suspects_and_continuing_repeats_no_trial(project):
    relay(project)
    stopped = project.cli("blame", "--run", 1, "--oracle", "oracles", "--max-calls", 25)
    assert "Note: With one fault in a run, expect about" in stopped.stderr
    assert "Verdict: inconclusive" in stopped.stdout and replay.show(1).labels == []
    assert stopped.stdout.partition("Likeliest suspects, unconfirmed\n")[2].split()[:2] == ["7", "d"]
    finished = sum(run.status == "finished" for run in replay.runs(all=True).runs[1:])

    result = replay.blame(1, oracle="oracles", continue_=True)
    [found] = result.results
    assert (found.verdict, found.unconfirmed, result.cost.runs) == ("found", [], found.replays - finished)
    shown = project.cli("experiments", result.experiment).stdout
    lines = {line[:22].strip(): line[22:] for line in shown.splitlines()}
    assert "qabcx" in shown and "qabcd" in shown
    assert lines["replaced alone"][lines["cause"].index("^")] == "█"


def test_what_one_run_showed_is_tried_first_in_the_next_whatever_the_jobs(project):
    relay(project, "qr")

    def probes(jobs):
        results = replay.blame("1-2", oracle="oracles", jobs=jobs).results
        assert [[culprit.agent for culprit in each.cause] for each in results] == [["d"], ["d"]]
        return [(len(each.probes), each.pass_rates) for each in results]

    first, second = probes(jobs=1)
    assert second[0] < first[0] and probes(jobs=2) == [first, second]


def test_a_passing_runs_later_replies_fix_it_too_and_are_not_named(project):
    relay(project)
    project.edit('"d" else', '"d" and not os.path.exists("lucky") else')
    lucky = project.write("lucky", "")
    project.record(expected="qabcde")
    lucky.unlink()
    [found] = replay.blame(1, with_run="passing").results
    assert (found.verdict, [each.agent for each in found.cause]) == ("found", ["d"])


def test_an_oracle_that_raises_leaves_only_its_own_step_untested(project):
    relay(project, oracles=ORACLES + "def b(name, text): raise KeyError('no')")
    [found] = replay.blame(1, oracle="oracles").results
    assert (found.verdict, found.cause[0].agent, [each.name for each in found.untested]) == ("tentative", "d", ["b"])
    assert [each.name for each in found.suspects if each.pairs] == ["d"]


def test_a_probe_fires_nothing_though_the_tool_is_allowed(project):
    relay(project, send="send(text)")
    [found] = replay.blame(1, oracle="oracles", allow=["send"]).results
    swapped = [trial for each in [*found.suspects, *found.combinations] for trial in each.trials]
    fired = [run for run in [*found.probes, *swapped] if replay.show(run.run).steps[-1].origin == "live"]
    assert (found.cause[0].agent, any(each.passed for each in found.probes)) == ("d", True)
    assert len(project.notes()) == len(fired) and not set(map(id, fired)) & set(map(id, found.probes))


def test_a_dry_run_prices_a_typical_search_and_the_most(project):
    project.write("prices.csv", "model,input,output\nsmall,10000,0\n")
    relay(project)
    cost = replay.blame(1, oracle="oracles", dry_run=True, prices="prices.csv").estimate
    assert cost.fewest_trials < cost.typical_trials < 50 < cost.most_trials
    assert cost.typical_money == pytest.approx(cost.typical_model_calls / 100, abs=0.01)
    assert cost.most_money == pytest.approx(cost.most_model_calls / 100, abs=0.01)
