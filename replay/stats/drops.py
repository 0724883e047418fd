"""Where along a failed run its chance of passing dropped, and at which step another trial would tell the most.

The pass rate on running live from each step is taken to drift a little from one step to the next, to jump now and then,
and to end near nothing. Real curves rise as well as fall, and have several drops, which is why bisection fails on them.
"""

import numpy as np
from numpy.typing import NDArray

from replay.stats.locating import Numbers, entropy
from replay.stats.sequential import Rates, growth

_ANGLES = np.linspace(0.08, np.pi / 2 - 0.08, 21)
_RATES = np.sin(_ANGLES) ** 2
"""Evenly spaced in how well trials tell them apart."""
_DRIFT, _JUMPS, _RISES = 0.07, 1.1, 0.25
"""The usual change of angle in a step, the jumps in a run by the root of its length, and how likely a jump up is beside
one down."""
_GROWTH = np.array([[growth(before, after) for after in _RATES] for before in _RATES])
_SLIGHT, _PLAIN = 0.03, 0.2
"""A swap will hardly show a drop whose evidence grows at the first rate, and all but surely one at the second."""
_CURVES, _GUESSES = 600, 28


class Drops:
    def __init__(self, odds: Numbers) -> None:
        """`odds` say how likely each step is to have a jump, beside the others."""
        change = _ANGLES[None, :] - _ANGLES[:, None]
        drift, jump = (
            each / each.sum(axis=1, keepdims=True)
            for each in (np.exp(-((change / _DRIFT) ** 2) / 2), np.where(change > 0, _RISES, 1.0))
        )
        shares = np.minimum(_JUMPS * np.sqrt(len(odds)) * odds / odds.sum(), 0.6)
        self._moves = [(1 - share) * drift + share * jump for share in shares]
        self._counts = np.zeros((len(odds) + 1, 2))
        self._counts[-1] = 0, 10
        self._drawn: NDArray[np.intp] | None = None

    def add(self, at: int, passed: bool) -> None:
        """A trial that ran live from that position. The one after the last keeps every reply."""
        self._counts[at, int(not passed)] += 1
        self._drawn = None

    def chances(self) -> Numbers:
        """For each step, that its drop is one which a swap will show."""
        return np.asarray(self._showing().mean(axis=0))

    def likely_rates(self, at: int) -> tuple[Rates, ...]:
        """Guesses at the pass rates before and after a step that has some chance, if it has such a drop."""
        weights = self._showing()[:, at]
        evenly = (np.arange(_GUESSES) + 0.5) / _GUESSES * weights.sum()
        chosen = self._curves()[np.searchsorted(weights.cumsum(), evenly), at : at + 2]
        return tuple(Rates(*each) for each in _RATES[chosen].tolist())

    def most_telling(self, among: NDArray[np.bool_]) -> int:
        """The position whose trial shares the most information with which of these steps has the plainest drop."""
        curves, drops = _RATES[self._curves()[:, :-1]], self._drops() * among
        largest = np.where(drops.max(axis=1) > (_SLIGHT + _PLAIN) / 2, drops.argmax(axis=1), -1)
        cases = largest == np.unique(largest)[:, None]
        left = cases.mean(axis=1) @ entropy(cases @ curves / cases.sum(axis=1, keepdims=True))
        return int(np.argmax(np.round(entropy(curves.mean(axis=0)) - left, 9)))

    def _showing(self) -> Numbers:
        return np.clip((self._drops() - _SLIGHT) / (_PLAIN - _SLIGHT), 0, 1)

    def _drops(self) -> Numbers:
        curves = self._curves()
        return np.asarray(_GROWTH[curves[:, :-1], curves[:, 1:]])

    def _curves(self) -> NDArray[np.intp]:
        """Indices of rates, drawn from the posterior. By a fixed seed, a continued search asks for the same trials."""
        if self._drawn is None:
            fits = self._counts @ np.log([_RATES, 1 - _RATES])
            ahead = np.exp(fits - fits.max(axis=1, keepdims=True))
            for at in reversed(range(len(self._moves))):
                ahead[at] *= self._moves[at] @ ahead[at + 1]
                ahead[at] /= ahead[at].sum()
            dice = np.random.default_rng(int(self._counts.sum())).random((len(ahead), _CURVES))
            states = [np.zeros(_CURVES, dtype=np.intp)]
            for moves, fit, rolls in zip([np.ones((1, 1)), *self._moves], ahead, dice, strict=True):
                sums = np.cumsum(moves * fit, axis=1)
                rows = (sums / sums[:, -1:] + np.arange(len(sums))[:, None]).ravel()  # Row n runs from n to n + 1.
                states.append(np.searchsorted(rows, states[-1] + rolls) % len(_RATES))
            self._drawn = np.array(states[1:]).T
        return self._drawn
