"""How often `blame` names a planted fault's step, beside two cheap guesses, and what that costs.

    python -m benchmarks.blame [RUNS] [PART ...]

The part `planted` has RUNS runs of each of four shapes. The harder parts have RUNS runs a row: `noise`, `cold`,
`oracles`, `check`, `tools`, `every-call`, `model` and `reroll`, or `hard` for them all. By default every part runs.
"""

import sys
from typing import NamedTuple

from benchmarks import hard_faults, planted_oracles, planted_systems
from benchmarks.blame_scores import (
    FEWEST_EXACT,
    MOST_WRONG,
    Score,
    at_least,
    at_most,
    blamed,
    finish,
    found_exact,
    found_wrong,
    fresh_runner,
    mean,
    print_heading,
    print_line,
    print_score_heading,
    print_scores,
    scored,
)
from benchmarks.hard_faults import KINDS, ORACLES, PARTS, Part, plant
from benchmarks.planted_systems import SITES, numbers

MOST_REPLAYS = 50


class Outcome(NamedTuple):
    kind: str
    score: Score
    hidden: bool
    """The editor has one of two bugs. Its oracle works from the question, so its swap alone fixes the run."""
    warned: bool
    judge: bool
    first: bool

    @property
    def exact(self):
        return self.score.exact

    @property
    def wrong(self):
        return self.score.wrong


def lowest_judge_score(store, run):
    """The judge is never wrong about a reply, given its brief: it scores by the distance from the right one.
    Of equal scores, the earliest reply is taken."""
    errors = []
    for step in store.steps(run.id):
        if step.name not in ("think", "ponder"):
            given = {name: value for name, value in store.plain(step.input).items() if name != "model"}
            rule = planted_oracles.correct if "name" in given else getattr(planted_oracles, step.name)
            [wanted], [said] = numbers(rule(**given)), numbers(store.plain(step.end.output))
            errors.append((-abs(said - wanted) / max(abs(said), abs(wanted), 1), step.end.event, step.step))
    return min(errors)[-1]


def search(runner, system, kind):
    run, planted = plant(runner, system, kind, Part("planted"))
    found, calls = blamed(runner, run, **ORACLES)
    names = {step.name for step in runner.store.steps(run.id) if step.step in planted}
    return Outcome(
        kind=kind,
        score=scored(found, calls, planted),
        hidden=len(planted) > 1 and "editor" in names,
        warned=any("second fault" in warning for warning in found.warnings),
        judge=lowest_judge_score(runner.store, run) in planted,
        first=1 in planted,
    )


def simulate(system, runs):
    with fresh_runner() as runner:
        return [search(runner, system, KINDS[at % len(KINDS)]) for at in range(runs)]


def planted_part(runs):
    planted_systems.dice.seed(1)
    print_score_heading()
    everything = []
    for system in SITES:
        everything += (outcomes := simulate(system, runs))
        print_scores(system.__name__.replace("_", " "), [each.score for each in outcomes])
    for kind in dict.fromkeys(each.kind for each in everything):
        print_scores(kind, [each.score for each in everything if each.kind == kind])
    print_scores("all", scores := [each.score for each in everything])
    judge, first = mean(everything, "judge"), mean(everything, "first")
    print(f"\nThe lowest judge score is at fault in {judge:.1%}, and the first step in {first:.1%}.\n")
    print_heading("Runs", "Exact", "Warned of a second fault")
    for name, hidden in (("The editor's bug and an earlier one", True), ("All others", False)):
        these = [each for each in everything if each.hidden == hidden]
        print_line(name, len(these), sum(each.exact for each in these), sum(each.warned for each in these))
    print()
    return [
        *at_least("Found and exact", mean(scores, found_exact), FEWEST_EXACT),
        *at_most("A wrong step, found or tentative", mean(scores, "wrong"), MOST_WRONG),
        *at_most("Replays", mean(scores, "replays"), MOST_REPLAYS),
    ]


def hard_parts(names, runs):
    print_score_heading()
    everything = []
    for part in (part for name in names for part in PARTS[name]):
        everything += (scores := hard_faults.simulate(part, runs))
        print_scores(part.title, scores)
    print_scores("all of these", everything)
    return at_most("Found and wrong, in the harder parts", mean(everything, found_wrong), MOST_WRONG)


def main(*arguments):
    runs = next((int(each) for each in arguments if each.isdigit()), 60)
    chosen = {each for each in arguments if not each.isdigit()} or {"planted", "hard"}
    if not runs or not chosen <= {"planted", "hard", *PARTS}:
        sys.exit(__doc__)
    hard = [name for name in PARTS if chosen & {name, "hard"}]
    return (planted_part(runs) if "planted" in chosen else []) + (hard_parts(hard, runs) if hard else [])


if __name__ == "__main__":
    finish(main(*sys.argv[1:]))
