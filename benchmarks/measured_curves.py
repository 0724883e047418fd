"""`blame` by re-rolling, on pass rates that were measured along a real model's failed solutions.

    python -m benchmarks.measured_curves [SEARCHES_PER_ROW] [10 | 30]

The curves are from Thought Anchors (Paul C. Bogdan, Uzay Macar, Neel Nanda and Arthur Conmy, arXiv:2506.19143; MIT).
They are read from thought_anchors/curves.json in $REPLAY_DATA. The searches go round the 20 failed solutions.
"""

import json
import os
import sys
from pathlib import Path
from typing import NamedTuple

from benchmarks import in_process
from benchmarks.blame_scores import (
    MOST_WRONG,
    at_least,
    at_most,
    blamed,
    finish,
    fresh_runner,
    mean,
    print_heading,
    print_line,
)
from benchmarks.long_systems import dice, reasoning, world

DATA = Path(os.environ.get("REPLAY_DATA") or Path(__file__).parents[2] / "shared" / "data")
CURVES = DATA / "thought_anchors" / "curves.json"
WORTHWHILE, HARMLESS = 0.20, 0.05
TARGETS = {10: (0.64, 100), 30: (0.59, 150)}
"""By steps: the share that testing each step in turn finds, and the most replays."""


class Outcome(NamedTuple):
    verdict: str
    effect: float
    """Of the first step named: how far the pass rate drops across it."""
    replays: int
    calls: int


def worthwhile(outcome):
    return outcome.verdict == "found" and outcome.effect >= WORTHWHILE


def harmless(outcome):
    return outcome.verdict == "found" and outcome.effect <= HARMLESS


SHARES = {
    "Found, 20 points or more": worthwhile,
    "Found, in between": lambda each: each.verdict == "found" and HARMLESS < each.effect < WORTHWHILE,
    "Found, 5 or less": harmless,
    "Tentative": lambda each: each.verdict == "tentative",
    "Inconclusive": lambda each: each.verdict == "inconclusive",
    "Not found": lambda each: each.verdict == "not_found",
}


def cut(curve, steps):
    return [*(curve[at * len(curve) // steps] for at in range(steps)), 0.0]


def search(curve, seed):
    dice.seed(seed)
    with fresh_runner() as runner:
        world.curve = None
        run = in_process.record(runner, reasoning, len(curve) - 1)
        assert (run.status, run.passed) == ("finished", False)
        world.curve = curve
        found, calls = blamed(runner, run)
    step = found.cause[0].step if found.cause else None
    effect = 0.0 if step is None else round(curve[step - 1] - curve[step], 3)
    return Outcome(found.verdict, effect, found.replays, calls)


def main(searches="100", *chosen):
    if not searches.isdigit() or not int(searches) or not set(chosen) <= set(map(str, TARGETS)):
        sys.exit(__doc__)
    if not CURVES.exists():
        print(f"Skipped: there is no {CURVES}. Set REPLAY_DATA to the folder that holds thought_anchors.")
        return []
    curves = [curve for name, curve in json.loads(CURVES.read_text(encoding="utf-8")).items() if "incorrect" in name]
    print_heading("Searches", *SHARES, "Mean replays", "Mean calls")
    missed = []
    for steps in map(int, chosen or TARGETS):
        outcomes = [search(cut(curves[at % len(curves)], steps), f"{steps}/{at}") for at in range(int(searches))]
        replays, row = mean(outcomes, "replays"), f"{steps} steps"
        shares = (f"{mean(outcomes, test):.1%}" for test in SHARES.values())
        print_line(row, len(outcomes), *shares, f"{replays:.0f}", f"{mean(outcomes, 'calls'):,.0f}")
        missed += at_least(f"{row}, found with 20 points or more", mean(outcomes, worthwhile), TARGETS[steps][0])
        missed += at_most(f"{row}, found with 5 or less", mean(outcomes, harmless), MOST_WRONG)
        missed += at_most(f"{row}, replays", replays, TARGETS[steps][1])
    return missed


if __name__ == "__main__":
    finish(main(*sys.argv[1:]))
