"""The error of sampled Shapley values on 12 noisy modules, against other estimators given as many runs.

python -m benchmarks.shapley [GAMES]

A run is simulated: a coin whose bias depends on the task and on the modules that are on. Ours pays, as the
command does, for the runs that measure each Δ. shapiq's estimators are included if it is installed.
"""

import itertools
import sys
import warnings

import numpy as np

from replay.stats.shapley import Sample, draw, exact, fit
from replay.structure.questions.shapley_sampled import SHARE_FOR_DELTAS

MODULES, TASKS, BUDGETS, LEAST_RATIO = 12, 40, (2000, 5000, 10000), 7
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
        "shapiq KernelSHAP": estimator(shapiq.KernelSHAP),
        "shapiq KernelSHAP, paired": estimator(shapiq.KernelSHAP, pairing_trick=True),
        "shapiq UnbiasedKernelSHAP": estimator(shapiq.UnbiasedKernelSHAP),
        "shapiq SVARM": estimator(shapiq.SVARM),
    }


def measure(game, games, others):
    dice = np.random.default_rng(1)
    errors, covered = {name: np.zeros(len(BUDGETS)) for name in ("ours", *others)}, np.zeros(len(BUDGETS))
    for _ in range(games):
        rates = game(dice)
        truth = exact(rates.mean(axis=1))
        for at, runs in enumerate(BUDGETS):
            fitted = ours(rates, runs, dice)
            covered[at] += np.mean(abs(fitted.values - truth) <= fitted.suite_half_widths) / games
            found = {"ours": fitted.values} | {name: each(rates, runs, dice) for name, each in others.items()}
            for name, values in found.items():
                errors[name][at] += np.mean((values - truth) ** 2) * 1e6 / games
    ratios = errors["cached permutation sampling"] / errors["ours"]
    print(
        f"\n{game.__name__.replace('_', ' ')}, {games} games\n\n| Mean squared error × 10⁶ |",
        " | ".join(f"{runs:,} runs" for runs in BUDGETS),
        "|",
    )
    print("|---" * (len(BUDGETS) + 1) + "|")
    rows = [(name, row, ".0f") for name, row in errors.items()]
    for name, row, form in [*rows, ("permutation ÷ ours", ratios, ".1f"), ("our intervals cover", covered, ".1%")]:
        print(f"| {name} |", " | ".join(format(value, form) for value in row), "|")
    return ratios.min()


def main(games=50):
    others = {"cached permutation sampling": cached_permutations} | shapiq_estimators()
    return min(measure(game, games, others) for game in (weak_pairs, strong_pairs)) >= LEAST_RATIO


if __name__ == "__main__":
    sys.exit(0 if main(*map(int, sys.argv[1:])) else "A target was missed.")
