"""How often `blame` names a planted fault's step, beside two cheap guesses.

python -m benchmarks.blame [RUNS_PER_SHAPE]
"""

import asyncio
import inspect
import statistics
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from benchmarks import in_process, planted_oracles, planted_systems
from benchmarks.planted_systems import SITES, dice, numbers, world
from replay.causes.blame.blame import blame_run
from replay.causes.blame.suspects import Supply
from replay.stats.sequential import Rule
from replay.trials.replacement import Replacement
from replay.trials.terms import Terms

FEWEST_EXACT, MOST_WRONG = 0.95, 0.02
KINDS = ["bug", "slip", "bug", "slip", "two bugs"]


class Outcome(NamedTuple):
    kind: str
    exact: bool
    wrong: bool
    firm: bool
    hidden: bool
    """The editor has one of two bugs. Its oracle works from the question, so its swap alone fixes the run."""
    warned: bool
    replays: int
    judge: bool
    first: bool


def plant(runner, system, kind):
    """A failed run, and the steps of its faults. Nothing else slips while it is recorded."""
    world.flaky = False
    while True:
        question = f"Start from {dice.randint(20, 99)}."
        world.bugs, world.slips = {}, {}
        answer = asyncio.run(system(question)) if inspect.iscoroutinefunction(system) else system(question)
        faults = dict(zip(dice.sample(SITES[system], 2 if kind == "two bugs" else 1), (7, 13), strict=False))
        (world.slips if kind == "slip" else world.bugs).update(faults)
        run = in_process.record(runner, system, question, numbers(answer)[0])
        steps = [s.step for s in runner.store.steps(run.id) if site_of(runner.store, s) in faults]
        if len(steps) == len(faults):  # A critic that stops early can keep the second from happening.
            assert run.passed is False
            world.flaky, world.slips = True, {}
            return run, steps


def site_of(store, step):
    return step.name, store.plain(step.input).get("k")


def lowest_judge_score(store, run):
    """The judge is never wrong about a reply, given its brief: it scores by the distance from the right one.
    Of equal scores, the earliest reply is taken."""
    errors = []
    for step in store.steps(run.id):
        if step.name not in ("think", "ponder"):
            given = store.plain(step.input)
            rule = planted_oracles.correct if "name" in given else getattr(planted_oracles, step.name)
            [wanted], [said] = numbers(rule(**given)), numbers(store.plain(step.end.output))
            errors.append((-abs(said - wanted) / max(abs(said), abs(wanted), 1), step.end.event, step.step))
    return min(errors)[-1]


def search(runner, system, kind):
    run, planted = plant(runner, system, kind)
    subject, supply = Replacement(runner, run, [], Terms()), Supply(oracle=planted_oracles.__name__)
    lineup = supply.lineup(runner, subject)
    found = blame_run(
        runner, subject, lineup, lambda swaps, rule: Replacement(runner, run, swaps, Terms(rule)), supply.method, Rule()
    )
    named = [culprit.step for culprit in found.cause]
    guess = lowest_judge_score(runner.store, run)
    names = {step.name for step in subject.tree.steps.values() if step.step in planted}
    return Outcome(
        kind=kind,
        exact=named == planted,
        wrong=not set(named) <= set(planted),
        firm=found.verdict == "found",
        hidden=len(planted) > 1 and "editor" in names,
        warned=any("second fault" in warning for warning in found.warnings),
        replays=found.replays,
        judge=guess in planted,
        first=1 in planted,
    )


def simulate(system, runs):
    with tempfile.TemporaryDirectory() as folder, in_process.runner(Path(folder) / "replay.db") as runner:
        return [search(runner, system, KINDS[at % len(KINDS)]) for at in range(runs)]


def row(name, outcomes):
    def share(test):
        return f"{statistics.mean(map(test, outcomes)):.1%}"

    cells = [
        len(outcomes),
        share(lambda each: each.exact),
        share(lambda each: each.exact and each.firm),
        share(lambda each: each.wrong),
        f"{statistics.mean(each.replays for each in outcomes):.0f}",
        share(lambda each: each.judge),
        share(lambda each: each.first),
    ]
    print(f"| {name} | {' | '.join(map(str, cells))} |", flush=True)


def main(runs=60):
    planted_systems.dice.seed(1)
    print("| | Runs | Exact | Exact, with no doubt | A wrong step | Mean replays | Lowest judge score | First step |")
    print("|---|---|---|---|---|---|---|---|")
    everything = []
    for system in SITES:
        everything += (outcomes := simulate(system, runs))
        row(system.__name__.replace("_", " "), outcomes)
    for kind in dict.fromkeys(each.kind for each in everything):
        row(kind, [each for each in everything if each.kind == kind])
    row("all", everything)
    print("\n| | Runs | Exact | Warned of a second fault |\n|---|---|---|---|")
    for name, hidden in (("The editor's bug and an earlier one", True), ("All others", False)):
        these = [each for each in everything if each.hidden == hidden]
        print(f"| {name} | {len(these)} | {sum(x.exact for x in these)} | {sum(x.warned for x in these)} |")
    exact, wrong = (statistics.mean(getattr(each, name) for each in everything) for name in ("exact", "wrong"))
    return exact >= FEWEST_EXACT and wrong <= MOST_WRONG


if __name__ == "__main__":
    sys.exit(0 if main(*map(int, sys.argv[1:])) else "A target was missed.")
