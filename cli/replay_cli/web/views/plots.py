"""Small plots for table cells. Each stands beside its figures, so screen readers are spared it."""

from collections.abc import Iterable

from replay_cli.web.markup import Element, Node, h

Bounds = tuple[float, float]

_WIDTH, _HEIGHT, _MARGIN = 240, 20, 6
_MIDDLE = _HEIGHT // 2


def noise_floor(value: float, interval: Bounds | None) -> Bounds | None:
    """The interval turned about zero. The value lies outside it just when the interval leaves out zero."""
    return interval and (value - interval[1], value - interval[0])


class Axis:
    """One scale, which holds zero, for all the rows of a table."""

    def __init__(self, values: Iterable[float | Bounds | None]) -> None:
        ends = [0.0]
        for value in values:
            ends += value if isinstance(value, tuple) else [] if value is None else [value]
        self._low, self._span = min(ends), (max(ends) - min(ends)) or 1.0

    def _x(self, value: float) -> float:
        return round(_MARGIN + (value - self._low) / self._span * (_WIDTH - 2 * _MARGIN), 1)

    def effect(
        self,
        value: float,
        interval: Bounds | None,
        tone: str,
        *,
        floor: Bounds | None = None,
        other: float | None = None,
    ) -> Element:
        """A dot on its interval, over the band of the noise floor. `other` is drawn as a ring."""
        band = floor and self._band("rect.floor", *floor, 0)
        ring = other is not None and h("circle.ring", cx=self._x(other), cy=_MIDDLE, r=5.5)
        dot = h("circle.dot", cx=self._x(value), cy=_MIDDLE, r=4)
        return _plot(band, self._tick("line.zero", 0), self._whisker(interval), ring, dot, tone=tone)

    def share(self, value: float, interval: Bounds, tone: str, expected: float | None = None) -> Element:
        mark = expected is not None and self._tick("line.expected", expected)
        return _plot(self._band("rect.share", 0, value, 3), self._whisker(interval), mark, tone=tone)

    def _band(self, tag: str, low: float, high: float, inset: int) -> Element:
        width = round(self._x(high) - self._x(low), 1)
        return h(tag, x=self._x(low), y=inset, width=width, height=_HEIGHT - 2 * inset, rx=inset)

    def _tick(self, tag: str, value: float) -> Element:
        return h(tag, x1=self._x(value), x2=self._x(value), y1=0, y2=_HEIGHT)

    def _whisker(self, interval: Bounds | None) -> Node:
        if interval is None:
            return None
        low, high = map(self._x, interval)
        return h("path.whisker", d=f"M{low} {_MIDDLE - 3}v6m0 -3H{high}m0 -3v6")


def _plot(*content: Node, tone: str) -> Element:
    return h("svg.plot", content, width=_WIDTH, height=_HEIGHT, class_=tone, aria_hidden="true")
