"""One run as lines on a screen, with a cursor that moves, expands and searches."""

import textwrap
from typing import Any

from rich.cells import chop_cells

from replay.recordings.reading.show import RunView, StepView
from replay.wording import brief, glimpse
from replay_cli.terminal.screen import readable, safe

Line = list[tuple[str, str]]
"""Pieces of text, each after its style."""

_MARGIN = 10
_DEEPEST = 10


class Reader:
    """Row 0 is the task, and each step is a row."""

    def __init__(self, view: RunView) -> None:
        self.view = view
        self.row = min(1, len(view.steps))
        self.query = ""
        self._expanded: set[int] = set()
        self._top = 0
        self._follow = True
        """Whether to scroll to the cursor. While paging, the cursor follows the scroll instead."""
        self._to_match = False
        self._height = 1
        self._drawn: dict[tuple[int, bool, int], list[Line]] = {}
        self._depths: dict[int | None, int] = {None: -1}
        for step in view.steps:
            self._depths[step.step] = self._depths.get(step.parent, -1) + 1

    @property
    def step(self) -> StepView | None:
        return self.view.steps[self.row - 1] if self.row else None

    def move(self, by: int) -> None:
        self.row, self._follow = max(0, min(len(self.view.steps), self.row + by)), True

    def go_to(self, step: int) -> None:
        self.move(next((at for at, each in enumerate(self.view.steps, 1) if each.step == step), self.row) - self.row)

    def page(self, pages: int) -> None:
        self._top, self._follow = self._top + pages * max(1, self._height - 2), False

    def toggle(self) -> None:
        self._expanded ^= {self.row}
        self._follow = True

    def toggle_all(self) -> None:
        rows = set(range(len(self.view.steps) + 1))
        self._expanded, self._follow = set() if self._expanded == rows else rows, True

    def find(self, direction: int, *, here: bool = False) -> bool:
        """Go to the next row whose full text holds the query, and open it."""
        rows = len(self.view.steps) + 1
        for distance in range(not here, rows + 1) if self.query else ():
            row = (self.row + direction * distance) % rows
            name = self.view.steps[row - 1].name if row else ""
            if self.query.casefold() in "\n".join([name, *(x[2] for x in self._parts(row, full=True))]).casefold():
                self.row, self._follow, self._to_match = row, True, True
                self._expanded.add(row)
                return True
        return False

    def lines(self, width: int, height: int) -> list[Line]:
        """What is in sight."""
        every = [(row, line) for row in range(len(self.view.steps) + 1) for line in self._row(row, width)]
        own = [at for at, (row, _) in enumerate(every) if row == self.row]
        self._height = height
        if self._follow:
            self._top = min(own[0], max(self._top, own[-1] - height + 1)) if self.row > 1 or self._top else 0
            self._top = max(self._top, min(own[0], own[-1] - height + 1))
        if self._to_match:
            hit = next((at for at in own if self._matches(every[at][1][-1][1])), own[0])
            if hit >= self._top + height:
                self._top, self._follow = hit - height // 2, False
            self._to_match = False
        self._top = max(0, min(self._top, len(every) - height))
        seen = every[self._top : self._top + height]
        self.row = max(seen[0][0], min(seen[-1][0], self.row))
        return [[("fg:ansicyan bold", "▌" if row == self.row else " "), *self._lit(line)] for row, line in seen]

    def _matches(self, text: str) -> bool:
        return bool(self.query) and self.query.casefold() in text.casefold()

    def _lit(self, line: Line) -> Line:
        return [(f"{style} reverse" if self._matches(text) else style, text) for style, text in line]

    def _row(self, row: int, width: int) -> list[Line]:
        key = (row, row in self._expanded, width)
        if key not in self._drawn:
            self._drawn[key] = self._draw(*key)
        return self._drawn[key]

    def _draw(self, row: int, full: bool, width: int) -> list[Line]:
        lines: list[Line] = []
        indent = ""
        if row:
            step = self.view.steps[row - 1]
            indent = "  " * min(self._depths[step.step], _DEEPEST)
            name = ("bold fg:ansicyan" if step.kind == "agent" else "fg:ansicyan", safe(step.name))
            lines.append([("bold", f"{step.step:>3} {indent}"), name, ("dim", f"  {safe(step.role or step.kind)}")])
        room = max(20, width - len(indent) - _MARGIN - 2)
        for title, style, text in self._parts(row, full, room if row else 3 * room - 20):
            wrapped = _wrapped(text, room) if full or not row else chop_cells(safe(text), room)[:1]
            for at, piece in enumerate(wrapped):
                lines.append([("dim", f"{indent}{'' if at else title:>{_MARGIN - 1}} "), (style, piece)])
        return lines if row else [*lines, [("", "")]]

    def _parts(self, row: int, full: bool, room: int = 0) -> list[tuple[str, str, str]]:
        """The title, style and text of each part of a row."""

        def text(value: Any) -> str:
            return readable(value) if full else glimpse(value, room)

        ended: RunView | StepView
        if row:
            ended = self.view.steps[row - 1]
            given = _arguments(ended.input) if full else brief(ended.input, room)
            parts = [] if ended.input in ({}, None) else [("in", "", given)]
        else:
            ended = self.view
            parts = [("task", "bold", text(ended.input))]
            parts += [] if ended.expected is None else [("expected", "fg:ansigreen", text(ended.expected))]
        if ended.error is not None:
            return [*parts, ("raised", "fg:ansired", ended.error)]
        if isinstance(ended, StepView) and ended.ending in (None, "cancelled"):
            return [*parts, ("out", "fg:ansiyellow", ended.ending or "no reply")]
        return [*parts, ("out" if row else "output", "", text(ended.output))]


def _arguments(given: Any) -> str:
    if not isinstance(given, dict):
        return readable(given)
    return "\n".join(f"{name}: {readable(value)}" for name, value in given.items())


def _wrapped(text: str, room: int) -> list[str]:
    lines = []
    for line in text.split("\n"):
        for chunk in range(0, len(line) or 1, 100 * room):  # textwrap is quadratic in the length of a word.
            for piece in textwrap.wrap(safe(line[chunk : chunk + 100 * room].expandtabs(4)), room) or [""]:
                lines += [piece] if piece.isascii() else chop_cells(piece, room)
    return lines
