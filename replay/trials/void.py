"""Whether a trial counts. A swap and an ablation both go by this, and run a void one again."""

from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

from replay.engine import outages
from replay_store.records import Run, Step


class Fate(Enum):
    SOUND = auto()
    OUTAGE = auto()
    """A service failed it, which says nothing of the system."""
    DIED = auto()
    UNFINISHED = auto()
    """Its command ended first."""
    BUDGET = auto()
    BLOCKED = auto()
    OVERRUN = auto()
    """It needed more of a stream than was recorded."""


class Made(NamedTuple):
    """A run, read from the log."""

    run: Run
    steps: Sequence[Step]


def fate_of(trial: Made, recorded: Made | None = None) -> tuple[Fate, str]:
    """With the reason. Giving up on a call is an outage only where there is a recording which did not."""
    run, end = trial.run, trial.run.end
    if end is None:
        return Fate.UNFINISHED, ""
    stop, error = end.details.stop, end.error or ""
    if stop == "budget":
        return Fate.BUDGET, error
    if outage := outages.unmended(trial.steps) or (error if stop == "outage" else end.details.outage):
        return Fate.OUTAGE, outage
    if run.status == "blocked":
        return Fate.OVERRUN if stop == "overrun" else Fate.BLOCKED, error
    if run.status == "interrupted":
        return Fate.DIED if stop in ("died", "cancelled") else Fate.UNFINISHED, error
    if recorded and (waited := outages.timed_out(trial.steps, recorded.steps) or outages.gave_up(run, recorded.run)):
        return Fate.OUTAGE, waited
    return Fate.SOUND, ""
