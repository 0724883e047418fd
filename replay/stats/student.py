"""Student's t distribution, and an interval for a mean."""

import math
from collections.abc import Sequence
from functools import cache
from statistics import NormalDist

_SERIES_UP_TO = 200


@cache
def t_quantile(freedom: int, level: float = 0.95) -> float:
    """The t within which `level` of the distribution lies, on both sides together."""
    if freedom > _SERIES_UP_TO:
        z = NormalDist().inv_cdf((1 + level) / 2)
        terms = [z, (z**3 + z) / 4, (5 * z**5 + 16 * z**3 + 3 * z) / 96]
        return sum(term / freedom**power for power, term in enumerate(terms))
    low, high = 0.0, math.pi / 2
    for _ in range(52):
        middle = (low + high) / 2
        low, high = (middle, high) if _within(middle, freedom) < level else (low, middle)
    return math.sqrt(freedom) * math.tan(low)


def padded_mean(values: Sequence[float], low: float, high: float, level: float = 0.95) -> tuple[float, float]:
    """For two values or more. It adds one at each end of their range, since a few that agree prove little."""
    padded = [*values, low, high]
    middle = sum(padded) / len(padded)
    variance = sum((value - middle) ** 2 for value in padded) / len(padded)
    half = t_quantile(len(values) - 1, level) * math.sqrt(variance / len(padded))
    return middle - half, middle + half


def _within(angle: float, freedom: int) -> float:
    """The chance that |t| < √freedom · tan(angle). For whole degrees of freedom it is a finite series."""
    odd, cosine = freedom % 2, math.cos(angle)
    term, total = cosine if odd else 1.0, 0.0
    for power in range(odd, freedom - 1, 2):
        total += term
        term *= cosine**2 * (power + 1) / (power + 2)
    return 2 / math.pi * (angle + math.sin(angle) * total) if odd else math.sin(angle) * total
