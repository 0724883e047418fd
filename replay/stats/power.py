"""How small a difference a number of tasks and repeats can find."""

import bisect
import math
from collections.abc import Hashable, Sequence

from msgspec import Struct

from replay.stats.differences import Matrix, task_means, unit_values, within_variances
from replay.stats.student import t_quantile

MOST_UNITS = 1_000_000
_Z_80 = 0.84


class Noise(Struct, frozen=True):
    """The variance of a paired difference, for one task or one family."""

    between: float
    """Of its true value, from one to the next. Repeats do not lower it."""
    within: float
    """From one repeat to the next."""
    scale: float = 1.0
    """The metric's range."""

    def variance(self, repeats: int) -> float:
        return self.between + self.within / repeats


def noise_of(table: Matrix, units: Sequence[Hashable] | None = None, scale: float = 1.0) -> Noise | None:
    """Without repeats the two parts cannot be told apart, and all of it counts as between tasks."""
    values = unit_values(task_means(table), units)
    if len(values) < 2:
        return None
    variances = within_variances(table)
    within = 0.0 if variances is None else float(variances.mean()) * len(values) / len(table)
    return Noise(max(0.0, float(values.var(ddof=1)) - within / table.shape[1]), within, scale)


def noise_floor(noise: Noise, units: int, repeats: int) -> float:
    """The half-width to expect of an interval: a smaller difference cannot be told from none."""
    return t_quantile(units - 1) * math.sqrt((noise.variance(repeats) + 2 * noise.scale**2 / units) / units)


def detectable(noise: Noise, units: int, repeats: int) -> float:
    """The smallest difference that is found four times in five."""
    return noise_floor(noise, units, repeats) + _Z_80 * math.sqrt(noise.variance(repeats) / units)


def units_needed(noise: Noise, effect: float, repeats: int) -> int | None:
    """The two imagined differences lie further from a large effect than from none, and widen its interval more."""
    noise = Noise(noise.between, noise.within, math.hypot(noise.scale, effect))
    sizes = range(2, MOST_UNITS + 1)
    at = bisect.bisect_left(sizes, True, key=lambda units: detectable(noise, units, repeats) <= effect)
    return sizes[at] if at < len(sizes) else None


def given_effect(noise: Noise, effect: float, tasks_per_unit: float = 1.0) -> Noise:
    """A pass rate cannot move without some runs flipping, which is itself variance. A pilot of a module that
    does nothing shows none of it, and would promise too much."""
    missing = effect * (1 - effect) / tasks_per_unit - noise.variance(1)
    return Noise(noise.between + max(0.0, missing), noise.within, noise.scale)
