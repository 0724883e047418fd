"""Every metric of the check, in both arms."""

from collections.abc import Sequence

from msgspec import Struct

from replay.stats.proportions import wilson
from replay.stats.student import padded_mean
from replay.trials.arms import Observed
from replay_store.records import Run

Interval = tuple[float, float]


class MetricResult(Struct, frozen=True):
    """Means over the pairs in which both trials have a number. The 95% intervals describe, and decide nothing."""

    pairs: int
    substitute: float
    control: float
    difference: float
    substitute_interval: Interval | None = None
    control_interval: Interval | None = None
    interval: Interval | None = None
    """Of the difference."""


def metrics_of(pairs: Sequence[Observed], *, exact: bool) -> dict[str, MetricResult]:
    columns: dict[str, list[tuple[float, float]]] = {}
    for ours, theirs in ((_numbers(a.run), _numbers(b.run)) for a, b, _ in pairs if b):
        for name in ours:
            if name in theirs:
                columns.setdefault(name, []).append((ours[name], theirs[name]))
    return {name: _result(rows, exact) for name, rows in columns.items()}


def _numbers(run: Run) -> dict[str, float]:
    """A run that died has failed, and has no other metric."""
    metrics = run.end.details.metrics if run.end else {}
    passed = {} if run.passed is None else {"passed": float(run.passed)}
    return passed | {name: value for name, value in metrics.items() if value is not None}


def _result(rows: list[tuple[float, float]], exact: bool) -> MetricResult:
    ours, theirs = zip(*rows, strict=True)
    means = sum(ours) / len(rows), sum(theirs) / len(rows)
    if exact or len(rows) < 2:
        return MetricResult(len(rows), *means, means[0] - means[1])
    low, high = min(0.0, *ours, *theirs), max(1.0, *ours, *theirs)
    is_share = {*ours, *theirs} <= {0, 1}
    each = [
        wilson(sum(arm), len(arm)) if is_share else _clipped(padded_mean(arm, low, high), low, high)
        for arm in (ours, theirs)
    ]
    difference = padded_mean([a - b for a, b in rows], low - high, high - low)
    return MetricResult(
        len(rows), *means, means[0] - means[1], each[0], each[1], _clipped(difference, low - high, high - low)
    )


def _clipped(interval: Interval, low: float, high: float) -> Interval:
    """Only a metric that has kept between 0 and 1 is taken to be bounded."""
    return (max(interval[0], low), min(interval[1], high)) if high == 1 and low in (0, -1) else interval
