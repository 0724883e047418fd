"""Intervals for a mean of paired differences.

Differences come as a table with a row for each task and a column for each repeat, and NaN where a repeat is
missing. Every interval is padded with two imagined differences, one of each sign and as large as the metric's
range. Without them, a module that matters on one task in forty gets an interval that is far too narrow.
"""

import math
from collections.abc import Hashable, Sequence

import numpy as np
from numpy.typing import NDArray

from replay.stats.student import padded_mean, t_quantile

Matrix = NDArray[np.float64]
Interval = tuple[float, float]


def task_means(table: Matrix) -> Matrix:
    means: Matrix = np.nanmean(table, axis=1)
    return means


def unit_values(means: Matrix, units: Sequence[Hashable] | None) -> Matrix:
    """One independent value for each unit, such as a family, whose mean is still the mean over tasks.

    With units of equal size these are the units' means. A larger unit lies further from the middle.
    """
    if units is None:
        return means
    numbers = {unit: at for at, unit in enumerate(dict.fromkeys(units))}
    deviations = np.bincount([numbers[unit] for unit in units], weights=means - means.mean())
    values: Matrix = means.mean() + deviations * len(numbers) / len(means)
    return values


def for_new_tasks(values: Matrix, scale: float = 1.0, level: float = 0.95) -> Interval | None:
    """From one difference for each task or family. One alone says nothing of others."""
    return padded_mean(values.tolist(), -scale, scale, level) if len(values) > 1 else None


def within_variances(table: Matrix) -> Matrix | None:
    """Each task's variance over its repeats. A task with one repeat gets the mean of the others'."""
    repeated = np.sum(~np.isnan(table), axis=1) > 1
    if not repeated.any():
        return None
    known = np.nanvar(table[repeated], axis=1, ddof=1)
    variances = np.full(len(table), known.mean())
    variances[repeated] = known
    return variances


def for_this_suite(table: Matrix, scale: float = 1.0, level: float = 0.95) -> Interval | None:
    """For these very tasks, so that only the noise between repeats counts. It needs repeats."""
    variances, repeats = within_variances(table), np.sum(~np.isnan(table), axis=1)
    if variances is None:
        return None
    spread = math.sqrt(np.sum(variances / repeats) + 2 * (scale / repeats.mean()) ** 2) / len(table)
    middle, half = float(task_means(table).mean()), t_quantile(int(np.sum(repeats - 1)), level) * spread
    return middle - half, middle + half
