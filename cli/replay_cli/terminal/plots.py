"""Small interval plots, one to a line of a table, on a common scale."""

import sys
from collections.abc import Sequence

WIDTH = 25

Point = tuple[float, tuple[float, float] | None]
"""An estimate and its interval."""


def interval_plots(points: Sequence[Point]) -> list[str]:
    """As in `  ──│─●────  `, where the upright is zero."""
    is_utf = (sys.stdout.encoding or "").lower().startswith("utf")
    line, zero, crossing, dot = "─│┼●" if is_utf else "-|+o"
    ends = [0.0, *(end for value, interval in points for end in (value, *(interval or ())))]
    low, span = min(ends), max(ends) - min(ends) or 1.0
    origin = 1 + round(-low / span * (WIDTH - 3))

    def column(value: float) -> int:
        """Only zero itself falls on the upright, so that the picture agrees with the verdict."""
        away = max(1, round(abs(value) / span * (WIDTH - 3))) if value else 0
        return min(max(origin + (away if value > 0 else -away), 0), WIDTH - 1)

    plots = []
    for value, interval in points:
        cells = [" "] * WIDTH
        for at in range(column(interval[0]), column(interval[1]) + 1) if interval else ():
            cells[at] = line
        cells[origin] = crossing if cells[origin] == line else zero
        cells[column(value)] = dot
        plots.append("".join(cells))
    return plots
