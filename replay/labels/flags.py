"""The options that make a suggested command choose the same runs, and the same labels of them."""

import shlex
from collections.abc import Iterable

from replay.recordings.label_choice import LabelSources


def runs_flag(runs: Iterable[int]) -> str:
    return f"--runs {','.join(map(str, runs))}"


def whose_flags(source: LabelSources | None, author: str | None) -> str:
    """Each with a space before it."""
    return "".join(
        f" --{name} {shlex.quote(value)}" for name, value in (("source", source), ("author", author)) if value
    )
