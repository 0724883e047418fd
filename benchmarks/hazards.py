"""The opposite error: a program with a true fix, and one thing in it that could hide that fix, is never acquitted.

python -m benchmarks.hazards [PROGRAMS_PER_HAZARD]
"""

import collections
import sys
import tempfile
from pathlib import Path

from benchmarks import in_process
from benchmarks.hazard_programs import HAZARDS, dice, flaky, generate, steady, world

MOST_INCONCLUSIVE = 0.05


def verdict_on(runner, program):
    """Of the swap that truly fixes it."""
    world.is_down = False
    run = in_process.record(runner, flaky if program["slips"] else steady, program)
    world.is_down = True
    [target] = [each.step for each in runner.store.steps(run.id) if each.name == "planner"]
    assert run.passed is False
    return in_process.swap(runner, run, target, {"text": program["replies"][1]}).verdict


def verdicts(hazard, programs):
    with tempfile.TemporaryDirectory() as folder, in_process.runner(Path(folder) / "replay.db") as runner:
        return collections.Counter(verdict_on(runner, generate(hazard)) for _ in range(programs))


def main(programs=40):
    dice.seed(1)
    print("| Hazard | `fixes` | `inconclusive` | `does_not_fix` |\n|---|---|---|---|")
    met = True
    for hazard in HAZARDS:
        found = verdicts(hazard, programs * (1 if hazard else 3))
        print(
            f"| {hazard or 'none'} | {found['fixes']} | {found['inconclusive']} | {found['does_not_fix']} |", flush=True
        )
        met &= not found["does_not_fix"] and (
            bool(hazard) or found["inconclusive"] <= MOST_INCONCLUSIVE * found.total()
        )
    return met


if __name__ == "__main__":
    sys.exit(0 if main(*map(int, sys.argv[1:])) else "A target was missed.")
