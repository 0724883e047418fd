"""How often the interval of a Δ covers the truth, and how often a useless module gets a verdict.

python -m benchmarks.intervals [SUITES]

Each suite is drawn afresh, and goes through the inference that `ablate` uses. No program is run.
"""

import sys

import numpy as np

from replay.ablation.scores.inference import Inference, units_of

LEAST_COVERAGE, MOST_FALSE_VERDICTS = 0.93, 0.05
SIZES = [(20, 1), (40, 1), (40, 5), (150, 1)]


def dense(dice, tasks):
    """Gives each task's pass rate without the module and with it, its family, and the true Δ."""
    without = dice.uniform(0.2, 0.7, tasks)
    return without, without + dice.uniform(0.05, 0.25, tasks), [None] * tasks, 0.15


def sparse(dice, tasks):
    rescued = dice.random(tasks) < 0.04
    without = np.where(rescued, 0.0, dice.random(tasks) < 0.7)
    return without, without + rescued, [None] * tasks, 0.04


def clustered(dice, tasks):
    families = np.arange(tasks) % 10
    return np.full(tasks, 0.2), 0.2 + 0.7 * (dice.random(10) < 0.3)[families], list(map(str, families)), 0.21


def clustered_unevenly(dice, tasks):
    families = dice.choice(10, tasks, p=dice.dirichlet(np.full(10, 2)))
    return np.full(tasks, 0.2), 0.2 + 0.7 * (dice.random(10) < 0.3)[families], list(map(str, families)), 0.21


def useless(dice, tasks):
    rates = dice.uniform(0.2, 0.8, tasks)
    return rates, rates, [None] * tasks, 0.0


def useless_on_average(dice, tasks):
    """It helps some families and hurts others."""
    families = np.arange(tasks) % 10
    return np.full(tasks, 0.5), 0.5 + dice.uniform(-0.4, 0.4, 10)[families], list(map(str, families)), 0.0


def simulate(world, tasks, repeats, suites, this_suite=False):
    """The shares of suites whose interval holds the truth, and that give a verdict."""
    dice, covered, decided = np.random.default_rng(5), 0, 0
    for _ in range(suites):
        without, with_, families, truth = world(dice, tasks)
        on, off = (1.0 * (dice.random((tasks, repeats)) < rates[:, None]) for rates in (with_, without))
        inference = Inference(units=units_of(families, None), this_suite=this_suite)
        delta = inference.difference(on - off)
        covered += delta.interval[0] <= (np.mean(with_ - without) if this_suite else truth) <= delta.interval[1]
        decided += inference.verdict(delta) != "inconclusive"
    return covered / suites, decided / suites


def main(suites=4000):
    print(f"{suites} suites in each cell\n")
    print("| Effect |", " | ".join(f"{t} tasks × {r}" for t, r in SIZES), "| 40 × 5, `--this-suite` |")
    print("|---" * (len(SIZES) + 2) + "|")
    met = True
    for world in (dense, sparse, clustered, clustered_unevenly, useless, useless_on_average):
        cells = [simulate(world, *size, suites) for size in SIZES] + [simulate(world, 40, 5, suites, True)]
        if world in (useless, useless_on_average):
            name, shares = "called `helps` or `hurts`", [decided for _, decided in cells]
            shares = shares if world is useless else shares[:-1]  # On one suite, it does help or hurt.
            met &= max(shares) <= MOST_FALSE_VERDICTS
        else:
            name, shares = "covered", [covered for covered, _ in cells]
            met &= min(shares) >= LEAST_COVERAGE
        print(
            f"| {world.__name__.replace('_', ' ')}: {name} |", " | ".join(f"{s:.1%}" for s in shares), "|", flush=True
        )
    return met


if __name__ == "__main__":
    sys.exit(0 if main(*map(int, sys.argv[1:])) else "A target was missed.")
