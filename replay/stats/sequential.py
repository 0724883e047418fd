"""The sequential test behind a swap's verdict.

Each pair of trials is a bet against "the substitute raises the pass rate by at most d". The evidence is
the mean wealth of four bettors, tuned to different pass rates. Where that hypothesis holds, the chance
that it ever reaches 20 is at most 1 in 20 (Ville's inequality), so it may be looked at after every pair.
"""

import functools
import itertools
import math
from collections.abc import Iterable, Sequence
from enum import Enum, auto
from typing import NamedTuple

THRESHOLD = 20.0

_BOLDEST = 0.98
_BETTORS = ((0.5, _BOLDEST), (0.5, 0.5), (0.2, 0.8), (0.8, 0.8))
"""The pass rate that each expects midway between the arms, and the share of its wealth that it stakes."""
_STAKES = (0.98, 0.8, 0.5, 0.3)
LEANING = 2.5
"""Evidence at which a fix is likely enough to be worth challenging."""
_GRID = 1000


class Finding(Enum):
    RAISES = auto()
    """The substitute raises the pass rate."""
    LESS = auto()
    """It raises it by less than the least effect worth finding."""
    NEITHER = auto()


class Rates(NamedTuple):
    """Of passing."""

    substitute: float
    control: float

    @property
    def bettor(self) -> tuple[float, float]:
        """The one whose wealth grows fastest at these rates, of which the substitute's is the higher."""
        middle = (self.substitute + self.control) / 2
        return middle, min(_BOLDEST, (self.substitute - middle) / min(middle, 1 - middle))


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


def evidence(tally: Tally, d: float, expected: Sequence[Rates] = ()) -> float:
    """Against "the substitute raises the pass rate by at most d".

    Each of the `expected` rates adds a bettor. They may be wrong, but must not come from the trials in `tally`.
    """
    n, t, c = tally
    total, bettors = 0.0, (*_BETTORS, *(each.bettor for each in expected))
    for middle, share in bettors:
        a, b = middle + d / 2, middle - d / 2
        stake = share / max(a, 1 - b)
        wealth = (
            t * math.log1p(stake * (1 - a))
            + (n - t) * math.log1p(-stake * a)
            + (n - c) * math.log1p(stake * b)
            + c * math.log1p(-stake * (1 - b))
        )
        total += math.exp(min(wealth, 700))
    return total / len(bettors)


def growth(substitute: float, control: float) -> float:
    """What a pair adds to the logarithm of the evidence for a fix, in the long run, at these pass rates."""
    pairs = 100
    return math.log(evidence(Tally(pairs, round(pairs * substitute), round(pairs * control)), 0)) / pairs


def ranked_evidence(tally: Tally, d: float) -> float:
    """For scores, where a tally counts the pairs that each arm won: against "the substitute wins at most a share d
    more of them". It needs no bounds on the scores."""
    n, wins, losses = tally
    outcomes = ((wins, 1), (n - wins - losses, 0), (losses, -1))
    wealths = (sum(times * math.log1p(stake * (z - d) / (1 + d)) for times, z in outcomes) for stake in _STAKES)
    return sum(math.exp(min(wealth, 700)) for wealth in wealths) / len(_STAKES)


@functools.lru_cache(maxsize=1024)
def interval(tally: Tally, expected: tuple[Rates, ...] = ()) -> tuple[float, float]:
    """The 90% interval: every effect that neither direction rejects, to the nearest thousandth."""
    grid = (step / _GRID for step in range(1 - _GRID, _GRID))
    kept = [d for d in grid if evidence(tally.exchanged(), -d) < THRESHOLD and evidence(tally, d, expected) < THRESHOLD]
    return (kept[0], kept[-1]) if kept else (tally.effect, tally.effect)


class Rule(NamedTuple):
    """When to stop."""

    min_effect: float = 0.5
    max_pairs: int = 40
    suspects: float = 1
    """How many steps of the run share the error with this one; it then needs that many times the evidence."""
    ranked: bool = False
    """The outcome is a score."""
    expected: tuple[Rates, ...] = ()
    """Those that earlier trials have made likely, each a fix. The pairs lean so as soon as the substitute is ahead."""
    again: bool = False
    """An earlier swap of this step gave no verdict."""

    def finding(self, tally: Tally) -> Finding:
        if self._evidence(tally, 0, self.expected) >= THRESHOLD * self.suspects:
            return Finding.RAISES
        return Finding.LESS if self._evidence(tally.exchanged(), -self.min_effect) >= THRESHOLD else Finding.NEITHER

    def leans(self, tally: Tally) -> bool:
        return (bool(self.expected) and tally.substitute > tally.control) or self._evidence(tally, 0) >= LEANING

    def _evidence(self, tally: Tally, d: float, expected: Sequence[Rates] = ()) -> float:
        return ranked_evidence(tally, d) if self.ranked else evidence(tally, d, expected)

    def pairs_needed(self, tally: Tally, *, to_lean: bool = False) -> int:
        """How many more pairs will be run whatever they show. These can run at once and waste nothing."""
        left = self.max_pairs - tally.pairs
        for more in range(1, left):
            best, worst = tally.plus(Tally(more, more, 0)), tally.plus(Tally(more, 0, more))
            if {self.finding(best), self.finding(worst)} != {Finding.NEITHER} or (to_lean and self.leans(best)):
                return more
        return left

    @property
    def wins_needed(self) -> int:
        """The pairs that the quickest fix takes."""
        return next(n for n in itertools.count(1) if self.finding(Tally(n, n, 0)) is Finding.RAISES)

    @property
    def failures_needed(self) -> int:
        """How many trials must all fail to rule out that they pass as often as `min_effect`."""
        return math.ceil(math.log(THRESHOLD) / -math.log1p(-self.min_effect))
