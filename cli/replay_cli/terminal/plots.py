"""Small plots, one to a line of a table, on a common scale."""

import math
import sys
from collections.abc import Sequence

WIDTH = 25

Point = tuple[float, tuple[float, float] | None]
"""An estimate and its interval."""


def interval_plots(points: Sequence[Point]) -> list[str]:
    """As in `  ──│─●────  `, where the upright is zero."""
    line, zero, crossing, dot = "─│┼●" if _is_utf() else "-|+o"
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


def rate_plot(counts: Sequence[tuple[int, int]], width: int) -> str:
    """A bar for each (passes, trials), as in `▁▁··▆█`, with a dot where there were no trials."""
    blank, bars = ("·", "▁▂▃▄▅▆▇█") if _is_utf() else (".", "0123456789")
    columns: dict[int, list[tuple[int, int]]] = {}
    for at, each in enumerate(counts):
        columns.setdefault(column_of(at, len(counts), width), []).append(each)
    cells = [" "] * (max(columns) + 1)
    for at, these in columns.items():
        passes, trials = map(sum, zip(*these, strict=True))
        cells[at] = bars[math.ceil(passes / trials * (len(bars) - 1))] if trials else blank
    return "".join(cells)


def column_of(at: int, bars: int, width: int) -> int:
    """Few bars stand apart, and too many share columns."""
    return 2 * at if 2 * bars <= width else at * min(bars, width) // bars


def _is_utf() -> bool:
    return (sys.stdout.encoding or "").lower().startswith("utf")
