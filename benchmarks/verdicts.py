"""How often a swap's verdict is right, and how many replays it takes. Every run is chosen for having failed.

python -m benchmarks.verdicts [SWAPS]
"""

import statistics
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks import flaky_systems, in_process, worded_systems
from benchmarks.worded_systems import FIX, PARAPHRASE, RATES, task
from replay.stats.sequential import Rule

MOST_FALSE_FIXES, FEWEST_FOUND = 0.05, 0.95
MOST_REPLAYS, MOST_REPLAYS_WITH_PROSE = 13, 18
SURE, MODEST = (0.1, 0.9), (0.2, 0.6)


def swaps_of(system, make_task, swaps, *substitute, **options):
    results = []
    with tempfile.TemporaryDirectory() as folder, in_process.runner(Path(folder) / "replay.db") as runner:
        while len(results) < swaps:
            run = in_process.record(runner, system, make_task())
            if not run.passed:
                results.append(in_process.swap(runner, run, 1, *substitute, **options))
    return results


def share(results, verdict="fixes"):
    return statistics.mean(each.verdict == verdict for each in results)


def replays(results):
    return statistics.mean(len(each.trials) for each in results)


def simulate(system, recorded, substitute, swaps):
    """The share of swaps that say `fixes`, and their mean replays, pilots and audits included."""
    results = swaps_of(system, lambda: recorded, swaps, substitute)
    return share(results), replays(results)


def table(*header):
    print(f"\n| {' | '.join(header)} |\n{'|---' * len(header)}|")


def row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def labels(swaps):
    table("A router's label, read by", "Paraphrase called `fixes`", "Fix from 10% to 90% found", "Mean replays")
    for system in flaky_systems.SYSTEMS:
        false_fixes, _ = simulate(system, "either", "either way, please", swaps)
        found, taken = simulate(system, "wrong", "right", swaps)
        row(system.__name__.replace("_", " "), f"{false_fixes:.1%}", f"{found:.1%}", f"{taken:.1f}")
        yield false_fixes <= MOST_FALSE_FIXES and found >= FEWEST_FOUND and taken <= MOST_REPLAYS


def paraphrases(swaps):
    table(
        "Pass rates by wording", "Paraphrase called `fixes`", "With `--exact-wording`", "Called brittle", "Mean replays"
    )
    settings = {name: partial(task, name) for name in RATES}
    settings["0 or 1, half each; the check errs 10%"] = partial(task, "0 or 1, half each", slips=0.1)
    for name, make_task in settings.items():
        results = swaps_of(worded_systems.solve, make_task, swaps, PARAPHRASE)
        as_worded = swaps_of(worded_systems.solve, make_task, swaps // 3, PARAPHRASE, exact_wording=True)
        brittle = statistics.mean(each.brittle is not None for each in results)
        row(name, f"{share(results):.1%}", f"{share(as_worded):.0%}", f"{brittle:.0%}", f"{replays(results):.1f}")
        yield share(results) <= MOST_FALSE_FIXES


def fixes(swaps):
    table("A true fix, in prose", "`fixes`", "`does_not_fix`", "`inconclusive`", "Mean replays", "Mean model calls")
    oracle = "benchmarks.worded_systems:fallible_planner"
    settings = {
        "10% to 90%": (partial(task, effect=SURE), {}),
        "the reader needs the exact text": (partial(task, effect=SURE, exact_text=True), {}),
        "the check errs 10%": (partial(task, effect=SURE, slips=0.1), {}),
        "the oracle errs 20%": (partial(task, effect=SURE), {"oracle": oracle}),
        "20% to 60%": (partial(task, effect=MODEST), {}),
        "20% to 60%, `--min-effect 0.3`": (partial(task, effect=MODEST), {"rule": Rule(0.3)}),
        "four flaky workers beside it": (partial(task, effect=SURE, workers=4), {}),
        "the same, from `--reach later`": (partial(task, effect=SURE, workers=4), {"later": True}),
    }
    for at, (name, (make_task, options)) in enumerate(settings.items()):
        results = swaps_of(worded_systems.solve, make_task, swaps, *[FIX] * ("oracle" not in options), **options)
        verdicts = [f"{share(results, each):.1%}" for each in ("fixes", "does_not_fix", "inconclusive")]
        calls = statistics.mean(each.cost.model_calls for each in results)
        row(name, *verdicts, f"{replays(results):.1f}", f"{calls:.0f}")
        yield at > 1 or (share(results) >= FEWEST_FOUND and (at > 0 or replays(results) <= MOST_REPLAYS_WITH_PROSE))


def main(swaps=150):
    flaky_systems.dice.seed(1)
    worded_systems.dice.seed(1)
    print(f"{swaps} swaps in each cell, and a third as many with --exact-wording")
    return all([*paraphrases(swaps), *fixes(swaps), *labels(swaps)])


if __name__ == "__main__":
    sys.exit(0 if main(*map(int, sys.argv[1:])) else "A target was missed.")
