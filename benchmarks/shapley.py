"""The error of sampled Shapley values on 12 noisy modules, against other estimators given as many runs.

python -m benchmarks.shapley [GAMES]

A run is simulated: a coin whose bias depends on the task and on the modules that are on. Ours pays, as the
command does, for the runs that measure each Δ. shapiq's estimators are included if it is installed.
"""

import itertools
import math
import sys
import warnings
from collections import defaultdict

import numpy as np

from replay.ablation.shapley_sampled import SHARE_FOR_DELTAS
from replay.stats.shapley import Sample, draw, exact, fit

MODULES, TASKS, BUDGETS = 12, 40, (2000, 5000, 10000)
LEAST_RATIO = 7
"""In a strong game: the error of cached permutations, over ours."""
MOST_OVER_BOUND = 1.2
"""In a weak game, where the noise of single runs leaves no room for that ratio: our error, over the least possible."""
BITS = 1 << np.arange(MODULES)
FULL = 2**MODULES - 1
ON = (np.arange(FULL + 1)[:, None] & BITS) > 0


def weak_pairs(dice):
    """Pass rates by subset and task. Each module has its own effect, and six pairs interact a little."""
    odds = ON @ dice.uniform(0, 0.35, MODULES) - 1
    for _ in range(6):
        a, b = dice.choice(MODULES, 2, replace=False)
        odds += dice.uniform(-0.4, 0.4) * (ON[:, a] & ON[:, b])
    odds = odds[:, None] + dice.normal(0, 1, TASKS) + (ON - 0.5) @ dice.normal(0, 0.1, (MODULES, TASKS))
    return 1 / (1 + np.exp(-odds))


def strong_pairs(dice):
    """The gain comes from three pairs, each wholly redundant or wholly complementary."""
    pairs = dice.permutation(MODULES)[:6].reshape(3, 2)
    works = np.array([dice.choice([np.any, np.all])(ON[:, pair], axis=1) for pair in pairs])
    return (0.85 * dice.dirichlet(np.ones(3)) @ works)[:, None] + dice.uniform(0, 0.15, TASKS)


def ours(rates, runs, dice):
    pairs = int(runs - min(SHARE_FOR_DELTAS * runs // MODULES, TASKS) * MODULES) // 2
    tasks = np.arange(pairs) % TASKS
    members = draw(MODULES, pairs, dice) | (np.arange(pairs) // TASKS % (MODULES + 1) == 0)[:, None]
    subset, complement = (1.0 * (dice.random(pairs) < rates[each @ BITS, tasks]) for each in (members, ~members))
    return fit(Sample(members, subset - complement, tasks))


def least_error(rates, runs):
    """The Cramér-Rao bound for an estimator that is unbiased whatever the game.

    The values are a weighted sum of the pass rates. Its variance is least when each subset and task gets runs in
    proportion to its weight times its standard deviation, and is then the square of their sum, over the runs.
    """
    squares = [sum(1 / part for part in (size, MODULES - size) if part) for size in range(MODULES + 1)]
    weights = np.sqrt(squares) / [math.comb(MODULES, size) for size in range(MODULES + 1)]
    return (weights[ON.sum(axis=1)] @ np.sqrt(rates * (1 - rates)).mean(axis=1)) ** 2 / (runs * MODULES)


def on_the_suite(rates, subset, dice):
    return np.mean(dice.random(TASKS) < rates[subset])


def cached_permutations(rates, runs, dice):
    """Each subset is run on the whole suite, once. Only whole permutations count."""
    scores, walks = {}, []
    while True:
        order = dice.permutation(MODULES)
        path = [0, *itertools.accumulate(BITS[order].tolist())]
        if len({*scores, *path}) * TASKS > runs:
            return np.mean(walks, axis=0)
        scores |= {subset: on_the_suite(rates, subset, dice) for subset in path if subset not in scores}
        walks.append(np.diff([scores[subset] for subset in path])[np.argsort(order)])


def shapiq_estimators():
    try:
        import shapiq
    except ImportError:
        print("shapiq is not installed, so its estimators are left out.\n")
        return {}

    def estimator(kind, **options):
        def estimate(rates, runs, dice):
            approximator = kind(n=MODULES, random_state=int(dice.integers(2**31)), **options)
            with warnings.catch_warnings(action="ignore"):
                found = approximator.approximate(
                    runs // TASKS,
                    lambda rows: np.array([on_the_suite(rates, row @ BITS, dice) for row in np.atleast_2d(rows)]),
                )
            return np.array([found[(module,)] for module in range(MODULES)])

        return estimate

    return {
        "KernelSHAP": estimator(shapiq.KernelSHAP),
        "KernelSHAP, paired": estimator(shapiq.KernelSHAP, pairing_trick=True),
        "UnbiasedKernelSHAP": estimator(shapiq.UnbiasedKernelSHAP),
        "SVARM": estimator(shapiq.SVARM),
    }


def measure(title, game, games, others):
    """Prints a row for each budget, and gives the mean errors at each."""
    dice, figures = np.random.default_rng(1), {runs: defaultdict(list) for runs in BUDGETS}
    for _ in range(games):
        rates = game(dice)
        truth = exact(rates.mean(axis=1))
        for runs, seen in figures.items():
            fitted = ours(rates, runs, dice)
            found = {"ours": fitted.values, "permutations": cached_permutations(rates, runs, dice)}
            for name, values in (found | {name: each(rates, runs, dice) for name, each in others.items()}).items():
                seen[name].append((values - truth) ** 2)
            seen["least"].append(least_error(rates, runs))
            seen["covered"].append(abs(fitted.values - truth) <= fitted.suite_half_widths)
    errors = []
    for runs, seen in figures.items():
        error = {name: np.mean(values) * 1e6 for name, values in seen.items()}
        best = min(others, key=error.get, default=None)
        errors.append(error)
        cells = [
            title * (runs == BUDGETS[0]),
            f"{runs:,}",
            *(f"{error[name]:,.0f}" for name in ("ours", "least", "permutations")),
            f"{error[best]:,.0f} ({best})" if best else "",
            f"{error['permutations'] / error['ours']:.1f}",
            f"{error['ours'] / error['least']:.2f}",
            f"{np.mean(seen['covered']):.1%}",
        ]
        print("|", " | ".join(cells), "|", flush=True)
    return errors


def main(games=50):
    others = shapiq_estimators()
    print(f"Mean squared error × 10⁶, over {games} games of each kind\n")
    errors = "Ours | Least possible | Cached permutations | shapiq"
    print(f"| Game | Runs | {errors} | Permutations ÷ ours | Ours ÷ least | Ours cover |")
    print("|---" * 9 + "|")
    strong = measure("Strong interactions", strong_pairs, games, others)
    weak = measure("Weak interactions", weak_pairs, games, others)
    beats_permutations = all(error["permutations"] >= LEAST_RATIO * error["ours"] for error in strong)
    return beats_permutations and all(error["ours"] <= MOST_OVER_BOUND * error["least"] for error in weak)


if __name__ == "__main__":
    sys.exit(0 if main(*map(int, sys.argv[1:])) else "A target was missed.")
