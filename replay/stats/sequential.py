"""The sequential test behind a swap's verdict.

Each pair of trials is a bet against "the substitute raises the pass rate by at most d". The evidence is
the mean wealth of four bettors, tuned to different pass rates. Where that hypothesis holds, the chance
that it ever reaches 20 is at most 1 in 20 (Ville's inequality), so it may be looked at after every pair.
"""

import math
from collections.abc import Iterable
from enum import Enum, auto
from typing import NamedTuple

THRESHOLD = 20.0

_BETTORS = ((0.5, 0.98), (0.5, 0.5), (0.2, 0.8), (0.8, 0.8))
"""The pass rate that each expects midway between the arms, and the share of its wealth that it stakes."""
_GRID = 1000


class Finding(Enum):
    RAISES = auto()
    """The substitute raises the pass rate."""
    LESS = auto()
    """It raises it by less than the least effect worth finding."""
    NEITHER = auto()


class Tally(NamedTuple):
    pairs: int = 0
    substitute: int = 0
    """Passes with the substitute."""
    control: int = 0

    @staticmethod
    def of(pairs: Iterable[tuple[bool, bool]]) -> "Tally":
        return Tally(*map(sum, zip(*((1, *pair) for pair in pairs), strict=True)))

    def plus(self, other: "Tally") -> "Tally":
        return Tally(*map(sum, zip(self, other, strict=True)))

    def add(self, substitute: bool, control: bool) -> "Tally":
        return Tally(self.pairs + 1, self.substitute + substitute, self.control + control)

    def exchanged(self) -> "Tally":
        return Tally(self.pairs, self.control, self.substitute)

    @property
    def effect(self) -> float:
        return (self.substitute - self.control) / self.pairs


def evidence(tally: Tally, d: float) -> float:
    """Against "the substitute raises the pass rate by at most d"."""
    n, t, c = tally
    total = 0.0
    for middle, share in _BETTORS:
        a, b = middle + d / 2, middle - d / 2
        stake = share / max(a, 1 - b)
        wealth = (
            t * math.log1p(stake * (1 - a))
            + (n - t) * math.log1p(-stake * a)
            + (n - c) * math.log1p(stake * b)
            + c * math.log1p(-stake * (1 - b))
        )
        total += math.exp(min(wealth, 700))
    return total / len(_BETTORS)


def interval(tally: Tally) -> tuple[float, float]:
    """The 90% interval: every effect that neither direction rejects, to the nearest thousandth."""
    grid = (step / _GRID for step in range(1 - _GRID, _GRID))
    kept = [d for d in grid if evidence(tally, d) < THRESHOLD and evidence(tally.exchanged(), -d) < THRESHOLD]
    return (kept[0], kept[-1]) if kept else (tally.effect, tally.effect)


class Rule(NamedTuple):
    """When to stop."""

    min_effect: float = 0.5
    max_pairs: int = 40
    suspects: int = 1
    """How many steps of the run are being tested; each then needs that many times the evidence."""

    def finding(self, tally: Tally) -> Finding:
        if evidence(tally, 0) >= THRESHOLD * self.suspects:
            return Finding.RAISES
        return Finding.LESS if evidence(tally.exchanged(), -self.min_effect) >= THRESHOLD else Finding.NEITHER

    def pairs_needed(self, tally: Tally) -> int:
        """How many more pairs will be run whatever they show. These can run at once and waste nothing."""
        left = self.max_pairs - tally.pairs
        for more in range(1, left):
            extremes = (tally.plus(Tally(more, more, 0)), tally.plus(Tally(more, 0, more)))
            if any(self.finding(each) is not Finding.NEITHER for each in extremes):
                return more
        return left
