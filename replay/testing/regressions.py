"""What the `replays` fixture gives."""

import json
import shlex
import warnings
from collections.abc import Iterable
from os import PathLike
from pathlib import Path

import pytest

from replay.engine.playback.divergence import Divergence
from replay.recordings.reading.show import RunView, show
from replay.recordings.verify import replay_strictly
from replay.values.differences import first_difference, shorten
from replay.workers.jobs import Report
from replay.workers.programs import Function
from replay_store.errors import ReplayError

TIMEOUT = 300.0


class RecordingWarning(UserWarning):
    """A recording replayed, with something that its test should know."""


class Replays:
    def __init__(self, *folders: Path) -> None:
        """A store's path is looked for in each of `folders` in turn."""
        self._folders = folders

    def __call__(
        self,
        store: str | PathLike[str] = "recordings/replay.db",
        run: int | Iterable[int] | None = None,
        *,
        system: Function | None = None,
        timeout: float = TIMEOUT,
    ) -> list[RunView]:
        """Replay one run, several or all against today's code, with nothing live. Gives the recorded runs."""
        __tracebackhide__ = True
        paths = list(dict.fromkeys(folder / store for folder in self._folders))
        path = next((each for each in paths if each.exists()), None)
        if path is None:
            where = " or ".join(map(str, paths))
            pytest.fail(f"There is no recording at {where}. Git ignores a store: add it with `git add -f`.", False)
        try:
            chosen = None if run is None else [run] if isinstance(run, int) else list(run)
            reports = replay_strictly(
                "all" if chosen is None else chosen, system, "recorded", path, {"timeout": timeout}
            )
        except ReplayError as error:
            raise pytest.fail.Exception(str(error), pytrace=False) from None
        if failures := [text for number, report in reports if (text := _failure(number, report, path))]:
            pytest.fail("\n\n".join(failures), pytrace=False)
        for warning in dict.fromkeys(warning for _, report in reports for warning in report.warnings):
            warnings.warn(warning, RecordingWarning, stacklevel=2)
        return [show(number, store=path) for number, _ in reports]


def _failure(run: int, report: Report, store: Path) -> str | None:
    lines = list(report.lapses) if report.divergence is None else _explanation(report.divergence)
    if not lines:
        return None
    command = f"replay show --run {run} --store {shlex.quote(str(store))}"
    return "\n".join([f"Run {run} does not replay as recorded. {lines[0]}", *lines[1:], f"See: {command}"])


def _explanation(divergence: Divergence) -> list[str]:
    lines = [divergence.what]
    if (difference := first_difference(divergence.recorded, divergence.replayed)) is not None:
        if divergence.path is None:
            sides = [
                shorten(json.dumps(side, ensure_ascii=False), 200)
                for side in (divergence.recorded, divergence.replayed)
            ]
        else:
            sides = list(difference.excerpts(200))
        lines += [f"  at {divergence.path}"] if divergence.path else []
        lines += [f"  recorded: {sides[0]}", f"  replayed: {sides[1]}"]
    return [*lines, divergence.cause]
