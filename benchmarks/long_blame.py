"""What `blame` costs on long flaky runs with one fault, where a sound run passes three times in four.

    python -m benchmarks.long_blame [RUNS_PER_ROW] [30 | 100] [chain | tool_loop]

A fault is made every time or only once, by turns, and the faults of a row are spread over the length of the run.
"""

import sys

from benchmarks import in_process, long_oracles
from benchmarks.blame_scores import (
    FEWEST_EXACT,
    MOST_WRONG,
    at_least,
    at_most,
    blamed,
    finish,
    found_exact,
    fresh_runner,
    mean,
    print_score_heading,
    print_scores,
    scored,
)
from benchmarks.long_systems import chain, dice, tool_loop, world
from benchmarks.planted_systems import numbers

SOUND_PASS_RATE = 0.75
TARGETS = {30: (45, 1200), 100: (55, 4500)}
"""By model steps, the most replays and the most calls."""
SYSTEMS = {"chain": chain, "tool_loop": tool_loop}


def search(system, steps, at, runs):
    dice.seed(f"{system.__name__}/{steps}/{at}")
    task, faulty = {"start": dice.randint(200, 999), "steps": steps}, 1 + int((at + dice.random()) * steps / runs)
    world.faulty, world.slip_rate = None, 0.0
    [answer] = numbers(system(**task))
    with fresh_runner() as runner:
        world.faulty = faulty
        run = in_process.record(runner, system, task, answer)
        assert (run.status, run.passed) == ("finished", False)
        kind = "agent" if system is chain else "model"
        planted = [step.step for step in runner.store.steps(run.id) if step.kind == kind][faulty - 1]
        world.faulty, world.slip_rate = None if at % 2 else faulty, 1 - SOUND_PASS_RATE ** (1 / steps)
        return scored(*blamed(runner, run, oracle=long_oracles.__name__), [planted])


def main(runs="20", *chosen):
    if not runs.isdigit() or not int(runs) or not set(chosen) <= {*map(str, TARGETS), *SYSTEMS}:
        sys.exit(__doc__)
    print_score_heading()
    missed, everything = [], []
    for steps in [each for each in TARGETS if str(each) in chosen] or TARGETS:
        for name in [each for each in SYSTEMS if each in chosen] or SYSTEMS:
            everything += (scores := [search(SYSTEMS[name], steps, at, int(runs)) for at in range(int(runs))])
            print_scores(row := f"{name.replace('_', ' ')}, {steps} steps", scores)
            for what, target in zip(("replays", "calls"), TARGETS[steps], strict=True):
                missed += at_most(f"{row}, {what}", mean(scores, what), target)
    return [
        *missed,
        *at_least("Found and exact", mean(everything, found_exact), FEWEST_EXACT),
        *at_most("A wrong step, found or tentative", mean(everything, "wrong"), MOST_WRONG),
    ]


if __name__ == "__main__":
    finish(main(*sys.argv[1:]))
