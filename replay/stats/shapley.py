"""Shapley values: exact from every subset, or estimated from random subsets and their complements."""

import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from replay.stats.differences import Matrix, for_new_tasks, unit_values
from replay.stats.student import t_quantile

Members = NDArray[np.bool_]


def exact(worth: Matrix) -> Matrix:
    """`worth[s]` is that of the subset whose members are the bits of s. Further axes are carried along."""
    players = len(worth).bit_length() - 1
    weights = np.zeros((players, len(worth)))
    for subset in range(len(worth)):
        for player in range(players):
            if not subset >> player & 1:
                weight = 1 / (players * math.comb(players - 1, subset.bit_count()))
                weights[player, subset | 1 << player] += weight
                weights[player, subset] -= weight
    return np.tensordot(weights, worth, 1)


def _size_chances(players: int) -> Matrix:
    sizes = np.arange(1, players)
    chances: Matrix = np.sqrt(1 / sizes + 1 / (players - sizes))
    return chances / float(chances.sum())


def draw(players: int, subsets: int, dice: np.random.Generator) -> Members:
    """A row for each subset. None is empty or full, and each is to be run together with its complement."""
    sizes = 1 + dice.choice(players - 1, (subsets, 1), p=_size_chances(players))
    members: Members = dice.random((subsets, players)).argsort(axis=1) < sizes
    return members


class Sample(NamedTuple):
    """Pairs of runs: a subset and its complement, on one task. The full set's complement is the empty one."""

    members: Members
    """A row for each pair."""
    differences: Matrix
    """The subset's score less its complement's, in which the task's own difficulty cancels."""
    tasks: NDArray[np.intp]
    """Numbered from 0. Each needs at least one full pair."""


class Fit(NamedTuple):
    values: Matrix
    suite_half_widths: Matrix | None
    """Of 95% intervals for these very tasks. None while there are too few pairs to tell."""
    new_half_widths: Matrix | None
    """For new tasks like them."""


def fit(sample: Sample, units: Sequence[Hashable] | None = None, scale: float = 1.0, *, steady: bool = False) -> Fit:
    """One regression with the Shapley kernel's weights, whose coefficients are held to sum to the total gain.

    The constraint is met by giving each player an equal share, and fitting only what departs from it.
    `units` groups the tasks. If `steady`, a task's total gain has no noise.
    """
    players, full = sample.members.shape[1], sample.members.all(axis=1)
    counts = np.bincount(sample.tasks[full])
    gains = np.bincount(sample.tasks[full], weights=sample.differences[full]) / counts
    share = float(gains.mean()) / players
    departures, influence = _regress(sample.members[~full], sample.differences[~full], share)
    if influence is None:
        return Fit(share + departures, None, None)

    pairs = len(influence)
    gain_variance = 0.0 if steady else _variance_of_mean(sample.differences[full], scale)
    variance = np.sum(influence**2, axis=0) + gain_variance / players**2 + (2 * (scale / pairs) ** 2 if pairs else 0)
    suite = t_quantile(max(pairs, int(full.sum()), 2) - 1) * np.sqrt(variance)

    by_task = np.tile(((gains - gains.mean()) / (len(gains) * players))[:, None], players)
    np.add.at(by_task, sample.tasks[~full], influence)
    intervals = [for_new_tasks(unit_values(len(gains) * column, units), scale) for column in by_task.T]
    widths = [interval[1] - interval[0] for interval in intervals if interval]
    return Fit(share + departures, suite, np.maximum(np.array(widths) / 2, suite) if widths else None)


def _variance_of_mean(values: Matrix, scale: float) -> float:
    return (float(values.var()) * len(values) + 2 * scale**2) / len(values) ** 2


def _regress(members: Members, differences: Matrix, share: float) -> tuple[Matrix, Matrix | None]:
    """Each player's departure from an equal share, and each pair's influence on it, with the HC3 correction."""
    pairs, players = members.shape
    if not pairs:
        return np.zeros(players), np.zeros((0, 1)) if players == 1 else None
    signs, sizes = 2.0 * members - 1, members.sum(axis=1)
    weights = 1 / (sizes * (players - sizes) * _size_chances(players)[sizes - 1])
    design = signs - signs.mean(axis=1, keepdims=True)
    target = differences - signs.sum(axis=1) * share
    information = design.T @ (design * weights[:, None])
    pull = (design * weights[:, None]) @ np.linalg.pinv(information, 1e-10, hermitian=True)
    departures, leverage = target @ pull, np.sum(pull * design, axis=1)
    if leverage.sum() < players - 1.5 or leverage.max() > 1 - 1e-6:
        return departures, None
    return departures, pull * ((target - design @ departures) / (1 - leverage))[:, None]
