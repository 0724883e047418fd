"""From observations to estimates: the score of a configuration, and differences paired by task."""

from collections.abc import Callable, Hashable, Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from replay.ablation.grid.observations import Measured
from replay.ablation.results import Benefit, Interplay, Interval, Unit, Upkeep
from replay.stats.differences import Matrix, for_new_tasks, for_this_suite, task_means, unit_values
from replay.stats.proportions import wilson
from replay_store.errors import InputError

FEWEST_FAMILIES = 5
NEGLIGIBLE = 0.02
"""As a share of the metric's range: how near zero an interaction must be shown to lie to count as none."""


class Figure(NamedTuple):
    value: float
    interval: Interval | None

    @property
    def sign(self) -> int:
        """0 unless the interval leaves zero out."""
        return 0 if self.interval is None else (self.interval[0] > 0) - (self.interval[1] < 0)


def tidy(value: float) -> float:
    """Without the dust of floating point, which would make a zero look like an effect."""
    return round(float(value), 12) + 0.0


def scale_of(values: Matrix) -> float:
    low, high = float(np.nanmin(values)), float(np.nanmax(values))
    return 1.0 if low >= 0 and high <= 1 else high - low or abs(high)


def units_of(families: Sequence[str | None], wanted: Unit | None) -> list[Hashable] | None:
    """Each task's family, if families are to be the unit. A task with none is a family of its own."""
    units: list[Hashable] = [at if family is None else family for at, family in enumerate(families)]
    if wanted == "family" and not any(families):
        raise InputError('--unit family needs tasks that have a "family".')
    enough = FEWEST_FAMILIES <= len(set(units)) < len(units)
    return units if wanted == "family" or (wanted is None and enough) else None


class Inference(Struct, frozen=True, kw_only=True):
    """How differences on one metric become intervals and verdicts."""

    units: list[Hashable] | None = None
    scale: float = 1.0
    is_share: bool = True
    """Values from 0 to 1 may be taken for shares."""
    this_suite: bool = False
    deterministic: bool = False
    lower_is_better: bool = False
    lost: float = 0.0
    """The share of tasks that outages took."""
    slack: float = 0.0
    """How far a difference may be off for a reason other than chance."""
    complete: bool = True
    """An incomplete experiment has figures but no verdicts."""

    def difference(self, table: Matrix, level: float = 0.95) -> Figure:
        means = task_means(table)
        value = tidy(means.mean())
        if not self.this_suite:
            interval = for_new_tasks(unit_values(means, self.units), self.scale, level)
        else:
            interval = (value, value) if self.deterministic else for_this_suite(table, self.scale, level)
        return Figure(value, interval and self.widened(*interval))

    def widened(self, low: float, high: float) -> Interval:
        """To allow for any outcome of the lost tasks: a configuration may have caused its own outages."""
        kept, doubt = 1 - self.lost, self.lost * self.scale + self.slack
        return tidy(low * kept - doubt), tidy(high * kept + doubt)

    def level(self, table: Matrix) -> Figure:
        """The score of one configuration."""
        means = task_means(table)
        value = tidy(means.mean())
        if self.this_suite and self.deterministic:
            return Figure(value, (value, value))
        if self.is_share and self.scale == 1 and means.min() >= 0 and means.max() <= 1:
            low, high = wilson(float(means.sum()), len(means))
            return Figure(value, (tidy(low), tidy(high)) if len(means) > 1 else None)
        around = self.difference(table - value).interval
        return Figure(value, around and (tidy(value + around[0]), tidy(value + around[1])))

    def gain(self, estimate: Figure) -> int:
        """1 if it is shown to be for the better, -1 for the worse, else 0."""
        return estimate.sign * (-1 if self.lower_is_better else 1) * self.complete

    def verdict(self, estimate: Figure) -> Benefit:
        gain = self.gain(estimate)
        return "helps" if gain > 0 else "hurts" if gain < 0 else "inconclusive"

    def structural(self, table: Matrix) -> Figure:
        """For saying how modules combine on these tasks, which without noise is known exactly."""
        estimate = self.difference(table)
        exact = self.widened(estimate.value, estimate.value)
        return Figure(estimate.value, exact) if self.deterministic else estimate

    def reading(self, synergy: Figure) -> Interplay:
        """`synergy` is what being together adds."""
        if gain := self.gain(synergy):
            return "complementary" if gain > 0 else "redundant"
        narrow = synergy.interval is not None and max(map(abs, synergy.interval)) <= NEGLIGIBLE * self.scale
        return "independent" if narrow and self.complete else "inconclusive"

    def either_but_not_both(self, both: Matrix, only_a: Matrix, only_b: Matrix, neither: Matrix) -> bool:
        alone = [self.gain(self.structural(both - one)) for one in (only_a, only_b)]
        last = [self.gain(self.structural(one - neither)) for one in (only_a, only_b)]
        return max(alone) <= 0 and min(last) > 0


def scorer(observations: Sequence[Measured], metric: str, lower_is_better: bool) -> Callable[[Measured], float]:
    """A run that did not finish has no metrics. It gets the worst score, so that crashing never pays."""
    values = [value for each in observations if (value := each.metrics.get(metric)) is not None]
    worst = max([1.0, *values]) if lower_is_better else min([0.0, *values])
    return lambda each: worst if (value := each.metrics.get(metric)) is None else value


def mean_upkeep(observations: Sequence[Measured]) -> Upkeep:
    each = [seen.upkeep for seen in observations]
    prices = [upkeep.money for upkeep in each if upkeep.money is not None]
    return Upkeep(
        tidy(fmean(upkeep.model_calls for upkeep in each)),
        tidy(fmean(upkeep.tokens for upkeep in each)),
        round(fmean(upkeep.seconds for upkeep in each), 6),
        tidy(fmean(prices)) if len(prices) == len(each) else None,
    )
