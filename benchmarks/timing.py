"""Ratios between things measured in turns, so that a busy moment hits them alike."""

import statistics
import subprocess
import time
from functools import partial


def seconds(action):
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def in_turns(actions, rounds=5):
    """The median seconds of each action."""
    return medians([partial(seconds, action) for action in actions], rounds)


def medians(measures, rounds):
    times = [[measure() for measure in measures] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*times, strict=True)]


def command(*arguments, **options):
    return lambda: subprocess.run(list(map(str, arguments)), check=True, capture_output=True, **options)


class Targets:
    """Prints one row of Markdown for each figure."""

    def __init__(self):
        self.missed = []
        print("| Work | Measured | Target |\n|---|---|---|")

    def at_most(self, work, figure, target, detail=""):
        self._row(work, figure, f"at most {target:g}", figure <= target, detail)

    def at_least(self, work, figure, target, detail=""):
        self._row(work, figure, f"at least {target:g}", figure >= target, detail)

    def _row(self, work, figure, target, met, detail):
        print(
            f"| {work} | {figure:.1f}{f' ({detail})' if detail else ''} | {target}{'' if met else ': missed'} |",
            flush=True,
        )
        self.missed += [] if met else [work]

    def status(self):
        return f"Missed: {'; '.join(self.missed)}" if self.missed else 0
