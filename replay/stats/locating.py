"""Which of many explanations fits some trials, and which trial would tell the most.

An explanation says of each possible trial only how likely it is to mend the run. A mended run passes at one unknown
rate, and any other at a lower one. Each substitute in a trial may be wrong itself, at a third unknown rate. Real runs
are less tidy still, so any trial may be an exception and go the other way, as when one agent makes up for another.
"""

import itertools

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.float64]

_NOISY = {0.35: 0.1, 0.6: 0.2, 0.8: 0.45, 0.97: 0.25}, {0.01: 0.8, 0.1: 0.15, 0.3: 0.05}
_STEADY = {0.99: 0.9, 0.7: 0.1}, {0.01: 0.95, 0.1: 0.05}
"""The high pass rates and the low ones, with their prior weights."""
_SOUND = {1.0: 0.85, 0.95: 0.08, 0.8: 0.07}
"""The same, of the share of substitutes that are right."""
_EXCEPTIONS = 0.02


class Locator:
    """A *world* is one choice of the three rates."""

    def __init__(self, mends: Numbers, prior: Numbers, substitutes: NDArray[np.int_], *, steady: bool) -> None:
        """`mends` has a row for each trial, and a column for each explanation. `substitutes` counts each trial's."""
        tables = (table.items() for table in (*(_STEADY if steady else _NOISY), _SOUND))
        worlds = [(h, low, s, a * b * c) for (h, a), (low, b), (s, c) in itertools.product(*tables) if h - low > 0.2]
        high, low, sound, weights = np.array(worlds).T
        unharmed = sound ** np.maximum(substitutes - 1, 0)[:, None]
        self._high, self._low = high * unharmed, low * unharmed
        """By trial and world."""
        self._is_high = np.clip(mends, _EXCEPTIONS, 1 - _EXCEPTIONS)
        """By trial and explanation, before that trial has been made."""
        self._passing: dict[int, tuple[Numbers, Numbers]] = {}
        """For those that have been: the chance that it is high, and that it will pass, by explanation and world."""
        self._joint: Numbers = np.outer(prior, weights) / weights.sum()

    def add(self, trial: int, passed: bool) -> None:
        high, low = self._high[trial], self._low[trial]
        is_high = self._passing[trial][0] if trial in self._passing else self._is_high[trial][:, None]
        if_high, if_low = is_high * (high if passed else 1 - high), (1 - is_high) * (low if passed else 1 - low)
        is_high = if_high / (if_high + if_low)
        self._passing[trial] = is_high, is_high * high + (1 - is_high) * low
        self._joint *= if_high + if_low
        self._joint /= self._joint.sum()

    def weigh(self, explanation: int, factor: float) -> None:
        """By what is known from elsewhere. 0 rules it out."""
        self._joint[explanation] *= factor
        self._joint /= self._joint.sum()

    def chances(self) -> Numbers:
        return np.asarray(self._joint.sum(axis=1))

    def most_telling(self, costs: Numbers) -> int:
        """The trial whose outcome shares the most information with the explanation, for its cost."""
        chances = self.chances()
        worlds = self._joint / np.maximum(chances, 1e-300)[:, None]
        passing = self._is_high * (self._high @ worlds.T) + (1 - self._is_high) * (self._low @ worlds.T)
        for trial, (_, next_passes) in self._passing.items():
            passing[trial] = (worlds * next_passes).sum(axis=1)
        return int(np.argmax(np.round((entropy(passing @ chances) - entropy(passing) @ chances) / costs, 9)))


def entropy(chance: Numbers) -> Numbers:
    chance = np.clip(chance, 1e-12, 1 - 1e-12)
    return np.asarray(-chance * np.log(chance) - (1 - chance) * np.log1p(-chance))
